//! A VM with its disks and its cloud-init data, in one file.

use ipnet::Ipv4Net;
use seedbed_model::{GuestOs, Harvester, Item, Lab, Lock, Size, Vm, VmDisk};
use serde_json::{Value, json};

use super::storage::DEFAULT_CLASS;
use super::{FOLDER, NAMESPACE, Wave};
use crate::Repository;
use crate::manifest::{Manifest, tidy};
use crate::repository::yaml;

const CLOUD_INIT_DISK: &str = "cloudinitdisk";

pub(super) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    for vm in &harvester.vms {
        let path = format!("{FOLDER}/vms/standalone/{}.yaml", vm.name);
        match vm.disks.iter().map(|disk| claim(lock, vm, disk)).collect::<Result<Vec<_>, _>>() {
            Ok(claims) => {
                let cloud_init = (*vm.os == GuestOs::Linux).then(|| cloud_init(lab, lock, vm));
                let manifests = claims.into_iter().chain(cloud_init).chain([machine(lock, vm)]);
                let placed =
                    manifests.map(|manifest| manifest.namespace(NAMESPACE).wave(Wave::Vm as i8));
                repository.add_yaml(
                    path,
                    "A VM and its disks. Removing this file deletes neither.",
                    placed,
                );
            }
            Err(awaits) => repository.defer(path, awaits),
        }
    }
}

fn claim_name(vm: &Item<Vm>, disk: &Item<VmDisk>) -> String {
    format!("{}-{}", vm.name, disk.name)
}

fn cloud_init_name(vm: &Item<Vm>) -> String {
    format!("{}-cloud-init", vm.name)
}

/// A disk is a clone only if it has its image's class, which Harvester names after a UID.
fn claim(lock: &Lock, vm: &Item<Vm>, disk: &Item<VmDisk>) -> Result<Manifest, String> {
    let mut claim = Manifest::new("v1", "PersistentVolumeClaim", &claim_name(vm, disk)).protected();
    let mut class = disk.class.as_ref().map_or(DEFAULT_CLASS, |class| class.name.as_str());
    let mut size = disk.size.map(|size| *size);
    if let Some(image) = &disk.image {
        let facts = lock.harvester.images.get(image.name.as_str());
        let facts = facts.ok_or_else(|| format!("the storage class of image {}", image.name))?;
        claim = claim.annotation("harvesterhci.io/imageId", format!("{NAMESPACE}/{}", image.name));
        class = &facts.storage_class;
        size = size.or(Some(Size::gibibytes(facts.virtual_size.div_ceil(1 << 30).max(1))));
    }
    Ok(claim.spec(json!({
        // Live migration attaches a disk to two nodes at once.
        "accessModes": ["ReadWriteMany"],
        "volumeMode": "Block",
        "storageClassName": class,
        "resources": { "requests": { "storage": size.map(Size::quantity) } },
    })))
}

fn machine(lock: &Lock, vm: &Item<Vm>) -> Manifest {
    let (mut disks, mut volumes) = (Vec::new(), Vec::new());
    for (disk, boot_order) in vm.disks.iter().zip(1..) {
        let (device, bus) = if *disk.cdrom { ("cdrom", "sata") } else { ("disk", "virtio") };
        let name = disk.name.as_str();
        disks.push(json!({ "name": name, "bootOrder": boot_order, device: { "bus": bus } }));
        volumes.push(
            json!({ "name": name, "persistentVolumeClaim": { "claimName": claim_name(vm, disk) } }),
        );
    }
    if *vm.os == GuestOs::Linux {
        let secret = json!({ "name": cloud_init_name(vm) });
        disks.push(json!({ "name": CLOUD_INIT_DISK, "disk": { "bus": "virtio" } }));
        volumes.push(json!({
            "name": CLOUD_INIT_DISK,
            "cloudInitNoCloud": { "secretRef": secret, "networkDataSecretRef": secret },
        }));
    }
    let (mut interfaces, mut networks) = (Vec::new(), Vec::new());
    for (index, nic) in vm.nics.iter().enumerate() {
        let name = format!("nic-{index}");
        interfaces.push(json!({ "name": name, "model": "virtio", "macAddress": lock.vm_mac(vm, index), "bridge": {} }));
        networks.push(json!({ "name": name, "multus": { "networkName": format!("{NAMESPACE}/{}", nic.network.name) } }));
    }
    Manifest::new("kubevirt.io/v1", "VirtualMachine", vm.name.as_str()).protected().spec(json!({
        "runStrategy": if *vm.running { "RerunOnFailure" } else { "Halted" },
        "template": {
            "metadata": { "labels": { "harvesterhci.io/vmName": vm.name.as_str() } },
            "spec": {
                "evictionStrategy": "LiveMigrateIfPossible",
                "domain": {
                    "cpu": { "cores": *vm.cpu, "sockets": 1, "threads": 1 },
                    // Harvester works out the requests from its overcommit setting.
                    "resources": { "limits": { "cpu": vm.cpu.to_string(), "memory": vm.memory.quantity() } },
                    "devices": { "disks": disks, "interfaces": interfaces },
                },
                "networks": networks,
                "volumes": volumes,
            },
        },
    }))
}

/// A Secret only because KubeVirt limits inline data to 2 KiB; it holds public keys and addresses.
fn cloud_init(lab: &Lab, lock: &Lock, vm: &Item<Vm>) -> Manifest {
    let user_data = tidy(json!({
        "hostname": vm.name.as_str(),
        "ssh_authorized_keys": crate::ssh_keys(lab, lock),
        // Harvester learns a VM's address from the agent.
        "package_update": true,
        "packages": ["qemu-guest-agent"],
        "runcmd": [["systemctl", "enable", "--now", "qemu-guest-agent.service"]],
    }));
    let ethernets: Value = (0..vm.nics.len())
        .map(|index| (format!("nic{index}"), ethernet(lock, vm, index)))
        .collect();
    Manifest::new("v1", "Secret", &cloud_init_name(vm))
        .label("harvesterhci.io/cloud-init-template", "harvester")
        .field(
            "stringData",
            json!({
                "userdata": format!("#cloud-config\n{}", yaml([user_data])),
                "networkdata": yaml([tidy(json!({ "version": 2, "ethernets": ethernets }))]),
            }),
        )
}

fn ethernet(lock: &Lock, vm: &Item<Vm>, index: usize) -> Value {
    let nic = &vm.nics[index];
    let network = &nic.network;
    let matcher = json!({ "macaddress": lock.vm_mac(vm, index) });
    let Some(address) = nic.address else {
        return json!({ "match": matcher, "dhcp4": true });
    };
    json!({
        "match": matcher,
        "addresses": [Ipv4Net::new_assert(*address, network.subnet.prefix_len())],
        // Only the first NIC leads out, or replies would leave by the wrong one.
        "routes": (index == 0).then(|| json!([{ "to": "0.0.0.0/0", "via": *network.gateway }])),
        "nameservers": { "addresses": network.dns.iter().map(|server| **server).collect::<Vec<_>>() },
    })
}
