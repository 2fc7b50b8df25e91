//! Sockets tied to the interface that holds the boot address.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener, UdpSocket};

use socket2::{Domain, Socket, Type};

use crate::{StartError, host_addresses};

pub(crate) const DHCP: Port = Port::udp("DHCP", 67);
pub(crate) const PROXY_DHCP: Port = Port::udp("proxy DHCP", 4011);
pub(crate) const TFTP: Port = Port::udp("TFTP", 69);

/// Room for a whole rack that asks at once. The kernel caps it at `net.core.rmem_max`.
const RECEIVE_BUFFER: usize = 4 << 20;

/// The one interface on which the server answers.
pub(crate) struct Interface {
    name: String,
    pub(crate) address: Ipv4Addr,
}

impl Interface {
    pub(crate) fn holding(address: Ipv4Addr) -> Result<Self, StartError> {
        let held = host_addresses().map_err(StartError::Interfaces)?;
        held.into_iter()
            .find(|held| held.address.addr() == address)
            .map(|held| Self { name: held.interface, address })
            .ok_or(StartError::AddressNotHeld(address))
    }

    /// Without `SO_REUSEADDR`, which for UDP would let two servers share the port unnoticed.
    pub(crate) fn udp(&self, address: Ipv4Addr, port: Port) -> Result<UdpSocket, StartError> {
        let bind = || {
            let socket = self.socket(Type::DGRAM)?;
            socket.set_broadcast(port.number == DHCP.number)?;
            socket.set_recv_buffer_size(RECEIVE_BUFFER)?;
            socket.bind(&SocketAddrV4::new(address, port.number).into())?;
            Ok(socket.into())
        };
        bind().map_err(|error| port.error(error))
    }

    /// With `SO_REUSEADDR`, or the connections of a killed server would hold the port for a minute.
    pub(crate) fn tcp(&self, port: Port) -> Result<TcpListener, StartError> {
        let bind = || {
            let socket = self.socket(Type::STREAM)?;
            socket.set_reuse_address(true)?;
            socket.bind(&SocketAddrV4::new(self.address, port.number).into())?;
            socket.listen(1024)?;
            Ok(socket.into())
        };
        bind().map_err(|error| port.error(error))
    }

    /// A UDP socket on a fresh port that hears only `peer`.
    pub(crate) fn connected_to(&self, peer: SocketAddrV4) -> io::Result<UdpSocket> {
        let socket = self.socket(Type::DGRAM)?;
        socket.bind(&SocketAddrV4::new(self.address, 0).into())?;
        socket.connect(&peer.into())?;
        Ok(socket.into())
    }

    fn socket(&self, kind: Type) -> io::Result<Socket> {
        let socket = Socket::new(Domain::IPV4, kind, None)?;
        #[cfg(target_os = "linux")]
        socket.bind_device(Some(self.name.as_bytes()))?;
        #[cfg(not(target_os = "linux"))]
        socket
            .bind_device_by_index_v4(nix::net::if_::if_nametoindex(&*self.name)?.try_into().ok())?;
        Ok(socket)
    }
}

/// A port, with the words that an error needs.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    service: &'static str,
    protocol: &'static str,
    pub(crate) number: u16,
}

impl Port {
    const fn udp(service: &'static str, number: u16) -> Self {
        Self { service, protocol: "UDP", number }
    }

    pub(crate) const fn tcp(service: &'static str, number: u16) -> Self {
        Self { service, protocol: "TCP", number }
    }

    pub(crate) fn error(self, source: io::Error) -> StartError {
        let Self { service, protocol, number: port } = self;
        match source.kind() {
            io::ErrorKind::AddrInUse => StartError::PortInUse { service, protocol, port },
            io::ErrorKind::PermissionDenied => {
                StartError::PortForbidden { service, protocol, port }
            }
            _ => StartError::Listen { service, protocol, port, source },
        }
    }
}
