//! talhelper's talconfig.yaml, as its `pkg/config` defines it, becomes the platform.
//!
//! `up` replaces each node's config with the lab's. So where a part of that config cannot be carried
//! over, an open value stands among the patches until the user has dealt with it.

mod bundle;
mod fields;
mod link;
mod network;
mod node;
mod patches;
mod reader;
mod settings;
mod variables;

use node::TalosNode;
use patches::Patches;
use reader::{Given, Reader};
use seedbed_model::{Name, System, Version};
use seedbed_source::Node;
use serde_json::{Map, Value, json};

use crate::draft::{Draft, Network, Role};
use crate::yaml::open;
use crate::{File, MAX_MACHINES, Refusal};

const KEYS: [&str; 17] = [
    "clusterName",
    "talosVersion",
    "kubernetesVersion",
    "endpoint",
    "domain",
    "allowSchedulingOnMasters",
    "allowSchedulingOnControlPlanes",
    "additionalMachineCertSans",
    "additionalApiServerCertSans",
    "inlineManifests",
    "clusterPodNets",
    "clusterSvcNets",
    "cniConfig",
    "patches",
    "nodes",
    "controlPlane",
    "worker",
];
const NO_KEY: &str = "the lab file has no key for it";

/// A talconfig.yaml, with what talhelper would find beside it.
pub struct Talconfig<'a> {
    pub file: File<'a>,
    /// The talenv files, decrypted, in talhelper's order. `true` marks one that was encrypted.
    pub variables: Vec<(File<'a>, bool)>,
    /// Looks up an environment variable.
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// The talsecret file, decrypted.
    pub secrets: Option<File<'a>>,
    /// Reads a file that the talconfig names, or says why it cannot.
    pub read: &'a dyn Fn(&str) -> Result<String, String>,
}

pub(crate) fn add(talconfig: &Talconfig<'_>, draft: &mut Draft) -> Result<(), Refusal> {
    let (reader, root) = Reader::open(talconfig)?;
    let entries = reader.list(&root, "nodes")?;
    if entries.is_empty() {
        return Err(reader.refuse(&root, "there are no `nodes`, so this is not a talconfig"));
    }
    if entries.len() > MAX_MACHINES {
        return Err(reader.refuse(&root, &format!("there are more than {MAX_MACHINES} nodes")));
    }
    for key in reader::other_keys(&root, &KEYS) {
        draft.leave_out(key, NO_KEY);
    }
    // Talos knows its cluster by this name, and `up` gives it the lab's.
    draft.name = reader
        .given::<Name>(&root, "clusterName", "a name of letters, digits, `-` and `.`")?
        .known();

    let mut nodes = Vec::new();
    for entry in entries {
        nodes.extend(TalosNode::read(&reader, &root, entry, draft)?);
    }
    let mut global = Patches::default();
    for patch in reader.list(&root, "patches")? {
        global.add_patch(&reader, patch, true);
    }
    let network = network::of(&mut nodes, &mut global, draft);
    let Some(founder) = nodes.iter().find(|node| node.is_control_plane) else {
        return Err(reader.refuse(&root, "no control-plane node can be imported"));
    };
    draft.lock.bootstraps.insert("platform".to_owned(), founder.name.to_string());
    let vip = nodes.iter().find_map(|node| node.link.vip);
    let endpoint = vip.or(founder.address).map(|address| format!("https://{address}:6443"));
    add_network(network, &nodes, draft);

    let has_workers = nodes.iter().any(|node| !node.is_control_plane);
    let mut shared = settings::of_cluster(&reader, &root, endpoint.as_deref(), &global)?;
    bundle::add(&reader, talconfig.secrets, &mut shared, draft)?;
    let control_plane = settings::of_control_plane(&reader, &root, has_workers)?;
    let talos = reader.given::<Version>(&root, "talosVersion", "a version such as v1.12.6")?;
    let kubernetes = reader.given(&root, "kubernetesVersion", "a version such as v1.34.3")?;
    let pod_subnet = subnet(&reader, &root, "clusterPodNets", &mut shared)?;
    let service_subnet = subnet(&reader, &root, "clusterSvcNets", &mut shared)?;
    let extensions = extensions(&nodes, draft);

    for node in &mut nodes {
        if node.link.vip.is_some() && node.link.vip != vip {
            node.patches.hold(format!("vip of {}", node.name), "the platform has one VIP");
        }
        if node.is_control_plane {
            reader.charge(control_plane.bytes())?;
            node.patches.prepend(&control_plane);
        }
    }
    // talhelper applies the global patches after a node's own, and Seedbed before.
    if nodes.iter().any(|node| node.patches.overlap(&global)) {
        reader.charge(global.bytes() * nodes.len())?;
        for node in &mut nodes {
            node.patches.append(&global);
        }
    } else {
        shared.append(&global);
    }
    reader.is_within_limit()?;
    let patches = shared.into_entries(draft);
    let mut entries = Map::new();
    for node in nodes {
        let role = Role { system: System::Talos, version: talos.known(), address: node.address };
        entries.insert(node.name.to_string(), node.enlist(role, draft)?);
    }
    draft.platform = Some(json!({
        "talos": version(&talos, "the Talos release that the nodes run"),
        "kubernetes": version(&kubernetes, "the Kubernetes release that the cluster runs"),
        "network": null,
        "vip": vip,
        "podSubnet": pod_subnet,
        "serviceSubnet": service_subnet,
        "extensions": extensions,
        "patches": patches,
        "nodes": entries,
    }));
    draft.caution(
        "platform",
        "`up` gives each node the config that lab.yaml describes, which may restart it, and \
         applies Seedbed's Cilium and Argo CD over any that the cluster has",
    );
    Ok(())
}

