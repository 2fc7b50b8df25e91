//! Hosts, cables and the plain protocols that every stand-in speaks.

pub(crate) mod bgp;
mod host;
pub(crate) mod http;
pub(crate) mod leases;
mod routing;
pub(crate) mod services;
pub(crate) mod sheet;
mod switch;

use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{Domain, Socket, Type};
use tokio::net::UdpSocket;

pub(crate) use host::{Host, Link};
pub(crate) use routing::{Passage, Service};
pub(crate) use switch::Switch;

/// A UDP socket that may broadcast on one link, even before that link has an address.
pub(crate) fn broadcast_socket(link: &str, port: u16) -> anyhow::Result<UdpSocket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_broadcast(true)?;
    socket.set_nonblocking(true)?;
    socket.bind_device(Some(link.as_bytes()))?;
    socket.bind(&SocketAddrV4::new(Ipv4Addr::UNSPECIFIED, port).into())?;
    Ok(UdpSocket::from_std(socket.into())?)
}
