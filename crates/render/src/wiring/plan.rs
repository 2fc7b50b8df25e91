//! The address plan: each network, and each address that something keeps.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::{Item, Lab, Lock, Network};
use serde::Serialize;

use super::{Routing, addresses, network_of};
use crate::Table;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct AddressPlan {
    /// In the order of the file.
    pub networks: Vec<Subnet>,
    /// From the lowest up.
    pub addresses: Vec<Assignment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Subnet {
    pub name: String,
    pub vlan: Option<u16>,
    pub subnet: Ipv4Net,
    pub routing: Routing,
    /// Only a network that a router is attached to has one.
    pub gateway: Option<Ipv4Addr>,
    pub pools: Vec<Pool>,
}

/// Addresses that `user` hands out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Pool {
    pub user: &'static str,
    pub first: Ipv4Addr,
    pub last: Ipv4Addr,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Assignment {
    pub address: Ipv4Addr,
    /// None for a server outside the lab.
    pub network: Option<String>,
    /// Phrases, with names between backticks.
    pub holders: Vec<String>,
    pub names: Vec<String>,
}

impl AddressPlan {
    /// `lock` must already hold the lab's allocations.
    pub fn of(lab: &Lab, lock: &Lock) -> Self {
        let mut assignments = BTreeMap::new();
        for fixed in addresses::fixed(lab, lock) {
            let assignment = assignments.entry(fixed.address).or_insert_with(|| Assignment {
                address: fixed.address,
                network: network_of(lab, fixed.address).map(|network| network.name.to_string()),
                holders: Vec::new(),
                names: Vec::new(),
            });
            assignment.holders.push(fixed.holder);
            // Only a router of the lab's own answers for the names.
            let names = fixed.names.iter().filter(|_| lab.router.is_some());
            assignment.names.extend(names.map(ToString::to_string));
        }
        let networks = lab.networks.iter().map(|network| Subnet::of(lab, network)).collect();
        Self { networks, addresses: assignments.into_values().collect() }
    }

    pub fn network_table(&self) -> Table<5> {
        let rows = self.networks.iter().map(|network| {
            let gateway = match (network.gateway, network.routing) {
                (Some(gateway), _) => gateway.to_string(),
                (None, Routing::Announced) => "announced by BGP".to_owned(),
                (None, _) => "not routed".to_owned(),
            };
            let pools = network.pools.iter();
            let pools = pools.map(|Pool { user, first, last }| format!("{user} {first}-{last}"));
            [
                format!("`{}`", network.name),
                network.vlan.map(|vlan| vlan.to_string()).unwrap_or_default(),
                network.subnet.to_string(),
                gateway,
                pools.collect::<Vec<_>>().join(", "),
            ]
        });
        Table { head: ["Network", "VLAN", "Subnet", "Gateway", "Pools"], rows: rows.collect() }
    }

    pub fn address_table(&self) -> Table<3> {
        let rows = self.addresses.iter().map(|Assignment { address, holders, names, .. }| {
            let names: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
            [address.to_string(), holders.join("; "), names.join(", ")]
        });
        Table { head: ["Address", "Held by", "Names"], rows: rows.collect() }
    }
}

impl Subnet {
    pub(crate) fn of(lab: &Lab, network: &Item<Network>) -> Self {
        let balancer = lab.platform.as_ref().and_then(|platform| platform.load_balancer.as_ref());
        let storage = lab.harvester.as_ref().and_then(|cluster| cluster.storage_network.as_ref());
        let pools = [
            ("DHCP", network.dhcp.map(|pool| *pool)),
            (
                "load balancer",
                balancer.filter(|it| it.network.is(network)).and_then(|it| it.addresses()),
            ),
            ("Longhorn", storage.filter(|it| it.network.is(network)).and_then(|it| it.addresses())),
        ];
        let pools = pools.into_iter().filter_map(|(user, range)| {
            range.map(|range| Pool { user, first: range.first(), last: range.last() })
        });
        let routing = Routing::of(lab, network);
        Self {
            name: network.name.to_string(),
            vlan: network.vlan.map(|vlan| vlan.id()),
            subnet: *network.subnet,
            routing,
            gateway: (routing == Routing::Attached).then_some(*network.gateway),
            pools: pools.collect(),
        }
    }
}
