//! What the `verify` functions in `src/conf_mode` of vyos-1x ask of the parts that we use.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;

use super::config::Config;
use super::variety;

fn configs() -> impl Iterator<Item = Config> {
    variety().into_iter().map(|rendered| Config::of(&rendered))
}

fn own_addresses(config: &Config) -> Vec<Ipv4Net> {
    let addresses = config.links().into_iter().flat_map(|(_, link)| link.values("address"));
    addresses.filter_map(|address| address.parse().ok()).collect()
}

#[test]
fn no_vlan_has_a_larger_mtu_than_its_port() {
    for config in configs() {
        for (_, port) in config.each("interfaces ethernet") {
            for (id, vlan) in port.each("vif") {
                assert!(vlan.one::<u16>("mtu") <= port.one("mtu"), "VLAN {id}");
            }
        }
    }
}

#[test]
fn each_dhcp_subnet_is_attached_has_its_own_id_and_hands_something_out() {
    for config in configs() {
        let (server, mut ids) = (config.under("service dhcp-server"), HashSet::new());
        let links: Vec<_> = config.links().into_iter().map(|(name, _)| name).collect();
        assert!(server.values("listen-interface").iter().all(|name| links.contains(name)));
        let networks = server.each("shared-network-name");
        assert!(!networks.is_empty());
        for (prefix, subnet) in networks.iter().flat_map(|(_, network)| network.each("subnet")) {
            let prefix: Ipv4Net = prefix.parse().expect("a subnet");
            assert!(own_addresses(&config).iter().any(|own| own.trunc() == prefix));
            assert!(ids.insert(subnet.one::<u32>("subnet-id")));
            assert!(subnet.has("range") || subnet.has("static-mapping"));
            for (_, range) in subnet.each("range") {
                let (start, stop): (Ipv4Addr, Ipv4Addr) = (range.one("start"), range.one("stop"));
                assert!(prefix.contains(&start) && prefix.contains(&stop) && start <= stop);
            }
            let mut used = HashSet::new();
            for (_, mapping) in subnet.each("static-mapping") {
                assert!(prefix.contains(&mapping.one::<Ipv4Addr>("ip-address")));
                assert!(
                    used.insert(mapping.one::<String>("mac"))
                        && used.insert(mapping.one("ip-address"))
                );
            }
        }
    }
}

#[test]
fn each_firewall_rule_has_an_action_a_protocol_for_its_ports_and_groups_that_exist() {
    for config in configs() {
        let chains = ["ipv4 input", "ipv4 forward", "ipv6 input"];
        for (number, rule) in
            chains.iter().flat_map(|chain| config.each(&format!("firewall {chain} filter rule")))
        {
            let exists =
                |kind: &str, name: &str| config.has(&format!("firewall group {kind} {name}"));
            assert!(rule.has("action"), "{number}");
            if rule.has("destination port") {
                assert!(["tcp", "udp", "tcp_udp"].contains(&&*rule.one::<String>("protocol")));
            }
            for side in ["source", "destination"].map(|side| rule.under(side)) {
                let groups = side.under("group").0;
                assert!(groups.len() + side.values("address").len() <= 1, "{number}");
                assert!(groups.iter().all(|group| exists(&group[0], &group[1])), "{number}");
            }
            for side in ["inbound-interface", "outbound-interface"].map(|side| rule.under(side)) {
                assert!(side.0.len() <= 1, "{number}");
                assert!(side.values("group").iter().all(|name| exists("interface-group", name)));
            }
        }
    }
}

#[test]
fn each_bgp_neighbour_is_another_host_in_a_complete_peer_group() {
    for config in configs().filter(|config| config.has("protocols bgp")) {
        let bgp = config.under("protocols bgp");
        assert!(bgp.has("system-as"));
        for (address, neighbour) in bgp.each("neighbor") {
            assert!(own_addresses(&config).iter().all(|own| own.addr().to_string() != address));
            let group = bgp.under(&format!("peer-group {}", neighbour.one::<String>("peer-group")));
            assert!(group.has("remote-as") && !neighbour.has("remote-as"));
            for list in group.under("address-family ipv4-unicast prefix-list").0 {
                assert!(config.has(&format!("policy prefix-list {} rule", list[1])));
            }
        }
    }
}

#[test]
fn each_service_has_what_it_needs_and_listens_on_the_routers_own_addresses() {
    for config in configs() {
        for needed in ["dns forwarding allow-from", "dns forwarding listen-address", "ntp server"] {
            assert!(config.has(&format!("service {needed}")), "{needed}");
        }
        assert!(config.has("system name-server"));
        let own: Vec<_> = own_addresses(&config).iter().map(|own| own.addr().to_string()).collect();
        for service in ["dns forwarding", "https"] {
            let addresses = config.values(&format!("service {service} listen-address"));
            assert!(addresses.iter().all(|address| own.contains(address)), "{service}");
        }
    }
}
