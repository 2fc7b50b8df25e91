//! Subnets, and the one that machines boot on.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use crate::read::{Declared, choice, resolved, section};
use crate::{AddressRange, At, Host, Ref, Vlan};

/// A subnet and what its hosts are told.
#[derive(Debug)]
pub struct Network {
    /// The id on the switch. [`Lab::tag`](crate::Lab::tag) says whether hosts use it.
    pub vlan: Option<At<Vlan>>,
    pub subnet: At<Ipv4Net>,
    pub gateway: At<Ipv4Addr>,
    /// Never empty.
    pub dns: Vec<At<Ipv4Addr>>,
    /// Never empty.
    pub ntp: Vec<At<Host>>,
    pub mtu: At<u16>,
    pub dhcp: Option<At<AddressRange>>,
}

impl Network {
    /// The addresses that hosts can have: all but the subnet's own and its broadcast address.
    pub fn hosts(&self) -> Option<AddressRange> {
        let first = self.subnet.network().to_bits().checked_add(1)?;
        let last = self.subnet.broadcast().to_bits().checked_sub(1)?;
        AddressRange::new(first.into(), last.into())
    }

    /// The longest run of addresses that holds neither the gateway nor any of the DHCP pool.
    pub fn spare_addresses(&self) -> Option<AddressRange> {
        let gateway = AddressRange::new(*self.gateway, *self.gateway);
        let holes = gateway.into_iter().chain(self.dhcp.map(|pool| pool.value));
        let runs = holes.fold(Vec::from_iter(self.hosts()), |runs, hole| {
            runs.into_iter().flat_map(|run| run.without(hole)).collect()
        });
        runs.into_iter().max_by_key(|run| run.count())
    }
}

section! {
    struct WrittenNetwork {
        /// The VLAN id on the switch. Hosts tag every network but the boot network.
        vlan as "vlan": Option<At<Vlan>>,
        /// The subnet, such as `10.0.10.0/24`.
        subnet as "subnet": At<Ipv4Net>,
        /// The router's address. By default the subnet's first.
        gateway as "gateway": Option<At<Ipv4Addr>>,
        /// Name servers. By default the gateway.
        dns as "dns": Vec<At<Ipv4Addr>>,
        /// Time servers. By default the gateway.
        ntp as "ntp": Vec<At<Host>>,
        /// The largest packet, in bytes.
        mtu as "mtu": At<u16> = 1500,
        /// The addresses that DHCP hands out, as `first-last`.
        dhcp as "dhcp": Option<At<AddressRange>>,
    }
}

resolved!(Network from WrittenNetwork, |written, _owner, _reader| {
    let WrittenNetwork { vlan, subnet, gateway, mut dns, mut ntp, mtu, dhcp } = written;
    let first = subnet.hosts().next().unwrap_or(subnet.addr());
    let gateway = gateway.unwrap_or(At::new(first, subnet.span));
    if dns.is_empty() {
        dns.push(gateway);
    }
    if ntp.is_empty() {
        ntp.push(At::new(gateway.value.into(), gateway.span));
    }
    Some(Network { vlan, subnet, gateway, dns, ntp, mtu, dhcp })
});

impl Declared for Network {
    const NOUN: &'static str = "network";
    const PLACE: &'static str = "networks";
}

section! {
    /// The boot server.
    pub struct Boot {
        /// The network that is untagged on every machine's boot port.
        network as "network": Ref<Network>,
        /// This workstation's address on that network.
        address as "address": At<Ipv4Addr>,
        /// The boot server's HTTP port.
        port as "port": At<u16> = 8080,
        /// `server` hands out addresses; `proxy` leaves them to a DHCP server that is already there.
        dhcp as "dhcp": At<DhcpMode> = DhcpMode::Server,
        /// A temporary cluster on the NAS that boots machines in place of this workstation.
        seed as "seed": Option<At<Seed>>,
    }
}

choice! {
    /// Who hands out addresses on the boot network.
    pub enum DhcpMode {
        Server = "server",
        Proxy = "proxy",
    }
}

section! {
    /// The temporary cluster on the NAS.
    pub struct Seed {
        /// Its address, on the platform network.
        address as "address": At<Ipv4Addr>,
    }
}