/// Never left to the default, which `up` would put into the running cluster.
fn version(given: &Given<Version>, hint: &str) -> Value {
    match given {
        Given::Known(version) => version.to_string().into(),
        Given::Unset(cause) => open(format!("{hint}; {cause}"), Value::Null),
        Given::Absent => open(hint, Value::Null),
    }
}

/// talhelper's default is Talos's, and so is the lab file's.
fn subnet(
    reader: &Reader<'_>,
    root: &Node,
    key: &str,
    patches: &mut Patches,
) -> Result<Value, Refusal> {
    let mut first = Value::Null;
    for entry in reader.list(root, key)? {
        match reader.value::<ipnet::IpNet>(entry, key, "a subnet")? {
            Given::Known(ipnet::IpNet::V4(subnet)) if first.is_null() => first = json!(subnet),
            Given::Unset(cause) if first.is_null() => {
                first = open(format!("a subnet; {cause}"), Value::Null);
            }
            _ => patches.hold(
                format!("{key} {}", entry.describe()),
                "the platform has one such subnet, of IPv4",
            ),
        }
    }
    Ok(first)
}

/// Those that every node has.
fn extensions(nodes: &[TalosNode], draft: &mut Draft) -> Vec<String> {
    let mut common = nodes.first().map(|node| node.extensions.clone()).unwrap_or_default();
    common.retain(|name| nodes.iter().all(|node| node.extensions.contains(name)));
    for node in nodes {
        for name in node.extensions.iter().filter(|name| !common.contains(name)) {
            let reason = "all nodes of a platform have the same extensions";
            draft.leave_out(format!("extension {name} of {}", node.name), reason);
        }
    }
    common
}

/// Where a hardware.csv tells of the same network, the talconfig has the last word.
fn add_network(mut network: Network, nodes: &[TalosNode], draft: &mut Draft) {
    let address = nodes.iter().find_map(|node| node.address);
    let is_it = |known: &Network| match network.subnet {
        Some(subnet) => known.subnet == Some(subnet),
        None => address.is_some_and(|address| known.holds(address)),
    };
    let Some(index) = draft.networks.iter().position(is_it) else {
        return draft.networks.push(network);
    };
    let known = draft.networks.remove(index);
    network.complete(known.clone());
    let differs = known.vlan != network.vlan
        || (known.gateway.is_some() && known.gateway != network.gateway)
        || (!known.dns.is_empty() && known.dns != network.dns);
    if let Some(subnet) = known.subnet.filter(|_| differs) {
        let subject = format!("the hardware file's VLAN, gateway or name servers for {subnet}");
        draft.leave_out(subject, "the talconfig gives others");
    }
    draft.networks.insert(index, network);
}
