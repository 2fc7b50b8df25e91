//! Patches that turn `talosctl gen config`'s output into the platform's machine configs.

mod factory;
mod maintenance;

use std::net::Ipv4Addr;

pub use factory::Schematic;
pub(crate) use factory::{Flavour, Image};
use ipnet::Ipv4Net;
pub use maintenance::Maintenance;
use seedbed_model::{
    At, Free, Item, Lab, Lock, Mac, NodeHost, Platform, PlatformNode, Role, Vlan, VmInstall,
};
use serde_json::{Value, json};

use crate::manifest::tidy;
use crate::{Repository, Syntax};

const FOLDER: &str = "infrastructure/talos";
/// Links are matched by MAC and given this name, because upgrades rename them.
const LINK: &str = "net0";

/// The patches of one node, as paths from the lab folder, in the order that they apply.
pub fn patches(platform: &Platform, node: &Item<PlatformNode>) -> Vec<String> {
    let own = node_file(node);
    let users = users_files(&own, &node.patches).map(|(path, _)| path);
    layers(platform, *node.role, &own).chain(users).collect()
}

/// The same for the seed on the NAS, which is a control-plane node until it leaves.
pub fn seed_patches(platform: &Platform) -> Vec<String> {
    layers(platform, Role::ControlPlane, "seed").collect()
}

/// What the Image Factory adds to a node's Talos.
pub fn schematic(platform: &Platform, node: &PlatformNode) -> Schematic {
    match node.host {
        NodeHost::Machine(_) => Schematic::metal(platform),
        NodeHost::Vm(_) => Schematic::vm(platform),
    }
}

/// The container image that installs or upgrades a node.
pub fn installer(platform: &Platform, node: &PlatformNode) -> String {
    let cloned = node.host.vm().is_some_and(|vm| *vm.install == VmInstall::Image);
    let flavour = if cloned { Flavour::NoCloud } else { Flavour::Metal };
    schematic(platform, node).installer(flavour, *platform.talos)
}

/// Ours come first, so that the user's have the last word.
fn layers(platform: &Platform, role: Role, own: &str) -> impl Iterator<Item = String> {
    let ours = [Some("all"), (role == Role::ControlPlane).then_some("control-plane"), Some(own)];
    let users = users_files("all", &platform.patches).map(|(path, _)| path);
    ours.into_iter().flatten().map(path).chain(users)
}

fn path(name: &str) -> String {
    format!("{FOLDER}/{name}.yaml")
}

fn node_file(node: &Item<PlatformNode>) -> String {
    format!("nodes/{}", node.name)
}

/// A file each, because talosctl refuses one file that patches the same document twice.
fn users_files<'a>(
    owner: &'a str,
    patches: &'a [At<Free>],
) -> impl Iterator<Item = (String, &'a Free)> {
    let numbered = patches.iter().zip(1..);
    numbered.map(move |(patch, number)| (path(&format!("patches/{owner}/{number}")), &**patch))
}

pub(crate) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    for (name, schematic) in Schematic::all(lab, platform) {
        let about = format!("# For the Image Factory, which names it {}.\n", schematic.id());
        repository.add(path(&format!("schematics/{name}")), Syntax::Hash, about + &schematic.text);
    }
    repository.add_yaml(
        path("all"),
        "A patch for every node. Cilium replaces both the default CNI and kube-proxy.",
        every_node(lab, platform),
    );
    repository.add_yaml(
        path("control-plane"),
        "A patch for control-plane nodes.",
        [control_plane(lab, platform)],
    );
    add_users_patches("all", &platform.patches, repository);
    for node in &platform.nodes {
        let name = node_file(node);
        let about = "A patch for one node: its disk, name and address.";
        repository.add_yaml(
            path(&name),
            about,
            Node::of(lab, lock, platform, node).patch(platform),
        );
        add_users_patches(&name, &node.patches, repository);
    }
    if let Some(seed) = &lab.boot.seed {
        let about = "A patch for the seed: a VM with one disk and one NIC, on a trunk as a machine would be.";
        let mut patch = Node::seed(lab, platform, *seed.address).patch(platform);
        // It is alone at first, even if the platform is to have workers.
        patch[0]["cluster"]["allowSchedulingOnControlPlanes"] = true.into();
        repository.add_yaml(path("seed"), about, patch);
    }
}

fn add_users_patches(owner: &str, patches: &[At<Free>], repository: &mut Repository) {
    for (path, Free(patch)) in users_files(owner, patches) {
        repository.add_yaml(path, "One of your own patches. It applies after Seedbed's.", [patch]);
    }
}

