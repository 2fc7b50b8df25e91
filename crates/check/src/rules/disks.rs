//! The disks that an install erases.

use std::collections::HashSet;

use seedbed_model::{Disk, DiskPath, Harvester, Item, Machine, Size, Version};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings, repeats};
use crate::capacity::{LEAST_VOLUME_PARTITION, SYSTEM_PARTITIONS};
use crate::survey::Survey;
use crate::words::about;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[NOT_A_WHOLE_DISK], find: partitions },
    Check { rules: &[DUPLICATE_DISK, COPIED_DISK_ID], find: duplicates },
    Check { rules: &[AMBIGUOUS_DISK, KERNEL_DISK_NAME], find: unstable_names },
    Check { rules: &[DISK_TOO_SMALL, UNSUPPORTED_DISK_SIZE], find: sizes },
];

const BY_ID: &str = "name the disk by its link in /dev/disk/by-id, which holds its serial number";

const NOT_A_WHOLE_DISK: Rule = Rule {
    name: "not-a-whole-disk",
    severity: Error,
    explanation: "A disk's path names a partition, a file system or an NVMe controller.

Installers write a partition table of their own, and hang or fail on anything but a whole disk.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/sda2 }",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/sda }",
};

fn partitions(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for path in lab.machines.iter().flat_map(|machine| &machine.disks).map(|disk| &disk.path) {
        if let Some((what, whole)) = part_of_disk(path.as_str()) {
            found.add(
                NOT_A_WHOLE_DISK
                    .at(path.span, format!("{path} is {what}, not a whole disk"))
                    .note("the installer would hang or fail")
                    .help(whole.map_or(BY_ID.to_owned(), |whole| {
                        format!("use `{whole}`, if all of that disk may be erased")
                    })),
            );
        }
    }
}

/// What a path names if not a disk, and the disk if the path shows it.
fn part_of_disk(path: &str) -> Option<(&'static str, Option<String>)> {
    const OF_CONTENTS: [&str; 4] = ["by-uuid/", "by-label/", "by-partuuid/", "by-partlabel/"];
    let stem = path.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let link = path.strip_prefix("/dev/disk/");
    let whole = match family(path) {
        _ if link.is_some_and(|link| OF_CONTENTS.iter().any(|by| link.starts_with(by))) => {
            return Some(("a partition or a file system", None));
        }
        _ if stem == path => None,
        Some("nvme") if stem == "/dev/nvme" => {
            return Some(("an NVMe controller", Some(format!("{path}n1"))));
        }
        Some("nvme" | "mmcblk") => stem.strip_suffix('p'),
        Some(_) => Some(stem),
        None => stem.strip_suffix("-part"),
    };
    whole.map(|whole| ("a partition", Some(whole.to_owned())))
}

/// The kind of disk that a kernel name stands for. Each kind is numbered in the order found.
fn family(path: &str) -> Option<&'static str> {
    let name = path.strip_prefix("/dev/").filter(|name| !name.contains('/'))?;
    ["sd", "vd", "xvd", "hd", "nvme", "mmcblk"].into_iter().find(|family| name.starts_with(family))
}

const DUPLICATE_DISK: Rule = Rule {
    name: "duplicate-disk",
    severity: Error,
    explanation: "Two disks of one machine have the same path.

They are one disk, so its room would be counted twice, and a disk that was to be kept would be erased.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01 }
      data: { path: /dev/disk/by-id/nvme-SN01, size: 2TB }",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01 }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB }",
};

const COPIED_DISK_ID: Rule = Rule {
    name: "copied-disk-id",
    severity: Warning,
    explanation: "Two machines name a disk by the same serial number.

Real disks each have their own, so one machine's install would stop for want of its disk. Virtual
machines that stand in for hardware can share one.",
    bad: "machines:
  hv-1:
    disks: { system: { path: /dev/disk/by-id/nvme-SN01 } }
  hv-2:
    disks: { system: { path: /dev/disk/by-id/nvme-SN01 } }",
    good: "machines:
  hv-1:
    disks: { system: { path: /dev/disk/by-id/nvme-SN01 } }
  hv-2:
    disks: { system: { path: /dev/disk/by-id/nvme-SN02 } }",
};

fn duplicates(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let help = "`ls -l /dev/disk/by-id` on the machine shows each disk's own path";
    for machine in &lab.machines {
        for (first, disk) in repeats(&machine.disks, |disk| &*disk.path) {
            let message = format!("`{}` and `{}` are the same disk", disk.name, first.name);
            let finding =
                DUPLICATE_DISK.at(disk.path.span, message).related(first.path.span, "the other");
            found.add(finding.note("the install would erase both").help(help));
        }
    }
    let paths = lab.machines.iter().flat_map(|m| m.disks.iter().map(move |d| (&m.name, &d.path)));
    let by_id = paths.filter(|(_, path)| path.as_str().starts_with("/dev/disk/by-id/"));
    for ((other, first), (name, path)) in repeats(by_id, |(_, path)| &path.value) {
        found.add(
            COPIED_DISK_ID
                .at(path.span, format!("`{name}` names a disk of `{other}`"))
                .related(first.span, "the same serial number")
                .note("one of the two machines would not find its disk")
                .help(help),
        );
    }
}

