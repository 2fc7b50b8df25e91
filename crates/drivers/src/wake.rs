//! Wake-on-LAN.

use std::io;
use std::net::Ipv4Addr;

use tokio::net::UdpSocket;

const DISCARD_PORT: u16 = 9;
/// Nothing acknowledges the packet.
const COPIES: usize = 3;

/// Broadcasts the magic packet for `mac` on the link where this host has the address `from`.
pub async fn wake(from: Ipv4Addr, mac: [u8; 6]) -> io::Result<()> {
    let packet = [vec![0xff; 6], mac.repeat(16)].concat();
    let socket = UdpSocket::bind((from, 0)).await?;
    socket.set_broadcast(true)?;
    for _ in 0..COPIES {
        socket.send_to(&packet, (Ipv4Addr::BROADCAST, DISCARD_PORT)).await?;
    }
    Ok(())
}