fn every_node(lab: &Lab, platform: &Platform) -> Vec<Value> {
    let network = &platform.network;
    let nameservers: Vec<_> =
        network.dns.iter().map(|server| json!({ "address": **server })).collect();
    let time_servers: Vec<_> = network.ntp.iter().map(|server| server.as_str()).collect();
    let mut documents = vec![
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
    ];
    if lab.uses_crossplane() {
        // /var/mnt/local-path, where the default storage class keeps its volumes.
        let volume = json!({ "name": "local-path", "volumeType": "directory" });
        documents.push(document("UserVolumeConfig", volume));
    }
    documents
}

fn control_plane(lab: &Lab, platform: &Platform) -> Value {
    let mut patch = json!({ "cluster": {
        "allowSchedulingOnControlPlanes": !platform.has_workers(),
        "apiServer": { "certSANs": [format!("api.platform.{}", lab.domain)] },
        "etcd": { "advertisedSubnets": [*platform.network.subnet] },
    }});
    if lab.backup.is_some() {
        // The job that snapshots etcd gets a certificate that can do nothing else.
        patch["machine"]["features"]["kubernetesTalosAPIAccess"] = json!({
            "enabled": true,
            "allowedRoles": ["os:etcd:backup"],
            "allowedKubernetesNamespaces": ["backup"],
        });
    }
    patch
}

/// What sets one node apart from the others.
struct Node<'a> {
    name: &'a str,
    role: Role,
    address: Ipv4Addr,
    disk: &'a str,
    installer: String,
    /// Nothing for a machine that has one NIC, of unknown address.
    mac: Option<Mac>,
    /// Nothing for a VM on Harvester, whose bridge does the tagging.
    tag: Option<Vlan>,
}

impl<'a> Node<'a> {
    fn of(lab: &Lab, lock: &Lock, platform: &Platform, node: &'a Item<PlatformNode>) -> Self {
        let name = node.name.as_str();
        let (disk, mac, tag) = match &node.host {
            NodeHost::Machine(machine) => (
                machine.system_disk.path.as_str(),
                Some(*machine.boot_nic.mac),
                lab.tag(&platform.network),
            ),
            NodeHost::Vm(_) => ("/dev/vda", lock.node_mac(name), None),
        };
        let installer = installer(platform, node);
        Self { name, role: *node.role, address: *node.address, disk, installer, mac, tag }
    }

    fn seed(lab: &Lab, platform: &Platform, address: Ipv4Addr) -> Self {
        let installer = Schematic::metal(platform).installer(Flavour::Metal, *platform.talos);
        let (role, disk) = (Role::ControlPlane, "/dev/sda");
        Self {
            name: "seed",
            role,
            address,
            disk,
            installer,
            mac: None,
            tag: lab.tag(&platform.network),
        }
    }

    fn patch(&self, platform: &Platform) -> Vec<Value> {
        let network = &platform.network;
        let selector = self
            .mac
            .map_or("true".to_owned(), |mac| format!("mac(link.permanent_addr) == \"{mac}\""));
        let mut documents = vec![
            json!({ "machine": { "install": { "disk": self.disk, "image": self.installer } } }),
            document("HostnameConfig", json!({ "hostname": self.name, "auto": "off" })),
            document("LinkAliasConfig", json!({ "name": LINK, "selector": { "match": selector } })),
        ];
        if self.tag.is_some() {
            let trunk = json!({ "name": LINK, "up": true, "mtu": *network.mtu });
            documents.push(document("LinkConfig", trunk));
        }
        let link = self.tag.map_or(LINK.to_owned(), |vlan| format!("{LINK}.{vlan}"));
        let addressed = json!({
            "name": link,
            "parent": self.tag.map(|_| LINK),
            "vlanID": self.tag.map(Vlan::id),
            "up": true,
            "mtu": *network.mtu,
            "addresses": [{ "address": Ipv4Net::new_assert(self.address, network.subnet.prefix_len()) }],
            "routes": [{ "gateway": *network.gateway }],
        });
        let kind = if self.tag.is_some() { "VLANConfig" } else { "LinkConfig" };
        documents.push(document(kind, tidy(addressed)));
        if let Some(vip) = platform.vip.filter(|_| self.role == Role::ControlPlane) {
            documents.push(document("Layer2VIPConfig", json!({ "name": *vip, "link": link })));
        }
        documents
    }
}

fn document(kind: &str, fields: Value) -> Value {
    let head = [("apiVersion".to_owned(), "v1alpha1".into()), ("kind".to_owned(), kind.into())];
    let fields = if let Value::Object(fields) = fields { fields } else { serde_json::Map::new() };
    head.into_iter().chain(fields).collect()
}
