//! What the firewall means: packets walk its rules in order, as nftables would take them.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::config::Config;
use super::{homelab, homelab_with, opened, router_with};
use crate::support::edited;

/// A packet is written `STATE PROTOCOL IN SOURCE > OUT DESTINATION PORT`, with `router` as the way
/// out for one that ends there.
fn verdict(config: &Config, packet: &str) -> String {
    let words: Vec<_> = packet.split_whitespace().collect();
    let [state, protocol, inbound, source, ">", outbound, destination, port] = words[..] else {
        panic!("`{packet}` is no packet");
    };
    let hook = if outbound == "router" { "input" } else { "forward" };
    let chain = config.under(&format!("firewall ipv4 {hook} filter"));
    let members = |kind: &str, name: &str| {
        let leaf = kind.trim_end_matches("-group");
        config.values(&format!("firewall group {kind} {name} {leaf}"))
    };
    let covers = |hosts: &str, address: &str| {
        let address: Ipv4Addr = address.parse().expect("an address");
        hosts.parse() == Ok(address)
            || hosts.parse::<Ipv4Net>().is_ok_and(|net| net.contains(&address))
    };
    let interface = |side| if side == "inbound-interface" { inbound } else { outbound };
    let address = |side| if side == "source" { source } else { destination };
    let mut rules = chain.each("rule");
    rules.sort_by_key(|(number, _)| number.parse::<u32>().expect("a number"));
    let matched = rules.iter().find(|(_, rule)| {
        rule.0.iter().all(|words| match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["action" | "description", _] => true,
            ["state", _] => rule.values("state").iter().any(|wanted| wanted == state),
            ["protocol", wanted] => wanted.split('_').any(|wanted| wanted == protocol),
            ["destination", "port", ports] => ports.split(',').any(|wanted| wanted == port),
            [side @ ("source" | "destination"), "address", hosts] => covers(hosts, address(side)),
            [side @ ("source" | "destination"), "group", kind, name] => {
                members(kind, name).iter().any(|hosts| covers(hosts, address(side)))
            }
            [side @ ("inbound-interface" | "outbound-interface"), "name", name] => {
                name == interface(side)
            }
            [side @ ("inbound-interface" | "outbound-interface"), "group", name] => {
                members("interface-group", name).iter().any(|member| member == interface(side))
            }
            _ => panic!("the walk does not know {words:?}"),
        })
    });
    matched.map_or_else(|| chain.one("default-action"), |(_, rule)| rule.one("action"))
}

/// Each line is a verdict and a packet.
fn expect(config: &Config, lines: &str) {
    for line in lines.trim().lines() {
        let (wanted, packet) = line.trim().split_once(' ').expect("a verdict and a packet");
        assert_eq!(verdict(config, packet), wanted, "{packet}");
    }
}

#[test]
fn by_default_only_ssh_to_the_router_comes_in() {
    expect(
        &Config::of(&homelab()),
        "accept new tcp eth0 192.168.1.20 > router 192.168.1.2 22
        drop new tcp eth0 203.0.113.9 > router 192.168.1.2 22
        drop new tcp eth0 100.64.0.9 > router 192.168.1.2 22
        drop new tcp eth0 192.168.1.20 > router 10.10.20.1 443
        drop new udp eth0 192.168.1.20 > router 10.10.20.1 53
        drop new tcp eth0 192.168.1.20 > eth1.10 10.10.10.10 443
        drop new tcp eth0 192.168.1.20 > eth1.30 10.10.50.2 443
        drop new tcp eth0 192.168.1.20 > eth0 1.1.1.1 443
        drop new tcp eth0 10.10.20.5 > eth1.10 10.10.10.10 443
        drop new tcp eth0 10.10.20.5 > router 10.10.20.1 443
        drop invalid tcp eth0 192.168.1.20 > router 192.168.1.2 22
        drop new tcp eth2 192.168.1.20 > router 192.168.1.2 22",
    );
    expect(
        &Config::of(&router_with("access: { ssh: false }")),
        "drop new tcp eth0 192.168.1.20 > router 192.168.1.2 22
        accept new tcp eth1 10.10.20.5 > router 10.10.20.1 22",
    );
}

#[test]
fn the_lab_reaches_the_internet_and_not_the_home_network() {
    let config = Config::of(&homelab());
    expect(
        &config,
        "accept new tcp eth1.40 10.10.40.100 > eth0 1.1.1.1 443
        accept new udp eth1 10.10.20.5 > eth0 1.1.1.1 53
        accept established tcp eth0 1.1.1.1 > eth1.40 10.10.40.100 50000
        accept established udp eth0 192.168.1.1 > router 192.168.1.2 50000
        reject new tcp eth1.40 10.10.40.100 > eth0 192.168.1.1 80
        reject new tcp eth1 10.10.20.5 > eth0 10.0.0.7 445
        reject new tcp eth1.10 10.10.10.11 > eth0 172.31.0.1 22
        reject new tcp eth1.10 10.10.10.11 > eth0 100.100.0.1 22",
    );
    assert_eq!(config.one::<String>("nat source rule 10 outbound-interface name"), "eth0");
    assert_eq!(config.one::<String>("nat source rule 10 translation address"), "masquerade");
    for hook in ["input", "forward"] {
        assert_eq!(config.values(&format!("firewall ipv6 {hook} filter default-action")), ["drop"]);
    }
}

