//! The router's side of a played BGP session, and FRR's table of them.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::Router;
use super::config::Config;
use crate::net::Service;
use crate::net::bgp::{Open, PORT};
use crate::record::locked;

pub(super) struct Session {
    /// The neighbour's end, which tells a session from the one that it replaced.
    port: u16,
    open: Open,
}

pub(super) async fn listen(router: &Arc<Router>) -> Result<()> {
    let (listener, router) =
        (TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?, router.clone());
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let router = router.clone();
            tokio::spawn(async move {
                if let Err(error) = hold(&router, &mut stream).await {
                    let _ = stream.write_all(error.to_string().as_bytes()).await;
                }
            });
        }
    });
    Ok(())
}

async fn hold(router: &Arc<Router>, stream: &mut TcpStream) -> Result<()> {
    let (SocketAddr::V4(peer), SocketAddr::V4(own)) = (stream.peer_addr()?, stream.local_addr()?)
    else {
        return Ok(());
    };
    let (open, network, address) = (Open::read(stream).await?, router.network(), *peer.ip());
    ensure!(network.admits(address, *own.ip(), Service::Tcp(PORT)), "the firewall drops it");
    agree(&network.config, address, &open)?;
    router.machine.console.say(format_args!("BGP neighbour {address} is up"));
    locked(&router.sessions).insert(address, Session { port: peer.port(), open });
    router.refresh(None).await?;
    let _ = stream.read_u8().await;
    locked(&router.sessions).retain(|at, session| (*at, session.port) != (address, peer.port()));
    router.refresh(None).await
}

/// A neighbour's own setting, or else its group's.
fn setting<'a>(config: &'a Config, neighbour: Ipv4Addr, path: &str) -> Option<&'a Config> {
    let own = config.at(&format!("protocols bgp neighbor {neighbour}"));
    let group = own.word("peer-group").map(|name| config.at("protocols bgp peer-group").at(name));
    [own].into_iter().chain(group).find(|it| it.has(path)).map(|it| it.at(path))
}

fn agree(config: &Config, neighbour: Ipv4Addr, open: &Open) -> Result<()> {
    let expected = setting(config, neighbour, "remote-as").context("Cease/Connection Rejected")?;
    let numbers = (expected.one(""), config.one("protocols bgp system-as"));
    ensure!(numbers == (Some(open.own_asn), Some(open.peer_asn)), "OPEN Message Error/Bad Peer AS");
    setting(config, neighbour, "address-family ipv4-unicast").context("no address family").map(drop)
}

/// The addresses that a neighbour's import list lets in, if the config still agrees with it.
fn accepted(config: &Config, neighbour: Ipv4Addr, open: &Open) -> Option<Vec<Ipv4Addr>> {
    agree(config, neighbour, open).ok()?;
    let import = setting(config, neighbour, "address-family ipv4-unicast prefix-list import");
    let list =
        import.and_then(|it| it.word("")).map(|name| config.at("policy prefix-list").at(name));
    let permits = |list: &Config, address: &Ipv4Addr| {
        let fitting = list.each("rule").filter(|(_, rule)| {
            rule.one::<Ipv4Net>("prefix").is_some_and(|prefix| {
                let usual = if rule.has("ge") { 32 } else { prefix.prefix_len() };
                prefix.contains(address) && rule.one("le").unwrap_or(usual) == 32
            })
        });
        let first = fitting.min_by_key(|(number, _)| number.parse::<u32>().ok());
        first.is_some_and(|(_, rule)| rule.has("action permit"))
    };
    let announced = open.announced.iter().copied();
    Some(announced.filter(|address| list.is_none_or(|list| permits(list, address))).collect())
}

/// Each announced address, with one of the neighbours that announce it.
pub(super) fn routes(
    config: &Config,
    sessions: &BTreeMap<Ipv4Addr, Session>,
) -> BTreeMap<Ipv4Addr, Ipv4Addr> {
    let each = sessions.iter().flat_map(|(&neighbour, session)| {
        let accepted = accepted(config, neighbour, &session.open).into_iter().flatten();
        accepted.map(move |address| (address, neighbour))
    });
    each.collect()
}

/// `show bgp ipv4 summary`.
pub(super) fn summary(config: &Config, sessions: &BTreeMap<Ipv4Addr, Session>) -> String {
    let Some(own) = config.word("protocols bgp system-as") else {
        return "% BGP instance not found\n".to_owned();
    };
    let id = config.word("protocols bgp parameters router-id").unwrap_or("0.0.0.0");
    let mut table = format!(
        "\nIPv4 Unicast Summary:\nBGP router identifier {id}, local AS number {own} VRF default vrf-id 0\n\n\
         Neighbor        V         AS   MsgRcvd   MsgSent   TblVer  InQ OutQ  Up/Down State/PfxRcd   PfxSnt Desc\n"
    );
    let neighbours: Vec<Ipv4Addr> = config.all("protocols bgp neighbor");
    for &neighbour in &neighbours {
        let word = |path| setting(config, neighbour, path).and_then(|it| it.word(""));
        let routes = sessions.get(&neighbour).and_then(|it| accepted(config, neighbour, &it.open));
        let (count, since, state) = match routes {
            Some(routes) => (3, "00:00:01", routes.len().to_string()),
            None => (0, "never", "Active".to_owned()),
        };
        let (asn, about) = (word("remote-as").unwrap_or("0"), word("description").unwrap_or("N/A"));
        let _ = writeln!(
            table,
            "{neighbour:<15} 4 {asn:>10} {count:>9} {count:>9}        0    0    0 {since:>8} {state:>12}        0 {about}"
        );
    }
    let _ = writeln!(table, "\nTotal number of neighbors {}", neighbours.len());
    table
}
