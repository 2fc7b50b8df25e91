//! A network, of which each source knows a part.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use crate::yaml::{compact, open, or_open};

#[derive(Clone, Default)]
pub(crate) struct Network {
    /// Only Harvester gives networks names.
    pub(crate) name: Option<String>,
    /// The tag that hosts put on its frames.
    pub(crate) vlan: Option<u16>,
    pub(crate) subnet: Option<Ipv4Net>,
    pub(crate) gateway: Option<Ipv4Addr>,
    pub(crate) dns: Vec<Ipv4Addr>,
    pub(crate) ntp: Vec<String>,
    pub(crate) mtu: Option<u16>,
    /// The uplink of Harvester's that carries it.
    pub(crate) uplink: Option<String>,
    /// Whether the subnet's first address, which is the default, is known not to be the gateway.
    pub(crate) has_other_gateway: bool,
    pub(crate) has_platform: bool,
    pub(crate) has_harvester: bool,
}

impl Network {
    pub(crate) fn holds(&self, address: Ipv4Addr) -> bool {
        self.subnet.is_some_and(|subnet| subnet.contains(&address))
    }

    /// Takes from `other` what is not known yet.
    pub(crate) fn complete(&mut self, other: Self) {
        self.name = self.name.take().or(other.name);
        self.uplink = self.uplink.take().or(other.uplink);
        self.subnet = self.subnet.or(other.subnet);
        self.gateway = self.gateway.or(other.gateway);
        self.mtu = self.mtu.or(other.mtu);
        if self.dns.is_empty() {
            self.dns = other.dns;
        }
    }

    /// Where nodes live, a default would end up in their configs, so nothing is left to one.
    pub(crate) fn entry(&self, boots: bool) -> Value {
        let has_nodes = self.has_platform || self.has_harvester;
        let wanted = |matters: bool, hint: &str| matters.then(|| open(hint, Value::Null));
        let tag = "its VLAN id; a lab has one untagged network, so hosts will tag this one";
        let gateway = (has_nodes || self.has_other_gateway)
            .then(|| open("the router's address", "192.0.2.1"));
        let dns = (!self.dns.is_empty()).then(|| json!(self.dns));
        let ntp = (!self.ntp.is_empty()).then(|| json!(self.ntp));
        compact(json!({
            "vlan": self.vlan.map(Value::from).or(wanted(has_nodes && !boots, tag)),
            "subnet": or_open(self.subnet, "the subnet, such as 10.0.10.0/24", "192.0.2.0/24"),
            "gateway": self.gateway.map(|it| json!(it)).or(gateway),
            "dns": dns.or(wanted(has_nodes, "the name servers that nodes use, as a list")),
            "ntp": ntp.or(wanted(self.has_platform, "the time servers that nodes use, as a list")),
            "mtu": self.mtu.filter(|mtu| *mtu != 1500),
        }))
    }
}
