//! The firewall. The lab reaches itself and the internet; it and the home network reach each other
//! only where the lab file says so.
//!
//! Sides are told apart by interface, so a forged source address opens nothing. Each rule has a
//! fixed number, so that a change to one leaves the rest alone.

mod outside;

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::{Lab, Router, UplinkAddress};

use super::interfaces::Interfaces;
use super::tree::Tree;
use crate::entrance;

/// The interfaces of the lab's networks.
const LAB: &str = "LAB";
/// Every address that is not the internet's.
const HOME: &str = "HOME";
/// The groups of `router.access.from`, `router.access.networks` and `router.reach`.
const ADMITTED: &str = "ADMITTED";
const OPEN: &str = "OPEN";
const REACHABLE: &str = "REACHABLE";

/// RFC 1918.
const PRIVATE: [Ipv4Net; 3] = [net(10, 0, 8), net(172, 16, 12), net(192, 168, 16)];
/// Carriers' and overlay networks' addresses (RFC 6598), and link-local ones (RFC 3927).
const NEARBY: [Ipv4Net; 2] = [net(100, 64, 10), net(169, 254, 16)];

const fn net(first: u8, second: u8, length: u8) -> Ipv4Net {
    Ipv4Net::new_assert(Ipv4Addr::new(first, second, 0, 0), length)
}

/// The way in from the home network, with its defaults filled in.
pub(super) struct Entry {
    pub(super) from: Vec<Ipv4Net>,
    ssh: bool,
    web: Option<Ipv4Addr>,
    networks: Vec<Ipv4Net>,
}

impl Entry {
    pub(super) fn of(lab: &Lab, router: &Router) -> Self {
        let access = &router.access;
        let from = match (access.from.as_slice(), *router.uplink_address) {
            ([], UplinkAddress::Dhcp) => PRIVATE.to_vec(),
            ([], UplinkAddress::Static(address)) => vec![address.trunc()],
            (stated, _) => stated.iter().map(|hosts| hosts.subnet()).collect(),
        };
        Self {
            from,
            ssh: *access.ssh,
            web: entrance::address(lab).filter(|_| *access.web),
            networks: access.networks.iter().map(|network| *network.subnet).collect(),
        }
    }

    /// Whoever may reach into the lab may also look its names up.
    pub(super) fn needs_names(&self) -> bool {
        self.web.is_some() || !self.networks.is_empty()
    }
}

pub(super) fn configure(lab: &Lab, router: &Router, interfaces: &Interfaces<'_>, tree: &mut Tree) {
    let firewall = tree.section("firewall");
    let entry = Entry::of(lab, router);
    let names = interfaces.attached.iter().map(|attachment| &attachment.interface);
    firewall.instance("group interface-group", LAB).set_each("interface", names);
    if entry.ssh || entry.needs_names() {
        firewall.instance("group network-group", ADMITTED).set_each("network", &entry.from);
    }

    forward(&entry, &interfaces.uplink, firewall);
    leave(lab, router, &interfaces.uplink, firewall);
    input(lab, &entry, interfaces, firewall);

    // The lab has no IPv6, but every interface has a link-local address.
    firewall.set("ipv6 forward filter default-action", "drop");
    let input = firewall.section("ipv6 input filter").set("default-action", "drop");
    rule(input, 10, "accept", "The router itself").set("inbound-interface name", "lo");
}

fn rule<'a>(chain: &'a mut Tree, number: u16, action: &str, about: &str) -> &'a mut Tree {
    chain.instance("rule", number).set("action", action).set("description", about)
}

fn replies(chain: &mut Tree) {
    rule(chain, 20, "accept", "Replies").set_each("state", ["established", "related"]);
    rule(chain, 30, "drop", "Packets of no connection").set("state", "invalid");
}

fn from_lab<'a>(chain: &'a mut Tree, number: u16, action: &str, about: &str) -> &'a mut Tree {
    rule(chain, number, action, about).set("inbound-interface group", LAB)
}

fn from_home<'a>(chain: &'a mut Tree, number: u16, uplink: &str, about: &str) -> &'a mut Tree {
    rule(chain, number, "accept", about)
        .set("inbound-interface name", uplink)
        .set("source group network-group", ADMITTED)
}

