//! The cluster's nodes, as machines, and what the installer was told about the cluster as a whole.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::{Mac, Name, Size, System, Version};
use serde_json::{Map, Value, json};

use super::cluster::{CONFIG_MAPS, Cluster, LINK_MONITORS, NODES, SETTINGS, annotation, name};
use super::{Guess, size};
use crate::draft::{Nic, Role};
use crate::tree::{list, text};
use crate::yaml::{open, or_open};
use crate::{MAX_MACHINES, Refusal};

/// Harvester's installer wants these unless it is told to skip its checks.
const PRODUCTION_CPU: u32 = 16;
const PRODUCTION_MEMORY: Size = Size::gibibytes(64);

pub(super) struct Nodes {
    pub(super) entries: Map<String, Value>,
    /// Of any one of them.
    pub(super) address: Option<Ipv4Addr>,
    pub(super) are_small: bool,
    pub(super) version: Value,
    pub(super) vip: Value,
    pub(super) pod_subnet: Value,
    pub(super) service_subnet: Value,
}

pub(super) fn add(guess: &mut Guess<'_>) -> Result<Nodes, Refusal> {
    let cluster = guess.cluster;
    let has_label = |node: &Value, label: &str| !node["metadata"]["labels"][label].is_null();
    let (witnesses, mut live): (Vec<_>, Vec<_>) =
        cluster.all(NODES).partition(|node| has_label(node, "node-role.harvesterhci.io/witness"));
    if live.is_empty() || cluster.all(SETTINGS).next().is_none() {
        return Err(Refusal(
            "this cluster is not Harvester: it lacks Harvester's settings, or nodes".into(),
        ));
    }
    if live.len() > MAX_MACHINES {
        return Err(Refusal(format!("the cluster has more than {MAX_MACHINES} nodes")));
    }
    for witness in witnesses {
        guess.draft.leave_out(format!("Node {}", name(witness)), "a lab has no witness nodes");
    }
    // The first in the lab file is taken for the one that created the cluster.
    live.sort_by_key(|node| {
        let is_worker = !has_label(node, "node-role.kubernetes.io/control-plane");
        (is_worker, text(node, "/metadata/creationTimestamp"))
    });
    let version = version(cluster, live[0]);
    let vip = cluster.get_in(CONFIG_MAPS, "harvester-system", "vip");
    let vip = vip.and_then(|vip| text(vip, "/data/ip").parse::<Ipv4Addr>().ok());
    let mut nodes = Nodes {
        entries: Map::new(),
        address: None,
        are_small: false,
        version: or_open(version, "the Harvester release that the nodes run", "1.8.2"),
        vip: or_open(vip, "the cluster's own address, which its web interface has", "192.0.2.4"),
        pod_subnet: subnet(
            &live,
            "--cluster-cidr",
            "the pods' subnet, which is 10.52.0.0/16 unless the install named another",
        ),
        service_subnet: subnet(
            &live,
            "--service-cidr",
            "the services' subnet, which is 10.53.0.0/16 unless the install named another",
        ),
    };
    for node in live {
        let host: Name = (name(node).parse()).map_err(|rule| {
            Refusal(format!("a lab cannot name the node {}: {rule}", name(node)))
        })?;
        let mut internal =
            list(node, "/status/addresses").iter().filter(|it| it["type"] == "InternalIP");
        let address = internal.find_map(|it| text(it, "/address").parse().ok());
        let (nics, bond_mac) = nics(cluster, host.as_str());
        let macs: Vec<_> = nics.iter().filter_map(|nic| nic.mac).chain(bond_mac).collect();
        let machine = guess.draft.enlist(
            &host,
            &macs,
            Role { system: System::Harvester, version, address },
        )?;
        machine.cpu = text(node, "/status/capacity/cpu").parse().ok();
        // The kernel keeps some for itself.
        let memory = size(text(node, "/status/capacity/memory"));
        machine.memory = memory.map(|usable| Size::gibibytes(usable.bytes().div_ceil(1 << 30)));
        machine.bond_mac = bond_mac;
        for nic in nics {
            machine.add_nic(nic);
        }
        nodes.are_small |=
            machine.cpu < Some(PRODUCTION_CPU) || machine.memory < Some(PRODUCTION_MEMORY);
        nodes.address = nodes.address.or(address);
        let address = or_open(address, "the node's IPv4 address", "192.0.2.5");
        nodes.entries.insert(host.to_string(), json!({ "address": address }));
    }
    Ok(nodes)
}

fn version(cluster: &Cluster, node: &Value) -> Option<Version> {
    let setting = cluster.get(SETTINGS, "server-version");
    let of_system =
        || text(node, "/status/nodeInfo/osImage").strip_prefix("Harvester ")?.parse().ok();
    setting.and_then(|setting| text(setting, "/value").parse().ok()).or_else(of_system)
}

/// RKE2 notes its command line on each Node.
fn subnet(nodes: &[&Value], flag: &str, hint: &str) -> Value {
    let found = nodes.iter().find_map(|node| {
        let arguments: Vec<String> =
            serde_json::from_str(annotation(node, "rke2.io/node-args")).ok()?;
        arguments.iter().skip_while(|argument| *argument != flag).nth(1)?.parse::<Ipv4Net>().ok()
    });
    found.map_or_else(|| open(hint, Value::Null), |subnet| json!(subnet))
}

/// What one of the network controller's monitors sees on a node.
fn links<'a>(cluster: &'a Cluster, monitor: &str, node: &str) -> &'a [Value] {
    let monitor = cluster.get(LINK_MONITORS, monitor);
    monitor.map_or(&[], |monitor| list(&monitor["status"]["linkStatus"][node], ""))
}

/// The names of the NICs in a node's management bond.
pub(super) fn management_nics<'a>(cluster: &'a Cluster, node: &str) -> Vec<&'a str> {
    let bond = links(cluster, "mgmt", node).iter().find(|link| link["name"] == "mgmt-bo");
    let is_in_bond = |link: &&Value| bond.is_some_and(|bond| link["masterIndex"] == bond["index"]);
    let mut names: Vec<_> =
        links(cluster, "nic", node).iter().filter(is_in_bond).map(|it| text(it, "/name")).collect();
    names.sort_unstable();
    names
}

/// A node's NICs, and the MAC that those of its management bond share.
fn nics(cluster: &Cluster, node: &str) -> (Vec<Nic>, Option<Mac>) {
    let (links, bonded) = (links(cluster, "nic", node), management_nics(cluster, node));
    let (mut nics, mut bond_mac) = (Vec::new(), None);
    for link in links {
        let mac = text(link, "/mac").parse().ok().filter(|mac| *mac != Mac::from([0; 6]));
        let (Some(mac), Ok(name)) = (mac, text(link, "/name").parse::<Name>()) else { continue };
        // A bond gives all its NICs the address of one, and nothing here says of which.
        let is_shared = links.iter().filter(|other| other["mac"] == link["mac"]).count() > 1;
        let boots = bonded.first() == Some(&name.as_str());
        bond_mac = bond_mac.or(boots.then_some(mac));
        nics.push(Nic { name: Some(name), mac: Some(mac).filter(|_| !is_shared), boots });
    }
    if nics.is_empty() {
        nics.push(Nic { boots: true, ..Nic::default() });
    }
    (nics, bond_mac)
}
