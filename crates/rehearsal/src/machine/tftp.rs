//! A TFTP client (RFC 1350, 2347 to 2349) that asks as EDK2 does: for the size, then for the file.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::net::UdpSocket;
use tokio::time::timeout;

const BLOCK_SIZE: usize = 1468;
const DEFAULT_BLOCK_SIZE: usize = 512;

/// Asks for a file's size and breaks off.
pub(super) async fn size(server: Ipv4Addr, name: &str) -> Result<usize> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    let request = format!("\0\x01{name}\0octet\0tsize\x000\0blksize\0{BLOCK_SIZE}\0");
    let (reply, peer) = exchange(&socket, request.as_bytes(), (server, 69).into()).await?;
    socket.send_to(b"\0\x05\0\x08User aborted the transfer\0", peer).await?;
    option(&reply, "tsize").context("the TFTP server does not tell a file's size")
}

pub(super) async fn read(server: Ipv4Addr, name: &str) -> Result<Vec<u8>> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    let mut next = format!("\0\x01{name}\0octet\0blksize\0{BLOCK_SIZE}\0").into_bytes();
    let mut peer = (server, 69).into();
    let (mut file, mut block, mut block_size) = (Vec::new(), 0_u16, DEFAULT_BLOCK_SIZE);
    loop {
        let (reply, from) = exchange(&socket, &next, peer).await?;
        let mut is_last = false;
        match reply.as_slice() {
            [0, 6, ..] => {
                block_size = option(&reply, "blksize").unwrap_or(DEFAULT_BLOCK_SIZE);
                ensure!(block_size <= BLOCK_SIZE, "the TFTP server raised the block size");
            }
            [0, 3, high, low, data @ ..]
                if [*high, *low] == block.wrapping_add(1).to_be_bytes() =>
            {
                block = block.wrapping_add(1);
                file.extend(data);
                is_last = data.len() < block_size;
            }
            [0, 3, ..] => {}
            _ => bail!("the TFTP server sent a malformed packet"),
        }
        (next, peer) = ([[0, 4], block.to_be_bytes()].concat(), from);
        if is_last {
            socket.send_to(&next, peer).await?;
            return Ok(file);
        }
    }
}

async fn exchange(
    socket: &UdpSocket,
    packet: &[u8],
    to: SocketAddr,
) -> Result<(Vec<u8>, SocketAddr)> {
    for _ in 0..6 {
        socket.send_to(packet, to).await?;
        let mut reply = Vec::with_capacity(2048);
        if let Ok(received) =
            timeout(Duration::from_secs(2), socket.recv_buf_from(&mut reply)).await
        {
            if let [0, 5, _, code, message @ .., 0] = reply.as_slice() {
                bail!("TFTP error {code}: {}", String::from_utf8_lossy(message));
            }
            return Ok((reply, received?.1));
        }
    }
    bail!("no answer from the TFTP server {to}")
}

fn option(acknowledgement: &[u8], name: &str) -> Option<usize> {
    let text = str::from_utf8(acknowledgement.strip_prefix(&[0, 6])?).ok()?;
    text.split('\0').skip_while(|word| !word.eq_ignore_ascii_case(name)).nth(1)?.parse().ok()
}
