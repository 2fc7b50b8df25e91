//! The router that the user already has, and all that lies beyond it.
//!
//! Without `router` in the lab file it is every network's gateway. With one, it is only the home
//! network's, and the lab has no way out until [VyOS](crate::vyos) makes one.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::Result;
use ipnet::Ipv4Net;
use seedbed_model::UplinkAddress;

use crate::net::leases::{self, Scope};
use crate::net::services::{DNS, INTERNET, NTP, answer_dns, answer_ntp, bind};
use crate::net::{Host, Switch, bgp, broadcast_socket};
use crate::site::{Network, Site};

/// The public resolvers that Talos falls back on. The router holds them; no packet leaves it.
pub(crate) const PUBLIC_DNS: [Ipv4Addr; 2] = [Ipv4Addr::new(1, 1, 1, 1), Ipv4Addr::new(8, 8, 8, 8)];

/// Ranges for documentation (RFC 5737), which no lab uses.
const WIRED: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(192, 0, 2, 1), 24);
const WIRELESS: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(203, 0, 113, 1), 24);

pub(crate) struct Router {
    pub host: Arc<Host>,
    subnets: Vec<(Ipv4Net, String)>,
}

/// The home of a lab that has a router of its own.
pub(crate) struct Home {
    /// The NIC that is plugged into it.
    pub uplink: [u8; 6],
    pub network: Network,
    /// The workstation's own way out, which it has before the lab has any.
    wireless: Network,
}

impl Home {
    pub(crate) fn new(router: &seedbed_model::Router) -> Self {
        let (subnet, gateway) = match (*router.uplink_address, router.uplink_gateway) {
            (UplinkAddress::Static(address), Some(gateway)) => (address, *gateway),
            _ => (WIRED, WIRED.addr()),
        };
        // No network of a lab has a space in its name.
        let network = |name: &str, subnet: Ipv4Net, gateway| Network {
            name: name.to_owned(),
            vlan: None,
            subnet: subnet.trunc(),
            gateway,
            dns: router.uplink_dns.iter().map(|server| **server).chain([gateway]).collect(),
            ntp: router.uplink_ntp.iter().map(|server| server.as_str().to_owned()).collect(),
            pool: Vec::new(),
        };
        Self {
            uplink: router.uplink.mac.octets(),
            network: network("at home", subnet, gateway),
            wireless: network("on the air", WIRELESS, WIRELESS.addr()),
        }
    }

    pub(crate) fn networks(&self) -> [&Network; 2] {
        [&self.network, &self.wireless]
    }

    /// Sends the workstation out by the air, and gives it the routes that `plan` asks for.
    async fn connect(&self, site: &Site, switch: &Switch, workstation: &Host) -> Result<()> {
        let link = switch.plug(workstation, "wlan0", None, Some(&self.wireless.name)).await?;
        let address = Ipv4Addr::from_bits(WIRELESS.addr().to_bits() + 1);
        workstation.add_address(link, self.wireless.with_prefix(address)).await?;
        workstation.set_gateway(Some(self.wireless.gateway)).await?;
        for network in site.networks.iter().filter(|network| network.name != site.boot.name) {
            workstation.route_by(network.subnet, Some(site.boot.gateway)).await?;
        }
        Ok(())
    }
}

impl Router {
    pub(crate) async fn start(site: &Site, switch: &Switch, workstation: &Host) -> Result<Self> {
        let mut router = Self { host: Host::new().await?.into(), subnets: Vec::new() };
        let mut dns = BTreeSet::from(PUBLIC_DNS);
        let mut ntp = BTreeSet::from([INTERNET]);
        let (mut names, mut not_ours) = (Vec::new(), BTreeSet::new());
        let in_lab = site.networks.iter().map(|network| (network, site.home.is_none()));
        let at_home = site.home.iter().flat_map(Home::networks).map(|network| (network, true));
        for (number, (network, is_gateway)) in in_lab.chain(at_home).enumerate() {
            let name = format!("lan{number}");
            let link = switch.plug(&router.host, &name, None, Some(&network.name)).await?;
            if is_gateway {
                router.host.add_address(link, network.with_prefix(network.gateway)).await?;
                router.lease(site, network, &name)?;
            } else {
                // Only replies take this way: a request has had to pass the lab's router.
                router.host.route_on(network.subnet, link).await?;
                not_ours.insert(network.gateway);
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
        if let Some(home) = &site.home {
            home.connect(site, switch, workstation).await?;
        } else {
            router.host.set("ip_forward", "1")?;
            bgp::trust_anyone(router.host.clone())?;
        }
        let names = Arc::new(names);
        for &address in dns.union(&ntp).filter(|address| !not_ours.contains(address)) {
            let host = if address == site.workstation {
                workstation
            } else {
                router.hold(address).await?;
                &*router.host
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

    /// Serves DHCP at home, and on the boot network if the boot server is only a proxy.
    fn lease(&self, site: &Site, network: &Network, link: &str) -> Result<()> {
        let pool = if network.subnet == WIRED.trunc() {
            WIRED.hosts().skip(99).collect()
        } else if network.name == site.boot.name && !site.leases.is_empty() {
            site.leases.clone()
        } else if network.name != site.boot.name && !network.pool.is_empty() {
            network.pool.clone()
        } else {
            return Ok(());
        };
        let scope = Scope {
            server: network.with_prefix(network.gateway),
            gateway: Some(network.gateway),
            dns: network.dns.clone(),
            pool,
            ..Scope::default()
        };
        let socket = self.host.inside(|| broadcast_socket(link, leases::PORT))?;
        tokio::spawn(leases::serve(socket, move || Some(scope.clone())));
        Ok(())
    }
}

fn answer(
    host: &Host,
    address: Ipv4Addr,
    port: u16,
    reply_to: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + 'static,
) -> Result<()> {
    let socket = host.inside(|| bind(address, port))?;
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
