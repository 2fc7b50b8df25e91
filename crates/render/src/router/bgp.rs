//! The routes to the load balancer's addresses, which Cilium announces from every platform node.

use seedbed_model::{Lab, Router};

use super::tree::Tree;
use crate::wiring::Routing;

const PEERS: &str = "PLATFORM";
const IMPORT: &str = "LOAD-BALANCER";
const EXPORT: &str = "NOTHING";
/// How many nodes may share the traffic to one address.
const PATHS: u8 = 16;

pub(super) fn configure(lab: &Lab, router: &Router, tree: &mut Tree) {
    let Some(platform) = &lab.platform else { return };
    let Some(balancer) = &platform.load_balancer else { return };
    let subnet = *balancer.network.subnet;
    if Routing::of(lab, &balancer.network) == Routing::Announced {
        // An address that nobody announces would otherwise follow the default route out of the lab.
        tree.instance("protocols static route", subnet).section("blackhole");
    }
    let Some(asn) = router.asn else { return };

    tree.instance("policy prefix-list", IMPORT)
        .instance("rule", 10)
        .set("action", "permit")
        .set("prefix", subnet)
        .set("ge", 32);
    tree.instance("policy prefix-list", EXPORT)
        .instance("rule", 10)
        .set("action", "deny")
        .set("prefix", "0.0.0.0/0")
        .set("le", 32);

    let bgp = tree.section("protocols bgp");
    bgp.set("system-as", *asn).set("parameters router-id", *platform.network.gateway);
    bgp.section("address-family ipv4-unicast maximum-paths")
        .set(if *asn == *balancer.asn { "ibgp" } else { "ebgp" }, PATHS);
    // Cilium opens the session and does not listen.
    bgp.instance("peer-group", PEERS)
        .set("remote-as", *balancer.asn)
        .flag("passive")
        .section("address-family ipv4-unicast prefix-list")
        .set("import", IMPORT)
        .set("export", EXPORT);
    for node in &platform.nodes {
        bgp.instance("neighbor", *node.address)
            .set("description", &node.name)
            .set("peer-group", PEERS);
    }
}
