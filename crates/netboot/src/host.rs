//! The addresses that this host holds.

use std::io;

use ipnet::Ipv4Net;
use nix::ifaddrs::getifaddrs;

/// One IPv4 address of one interface.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostAddress {
    pub interface: String,
    /// The address (`.addr()`) with its prefix length.
    pub address: Ipv4Net,
}

/// Lists this host's IPv4 addresses. It asks the kernel and sends no packet.
pub fn host_addresses() -> io::Result<Vec<HostAddress>> {
    let addresses = getifaddrs()?.filter_map(|entry| {
        let address = entry.address?.as_sockaddr_in()?.ip();
        let netmask = entry.netmask?.as_sockaddr_in()?.ip();
        // An address with a label is listed under `eth0:label`, which names no device.
        let interface = entry.interface_name.split(':').next()?.to_owned();
        Some(HostAddress { interface, address: Ipv4Net::with_netmask(address, netmask).ok()? })
    });
    Ok(addresses.collect())
}
