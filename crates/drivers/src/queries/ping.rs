//! ICMP echo (RFC 792) in several sizes at once, which shows both life and the path's MTU.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use socket2::{Domain, Protocol, Socket, Type};
use tokio::net::UdpSocket;

use super::{PATIENCE, REPEAT};

const ECHO_REQUEST: u8 = 8;
const ECHO_REPLY: u8 = 0;
const IP_HEADER: usize = 20;
/// Where paths commonly end: plain Ethernet, a tag that was not allowed for, `PPPoE` and tunnels.
const COMMON_LIMITS: [u16; 6] = [1500, 1496, 1492, 1400, 1280, 84];

/// The largest packet that gets there whole and is answered, up to `wanted` bytes.
///
/// It needs the right to open raw sockets.
pub async fn largest_packet(address: Ipv4Addr, wanted: u16) -> io::Result<Option<u16>> {
    let socket = Socket::new(Domain::IPV4, Type::RAW, Some(Protocol::ICMPV4))?;
    socket.set_nonblocking(true)?;
    socket.connect(&SocketAddrV4::new(address, 0).into())?;
    let socket = UdpSocket::from_std(socket.into())?;
    // The kernel splits what is above the limit that it knows of, and forbids others to.
    let whole = |size: u16| io::Result::Ok(size.min(known_limit(&socket)?));
    let top = whole(wanted)?;
    let sizes = COMMON_LIMITS.into_iter().filter(|size| *size < top).chain([top]);

    let (id, mut largest) = (rand::random(), None);
    let asking = async {
        let (mut repeat, mut reply) = (tokio::time::interval(REPEAT), vec![0; 1 << 16]);
        while largest != Some(top) {
            tokio::select! {
                _ = repeat.tick() => for size in sizes.clone() {
                    // An error tells of an earlier packet's fate, and a smaller one may yet pass.
                    let _ = socket.send(&request(id, size)).await;
                },
                Ok(length) = socket.recv(&mut reply) => {
                    largest = largest.max(answered(&reply[..length], id));
                }
            }
        }
    };
    let _ = tokio::time::timeout(PATIENCE, asking).await;
    largest.map(whole).transpose()
}

#[cfg(target_os = "linux")]
fn known_limit(socket: &UdpSocket) -> io::Result<u16> {
    let known = nix::sys::socket::getsockopt(socket, nix::sys::socket::sockopt::IpMtu)?;
    Ok(u16::try_from(known).unwrap_or(u16::MAX))
}

/// Other kernels do not say, so they are told to split nothing.
#[cfg(not(target_os = "linux"))]
fn known_limit(socket: &UdpSocket) -> io::Result<u16> {
    nix::sys::socket::setsockopt(socket, nix::sys::socket::sockopt::IpDontFrag, &true)?;
    Ok(u16::MAX)
}

/// The sequence number carries the size.
fn request(id: u16, size: u16) -> Vec<u8> {
    let sum = (u32::from(ECHO_REQUEST) << 8) + u32::from(id) + u32::from(size);
    let checksum = !u16::try_from(sum % 0xffff).unwrap_or_default();
    let header = [[ECHO_REQUEST, 0], checksum.to_be_bytes(), id.to_be_bytes(), size.to_be_bytes()];
    let mut packet = header.concat();
    packet.resize(usize::from(size).saturating_sub(IP_HEADER).max(packet.len()), 0);
    packet
}

fn answered(packet: &[u8], id: u16) -> Option<u16> {
    let icmp = packet.get(usize::from(packet.first()? & 0x0f) * 4..)?;
    let [[kind, _], _, echoed, size, ..] = icmp.as_chunks().0 else { return None };
    (*kind == ECHO_REPLY && *echoed == id.to_be_bytes()).then(|| u16::from_be_bytes(*size))
}
