//! How the lab is wired: which networks are routed, and what each switch port carries.

pub(crate) mod addresses;
mod plan;
mod ports;
mod sheet;

use std::net::Ipv4Addr;

pub use plan::{AddressPlan, Assignment, Pool, Subnet};
pub use ports::{Bond, Device, Port, Segment, ports};
use seedbed_model::{Item, Lab, Lock, Network};
use serde::Serialize;
pub use sheet::Sheet;

use crate::{Repository, Syntax};

pub(crate) const SHEET: &str = "infrastructure/switch.md";
pub(crate) const DEFAULT_MTU: u16 = 1500;

pub(crate) fn render(lab: &Lab, _lock: &Lock, repository: &mut Repository) {
    repository.add(SHEET, Syntax::Markup, sheet::text(lab));
}

/// What a router has to do with a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Routing {
    /// It holds the gateway's address there.
    Attached,
    /// The network is only the load balancer's. It is on no wire; BGP says where each address is.
    Announced,
    /// The network is only Longhorn's, and nothing leaves it.
    Isolated,
}

impl Routing {
    pub fn of(lab: &Lab, network: &Item<Network>) -> Self {
        let balancer = lab.platform.as_ref().and_then(|platform| platform.load_balancer.as_ref());
        let storage =
            lab.harvester.as_ref().and_then(|harvester| harvester.storage_network.as_ref());
        let routing = if balancer.is_some_and(|balancer| balancer.network.is(network)) {
            Self::Announced
        } else if storage.is_some_and(|storage| storage.network.is(network)) {
            Self::Isolated
        } else {
            return Self::Attached;
        };
        if has_hosts(lab, network) { Self::Attached } else { routing }
    }
}

/// The networks that need a gateway.
pub(crate) fn routed(lab: &Lab) -> impl Iterator<Item = &Item<Network>> {
    let networks = lab.networks.iter().map(|network| &**network);
    networks.filter(|network| Routing::of(lab, network) == Routing::Attached)
}

fn has_hosts(lab: &Lab, network: &Item<Network>) -> bool {
    let vms = lab.harvester.iter().flat_map(|harvester| &harvester.vms);
    let mut named = std::iter::once(&lab.boot.network)
        .chain(lab.platform.iter().map(|platform| &platform.network))
        .chain(lab.harvester.iter().map(|harvester| &harvester.network))
        .chain(lab.tenants.iter().map(|tenant| &tenant.network))
        .chain(vms.flat_map(|vm| &vm.nics).map(|nic| &nic.network));
    let mut servers = (lab.machines.iter().filter_map(|machine| addresses::controller(machine)))
        .chain(addresses::nas(lab))
        .chain(addresses::dns_server(lab));
    network.dhcp.is_some()
        || named.any(|used| used.is(network))
        || servers.any(|address| network.subnet.contains(&address))
}

/// The network of the lab that an address is on.
pub(crate) fn network_of(lab: &Lab, address: Ipv4Addr) -> Option<&Item<Network>> {
    lab.networks.iter().find(|network| network.subnet.contains(&address)).map(|network| &**network)
}
