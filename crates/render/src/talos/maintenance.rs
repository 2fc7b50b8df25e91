//! How Talos finds its place on the network before it has a config.

use std::net::Ipv4Addr;

use seedbed_model::{Item, Lab, Lock, Network, PhysicalNode};

/// Where a node waits for its config, and the kernel arguments that put it there.
pub struct Maintenance {
    pub address: Ipv4Addr,
    pub arguments: Vec<String>,
}

impl Maintenance {
    /// At its reservation on the boot network if it has one, and else at its own address.
    pub fn of(lab: &Lab, lock: &Lock, node: &PhysicalNode<'_>) -> Self {
        let (address, network) = match lock.boot_address(lab, node.machine) {
            Some(reserved) => (reserved, &*lab.boot.network),
            None => (node.address, node.network),
        };
        let nic = &node.machine.boot_nic;
        let by_mac = format!("enx{}", nic.mac.to_string().replace(':', ""));
        // A VLAN's name must fit in 15 characters.
        let link = if lab.tag(network).is_some() { nic.name.as_str() } else { &by_mac };
        Self::at(lab, network, address, link)
    }

    /// A fixed address, because another server's lease could not be found again after a kill.
    pub(super) fn at(lab: &Lab, network: &Item<Network>, address: Ipv4Addr, nic: &str) -> Self {
        let tag = lab.tag(network);
        let link = tag.map_or(nic.to_owned(), |vlan| format!("{nic}.{vlan}"));
        let dns = network.dns.first().map(|server| format!(":{server}")).unwrap_or_default();
        let (gateway, mask) = (network.gateway, network.subnet.netmask());
        let ip = format!("ip={address}::{gateway}:{mask}::{link}:off{dns}");
        let vlan = tag.map(|_| format!("vlan={link}:{nic}"));
        Self { address, arguments: vlan.into_iter().chain([ip]).collect() }
    }
}
