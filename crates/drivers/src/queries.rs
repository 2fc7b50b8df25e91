//! Real questions to the network's own services. Each is asked a few times, and then given up.

pub mod dhcp;
pub mod dns;
pub mod ntp;
pub mod ping;

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::UdpSocket;
use tokio::time::timeout;

/// How long a neighbour has to answer. The kernel gives up on ARP after as long.
const PATIENCE: Duration = Duration::from_secs(3);
const REPEAT: Duration = Duration::from_millis(750);

/// The address that this host would send from. It asks the kernel and sends no packet.
pub fn source_for(destination: Ipv4Addr) -> std::io::Result<std::net::IpAddr> {
    let socket = std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect((destination, 9))?;
    Ok(socket.local_addr()?.ip())
}

/// Sends `request` until a reply comes that `accept` makes something of.
async fn exchange<T>(
    server: SocketAddrV4,
    mut request: impl FnMut() -> Vec<u8>,
    mut accept: impl FnMut(&[u8]) -> Option<T>,
) -> Result<T> {
    let asking = async {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
        socket.connect(server).await?;
        let (mut repeat, mut reply) = (tokio::time::interval(REPEAT), [0; 1500]);
        loop {
            tokio::select! {
                _ = repeat.tick() => { socket.send(&request()).await?; }
                length = socket.recv(&mut reply) => {
                    if let Some(answer) = accept(&reply[..length?]) {
                        return std::io::Result::Ok(answer);
                    }
                }
            }
        }
    };
    let silent = || format!("no answer from {server}");
    timeout(PATIENCE, asking).await.ok().with_context(silent)?.with_context(silent)
}
