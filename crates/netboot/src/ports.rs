//! Whether a server could start here, found out without answering anybody.

use std::net::Ipv4Addr;

use crate::StartError;
use crate::sockets::{self, Interface};

/// Binds each port that [`Server::start`](crate::Server::start) would, and lets it go.
pub fn try_ports(address: Ipv4Addr, http_port: u16) -> Result<(), StartError> {
    let interface = Interface::holding(address)?;
    interface.udp(Ipv4Addr::UNSPECIFIED, sockets::DHCP)?;
    interface.udp(address, sockets::PROXY_DHCP)?;
    interface.udp(address, sockets::TFTP)?;
    interface.tcp(sockets::Port::tcp("HTTP", http_port)).map(drop)
}
