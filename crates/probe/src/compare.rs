//! Whether a machine is the one that the lab file describes.

use std::fmt::Display;

use seedbed_model::{Item, Machine, System};

use crate::{Disk, Firmware, Report};

/// A list in a message names this many.
const MOST_LISTED: usize = 12;

/// One reason not to install.
#[derive(Debug, PartialEq, Eq)]
pub struct Mismatch {
    pub found: String,
    pub cure: String,
}

/// Every way in which the machine differs from the lab file, or cannot safely be given `system`.
pub(crate) fn mismatches(
    report: &Report,
    machine: &Item<Machine>,
    system: System,
) -> Vec<Mismatch> {
    let name = &machine.name;
    let mut mismatches = Vec::new();
    for nic in &machine.nics {
        if !report.nics.iter().any(|found| found.mac == *nic.mac) {
            let found = report.nics.iter().map(|nic| format!("{} ({})", nic.mac, nic.name));
            mismatches.push(Mismatch {
                found: format!("{name} has no NIC {}; it has {}", nic.mac, list(found)),
                cure: format!("correct `machines.{name}.nics.{}` in lab.yaml", nic.name),
            });
        }
    }
    for disk in &machine.disks {
        let is_erased = erased(machine, system).any(|erased| *erased.name == *disk.name);
        mismatches.extend(disk_mismatch(report, machine, disk, is_erased));
    }
    let data = machine.data_disk().filter(|_| system == System::Harvester);
    if let Some(twice) = data.and_then(|data| report.disk(&data.path))
        && report.disk(&machine.system_disk.path) == Some(twice)
    {
        mismatches.push(Mismatch {
            found: format!("`system` and `data` of {name} are one disk, {twice}"),
            cure: format!("correct `machines.{name}.disks` in lab.yaml"),
        });
    }
    if system == System::Harvester && report.firmware == Firmware::Bios {
        mismatches.push(Mismatch {
            found: format!("{name} booted in legacy BIOS mode, and Harvester needs UEFI"),
            cure: "set its firmware to UEFI network boot, with CSM off".to_owned(),
        });
    }
    mismatches
}

/// The disks that an install of `system` erases.
pub(crate) fn erased(
    machine: &Machine,
    system: System,
) -> impl Iterator<Item = &Item<seedbed_model::Disk>> {
    let data = machine.data_disk().filter(|_| system == System::Harvester);
    std::iter::once(&*machine.system_disk).chain(data)
}

fn disk_mismatch(
    report: &Report,
    machine: &Item<Machine>,
    wanted: &Item<seedbed_model::Disk>,
    is_erased: bool,
) -> Option<Mismatch> {
    let (name, path, size) = (&machine.name, &wanted.path, *wanted.size);
    let key = format!("machines.{name}.disks.{}", wanted.name);
    // Labels round, and 1TB is sold as anything from 960GB to 1TiB.
    let alike = |disk: &&Disk| disk.bytes.abs_diff(size.bytes()) <= size.bytes() / 8;
    let by_kernel_name = !path.as_str().starts_with("/dev/disk/");
    // Kernel names move between boots, which does no harm to a disk that is left alone.
    if by_kernel_name && !is_erased && report.disks.iter().any(|disk| alike(&disk)) {
        return None;
    }
    let Some(disk) = report.disk(path).filter(alike) else {
        return Some(Mismatch {
            found: format!("{name} has no disk {path} of {size}; it has {}", list(&report.disks)),
            cure: format!("correct `{key}` in lab.yaml"),
        });
    };
    let is_rival = |other: &&Disk| other.device != disk.device && family(other) == family(disk);
    if !is_erased {
        None
    } else if let Some(rival) = report.disks.iter().find(is_rival).filter(|_| by_kernel_name) {
        Some(Mismatch {
            found: format!("on {name}, the installer could give the name {path} to {rival}"),
            cure: match disk.links.first() {
                Some(link) => {
                    format!("unplug that disk, or set `{key}.path` to {link} if you mean that one")
                }
                None => "unplug that disk".to_owned(),
            },
        })
    } else if disk.readable {
        None
    } else {
        Some(Mismatch {
            found: format!("{disk} of {name} cannot be read, so there is no telling what it holds"),
            cure: "unlock or replace the disk".to_owned(),
        })
    }
}

/// Disks of one family take their kernel names in the order that they are found.
fn family(disk: &Disk) -> Option<&'static str> {
    let families = ["/dev/nvme", "/dev/sd", "/dev/vd", "/dev/xvd", "/dev/mmcblk"];
    families.into_iter().find(|family| disk.device.starts_with(family))
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.split_at_checked(MOST_LISTED) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ if items.is_empty() => "none".to_owned(),
        _ => items.join(", "),
    }
}
