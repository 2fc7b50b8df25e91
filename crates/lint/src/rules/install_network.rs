//! The addresses in an install config.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::{Rule, Severity};

use super::install::{CONFIGS, INTERFACE, STOPS};
use super::uplink::nearest_mtu;
use super::{Check, Findings, install_config};
use crate::cluster::Cluster;
use crate::format::prefix_length;
use crate::object::Object;
use crate::value::Value;

pub(super) const CHECKS: &[Check] =
    &[INVALID_NODE_ADDRESS, NODE_IN_CLUSTER_RANGE, NODE_IN_MASQUERADE_RANGE];

/// The node's own address, if it is static.
pub(super) fn static_address(config: &Object) -> Option<Ipv4Addr> {
    let interface = config.get(INTERFACE);
    interface
        .key("method")
        .text()?
        .eq_ignore_ascii_case("static")
        .then(|| interface.key("ip").parse())?
}

const INVALID_NODE_ADDRESS: Check = Check {
    rule: Rule {
        name: "invalid-node-address",
        severity: Severity::Error,
        explanation: "Finds a static address, gateway, VIP, MTU or name server that cannot work \
            with the rest of a node's network.\n\n\
            The installer stops, or the node comes up and cannot be reached.",
        bad: install_config!(
            "{interfaces: [{name: eno1}], method: static, ip: 10.0.0.11,
    subnet_mask: 255.255.255.0, gateway: 10.0.1.1}",
            ""
        ),
        good: install_config!(
            "{interfaces: [{name: eno1}], method: static, ip: 10.0.0.11,
    subnet_mask: 255.255.255.0, gateway: 10.0.0.1}",
            ""
        ),
    },
    kinds: CONFIGS,
    run: invalid_node_address,
};

fn invalid_node_address(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let interface = config.get(INTERFACE);
    let (ip, mask, mtu) = (interface.key("ip"), interface.key("subnet_mask"), interface.key("mtu"));
    let Some(address) = static_address(config) else { return };
    if let Some(nearest) = mtu.integer().and_then(nearest_mtu) {
        out.at(mtu.span, "an MTU must be from 576 to 9000")
            .note(STOPS)
            .help(format!("use {nearest}"));
    }
    for server in config.get("os.dns_nameservers").items() {
        if server.text().is_some_and(|text| text.parse::<std::net::IpAddr>().is_err()) {
            out.at(server.span, format!("{} is not an address", server.describe()))
                .note("the node cannot look up names")
                .help("give each name server's address as an item of its own");
        }
    }
    let subnet =
        mask.text().and_then(prefix_length).and_then(|bits| Ipv4Net::new(address, bits).ok());
    let Some(subnet) = subnet.map(|net| net.trunc()) else { return };
    let Some((first, last)) = subnet.hosts().next().zip(subnet.hosts().next_back()) else { return };
    if subnet.prefix_len() == 32 {
        return out
            .at(mask.span, "this mask leaves no room for a gateway")
            .note("the node has no route")
            .help("write the subnet's mask, such as `255.255.255.0`");
    }
    let vip = Some(config.get("install.vip")).filter(|_| config.get("install.mode").is("create"));
    let others = [Some(("gateway", interface.key("gateway"))), vip.map(|vip| ("VIP", vip))];
    let mut seen = Vec::new();
    for (what, value) in [("node's address", ip)].into_iter().chain(others.into_iter().flatten()) {
        let Some(address) = value.parse::<Ipv4Addr>() else { continue };
        if !(first..=last).contains(&address) {
            out.at(value.span, format!("the {what}, {address}, is not a host of {subnet}"))
                .related(mask.span, "the node's subnet")
                .note("it cannot be reached on the management network")
                .help(format!("use an address from {first} to {last}"));
        } else if let Some((other, _, span)) = seen.iter().find(|(_, taken, _)| *taken == address) {
            out.at(value.span, format!("the {what} is also the {other}"))
                .related(*span, "given here")
                .note("two owners of one address take each other's traffic")
                .help(format!("give each its own address from {first} to {last}"));
        }
        seen.push((what, address, value.span));
    }
}

