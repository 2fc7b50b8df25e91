//! A cluster network for each uplink, and a network attachment for each network that VMs can use.

use seedbed_model::{Harvester, Item, Lab, MANAGEMENT_UPLINK, Network, Uplink, Vlan};
use serde_json::json;

use super::{FOLDER, NAMESPACE, Wave};
use crate::Repository;
use crate::manifest::{Manifest, tidy};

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
            cluster_network(uplink),
        );
    }
    for network in lab.networks.iter().filter(|network| carries_vms(lab, harvester, network)) {
        if let Some(uplink) = harvester.uplink_of(network) {
            repository.add_yaml(
                format!("{FOLDER}/config/networks/{}.yaml", network.name),
                "A network that VMs can attach to.",
                [attachment(network, lab.tag(network), uplink)],
            );
        }
    }
}

fn carries_vms(lab: &Lab, harvester: &Harvester, network: &Item<Network>) -> bool {
    let for_storage = harvester.storage_network.iter().any(|storage| storage.network.is(network));
    let wired =
        harvester.uplinks.iter().flat_map(|uplink| &uplink.networks).filter(|_| !for_storage);
    let platform = lab
        .platform
        .iter()
        .filter(|platform| platform.nodes.iter().any(|node| node.host.vm().is_some()));
    std::iter::once(&harvester.network)
        .chain(wired)
        .chain(platform.map(|platform| &platform.network))
        .chain(lab.tenants.iter().map(|tenant| &tenant.network))
        .chain(harvester.vms.iter().flat_map(|vm| &vm.nics).map(|nic| &nic.network))
        .any(|used| used.is(network))
}

fn cluster_network(uplink: &Item<Uplink>) -> [Manifest; 2] {
    let name = uplink.name.as_str();
    let mtu = uplink.networks.iter().map(|network| *network.mtu).max().unwrap_or(DEFAULT_MTU);
    [
        Manifest::new(API_VERSION, "ClusterNetwork", name).wave(Wave::ClusterNetwork as i8),
        Manifest::new(API_VERSION, "VlanConfig", name).wave(Wave::Uplink as i8).spec(json!({
            "clusterNetwork": name,
            "uplink": {
                "nics": uplink.nics.iter().map(|nic| nic.as_str()).collect::<Vec<_>>(),
                "bondOptions": { "mode": uplink.bond.to_string(), "miimon": 100 },
                "linkAttributes": { "mtu": mtu },
            },
        })),
    ]
}

fn attachment(network: &Item<Network>, tag: Option<Vlan>, uplink: &str) -> Manifest {
    let config = tidy(json!({
        "cniVersion": "0.3.1",
        "name": network.name.as_str(),
        "type": "bridge",
        "bridge": format!("{uplink}-br"),
        "promiscMode": true,
        "vlan": tag.map(Vlan::id),
        "ipam": {},
        "mtu": Some(*network.mtu).filter(|mtu| *mtu != DEFAULT_MTU),
    }));
    Manifest::new("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", network.name.as_str())
        .namespace(NAMESPACE)
        .wave(Wave::Network as i8)
        .spec(json!({ "config": config.to_string() }))
}
