//! What the router does for the lab: links, leases, names and routes.

use std::net::Ipv4Addr;

use super::config::Config;
use super::{awkward, homelab, homelab_with, opened, variety};

fn links(config: &Config) -> Vec<String> {
    let lines = config.links().into_iter().map(|(name, link)| {
        [vec![name], link.values("hw-id"), link.values("address"), link.values("mtu")]
            .concat()
            .join(" ")
    });
    lines.collect()
}

#[test]
fn the_boot_network_is_untagged_and_announced_and_storage_networks_are_not_attached() {
    assert_eq!(
        links(&Config::of(&homelab())),
        [
            "eth0 02:00:00:00:00:01 dhcp",
            "eth1 02:00:00:00:00:02 10.10.20.1/24 9000",
            "eth1.10 10.10.10.1/24 1500",
            "eth1.30 10.10.30.1/24 1500",
            "eth1.40 10.10.40.1/24 9000",
        ]
    );
}

#[test]
fn a_storage_network_with_the_nas_on_it_is_routed() {
    let config = Config::of(&homelab_with(&[("nfs: 10.10.20.2", "nfs: 10.10.60.2")]));
    assert!(links(&config).contains(&"eth1.60 10.10.60.1/24 9000".to_owned()));
}

#[test]
fn ports_get_names_that_vyos_takes_and_keep_their_macs() {
    assert_eq!(links(&Config::of(&awkward()))[..2], links(&Config::of(&homelab()))[..2]);
    let swapped = homelab_with(&[
        ("eth0: {", "wan: {"),
        ("nic: eth0", "nic: wan"),
        ("eth1: {", "eth0: {"),
        ("trunk: eth1", "trunk: eth0"),
    ]);
    let config = Config::of(&swapped);
    assert!(config.has("interfaces ethernet eth0 hw-id 02:00:00:00:00:02"));
    assert!(config.has("interfaces ethernet eth1 address dhcp"));
}

#[test]
fn reservations_are_the_boot_servers() {
    for rendered in variety() {
        let (lab, lock) = (&rendered.lab, &rendered.lock);
        let boot = &lab.boot.network;
        let path =
            format!("service dhcp-server shared-network-name {} subnet {}", boot.name, boot.subnet);
        let mappings = Config::of(&rendered).under(&path).each("static-mapping");
        let reserved = |mac: Option<seedbed_model::Mac>| {
            let found = mappings.iter().find(|(_, mapping)| Some(mapping.one("mac")) == mac);
            found.map(|(_, mapping)| mapping.one::<Ipv4Addr>("ip-address"))
        };
        for machine in &lab.machines {
            assert!(lock.boot_address(lab, machine).is_some());
            assert_eq!(reserved(Some(*machine.boot_nic.mac)), lock.boot_address(lab, machine));
        }
        for node in lab.platform.iter().flat_map(|platform| &platform.nodes) {
            let name = node.name.as_str();
            assert_eq!(reserved(lock.node_boot_mac(name)), lock.node_boot_address(name));
        }
    }
}

#[test]
fn a_lease_carries_its_networks_settings() {
    let networks = Config::of(&opened()).under("service dhcp-server shared-network-name");
    let cluster = networks.under("cluster subnet 10.10.40.0/24");
    assert_eq!(cluster.values("range pool start"), ["10.10.40.100"]);
    assert_eq!(cluster.values("range pool stop"), ["10.10.40.250"]);
    assert_eq!(cluster.values("option default-router"), ["10.10.40.1"]);
    let platform = networks.under("platform subnet 10.10.30.0/24");
    assert_eq!(platform.values("option name-server"), ["192.168.1.1", "1.1.1.1"]);
    assert_eq!(platform.values("option ntp-server"), ["192.168.1.1"]);
    assert_eq!(platform.values("static-mapping platform-cp-2 ip-address"), ["10.10.30.11"]);
    assert!(
        networks.has("mgmt subnet 10.10.10.0/24 static-mapping toolbox ip-address 10.10.10.50")
    );
}

#[test]
fn the_labs_names_resolve_and_the_rest_of_its_domain_is_forwarded() {
    let config = Config::of(&homelab());
    for (name, address) in [
        ("router", "10.10.20.1"),
        ("platform-cp-2", "10.10.30.11"),
        ("api.platform", "10.10.30.5"),
        ("harvester", "10.10.10.10"),
        ("ms02-3", "10.10.10.13"),
        ("ms02-3-bmc", "10.10.10.113"),
        ("toolbox", "10.10.10.50"),
        ("api.dev", "10.10.40.11"),
        ("api.media", "10.10.40.254"),
        ("argocd", "10.10.50.2"),
        ("auth", "10.10.50.2"),
        ("vault", "10.10.50.2"),
        ("grafana", "10.10.50.2"),
    ] {
        let path = format!("system static-host-mapping host-name {name}.lab.internal inet");
        assert_eq!(config.values(&path), [address], "{name}");
    }
    assert!(config.has("service dns forwarding domain lab.internal name-server 10.10.20.2"));
    assert_eq!(config.values("system name-server"), ["eth0"]);

    let fixed = Config::of(&opened());
    assert!(
        fixed.has("service dns forwarding domain lab.internal name-server 192.168.1.10 port 5353")
    );
    assert_eq!(fixed.values("system name-server"), ["192.168.1.1"]);
    assert_eq!(fixed.values("protocols static route 0.0.0.0/0 next-hop"), ["192.168.1.1"]);
    assert_eq!(fixed.values("service ntp server"), ["192.168.1.1"]);
}

#[test]
fn a_vm_cannot_take_a_services_name() {
    let path = "system static-host-mapping host-name vault.lab.internal inet";
    assert_eq!(Config::of(&awkward()).values(path), ["10.10.50.2"]);
}

#[test]
fn platform_nodes_may_announce_load_balancer_addresses_and_nothing_else() {
    let config = Config::of(&homelab());
    let bgp = config.under("protocols bgp");
    assert_eq!(bgp.values("neighbor"), ["10.10.30.10", "10.10.30.11", "10.10.30.12"]);
    assert_eq!((bgp.one("system-as"), bgp.one("peer-group PLATFORM remote-as")), (65000, 65001));
    let import: String =
        bgp.one("peer-group PLATFORM address-family ipv4-unicast prefix-list import");
    let rules = config.under(&format!("policy prefix-list {import} rule")).0;
    let rules: Vec<_> = rules.iter().map(|words| words.join(" ")).collect();
    assert_eq!(rules, ["10 action permit", "10 ge 32", "10 prefix 10.10.50.0/24"]);
    assert!(config.has("protocols static route 10.10.50.0/24 blackhole"));
}
