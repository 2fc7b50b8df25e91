//! DHCP: each network's pool, and a reservation for every address that goes with a MAC.
//!
//! No boot file is named. A boot server answers beside the router, as a proxy.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use seedbed_model::{Item, Lab, Lock, Mac, Name, Network};

use super::interfaces::{Attachment, Interfaces};
use super::tree::{Tree, is_plain};
use crate::wiring::addresses;

struct Reservation<'a> {
    name: &'a Name,
    mac: Mac,
    address: Ipv4Addr,
    network: &'a Item<Network>,
}

pub(super) fn configure(lab: &Lab, lock: &Lock, interfaces: &Interfaces<'_>, tree: &mut Tree) {
    let reservations = reservations(lab, lock);
    for Attachment { network, interface, .. } in &interfaces.attached {
        let here = reservations.iter().filter(|each| each.network.name.value == network.name.value);
        let mut here = here.peekable();
        // VyOS refuses a subnet with nothing to hand out.
        if network.dhcp.is_none() && here.peek().is_none() {
            continue;
        }
        let subnet = tree
            .section("service dhcp-server")
            .set("listen-interface", interface)
            .instance("shared-network-name", &network.name)
            .flag("authoritative")
            .instance("subnet", *network.subnet);
        describe(lab, network, subnet);

        let mut names = HashSet::new();
        for Reservation { name, mac, address, .. } in here {
            // The tag becomes the client's host name, and a machine and a VM may share theirs.
            let usable = is_plain(name.as_str(), "-.") && names.insert(name);
            let tag = if usable { name.to_string() } else { mac.to_string().replace(':', "-") };
            subnet.instance("static-mapping", tag).set("mac", mac).set("ip-address", address);
        }
    }
}

fn describe(lab: &Lab, network: &Network, subnet: &mut Tree) {
    // Leases are filed under this id, so it must not change when a network is added.
    let id = network.vlan.map_or(network.subnet.network().to_bits(), |vlan| vlan.id().into());
    // Firmware, iPXE and an installer each send a client id of their own from one MAC.
    subnet.set("subnet-id", id).flag("ignore-client-id");
    subnet
        .section("option")
        .set("default-router", *network.gateway)
        .set("domain-name", &lab.domain)
        .set_each("name-server", network.dns.iter().map(|server| **server))
        .set_each("ntp-server", network.ntp.iter().filter_map(|server| server.address()));
    if let Some(pool) = network.dhcp {
        subnet.instance("range", "pool").set("start", pool.first()).set("stop", pool.last());
    }
}

/// The boot server's reservations, and the fixed addresses of VMs, for guests that do not set them.
fn reservations<'a>(lab: &'a Lab, lock: &Lock) -> Vec<Reservation<'a>> {
    let machines = addresses::booting(lab, lock).map(|(machine, address)| Reservation {
        name: &machine.name,
        mac: *machine.boot_nic.mac,
        address,
        network: &lab.boot.network,
    });
    let mut all: Vec<_> = machines.collect();
    if let Some(platform) = &lab.platform {
        for node in &platform.nodes {
            let name = node.name.as_str();
            let nics = [
                (lock.node_mac(name).zip(Some(*node.address)), &platform.network),
                (lock.node_boot_mac(name).zip(lock.node_boot_address(name)), &lab.boot.network),
            ];
            all.extend(nics.into_iter().filter_map(|(nic, network)| {
                nic.map(|(mac, address)| Reservation { name: &node.name, mac, address, network })
            }));
        }
    }
    for vm in lab.harvester.iter().flat_map(|harvester| &harvester.vms) {
        all.extend(vm.nics.iter().enumerate().filter_map(|(index, nic)| {
            Some(Reservation {
                name: &vm.name,
                mac: lock.vm_mac(vm, index)?,
                address: *nic.address?,
                network: &nic.network,
            })
        }));
    }
    all
}