const AMBIGUOUS_DISK: Rule = Rule {
    name: "ambiguous-disk",
    severity: Error,
    explanation: "A disk that is to be erased has a kernel name that another disk could take.

Linux hands out `/dev/sda` and `/dev/nvme0n1` in the order that disks answer, which changes from one
boot to the next. The installer could erase the wrong one.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/sda }
      data: { path: /dev/sdb, size: 2TB }",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/ata-SN01 }
      data: { path: /dev/disk/by-id/ata-SN02, size: 2TB }",
};

const KERNEL_DISK_NAME: Rule = Rule {
    name: "kernel-disk-name",
    severity: Warning,
    explanation: "A machine with several disks names one that is to be erased by its kernel name.

The others are of different kinds, so the name holds today. It stops holding when a second disk of
that kind is added, or a USB stick is left in.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/sda }
      data: { path: /dev/nvme0n1, size: 2TB }",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/ata-SN01 }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB }",
};

fn unstable_names(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let nodes = lab.harvester.iter().flat_map(|harvester| harvester.nodes.iter());
    let with_data: HashSet<_> = nodes.map(|node| &*node.machine.name).collect();
    for machine in &lab.machines {
        if machine.disks.iter().any(|disk| found.has_error_at(disk.path.span)) {
            continue;
        }
        let data = machine.data_disk().filter(|_| with_data.contains(&*machine.name));
        let erased = std::iter::once(&*machine.system_disk).chain(data);
        let pairs = erased.filter_map(|disk| Some((disk, rival(machine, disk)?)));
        // One finding for a machine: the cure is the same for both of its disks.
        let Some((disk, (other, could_swap))) = pairs.min_by_key(|(_, (_, swap))| !swap) else {
            continue;
        };
        let (rule, note) = if could_swap {
            (
                AMBIGUOUS_DISK,
                "names go to disks in the order found, so the wrong one could be erased",
            )
        } else {
            (KERNEL_DISK_NAME, "one more disk of its kind could take the name, and be erased")
        };
        let message = format!("`{}` has several disks, and names one {}", machine.name, disk.path);
        let finding = rule.at(disk.path.span, message).related(other.path.span, "another disk");
        found.add(finding.note(note).help(BY_ID));
    }
}

/// If `disk` has a kernel name: another disk, and whether that could be given the name.
fn rival<'a>(machine: &'a Machine, disk: &Item<Disk>) -> Option<(&'a Item<Disk>, bool)> {
    let own = family(disk.path.as_str())?;
    // A link does not say which kernel name its disk has.
    let could_swap = |path: &DiskPath| family(path.as_str()).is_none_or(|other| other == own);
    let others = machine.disks.iter().filter(|other| *other.name != *disk.name);
    others.map(|other| (&**other, could_swap(&other.path))).min_by_key(|(_, swap)| !swap)
}

pub(super) const DISK_TOO_SMALL: Rule = Rule {
    name: "disk-too-small",
    severity: Error,
    explanation: "A Harvester node's disk is smaller than the installer accepts.

It needs 250Gi, or 180Gi beside a `data` disk of 50Gi. A disk sold as 250GB has only 232Gi. Before
Harvester 1.8 this holds even with `skipHardwareChecks`.",
    bad: "machines:
  hv-1:
    disks:
      system: { size: 240GB }",
    good: "machines:
  hv-1:
    disks:
      system: { size: 500GB }",
};

const UNSUPPORTED_DISK_SIZE: Rule = Rule {
    name: "unsupported-disk-size",
    severity: Warning,
    explanation:
        "A Harvester node's disk is below the minimum, and only `skipHardwareChecks` lets it by.

From 1.8 the installer then goes on. It shrinks the partition that holds the system's own images, which
upgrades need room on, and without a `data` disk it leaves only 50Gi for volumes.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01, size: 128GB }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB }
harvester:
  skipHardwareChecks: true",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01, size: 256GB }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB }
harvester:
  skipHardwareChecks: true",
};

fn sizes(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    for machine in harvester.nodes.iter().map(|node| &node.machine) {
        let mut judge =
            |disk, least, floor| judge_size(harvester, machine, disk, least, floor, found);
        if let Some(data) = machine.data_disk() {
            judge(&machine.system_disk, 180, SYSTEM_PARTITIONS);
            judge(data, 50, 0);
        } else {
            judge(&machine.system_disk, 250, SYSTEM_PARTITIONS + LEAST_VOLUME_PARTITION);
        }
    }
}

/// `least` is the minimum in gibibytes, and `floor` the bytes that fixed partitions take.
fn judge_size(
    harvester: &Harvester,
    machine: &Item<Machine>,
    disk: &Item<Disk>,
    least: u64,
    floor: u64,
    found: &mut Findings,
) {
    let (size, least) = (disk.size, Size::gibibytes(least));
    if *size >= least {
        return;
    }
    let skipped = *harvester.skip_hardware_checks && *harvester.version >= Version::new(1, 8, 0);
    let (rule, note) = if skipped && size.bytes() > floor {
        (UNSUPPORTED_DISK_SIZE, "it installs with little room for volumes or for upgrades")
    } else {
        (DISK_TOO_SMALL, "the install would halt")
    };
    let (name, has) = (&disk.name, about(size.bytes()));
    let message =
        format!("the {name} disk of `{}` has {has}, and Harvester needs {least}", machine.name);
    let sold_as = least.bytes().div_ceil(1_000_000_000);
    found.add(
        rule.at(size.span, message).note(note).help(format!("fit a disk of {sold_as}GB or more")),
    );
}
