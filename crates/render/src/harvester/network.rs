//! A cluster network for each uplink, and a network attachment for each network that VMs can use.

use std::collections::BTreeMap;

use seedbed_model::{Harvester, Item, Lab, MANAGEMENT_UPLINK, Network, Uplink, Vlan, VmInstall};
use serde_json::json;

use super::{FOLDER, NAMESPACE, Wave};
use crate::Repository;
use crate::manifest::{Manifest, tidy};
use crate::repository::json_text;

const API_VERSION: &str = "network.harvesterhci.io/v1beta1";
const DEFAULT_MTU: u16 = 1500;

pub(super) fn render(lab: &Lab, harvester: &Harvester, repository: &mut Repository) {
    // The installer makes `mgmt`, and Harvester refuses a VlanConfig for it.
    for uplink in
        harvester.uplinks.iter().filter(|uplink| uplink.name.as_str() != MANAGEMENT_UPLINK)
    {
        repository.add_yaml(
            format!("{FOLDER}/config/networks/uplinks/{}.yaml", uplink.name),
            "A cluster network, and the NICs that carry it on every node.",
            cluster_network(harvester, uplink),
        );
    }
    for (network, uplink) in attached(lab, harvester) {
        repository.add_yaml(
            format!("{FOLDER}/config/networks/{}.yaml", network.name),
            "A network that VMs can attach to.",
            [attachment(network, lab.tag(network), uplink, mtu(harvester, uplink))],
        );
    }
}

/// The networks that VMs can attach to, in order of name, each with the uplink that carries it.
pub fn attached<'a>(lab: &'a Lab, harvester: &'a Harvester) -> Vec<(&'a Item<Network>, &'a str)> {
    let mut used = vec![&harvester.network];
    // Harvester makes the storage network's attachment itself.
    let for_storage = |network| harvester.storage_network.iter().any(|its| its.network.is(network));
    let wired = harvester.uplinks.iter().flat_map(|uplink| &uplink.networks);
    used.extend(wired.filter(|network| !for_storage(network)));
    if let Some(platform) = &lab.platform {
        for vm in platform.nodes.iter().filter_map(|node| node.host.vm()) {
            used.push(&platform.network);
            used.extend((*vm.install == VmInstall::Netboot).then_some(&lab.boot.network));
        }
    }
    used.extend(lab.tenants.iter().map(|tenant| &tenant.network));
    used.extend(harvester.vms.iter().flat_map(|vm| &vm.nics).map(|nic| &nic.network));

    let by_name: BTreeMap<_, _> =
        used.into_iter().map(|used| (used.name.as_str(), &**used)).collect();
    by_name.into_values().filter_map(|used| Some((used, harvester.carrier(lab, used)?))).collect()
}

/// Every network of an uplink has the uplink's MTU: Harvester rewrites any that differs.
fn mtu(harvester: &Harvester, uplink: &str) -> u16 {
    match harvester.uplinks.named(uplink).filter(|_| uplink != MANAGEMENT_UPLINK) {
        Some(own) => own.networks.iter().map(|network| *network.mtu).max().unwrap_or(DEFAULT_MTU),
        None => *harvester.network.mtu,
    }
}

fn cluster_network(harvester: &Harvester, uplink: &Item<Uplink>) -> [Manifest; 2] {
    let name = uplink.name.as_str();
    [
        Manifest::new(API_VERSION, "ClusterNetwork", name).wave(Wave::ClusterNetwork as i8),
        Manifest::new(API_VERSION, "VlanConfig", name).wave(Wave::Uplink as i8).spec(json!({
            "clusterNetwork": name,
            "uplink": {
                "nics": uplink.nics.iter().map(|nic| nic.as_str()).collect::<Vec<_>>(),
                "bondOptions": { "mode": uplink.bond.to_string(), "miimon": 100 },
                "linkAttributes": { "mtu": mtu(harvester, name) },
            },
        })),
    ]
}

fn attachment(network: &Item<Network>, tag: Option<Vlan>, uplink: &str, mtu: u16) -> Manifest {
    let config = tidy(json!({
        "cniVersion": "0.3.1",
        "name": network.name.as_str(),
        "type": "bridge",
        "bridge": format!("{uplink}-br"),
        "promiscMode": true,
        "vlan": tag.map(Vlan::id),
        "ipam": {},
        "mtu": (mtu != DEFAULT_MTU).then_some(mtu),
    }));
    Manifest::new("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", network.name.as_str())
        .namespace(NAMESPACE)
        .wave(Wave::Foundation as i8)
        // A VM that has left the lab file may still be on it.
        .protected()
        .spec(json!({ "config": json_text(&config) }))
}
