//! What a config lets in and through.
//!
//! Its chains are walked here, once for each kind of packet that they can tell apart. The kernel is
//! given only the verdicts. It tracks no connections, so a way counts as open only if the replies
//! would get back: past the chain, and by NAT where they come from outside.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::config::Config;
use crate::net::Service;

/// One end of a packet's way.
#[derive(Clone, Copy)]
pub(super) struct End<'a> {
    pub interface: &'a str,
    pub hosts: Ipv4Net,
}

struct Packet<'a> {
    from: End<'a>,
    to: End<'a>,
    service: Option<Service>,
    state: &'a str,
}

/// Whether the router's own `service` can be reached.
pub(super) fn admits(config: &Config, from: End<'_>, own: Ipv4Addr, service: Service) -> bool {
    let to = End { interface: "", hosts: own.into() };
    accepts(config, "input", &Packet { from, to, service: Some(service), state: "new" })
}

pub(super) fn forwards(
    config: &Config,
    (from, to): (End<'_>, End<'_>),
    service: Option<Service>,
    leaves_lab: bool,
) -> bool {
    let request = Packet { from, to, service, state: "new" };
    let reply = Packet { from: to, to: from, service: None, state: "established" };
    let is_translated = config.each("nat source rule").any(|(_, rule)| {
        rule.has("translation address masquerade") && matches(config, rule, &request)
    });
    accepts(config, "forward", &request)
        && accepts(config, "forward", &reply)
        && (is_translated || !leaves_lab)
}

/// Every destination and every service that the forward chain names.
pub(super) fn distinctions(config: &Config) -> (BTreeSet<Ipv4Net>, BTreeSet<Service>) {
    let (mut destinations, mut services) = (BTreeSet::new(), BTreeSet::new());
    for (_, rule) in config.each("firewall ipv4 forward filter rule") {
        destinations.extend(members(config, rule.at("destination")).into_iter().flatten());
        services.extend(ports(rule).flat_map(|port| [Service::Tcp(port), Service::Udp(port)]));
    }
    (destinations, services)
}

fn accepts(config: &Config, hook: &str, packet: &Packet<'_>) -> bool {
    let chain = config.at(&format!("firewall ipv4 {hook} filter"));
    let fitting = chain.each("rule").filter(|(_, rule)| matches(config, rule, packet));
    let first = fitting.min_by_key(|(number, _)| number.parse::<u32>().ok());
    let action = first.map_or(chain.word("default-action"), |(_, rule)| rule.word("action"));
    action.is_none_or(|action| action == "accept")
}

fn matches(config: &Config, rule: &Config, packet: &Packet<'_>) -> bool {
    let is_on = |side: &str, end: End<'_>| {
        let group = rule
            .at(side)
            .word("group")
            .map(|name| config.at(&format!("firewall group interface-group {name} interface")));
        rule.at(side).word("name").is_none_or(|name| name == end.interface)
            && group.is_none_or(|group| group.has(end.interface) && !end.interface.is_empty())
    };
    let is_among = |side: &str, end: End<'_>| {
        members(config, rule.at(side))
            .is_none_or(|all| all.iter().any(|it| it.contains(&end.hosts)))
    };
    let (protocol, port) = match packet.service {
        Some(Service::Tcp(port)) => ("tcp", Some(port)),
        Some(Service::Udp(port)) => ("udp", Some(port)),
        None => ("other", None),
    };
    is_on("inbound-interface", packet.from)
        && is_on("outbound-interface", packet.to)
        && is_among("source", packet.from)
        && is_among("destination", packet.to)
        && rule.word("protocol").is_none_or(|named| named.split('_').any(|it| it == protocol))
        && (!rule.has("destination port") || ports(rule).any(|named| Some(named) == port))
        && (!rule.has("state") || rule.at("state").has(packet.state))
        && !rule.has("disable")
}

fn ports(rule: &Config) -> impl Iterator<Item = u16> {
    rule.word("destination port").unwrap_or_default().split(',').filter_map(|it| it.parse().ok())
}

/// The addresses that a rule's `source` or `destination` is held to, if any.
fn members(config: &Config, side: &Config) -> Option<Vec<Ipv4Net>> {
    let group = |kind: &str| {
        let name = side.word(&format!("group {kind}-group"))?;
        Some(config.at(&format!("firewall group {kind}-group {name} {kind}")))
    };
    let listed = group("network").or_else(|| group("address"));
    Some(subnets(listed.or_else(|| side.has("address").then(|| side.at("address")))?))
}

/// A list of subnets and single addresses.
pub(super) fn subnets(list: &Config) -> Vec<Ipv4Net> {
    let single = list.all::<Ipv4Addr>("").into_iter().map(Ipv4Net::from);
    single.chain(list.all("")).collect()
}