const NODE_IN_CLUSTER_RANGE: Check = Check {
    rule: Rule {
        name: "node-in-cluster-range",
        severity: Severity::Error,
        explanation: "Finds a node's address or VIP inside the pod or service range, or ranges \
            that do not fit together.\n\n\
            They are 10.52.0.0/16 and 10.53.0.0/16 unless set. Traffic for the nodes is routed \
            into the cluster, which never becomes ready.",
        bad: install_config!("  cluster_pod_cidr: 10.0.0.0/16\n"),
        good: install_config!("  cluster_pod_cidr: 10.60.0.0/16\n"),
    },
    kinds: CONFIGS,
    run: node_in_cluster_range,
};

fn node_in_cluster_range(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    const NOTE: &str = "traffic goes to the wrong place, and the cluster never becomes ready";
    // A node that joins takes the ranges of the first.
    if !config.get("install.mode").is("create") {
        return;
    }
    let range = |key: &'static str, default: [u8; 4]| {
        let value = config.get("install").key(key);
        let net =
            if value.is_filled() { value.parse() } else { Ipv4Net::new(default.into(), 16).ok() };
        net.map(|net: Ipv4Net| (key, value, net))
    };
    let pods = range("cluster_pod_cidr", [10, 52, 0, 0]);
    let services = range("cluster_service_cidr", [10, 53, 0, 0]);
    for (key, _, net) in pods.into_iter().chain(services) {
        let hosts = [config.get(INTERFACE).key("ip"), config.get("install.vip")];
        let inside =
            |host: &Value<'_>| host.parse::<Ipv4Addr>().is_some_and(|it| net.contains(&it));
        if let Some(host) = hosts.into_iter().find(inside) {
            out.at(host.span, format!("{} is inside {net}, the `{key}`", host.describe()))
                .note(NOTE)
                .help(format!("set `install.{key}` to a range that your network does not use"));
        }
    }
    let Some((_, given, services)) = services else { return };
    if let Some((_, other, pods)) =
        pods.filter(|(.., it)| it.contains(&services) || services.contains(it))
    {
        out.at(
            if given.exists() { given.span } else { other.span },
            format!("the pod range {pods} overlaps the service range {services}"),
        )
        .note(NOTE)
        .help("give each its own /16");
    }
    let dns = config.get("install.cluster_dns");
    let address = if dns.is_filled() { dns.parse() } else { Some(Ipv4Addr::new(10, 53, 0, 10)) };
    if let Some(address) = address.filter(|address| !services.contains(address)) {
        let usual = services.hosts().nth(9).unwrap_or(services.network());
        out.at(
            if dns.exists() { dns.span } else { given.span },
            format!("the cluster's DNS address, {address}, is outside {services}"),
        )
        .note("the DNS service cannot be created, so no pod can look up a name")
        .help(format!("write `cluster_dns: {usual}`"));
    }
}

const NODE_IN_MASQUERADE_RANGE: Check = Check {
    rule: Rule {
        name: "node-in-masquerade-range",
        severity: Severity::Warning,
        explanation: "Finds a node or a VIP in 10.0.2.0/24.\n\n\
            KubeVirt puts that subnet inside every VM on the pod network, so those VMs, among \
            them the one that serves an upgrade, cannot talk to the nodes.",
        bad: "scheme_version: 1\ninstall: {vip: 10.0.2.10}\n",
        good: "scheme_version: 1\ninstall: {vip: 10.0.3.10}\n",
    },
    kinds: CONFIGS,
    run: node_in_masquerade_range,
};

fn node_in_masquerade_range(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let hosts = [config.get(INTERFACE).key("ip"), config.get("install.vip")];
    let inside = |address: Ipv4Addr| address.octets()[..3] == [10, 0, 2];
    if let Some(host) = hosts.into_iter().find(|host| host.parse().is_some_and(inside)) {
        out.at(host.span, format!("{} is in 10.0.2.0/24, which KubeVirt uses", host.describe()))
            .note("VMs on the pod network cannot talk to the nodes")
            .help("move the management network to another subnet");
    }
}
