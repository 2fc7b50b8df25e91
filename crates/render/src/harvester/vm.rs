//! The user's own VMs, each in one file with its disks, its cloud-init data and its backup.

use seedbed_model::{GuestOs, Harvester, Item, Lab, Lock, Vm};
use serde_json::json;

use super::guest::{Contents, Drive, Guest};
use super::{FOLDER, backup, cloud_init, device};
use crate::Repository;
use crate::manifest::Manifest;

/// Virtio drivers and the guest agent for Windows, as in Harvester's own template.
const WINDOWS_DRIVERS: &str = "registry.suse.com/suse/vmdp/vmdp:2.5.5";

pub(super) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    for vm in &harvester.vms {
        let path = format!("{FOLDER}/vms/standalone/{}.yaml", vm.name);
        match manifests(lab, lock, vm) {
            Ok(manifests) => repository.add_yaml(
                path,
                "A VM and its disks. Removing this file deletes neither.",
                manifests,
            ),
            Err(awaits) => repository.defer(path, awaits),
        }
    }
}

/// The error is what the file waits for.
fn manifests(lab: &Lab, lock: &Lock, vm: &Item<Vm>) -> Result<Vec<Manifest>, String> {
    let mut guest = Guest::new(vm.name.as_str(), *vm.cpu, *vm.memory, vm.firmware());
    guest.label("harvesterhci.io/os", vm.os.to_string());
    let (drive, nic_model) = match *vm.os {
        GuestOs::Linux => (Drive::Virtio, "virtio"),
        // Its installer has no virtio drivers.
        GuestOs::Windows => (Drive::Sata, "e1000"),
    };
    for disk in &vm.disks {
        let contents = match &disk.image {
            Some(image) => Contents::Image(image.name.as_str()),
            None => Contents::Blank(disk.class.as_ref().map(|class| class.name.as_str())),
        };
        let drive = if *disk.cdrom { Drive::Cdrom } else { drive };
        guest.disk(lock, disk.name.as_str(), drive, contents, disk.size.map(|size| *size))?;
    }
    for (index, nic) in vm.nics.iter().enumerate() {
        guest.nic(&nic.network, lock.vm_mac(vm, index), nic_model, false);
    }
    if vm.nics.is_empty() {
        // Otherwise KubeVirt would put it on the pod network.
        guest.spec["domain"]["devices"]["autoattachPodInterface"] = false.into();
    }
    for card in &vm.devices {
        for device in device::group(lock, &card.machine, &card.card)? {
            guest.host_device(card.machine.name.as_str(), device);
        }
    }

    let mut others = Vec::new();
    match *vm.os {
        GuestOs::Linux => {
            let name = format!("{}-cloud-init", vm.name);
            let secret = json!({ "name": name });
            guest.cloud_init(json!({ "secretRef": secret, "networkDataSecretRef": secret }));
            others.push(cloud_init::secret(&name, lab, lock, vm));
        }
        GuestOs::Windows => suit_windows(&mut guest),
    }
    if let Some((backup, slot)) = lab.backup.as_ref().zip(lock.backup_slot(vm)) {
        others.push(backup::schedule(backup, vm.name.as_str(), slot));
    }
    Ok(guest.manifests(if *vm.running { "RerunOnFailure" } else { "Halted" }, others))
}

fn suit_windows(guest: &mut Guest<'_>) {
    guest.container_disk("drivers", WINDOWS_DRIVERS);
    let domain = &mut guest.spec["domain"];
    // None of these ties the VM to one host's clock, so it can still migrate.
    domain["features"] = json!({
        "acpi": {},
        "apic": {},
        "hyperv": {
            "relaxed": {},
            "vapic": {},
            "spinlocks": { "spinlocks": 8191 },
            "vpindex": {},
            "runtime": {},
            "synic": {},
            "synictimer": {},
            "reset": {},
            "tlbflush": {},
            "ipi": {},
        },
    });
    domain["clock"] = json!({
        "utc": {},
        "timer": {
            "hyperv": {},
            "hpet": { "present": false },
            "pit": { "tickPolicy": "delay" },
            "rtc": { "tickPolicy": "catchup" },
        },
    });
    // With a plain mouse, the pointer in the web console drifts away from the user's.
    domain["devices"]["inputs"] = json!([{ "name": "tablet", "type": "tablet", "bus": "usb" }]);
}
