//! DHCP, DNS and NTP, each answering from the config that runs when it is asked.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use ipnet::{Ipv4AddrRange, Ipv4Net};
use tokio::net::UdpSocket;

use super::Router;
use super::config::Config;
use super::firewall::{self, End};
use super::network::Network;
use crate::machine::Port;
use crate::net::leases::{self, Scope};
use crate::net::services::{DNS, NTP, Question, answer_ntp, bind, exchange};
use crate::net::{Service, broadcast_socket};
use crate::record::locked;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Link(String),
    Address(Ipv4Addr),
}

/// Opens the sockets of each link and address that has none yet.
pub(super) fn start(router: &Arc<Router>) -> Result<()> {
    let mut served = locked(&router.served);
    for interface in &router.network().interfaces {
        let (port, own) = (interface.port, interface.address.addr());
        let link = router.machine.ports.link_name(port);
        if served.insert(Place::Link(link.clone())) {
            let (socket, router) = (broadcast_socket(&link, leases::PORT)?, router.clone());
            tokio::spawn(leases::serve(socket, move || scope(&router.network(), port)));
        }
        if served.insert(Place::Address(own)) {
            for service in [DNS, NTP] {
                tokio::spawn(answer(router.clone(), bind(own, service)?, own, service));
            }
        }
    }
    Ok(())
}

fn scope(network: &Network, port: Port) -> Option<Scope> {
    let interface = network.interfaces.iter().find(|interface| interface.port == port)?;
    let (server, own) = (network.config.at("service dhcp-server"), interface.address);
    let listens =
        !server.has("listen-interface") || server.at("listen-interface").has(&interface.name);
    let newcomer = End { interface: &interface.name, hosts: Ipv4Addr::UNSPECIFIED.into() };
    let is_admitted = firewall::admits(
        &network.config,
        newcomer,
        Ipv4Addr::BROADCAST,
        Service::Udp(leases::PORT),
    );
    let mut subnets = server.each("shared-network-name").flat_map(|(_, it)| it.each("subnet"));
    let (_, subnet) = subnets.find(|(subnet, _)| subnet.parse::<Ipv4Net>() == Ok(own.trunc()))?;
    let range = |range: &Config| Some(Ipv4AddrRange::new(range.one("start")?, range.one("stop")?));
    let mapping =
        |entry: &Config| Some((entry.word("mac")?.to_lowercase(), entry.one("ip-address")?));
    (listens && is_admitted).then(|| Scope {
        server: own,
        gateway: subnet.one("option default-router"),
        dns: subnet.all("option name-server"),
        ntp: subnet.all("option ntp-server"),
        pool: subnet.each("range").filter_map(|(_, it)| range(it)).flatten().collect(),
        reserved: subnet.each("static-mapping").filter_map(|(_, it)| mapping(it)).collect(),
    })
}

async fn answer(router: Arc<Router>, socket: UdpSocket, own: Ipv4Addr, port: u16) {
    let (socket, mut packet) = (Arc::new(socket), [0; 1500]);
    while let Ok((length, SocketAddr::V4(peer))) = socket.recv_from(&mut packet).await {
        let (network, socket, request) =
            (router.network(), socket.clone(), packet[..length].to_vec());
        if !network.admits(*peer.ip(), own, Service::Udp(port)) {
            continue;
        }
        tokio::spawn(async move {
            let reply = if port == DNS {
                look_up(&network, *peer.ip(), own, &request).await
            } else {
                let clients = network.config.at("service ntp allow-client address");
                answer_ntp(&request).filter(|_| is_listed(clients, *peer.ip()))
            };
            socket.send_to(&reply?, peer).await.ok()
        });
    }
}

pub(super) fn is_listed(list: &Config, client: Ipv4Addr) -> bool {
    firewall::subnets(list).iter().any(|subnet| subnet.contains(&client))
}

async fn look_up(
    network: &Network,
    client: Ipv4Addr,
    own: Ipv4Addr,
    query: &[u8],
) -> Option<Vec<u8>> {
    let (config, question) = (&network.config, Question::read(query)?);
    let forwarding = config.at("service dns forwarding");
    if !is_listed(forwarding.at("listen-address"), own)
        || !is_listed(forwarding.at("allow-from"), client)
    {
        return None;
    }
    let mut hosts = config.each("system static-host-mapping host-name");
    if let Some((_, host)) = hosts.find(|(name, _)| name.eq_ignore_ascii_case(&question.name)) {
        return Some(question.answer(host.one("inet")));
    }
    let mut servers = forwarding.all("name-server");
    servers.extend(network.resolvers.iter().filter(|_| forwarding.has("system")));
    for server in servers {
        if let Ok(reply) = exchange(server, DNS, query).await {
            return Some(reply);
        }
    }
    None
}
