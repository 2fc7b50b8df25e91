//! What the user must provide before `up`.

use seedbed_model::{DhcpMode, Item, Lab, Network};

/// Sentences and commands for the user.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Requirements {
    /// The address that this workstation must hold, with its prefix length.
    pub address: String,
    /// The routes that it needs, as arguments of `ip route add`.
    pub routes: Vec<String>,
    /// What the user's own router must do. Empty if the lab has a router of its own.
    pub router: Vec<String>,
}

pub fn requirements(lab: &Lab) -> Requirements {
    let boot = &lab.boot.network;
    let others = routed_networks(lab);
    let own =
        lab.networks.iter().filter(|network| lab.router.is_none() && !is_for_storage(lab, network));
    Requirements {
        address: format!("{}/{}", lab.boot.address, boot.subnet.prefix_len()),
        routes: others.map(|network| format!("{} via {}", network.subnet, boot.gateway)).collect(),
        router: own.map(|network| duties(lab, network)).collect(),
    }
}

/// The networks that this workstation reaches through the boot network's gateway.
pub fn routed_networks(lab: &Lab) -> impl Iterator<Item = &Item<Network>> {
    let boot = &lab.boot.network;
    lab.networks
        .iter()
        .map(|network| &**network)
        .filter(move |network| !boot.is(network) && !is_for_storage(lab, network))
}

/// Nothing on the storage network is ever routed.
fn is_for_storage(lab: &Lab, network: &Item<Network>) -> bool {
    let storage = lab.harvester.as_ref().and_then(|harvester| harvester.storage_network.as_ref());
    storage.is_some_and(|storage| storage.network.is(network))
}

fn duties(lab: &Lab, network: &Item<Network>) -> String {
    let gateway = *network.gateway;
    let is_boot = lab.boot.network.is(network);
    let mut nics =
        lab.harvester.iter().flat_map(|harvester| &harvester.vms).flat_map(|vm| &vm.nics);
    let leases = network.dhcp.is_some()
        || (is_boot && *lab.boot.dhcp == DhcpMode::Proxy)
        || nics.any(|nic| nic.network.is(network) && nic.address.is_none());
    let platform = lab.platform.as_ref().filter(|platform| platform.network.is(network));
    let balancer = platform.and_then(|platform| platform.load_balancer.as_ref());
    let duties = [
        Some(format!("be its gateway at {gateway}, with a way to the internet")),
        network.dns.iter().any(|server| **server == gateway).then(|| "answer DNS".to_owned()),
        network
            .ntp
            .iter()
            .any(|server| server.address() == Some(gateway))
            .then(|| "answer NTP".to_owned()),
        if is_boot && *lab.boot.dhcp == DhcpMode::Server {
            Some("answer no DHCP while `up` runs".to_owned())
        } else {
            leases.then(|| match network.dhcp {
                Some(pool) => format!("hand out {pool} by DHCP"),
                None => "hand out addresses by DHCP, apart from the lab's fixed ones".to_owned(),
            })
        },
        balancer.map(|balancer| {
            let (own, theirs) = (balancer.peer_asn.unwrap_or(balancer.asn), balancer.asn);
            format!("as AS {}, take BGP routes from each platform node (AS {})", *own, *theirs)
        }),
    ];
    let vlan = network.vlan.map(|vlan| format!(", VLAN {vlan}")).unwrap_or_default();
    let duties: Vec<_> = duties.into_iter().flatten().collect();
    format!("{} ({}{vlan}): {}", network.name, network.subnet, duties.join("; "))
}
