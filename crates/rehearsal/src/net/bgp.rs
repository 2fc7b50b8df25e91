//! A played BGP session: a connection to port 179 that says in JSON what OPEN and UPDATE would.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};

use super::Host;

pub(crate) const PORT: u16 = 179;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Open {
    pub own_asn: u32,
    pub peer_asn: u32,
    pub announced: Vec<Ipv4Addr>,
}

/// Holds a session from `host` until this is dropped. It returns only with why the session ended.
pub(crate) async fn peer(
    host: &Host,
    router: Ipv4Addr,
    own_asn: u32,
    peer_asn: u32,
    announced: &[Ipv4Addr],
) -> Result<()> {
    let connect = host.inside(|| Ok(TcpSocket::new_v4()?))?.connect((router, PORT).into());
    let mut stream = connect.await.with_context(|| format!("no BGP at {router}"))?;
    let open = serde_json::to_string(&Open { own_asn, peer_asn, announced: announced.to_vec() })?;
    stream.write_all((open + "\n").as_bytes()).await?;
    let mut notification = String::new();
    stream.read_to_string(&mut notification).await?;
    bail!("{router} ended the BGP session: {notification}")
}

/// The router that the user already has. Its config is not ours to know, so it takes every route.
pub(crate) fn trust_anyone(host: Arc<Host>) -> Result<()> {
    let socket = host.inside(|| Ok(TcpSocket::new_v4()?))?;
    socket.bind((Ipv4Addr::UNSPECIFIED, PORT).into())?;
    let listener = socket.listen(64)?;
    tokio::spawn(async move {
        while let Ok((mut stream, SocketAddr::V4(neighbour))) = listener.accept().await {
            let host = host.clone();
            tokio::spawn(async move {
                for address in Open::read(&mut stream).await?.announced {
                    host.route_by(address.into(), Some(*neighbour.ip())).await?;
                }
                anyhow::Ok(stream.read_u8().await?)
            });
        }
    });
    Ok(())
}

impl Open {
    pub(crate) async fn read(stream: &mut TcpStream) -> Result<Self> {
        let mut line = String::new();
        BufReader::new(stream).read_line(&mut line).await?;
        Ok(serde_json::from_str(&line)?)
    }
}
