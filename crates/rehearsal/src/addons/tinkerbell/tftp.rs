//! Smee's TFTP server: its own builds of iPXE, in blocks of 512 bytes, all from port 69.

use std::collections::HashMap;

use anyhow::Result;
use tokio::net::UdpSocket;

use crate::internet::placeholder::Placeholder;

const BLOCK: usize = 512;
const BUILDS: [&str; 4] = ["undionly.kpxe", "ipxe.efi", "snp-x86_64.efi", "snp-arm64.efi"];

/// It only ever answers, so a lost packet is made good by the client's next try.
pub(super) async fn serve(socket: &UdpSocket) -> Result<()> {
    let (mut packet, mut transfers) = ([0; 1500], HashMap::new());
    loop {
        let (length, peer) = socket.recv_from(&mut packet).await?;
        let reply = match &packet[..length] {
            [0, 1, request @ ..] => {
                let request = String::from_utf8_lossy(request);
                let mut words = request.split('\0');
                let name = words.next().and_then(|path| path.rsplit('/').next());
                match name.filter(|name| BUILDS.contains(name)) {
                    Some(name) => {
                        let file = Placeholder::TinkerbellIpxe(name.into()).bytes();
                        let first = if words.any(|word| word == "tsize") {
                            Some(format!("\0\x06tsize\0{}\0", file.len()).into_bytes())
                        } else {
                            block_after(&file, 0)
                        };
                        transfers.insert(peer, file);
                        first
                    }
                    None => Some(b"\0\x05\0\x01file does not exist\0".into()),
                }
            }
            [0, 4, high, low] => transfers
                .get(&peer)
                .and_then(|file| block_after(file, u16::from_be_bytes([*high, *low]))),
            _ => None,
        };
        match reply {
            Some(reply) => _ = socket.send_to(&reply, peer).await,
            None => _ = transfers.remove(&peer),
        }
    }
}

fn block_after(file: &[u8], acknowledged: u16) -> Option<Vec<u8>> {
    let rest = file.get(usize::from(acknowledged) * BLOCK..)?;
    Some([&[0, 3], &(acknowledged + 1).to_be_bytes()[..], &rest[..rest.len().min(BLOCK)]].concat())
}
