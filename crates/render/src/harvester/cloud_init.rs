//! What a Linux guest is told at its first boot.

use ipnet::Ipv4Net;
use seedbed_model::{Item, Lab, Lock, Vm};
use serde_json::{Value, json};

use crate::manifest::{Manifest, tidy};
use crate::repository::yaml;

/// A Secret only because KubeVirt limits inline data to 2 KiB; it holds public keys and addresses.
pub(super) fn secret(name: &str, lab: &Lab, lock: &Lock, vm: &Item<Vm>) -> Manifest {
    let ethernets: Value = (0..vm.nics.len())
        .map(|index| (format!("nic{index}"), ethernet(lock, vm, index)))
        .collect();
    Manifest::new("v1", "Secret", name)
        // The VM cannot start without it.
        .protected()
        .label("harvesterhci.io/cloud-init-template", "harvester")
        .field(
            "stringData",
            json!({
                "userdata": format!("#cloud-config\n{}", yaml([user_data(lab, lock, vm)])),
                "networkdata": yaml([tidy(json!({ "version": 2, "ethernets": ethernets }))]),
            }),
        )
}

fn user_data(lab: &Lab, lock: &Lock, vm: &Item<Vm>) -> Value {
    let mut data = tidy(json!({
        "hostname": vm.name.as_str(),
        "ssh_authorized_keys": crate::ssh_keys(lab, lock),
        // Harvester learns a VM's address from the agent.
        "package_update": true,
        "packages": ["qemu-guest-agent"],
        "runcmd": ["systemctl enable --now qemu-guest-agent.service"],
    }));
    for (key, theirs) in vm.cloud_init.iter().flat_map(|own| &own.0) {
        match (&mut data[key], theirs) {
            (Value::Array(ours), Value::Array(theirs)) => ours.extend_from_slice(theirs),
            (ours, theirs) => ours.clone_from(theirs),
        }
    }
    data
}

fn ethernet(lock: &Lock, vm: &Item<Vm>, index: usize) -> Value {
    let nic = &vm.nics[index];
    let network = &nic.network;
    let matcher = json!({ "macaddress": lock.vm_mac(vm, index) });
    // Only the first NIC leads out, or replies would leave by the wrong one.
    let leads_out = index == 0;
    let Some(address) = nic.address else {
        return json!({
            "match": matcher,
            "dhcp4": true,
            "dhcp4-overrides": (!leads_out).then(|| json!({ "use-routes": false })),
            "mtu": *network.mtu,
        });
    };
    json!({
        "match": matcher,
        "addresses": [Ipv4Net::new_assert(*address, network.subnet.prefix_len())],
        "routes": leads_out.then(|| json!([{ "to": "0.0.0.0/0", "via": *network.gateway }])),
        "nameservers": { "addresses": network.dns.iter().map(|server| **server).collect::<Vec<_>>() },
        "mtu": *network.mtu,
    })
}
