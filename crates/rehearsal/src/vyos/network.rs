//! A config's interfaces and routes, and their effect on the machine.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::Result;
use ipnet::Ipv4Net;

use super::config::Config;
use super::firewall::{self, End};
use crate::machine::{Addressing, Machine, Port};
use crate::net::{Passage, Service};
use crate::site::Hardware;

/// The running router's view of the network.
#[derive(Clone, Default)]
pub(super) struct Network {
    pub config: Config,
    pub interfaces: Vec<Interface>,
    gateway: Option<Ipv4Addr>,
    /// Whom the router itself asks for names.
    pub resolvers: Vec<Ipv4Addr>,
    /// Each address that BGP has brought, with its next hop.
    learned: BTreeMap<Ipv4Addr, Ipv4Addr>,
}

#[derive(Clone)]
pub(super) struct Interface {
    pub name: String,
    pub port: Port,
    pub address: Ipv4Net,
}

/// Each NIC's name, which `hw-id` settles while the router starts and no commit changes.
pub(super) fn port_names(config: &Config, hardware: &Hardware) -> Vec<String> {
    let ports = || config.each("interfaces ethernet");
    let is_taken = |name: &String| ports().any(|(other, port)| other == name && port.has("hw-id"));
    let mut free = (0..u16::MAX).map(|number| format!("eth{number}")).filter(|it| !is_taken(it));
    let named = hardware.nics.iter().filter_map(|nic| {
        let pinned = ports().find(|(_, port)| port.at("hw-id").has(&nic.mac_text()));
        pinned.map(|(name, _)| name.to_owned()).or_else(|| free.next())
    });
    named.collect()
}

/// Every port and VLAN that the config names.
pub(super) fn links<'a>(config: &'a Config, names: &[String]) -> Vec<(String, Port, &'a Config)> {
    let mut links = Vec::new();
    for (nic, name) in names.iter().enumerate() {
        let port = config.at("interfaces ethernet").at(name);
        links.push((name.clone(), Port::untagged(nic), port));
        links.extend(port.each("vif").filter_map(|(tag, vif)| {
            Some((format!("{name}.{tag}"), Port { nic, vlan: Some(tag.parse().ok()?) }, vif))
        }));
    }
    links
}

impl Network {
    pub(super) fn new(
        config: Config,
        names: &[String],
        leases: &BTreeMap<Port, Addressing>,
        learned: BTreeMap<Ipv4Addr, Ipv4Addr>,
    ) -> Self {
        let mut gateway = config.one("protocols static route 0.0.0.0/0 next-hop");
        let (mut interfaces, mut resolvers) = (Vec::new(), config.all("system name-server"));
        for (name, port, link) in links(&config, names) {
            let mut addresses = link.all("address");
            if let Some(lease) = leases.get(&port).filter(|_| link.has("address dhcp")) {
                addresses.extend(lease.addresses.iter().map(|(_, address)| address));
                gateway = gateway.or(lease.gateway);
                if config.at("system name-server").has(&name) {
                    resolvers.extend(&lease.dns);
                }
            }
            let interface = |address| Interface { name: name.clone(), port, address };
            interfaces.extend(addresses.into_iter().map(interface));
        }
        let is_near = |hop: &Ipv4Addr| interfaces.iter().any(|it| it.address.contains(hop));
        Self { gateway: gateway.filter(is_near), config, interfaces, resolvers, learned }
    }

    pub(super) async fn apply(&self, machine: &Machine, before: &Self) -> Result<()> {
        let (ports, host) = (&machine.ports, &machine.ports.host);
        host.filter(&self.passages(machine)).await?;
        let addresses = self.interfaces.iter().map(|it| (it.port, it.address)).collect();
        let (gateway, dns) = (self.gateway, self.resolvers.clone());
        ports.connect(&Addressing { addresses, gateway, dns }).await?;
        for &address in before.learned.keys().chain(self.learned.keys()) {
            let hop = self.learned.get(&address).filter(|hop| self.beside(**hop).is_some());
            host.route_by(address.into(), hop.copied()).await?;
        }
        host.set("ip_forward", "1")
    }

    /// Whether `client` gets through the firewall to a service on one of the router's addresses.
    pub(super) fn admits(&self, client: Ipv4Addr, own: Ipv4Addr, service: Service) -> bool {
        self.way_to(client.into()).is_some_and(|(interface, _)| {
            let from = End { interface: &interface.name, hosts: client.into() };
            firewall::admits(&self.config, from, own, service)
        })
    }

    fn beside(&self, neighbour: Ipv4Addr) -> Option<&Interface> {
        self.interfaces.iter().find(|it| it.address.contains(&neighbour))
    }

    /// The interface by which these hosts are reached, and whether it is the way out of the lab.
    fn way_to(&self, hosts: Ipv4Net) -> Option<(&Interface, bool)> {
        let way_out = self.gateway.and_then(|gateway| self.beside(gateway));
        let hop = self.learned.get(&hosts.addr()).filter(|_| hosts.prefix_len() == 32);
        let attached = || self.interfaces.iter().find(|it| it.address.contains(&hosts));
        let is_dropped = self.blackholes().any(|hole| hole.contains(&hosts));
        let interface = (hop.and_then(|hop| self.beside(*hop)))
            .or_else(attached)
            .or(way_out.filter(|_| !is_dropped))?;
        Some((interface, way_out.is_some_and(|out| out.name == interface.name)))
    }

    fn blackholes(&self) -> impl Iterator<Item = Ipv4Net> {
        let routes = self.config.each("protocols static route");
        routes.filter(|(_, route)| route.has("blackhole")).filter_map(|(to, _)| to.parse().ok())
    }

    fn passages(&self, machine: &Machine) -> Vec<Passage> {
        let (mut destinations, services) = firewall::distinctions(&self.config);
        destinations.extend(self.interfaces.iter().map(|it| it.address.trunc()));
        destinations.extend(self.learned.keys().map(|address| Ipv4Net::from(*address)));
        destinations.extend(self.blackholes().chain([Ipv4Net::default()]));
        let mut destinations = Vec::from_iter(destinations);
        destinations.sort_by_key(|subnet| std::cmp::Reverse(subnet.prefix_len()));

        let mut passages = Vec::new();
        for inbound in &self.interfaces {
            let link = machine.ports.link_name(inbound.port);
            let from = End { interface: &inbound.name, hosts: inbound.address.trunc() };
            for &to in &destinations {
                let is_open = |service| {
                    self.way_to(to).is_some_and(|(outbound, leaves_lab)| {
                        let ends = (from, End { interface: &outbound.name, hosts: to });
                        firewall::forwards(&self.config, ends, service, leaves_lab)
                    })
                };
                let usual = is_open(None);
                let exceptions =
                    services.iter().copied().map(Some).filter(|it| is_open(*it) != usual);
                passages.extend(exceptions.chain([None]).map(|service| Passage {
                    link: link.clone(),
                    to,
                    service,
                    is_open: usual == service.is_none(),
                }));
            }
        }
        passages
    }
}
