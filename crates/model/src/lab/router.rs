//! The lab's own router.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::Node;
use serde_json::{Value, json};

use crate::read::{Read, Reader, choice, resolved, section};
use crate::{At, Host, Machine, Name, Network, Nic, Ref, Span};

/// A VyOS router between the home network and the lab.
#[derive(Debug)]
pub struct Router {
    pub machine: Ref<Machine>,
    pub install: At<RouterInstall>,
    /// The port on the home network.
    pub uplink: Ref<Nic>,
    pub uplink_address: At<UplinkAddress>,
    pub uplink_gateway: Option<At<Ipv4Addr>>,
    pub uplink_dns: Vec<At<Ipv4Addr>>,
    pub uplink_ntp: Vec<At<Host>>,
    /// The port that carries every network of the lab.
    pub trunk: Ref<Nic>,
    pub asn: Option<At<u32>>,
    pub access: Access,
    /// What the lab may reach on the home network, beside the servers that the lab file names.
    pub reach: Vec<At<Hosts>>,
}

section! {
    struct WrittenRouter {
        /// The machine to install VyOS on.
        machine as "machine": Ref<Machine>,
        /// With `manual` you install VyOS, as `up` tells you to, and Seedbed erases nothing.
        install as "install": At<RouterInstall> = RouterInstall::Netboot,
        /// The port on the home network.
        uplink as "uplink": WrittenUplink,
        /// The NIC that carries every network of the lab.
        trunk as "trunk": At<Name>,
        /// The router's BGP number, for the platform's load balancer to peer with.
        asn as "asn": Option<At<u32>>,
        /// The way in from the home network. By default only SSH to the router, with a key.
        access as "access": Option<Access>,
        /// Addresses and subnets of the home network that the lab may reach.
        reach as "reach": Vec<At<Hosts>>,
    }
}

choice! {
    /// Who installs VyOS.
    pub enum RouterInstall {
        Netboot = "netboot",
        Manual = "manual",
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
        /// The name servers that the router asks. By default those of its lease, or the gateway.
        dns as "dns": Vec<At<Ipv4Addr>>,
        /// The time servers that the router asks. By default those of the VyOS project.
        ntp as "ntp": Vec<At<Host>>,
    }
}

section! {
    /// What the home network may reach. Everything else is dropped.
    pub struct Access {
        /// Who may come in. By default the uplink's subnet or, with DHCP, any private address.
        from as "from": Vec<At<Hosts>>,
        /// Whether they may log in to the router with an SSH key, and so jump into the lab.
        ssh as "ssh": At<bool> = true,
        /// Whether they may open the platform's web pages, such as Argo CD's.
        web as "web": At<bool> = false,
        /// Networks of the lab that are wholly open to them.
        networks as "networks": Vec<Ref<Network>>,
    }
}

resolved!(Router from WrittenRouter, |written, owner, reader| {
    let WrittenRouter { machine, install, uplink, trunk, asn, access, reach } = written;
    let access = access.unwrap_or(Access {
        from: Vec::new(),
        ssh: At::new(true, owner),
        web: At::new(false, owner),
        networks: Vec::new(),
    });
    let mut nic = |name| reader.resolve_part(&machine.name, "NIC", &machine.nics, name);
    let (uplink_nic, trunk) = (nic(&uplink.nic), nic(&trunk));
    Some(Router {
        uplink: uplink_nic?,
        uplink_address: uplink.address,
        uplink_gateway: uplink.gateway,
        uplink_dns: uplink.dns,
        uplink_ntp: uplink.ntp,
        trunk: trunk?,
        machine,
        install,
        asn,
        access,
        reach,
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

/// One address or a whole subnet, as a firewall rule names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hosts(Ipv4Net);

impl Hosts {
    pub fn subnet(self) -> Ipv4Net {
        self.0
    }
}

impl Read for Hosts {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        if !node.text().is_some_and(|text| text.contains('/')) {
            return Ipv4Addr::read(node, owner, reader).map(|address| Self(address.into()));
        }
        // `ip address` prints one host in this form, and rounding it off would admit its neighbours.
        let written = Ipv4Net::read(node, owner, reader)?;
        if written != written.trunc() {
            let (one, all) = (written.addr(), written.trunc());
            let help = format!("write `{one}` for the one host, or `{all}` for its whole subnet");
            return reader.unexpected(node, "an address or a subnet", &help);
        }
        Some(Self(written))
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "an address or a subnet" })
    }
}
