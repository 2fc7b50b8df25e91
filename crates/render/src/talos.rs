//! Patches that turn `talosctl gen config`'s output into the platform's machine configs.

mod factory;

pub use factory::Schematic;
pub(crate) use factory::{Flavour, Image};
use ipnet::Ipv4Net;
use seedbed_model::{Item, Lab, Lock, NodeHost, Platform, PlatformNode, Role};
use serde_json::{Value, json};

use crate::manifest::tidy;
use crate::{Repository, Syntax};

const FOLDER: &str = "infrastructure/talos";
/// Links are matched by MAC and given this name, because upgrades rename them.
const LINK: &str = "net0";

/// The patches of one node, as paths from the lab folder, in the order that they apply.
pub fn patches(node: &Item<PlatformNode>) -> Vec<String> {
    let role = (*node.role == Role::ControlPlane).then(|| "control-plane".to_owned());
    let names = ["all".to_owned()].into_iter().chain(role).chain([format!("nodes/{}", node.name)]);
    names.map(|name| format!("{FOLDER}/{name}.yaml")).collect()
}

pub(crate) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    repository.add(
        format!("{FOLDER}/schematic.yaml"),
        Syntax::Hash,
        Schematic::metal(platform).text,
    );
    repository.add_yaml(
        format!("{FOLDER}/all.yaml"),
        "A patch for every node. Cilium replaces both the default CNI and kube-proxy.",
        every_node(platform),
    );
    repository.add_yaml(
        format!("{FOLDER}/control-plane.yaml"),
        "A patch for control-plane nodes.",
        [json!({ "cluster": {
            "allowSchedulingOnControlPlanes": !platform.has_workers(),
            "etcd": { "advertisedSubnets": [*platform.network.subnet] },
        }})],
    );
    for node in &platform.nodes {
        repository.add_yaml(
            format!("{FOLDER}/nodes/{}.yaml", node.name),
            "A patch for one node: its disk, name and address.",
            one_node(lab, lock, platform, node).into_iter().map(tidy),
        );
    }
}

fn every_node(platform: &Platform) -> [Value; 3] {
    let network = &platform.network;
    let nameservers: Vec<_> =
        network.dns.iter().map(|server| json!({ "address": **server })).collect();
    let time_servers: Vec<_> = network.ntp.iter().map(|server| server.as_str()).collect();
    [
        json!({
            "machine": { "kubelet": { "nodeIP": { "validSubnets": [*network.subnet] } } },
            "cluster": {
                "network": {
                    "cni": { "name": "none" },
                    "podSubnets": [*platform.pod_subnet],
                    "serviceSubnets": [*platform.service_subnet],
                },
                "proxy": { "disabled": true },
            },
        }),
        document("ResolverConfig", json!({ "nameservers": nameservers })),
        document("TimeSyncConfig", json!({ "ntp": { "servers": time_servers } })),
    ]
}

fn one_node(lab: &Lab, lock: &Lock, platform: &Platform, node: &Item<PlatformNode>) -> Vec<Value> {
    let network = &platform.network;
    // A VM's frames are tagged by Harvester's bridge.
    let (disk, mac, tag, installer) = match &node.host {
        NodeHost::Machine(machine) => (
            machine.system_disk.path.as_str(),
            Some(*machine.boot_nic.mac),
            lab.tag(network),
            Schematic::metal(platform).installer(Flavour::Metal, *platform.talos),
        ),
        NodeHost::Vm(_) => (
            "/dev/vda",
            lock.node_mac(node.name.as_str()),
            None,
            Image::platform(platform).installer(),
        ),
    };
    let selector = mac.map(|mac| format!("mac(link.permanent_addr) == \"{mac}\""));
    let mut documents = vec![
        json!({ "machine": { "install": { "disk": disk, "image": installer } } }),
        document("HostnameConfig", json!({ "hostname": node.name.as_str(), "auto": "off" })),
        document("LinkAliasConfig", json!({ "name": LINK, "selector": { "match": selector } })),
    ];

    let link = tag.map_or(LINK.to_owned(), |vlan| format!("{LINK}.{vlan}"));
    let mut addressed = json!({
        "name": link,
        "up": true,
        "mtu": *network.mtu,
        "addresses": [{ "address": Ipv4Net::new_assert(*node.address, network.subnet.prefix_len()) }],
        "routes": [{ "gateway": *network.gateway }],
    });
    if let Some(vlan) = tag {
        addressed["parent"] = LINK.into();
        addressed["vlanID"] = vlan.id().into();
        documents
            .push(document("LinkConfig", json!({ "name": LINK, "up": true, "mtu": *network.mtu })));
    }
    documents.push(document(if tag.is_some() { "VLANConfig" } else { "LinkConfig" }, addressed));
    if let Some(vip) = platform.vip.filter(|_| *node.role == Role::ControlPlane) {
        documents.push(document("Layer2VIPConfig", json!({ "name": *vip, "link": link })));
    }
    documents
}

fn document(kind: &str, fields: Value) -> Value {
    let head = [("apiVersion".to_owned(), "v1alpha1".into()), ("kind".to_owned(), kind.into())];
    let fields = if let Value::Object(fields) = fields { fields } else { serde_json::Map::new() };
    head.into_iter().chain(fields).collect()
}