fn forward(entry: &Entry, uplink: &str, firewall: &mut Tree) {
    let chain = firewall.section("ipv4 forward filter").set("default-action", "drop");
    // Before any test of state: a node answers its neighbour's call to a load balancer directly, so
    // the router sees half of that connection and takes it for invalid.
    from_lab(chain, 10, "accept", "Between lab networks").set("outbound-interface group", LAB);
    replies(chain);
    if let Some(address) = entry.web {
        from_home(chain, 100, uplink, "The way in: web pages")
            .set("destination address", address)
            .set("protocol", "tcp")
            .set("destination port", "80,443");
    }
    if !entry.networks.is_empty() {
        from_home(chain, 110, uplink, "The way in: whole networks")
            .set("destination group network-group", OPEN);
        firewall.instance("group network-group", OPEN).set_each("network", &entry.networks);
    }
}

/// The part of the forward chain for what leaves by the uplink.
fn leave(lab: &Lab, router: &Router, uplink: &str, firewall: &mut Tree) {
    let mut home = [PRIVATE.as_slice(), &NEARBY].concat();
    if let UplinkAddress::Static(address) = *router.uplink_address
        && !home.iter().any(|range| range.contains(&address))
    {
        home.push(address.trunc());
    }
    firewall.instance("group network-group", HOME).set_each("network", &home);

    let at_home = |address: &Ipv4Addr| {
        home.iter().any(|range| range.contains(address))
            && !lab.networks.iter().any(|network| network.subnet.contains(address))
    };
    for (service, servers) in outside::servers(lab, at_home) {
        let ports: Vec<_> = servers.ports.iter().map(u16::to_string).collect();
        outward(firewall, service.rule, uplink, "accept", service.about)
            .set("destination group address-group", service.group)
            .set("protocol", service.protocol)
            .set("destination port", ports.join(","));
        firewall
            .instance("group address-group", service.group)
            .set_each("address", servers.addresses);
    }
    if !router.reach.is_empty() {
        outward(firewall, 300, uplink, "accept", "What the lab may reach at home")
            .set("destination group network-group", REACHABLE);
        let subnets = router.reach.iter().map(|hosts| hosts.subnet());
        firewall.instance("group network-group", REACHABLE).set_each("network", subnets);
    }
    // Rejected, so that a client in the lab fails at once and does not hang.
    outward(firewall, 800, uplink, "reject", "The rest of the home network")
        .set("destination group network-group", HOME);
    outward(firewall, 900, uplink, "accept", "The internet");
}

fn outward<'a>(
    firewall: &'a mut Tree,
    number: u16,
    uplink: &str,
    action: &str,
    about: &str,
) -> &'a mut Tree {
    from_lab(firewall.section("ipv4 forward filter"), number, action, about)
        .set("outbound-interface name", uplink)
}

fn input(lab: &Lab, entry: &Entry, interfaces: &Interfaces<'_>, firewall: &mut Tree) {
    let chain = firewall.section("ipv4 input filter").set("default-action", "drop");
    rule(chain, 10, "accept", "The router itself").set("inbound-interface name", "lo");
    replies(chain);

    let uplink = &interfaces.uplink;
    if entry.ssh {
        port(from_home(chain, 100, uplink, "The way in: SSH"), "tcp", 22);
    }
    if entry.needs_names() {
        port(from_home(chain, 110, uplink, "The way in: DNS"), "tcp_udp", 53);
    }

    from_lab(chain, 200, "accept", "Ping").set("protocol", "icmp");
    port(from_lab(chain, 210, "accept", "SSH"), "tcp", 22);
    port(from_lab(chain, 220, "accept", "DNS"), "tcp_udp", 53);
    port(from_lab(chain, 230, "accept", "DHCP"), "udp", 67);
    port(from_lab(chain, 240, "accept", "NTP"), "udp", 123);
    let balanced = lab.platform.as_ref().filter(|platform| platform.load_balancer.is_some());
    for attachment in &interfaces.attached {
        let mut only_here = |number, about, destination| {
            let rule = rule(chain, number, "accept", about);
            port(rule.set("inbound-interface name", &attachment.interface), "tcp", destination);
        };
        if balanced.is_some_and(|platform| platform.network.is(attachment.network)) {
            only_here(250, "BGP from the platform", 179);
        }
        if lab.boot.network.is(attachment.network) {
            only_here(260, "The API from the boot network", 443);
        }
    }
}

fn port(rule: &mut Tree, protocol: &str, port: u16) {
    rule.set("protocol", protocol).set("destination port", port);
}
