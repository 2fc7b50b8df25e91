//! The lab's own router.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::Node;
use serde_json::{Value, json};

use crate::read::{Read, Reader, resolved, section};
use crate::{At, Machine, Name, Nic, Ref, Span};

/// A VyOS router between the home network and the lab.
#[derive(Debug)]
pub struct Router {
    pub machine: Ref<Machine>,
    /// The port on the home network.
    pub uplink: Ref<Nic>,
    pub uplink_address: At<UplinkAddress>,
    pub uplink_gateway: Option<At<Ipv4Addr>>,
    /// The port that carries every network of the lab.
    pub trunk: Ref<Nic>,
    pub asn: Option<At<u32>>,
}

section! {
    struct WrittenRouter {
        /// The machine to install VyOS on.
        machine as "machine": Ref<Machine>,
        /// The port on the home network.
        uplink as "uplink": WrittenUplink,
        /// The NIC that carries every network of the lab.
        trunk as "trunk": At<Name>,
        /// The router's BGP number, for the platform's load balancer to peer with.
        asn as "asn": Option<At<u32>>,
    }
}

section! {
    struct WrittenUplink {
        /// One of the machine's NICs.
        nic as "nic": At<Name>,
        /// `dhcp`, or an address with its prefix length.
        address as "address": At<UplinkAddress> = UplinkAddress::Dhcp,
        /// The home network's router, with a fixed address.
        gateway as "gateway": Option<At<Ipv4Addr>>,
    }
}

resolved!(Router from WrittenRouter, |written, _owner, reader| {
    let WrittenRouter { machine, uplink, trunk, asn } = written;
    let mut nic = |name| reader.resolve_part(&machine.name, "NIC", &machine.nics, name);
    let (uplink_nic, trunk) = (nic(&uplink.nic), nic(&trunk));
    Some(Router {
        uplink: uplink_nic?,
        uplink_address: uplink.address,
        uplink_gateway: uplink.gateway,
        trunk: trunk?,
        machine,
        asn,
    })
});

/// How the router gets its address on the home network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UplinkAddress {
    Dhcp,
    Static(Ipv4Net),
}

impl std::fmt::Display for UplinkAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dhcp => formatter.write_str("dhcp"),
            Self::Static(address) => address.fmt(formatter),
        }
    }
}

impl Read for UplinkAddress {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        if node.text().is_some_and(|text| text.trim().eq_ignore_ascii_case("dhcp")) {
            return Some(Self::Dhcp);
        }
        Ipv4Net::read(node, owner, reader).map(Self::Static)
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "`dhcp` or an address with a prefix length" })
    }
}