#[test]
fn a_home_network_with_public_addresses_is_home_too() {
    expect(
        &Config::of(&homelab_with(&[(
            "address: dhcp",
            "address: 198.51.100.2/24, gateway: 198.51.100.1",
        )])),
        "reject new tcp eth1 10.10.20.5 > eth0 198.51.100.7 445
        accept new tcp eth0 198.51.100.7 > router 198.51.100.2 22
        drop new tcp eth0 192.168.1.20 > router 198.51.100.2 22",
    );
}

#[test]
fn lab_networks_reach_each_other_and_the_routers_services() {
    expect(
        &Config::of(&homelab()),
        "accept new tcp eth1 10.10.20.5 > eth1.30 10.10.30.10 50000
        accept new tcp eth1.30 10.10.30.10 > eth1.40 10.10.40.11 6443
        accept new tcp eth1.40 10.10.40.100 > eth1.30 10.10.50.2 443
        accept invalid tcp eth1.30 10.10.30.11 > eth1.30 10.10.50.2 443
        accept new udp eth1.40 0.0.0.0 > router 255.255.255.255 67
        accept new udp eth1.10 10.10.10.11 > router 10.10.10.1 123
        accept new udp eth1.10 10.10.10.11 > router 10.10.10.1 53
        accept new tcp eth1.10 10.10.10.11 > router 10.10.10.1 53
        accept new tcp eth1.30 10.10.30.10 > router 10.10.30.1 179
        drop new tcp eth1.40 10.10.40.100 > router 10.10.30.1 179
        accept new tcp eth1 10.10.20.5 > router 10.10.20.1 443
        drop new tcp eth1.40 10.10.40.100 > router 10.10.20.1 443",
    );
}

#[test]
fn the_stated_way_in_opens_what_it_names_to_whom_it_names() {
    let config = Config::of(&opened());
    expect(
        &config,
        "accept new tcp eth0 192.168.1.20 > eth1.30 10.10.50.2 443
        accept established tcp eth1.30 10.10.50.2 > eth0 192.168.1.20 50000
        accept new tcp eth0 192.168.7.9 > eth1.40 10.10.40.11 6443
        accept new udp eth0 192.168.1.20 > router 10.10.20.1 53
        drop new tcp eth0 192.168.1.21 > eth1.30 10.10.50.2 443
        drop new tcp eth0 192.168.1.21 > router 192.168.1.2 22
        drop new tcp eth0 192.168.1.20 > eth1.30 10.10.50.2 22
        drop new tcp eth0 192.168.1.20 > eth1.30 10.10.50.3 443
        drop new tcp eth0 192.168.1.20 > eth1.10 10.10.10.111 16993",
    );
    assert!(config.has("service dns forwarding allow-from 192.168.1.20/32"));
}

#[test]
fn servers_at_home_that_the_lab_file_names_are_reached_on_their_ports_alone() {
    expect(
        &Config::of(&opened()),
        "accept new tcp eth1.10 10.10.10.11 > eth0 192.168.1.10 2049
        accept new tcp eth1.30 10.10.30.10 > eth0 192.168.1.10 5353
        accept new udp eth1.30 10.10.30.10 > eth0 192.168.1.1 53
        accept new udp eth1.30 10.10.30.10 > eth0 192.168.1.1 123
        accept new tcp eth1.30 10.10.30.10 > eth0 192.168.1.11 2222
        accept new tcp eth1.10 10.10.10.11 > eth0 192.168.1.12 8000
        accept new udp eth1 10.10.20.5 > eth0 192.168.1.13 623
        accept new tcp eth1.40 10.10.40.100 > eth0 192.168.1.30 9100
        reject new tcp eth1.10 10.10.10.11 > eth0 192.168.1.10 445
        reject new tcp eth1.30 10.10.30.10 > eth0 192.168.1.1 80
        reject new tcp eth1.30 10.10.30.10 > eth0 192.168.1.11 22",
    );
    for (remote, port) in [
        ("git@192.168.1.11:22000/lab.git", 22),
        ("ssh://192.168.1.11/lab", 22),
        ("https://me@192.168.1.11/lab", 443),
    ] {
        let config = Config::of(&homelab_with(&[("https://git.example.com/ops/lab.git", remote)]));
        expect(&config, &format!("accept new tcp eth1.30 10.10.30.10 > eth0 192.168.1.11 {port}"));
    }
}

#[test]
fn one_host_written_with_its_subnets_length_is_refused_rather_than_widened() {
    let text = edited(
        "homelab",
        &[("  trunk: eth1", "  trunk: eth1\n  access: { from: 192.168.1.20/24 }")],
    );
    let (mut sources, mut faults) = (seedbed_source::Sources::default(), Vec::new());
    assert!(seedbed_model::read(&mut sources, "lab.yaml", &text, &mut faults).is_none());
    let shown = sources.to_text(&faults[0], false);
    assert!(shown.contains("`192.168.1.20` for the one host, or `192.168.1.0/24`"), "{shown}");
}
