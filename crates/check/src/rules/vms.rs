//! VMs that could not be made, booted or set up as they are described.

use seedbed_model::{GuestOs, Item, Vm, VmDisk};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Diagnostic, Rule};

use super::images::ending;
use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[Check {
    rules: &[
        INCOMPLETE_DISK,
        CLASS_ON_IMAGE_DISK,
        NOTHING_TO_BOOT,
        ISO_AS_DISK,
        ADDRESS_NOT_APPLIED,
    ],
    find: vms,
}];

const INCOMPLETE_DISK: Rule = Rule {
    name: "incomplete-disk",
    severity: Error,
    explanation: "A VM has no disk, a disk has no size, or a CD-ROM has no image.

Each disk is a volume, which Kubernetes makes only with a size. A CD-ROM takes its size from its image.",
    bad: "harvester:
  vms:
    web:
      disks:
        cache: {}",
    good: "harvester:
  vms:
    web:
      disks:
        cache: { size: 20Gi }",
};

const CLASS_ON_IMAGE_DISK: Rule = Rule {
    name: "class-on-image-disk",
    severity: Error,
    explanation: "A disk has both an `image` and a `class`.

Harvester clones an image only through the storage class that it made for that image. With any other
class the disk comes up blank.",
    bad: "harvester:
  vms:
    web:
      disks:
        root: { image: ubuntu, size: 20Gi, class: fast }",
    good: "harvester:
  vms:
    web:
      disks:
        root: { image: ubuntu, size: 20Gi }
        data: { size: 20Gi, class: fast }",
};

const NOTHING_TO_BOOT: Rule = Rule {
    name: "nothing-to-boot",
    severity: Warning,
    explanation: "Every disk of a VM is blank.

It starts and waits at its firmware. That is right only if its system was installed from a CD-ROM that
has since been taken out.",
    bad: "harvester:
  vms:
    nas:
      cpu: 2
      memory: 4Gi
      disks:
        root: { size: 20Gi }",
    good: "harvester:
  vms:
    nas:
      cpu: 2
      memory: 4Gi
      disks:
        root: { size: 20Gi, image: ubuntu }",
};

const ISO_AS_DISK: Rule = Rule {
    name: "iso-as-disk",
    severity: Warning,
    explanation: "An ISO image is attached as a hard disk.

Many installers, Windows' among them, boot only from a CD-ROM, and none can install onto the disk that
it runs from.",
    bad: "harvester:
  vms:
    web:
      disks:
        setup: { image: installer, size: 8Gi }",
    good: "harvester:
  vms:
    web:
      disks:
        setup: { image: installer, cdrom: true }",
};

const ADDRESS_NOT_APPLIED: Rule = Rule {
    name: "address-not-applied",
    severity: Warning,
    explanation: "A VM has a fixed address that nothing sets.

Addresses are set by cloud-init, which runs in Linux cloud images. Windows, and a system installed from
a CD-ROM, start with DHCP. The address is still kept from everything else.",
    bad: "harvester:
  vms:
    web:
      os: windows
      nics: [{ network: lan, address: 10.0.0.50 }]",
    good: "harvester:
  vms:
    web:
      os: windows
      nics: [{ network: guests }]",
};

fn vms(survey: &Survey, found: &mut Findings) {
    for vm in survey.vms() {
        let faults: Vec<_> = vm.disks.iter().filter_map(|disk| disk_fault(disk)).collect();
        if !faults.is_empty() {
            for finding in faults {
                found.add(finding);
            }
        } else if vm.disks.is_empty() {
            found.add(
                INCOMPLETE_DISK
                    .at(vm.name.span, format!("VM `{}` has no disk", vm.name))
                    .note("it would have nothing to boot")
                    .help("add `disks: { root: { image: IMAGE, size: 20Gi } }`"),
            );
        } else if vm.disks.iter().all(|disk| disk.image.is_none()) {
            found.add(
                NOTHING_TO_BOOT
                    .at(vm.name.span, format!("every disk of VM `{}` is blank", vm.name))
                    .note("a new VM would wait at its firmware")
                    .help("give a disk an `image`, or add an installer with `cdrom: true`"),
            );
        } else {
            unapplied_address(vm, found);
        }
    }
}

fn disk_fault(disk: &Item<VmDisk>) -> Option<Diagnostic> {
    let name = &disk.name;
    Some(match (&disk.image, &disk.class) {
        (None, _) if *disk.cdrom => INCOMPLETE_DISK
            .at(name.span, format!("the CD-ROM `{name}` has no image"))
            .note("there would be nothing in the drive")
            .help("add `image`, naming one of `harvester.images`"),
        (Some(image), Some(class)) => CLASS_ON_IMAGE_DISK
            .at(
                class.span,
                format!("the disk `{name}` is cloned from an image, so it has no class"),
            )
            .related(image.span, "the image brings its own")
            .note("with any other class the disk would be blank")
            .help("remove `class`, or keep the data on a second, blank disk of that class"),
        (Some(image), None) if !*disk.cdrom && ending(image).1 == "iso" => {
            let (rule, note) = match disk.size {
                Some(_) => (ISO_AS_DISK, "many installers boot only from a CD-ROM"),
                None => (INCOMPLETE_DISK, "only a CD-ROM may leave out its size"),
            };
            let message = format!("the ISO image `{}` is attached as a hard disk", image.name);
            rule.at(image.span, message).note(note).help("set `cdrom: true`")
        }
        _ if disk.size.is_none() && !*disk.cdrom => INCOMPLETE_DISK
            .at(name.span, format!("the disk `{name}` has no size"))
            .note("Kubernetes makes no volume without one")
            .help("set `size: 20Gi`, or as much as it needs"),
        _ => return None,
    })
}

fn unapplied_address(vm: &Item<Vm>, found: &mut Findings) {
    let cloned = vm.disks.iter().any(|disk| disk.image.is_some() && !*disk.cdrom);
    let why = match *vm.os {
        GuestOs::Windows => "Windows does not run cloud-init",
        GuestOs::Linux if !cloned => "a system installed from a CD-ROM does not run cloud-init",
        GuestOs::Linux => return,
    };
    if let Some(address) = vm.nics.iter().find_map(|nic| nic.address) {
        found.add(
            ADDRESS_NOT_APPLIED
                .at(address.span, format!("nothing sets this address in VM `{}`", vm.name))
                .note(format!("{why}, so the guest starts with DHCP"))
                .help("set it inside the guest and allow this rule, or remove `address`"),
        );
    }
}
