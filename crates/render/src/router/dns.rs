//! DNS: the lab's own names, and where every other question goes.

use seedbed_model::{Lab, Lock, Router, UplinkAddress};

use super::firewall::Entry;
use super::interfaces::Interfaces;
use super::tree::Tree;
use crate::wiring::addresses;

pub(super) fn configure(
    lab: &Lab,
    lock: &Lock,
    router: &Router,
    interfaces: &Interfaces<'_>,
    tree: &mut Tree,
) {
    // Host mappings, not a zone: they also answer in reverse, and leave the rest of the domain to
    // the server that external-dns writes to.
    for fixed in addresses::fixed(lab, lock) {
        for name in &fixed.names {
            tree.instance("system static-host-mapping host-name", name).set("inet", fixed.address);
        }
    }

    let system = tree.section("system");
    match (router.uplink_dns.as_slice(), *router.uplink_address) {
        ([], UplinkAddress::Dhcp) => system.set("name-server", &interfaces.uplink),
        ([], UplinkAddress::Static(_)) => system.set_each("name-server", router.uplink_gateway),
        (servers, _) => system.set_each("name-server", servers),
    };

    let forwarding = tree.section("service dns forwarding");
    forwarding
        .flag("system")
        .set_each("listen-address", interfaces.networks().map(|network| *network.gateway))
        .set_each("allow-from", interfaces.networks().map(|network| *network.subnet));
    let entry = Entry::of(lab, router);
    if entry.needs_names() {
        forwarding.set_each("allow-from", entry.from);
    }

    let published = lab.platform.as_ref().and_then(|platform| platform.external_dns.as_ref());
    if let Some(server) = published.map(|dns| &dns.rfc2136)
        && let Some(address) = server.host.address()
    {
        // The zone is unsigned, which a client that validates must be told.
        forwarding
            .instance("domain", &lab.domain)
            .flag("addnta")
            .instance("name-server", address)
            .set_each("port", server.port);
    }
}
