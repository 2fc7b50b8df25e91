//! The router that the user already has: gateways, DNS, NTP and, beside a proxy, DHCP leases.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use dhcproto::v4::{DhcpOption, Message, MessageType, Opcode, OptionCode};
use dhcproto::{Decodable, Encodable};
use ipnet::Ipv4Net;
use tokio::net::UdpSocket;

use crate::net::services::{DNS, INTERNET, NTP, answer_dns, answer_ntp};
use crate::net::{Host, Switch, broadcast_socket};
use crate::site::{Network, Site};

/// The public resolvers that Talos falls back on. The router holds them; no packet leaves it.
pub(crate) const PUBLIC_DNS: [Ipv4Addr; 2] = [Ipv4Addr::new(1, 1, 1, 1), Ipv4Addr::new(8, 8, 8, 8)];

pub(crate) struct Router {
    pub host: Host,
    subnets: Vec<(Ipv4Net, String)>,
}

impl Router {
    pub(crate) async fn start(site: &Site, switch: &Switch, workstation: &Host) -> Result<Self> {
        let mut router = Self { host: Host::new().await?, subnets: Vec::new() };
        router.host.set("ip_forward", "1")?;
        let mut dns = BTreeSet::from(PUBLIC_DNS);
        let mut ntp = BTreeSet::from([INTERNET]);
        let mut names = Vec::new();
        for (number, network) in site.networks.iter().enumerate() {
            let name = format!("lan{number}");
            let link = switch.plug(&router.host, &name, None, Some(&network.name)).await?;
            router.host.add_address(link, network.with_prefix(network.gateway)).await?;
            if network.name == site.boot.name && !site.leases.is_empty() {
                let socket = router.host.inside(|| broadcast_socket(&name, 67))?;
                tokio::spawn(lease(socket, network.clone(), site.leases.clone()));
            }
            router.subnets.push((network.subnet, name));
            dns.extend(&network.dns);
            for server in &network.ntp {
                match server.parse() {
                    Ok(address) => drop(ntp.insert(address)),
                    Err(_) => names.push(server.clone()),
                }
            }
        }
        let names = Arc::new(names);
        for &address in dns.union(&ntp) {
            let host = if address == site.workstation {
                workstation
            } else {
                router.hold(address).await?;
                &router.host
            };
            if dns.contains(&address) {
                let names = names.clone();
                answer(host, address, DNS, move |query| answer_dns(query, &names))?;
            }
            if ntp.contains(&address) {
                answer(host, address, NTP, answer_ntp)?;
            }
        }
        Ok(router)
    }

    /// Stands in for a host that the lab file expects at `address`, on a lab network or beyond.
    pub(crate) async fn hold(&self, address: Ipv4Addr) -> Result<()> {
        let subnet = self.subnets.iter().find(|(subnet, _)| subnet.contains(&address));
        let link = self.host.link(subnet.map_or("lo", |(_, link)| link)).await?;
        self.host.add_address(link, address.into()).await
    }
}

fn answer(
    host: &Host,
    address: Ipv4Addr,
    port: u16,
    reply_to: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static,
) -> Result<()> {
    let socket = host.inside(|| Ok(std::net::UdpSocket::bind((address, port))?))?;
    socket.set_nonblocking(true)?;
    let socket = UdpSocket::from_std(socket)?;
    tokio::spawn(async move {
        let mut packet = [0; 1500];
        while let Ok((length, peer)) = socket.recv_from(&mut packet).await {
            if let Some(reply) = reply_to(&packet[..length]) {
                let _ = socket.send_to(&reply, peer).await;
            }
        }
    });
    Ok(())
}

/// A home router's DHCP server (RFC 2131), which knows nothing of network boot.
async fn lease(socket: UdpSocket, network: Network, pool: Vec<Ipv4Addr>) {
    let mut clients: Vec<Vec<u8>> = Vec::new();
    let mut packet = [0; 1500];
    while let Ok(length) = socket.recv(&mut packet).await {
        let Ok(request) = Message::from_bytes(&packet[..length]) else { continue };
        let is_for_us = request.opts().get(OptionCode::ServerIdentifier)
            == Some(&DhcpOption::ServerIdentifier(network.gateway));
        let kind = match request.opts().msg_type() {
            Some(MessageType::Discover) if request.hlen() == 6 => MessageType::Offer,
            Some(MessageType::Request) if request.hlen() == 6 && is_for_us => MessageType::Ack,
            _ => continue,
        };
        let known = clients.iter().position(|client| client == request.chaddr());
        let place = known.unwrap_or_else(|| {
            clients.push(request.chaddr().to_vec());
            clients.len() - 1
        });
        let Some(&address) = pool.get(place) else { continue };
        let mut reply = Message::default();
        reply.set_opcode(Opcode::BootReply).set_xid(request.xid()).set_flags(request.flags());
        reply.set_chaddr(request.chaddr()).set_yiaddr(address);
        for option in [
            DhcpOption::MessageType(kind),
            DhcpOption::ServerIdentifier(network.gateway),
            DhcpOption::AddressLeaseTime(86_400),
            DhcpOption::SubnetMask(network.subnet.netmask()),
            DhcpOption::Router(vec![network.gateway]),
            DhcpOption::DomainNameServer(network.dns.clone()),
        ] {
            reply.opts_mut().insert(option);
        }
        if let Ok(reply) = reply.to_vec() {
            let _ = socket.send_to(&reply, (Ipv4Addr::BROADCAST, 68)).await;
        }
    }
}
