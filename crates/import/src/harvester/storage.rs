//! Longhorn: storage classes, the disks' tags, and the network that it replicates on.

use ipnet::Ipv4Net;
use seedbed_model::{AddressRange, Name};
use serde_json::{Map, Value, json};

use super::cluster::{CLASSES, SETTINGS, STORAGE_NODES, name};
use super::{Guess, networks, uplinks};
use crate::draft::Network;
use crate::tree::{list, text};
use crate::yaml::compact;

pub(super) const DEFAULT_CLASS: &str = "harvester-longhorn";
/// Where the installer mounts the disk for volumes.
const MOUNT: &str = "/var/lib/harvester/defaultdisk";

/// Harvester makes these, and one for each image.
pub(super) fn is_harvesters(class: &Value) -> bool {
    [DEFAULT_CLASS, "longhorn", "longhorn-static", "vmstate-persistence"].contains(&name(class))
        || !class["parameters"]["backingImage"].is_null()
}

pub(super) fn classes(guess: &mut Guess<'_>) -> Map<String, Value> {
    let classes = guess.each(CLASSES, |_, class| {
        let replicas = text(class, "/parameters/numberOfReplicas").parse::<u32>().ok();
        let Some(replicas) = replicas.filter(|_| !is_harvesters(class)) else {
            return Err("a lab's classes are Longhorn's, with a number of replicas".to_owned());
        };
        let locality = text(class, "/parameters/dataLocality");
        let tags: Vec<_> = text(class, "/parameters/diskSelector").split_terminator(',').collect();
        tags.iter().try_for_each(|tag| tag.parse::<Name>().map(drop))?;
        Ok(compact(json!({
            "replicas": replicas,
            "dataLocality": (locality == "best-effort").then_some(locality),
            "diskTags": tags,
        })))
    });
    classes.into_iter().collect()
}

pub(super) fn add_disk_tags(guess: &mut Guess<'_>) {
    for node in guess.cluster.all(STORAGE_NODES) {
        let host = name(node);
        let Some(index) = guess.draft.machines.iter().position(|it| it.name.as_str() == host)
        else {
            continue;
        };
        for (key, disk) in node["spec"]["disks"].as_object().into_iter().flatten() {
            let (path, tags) = (text(disk, "/path"), list(disk, "/tags"));
            if path.trim_end_matches('/') != MOUNT {
                let reason = "a lab gives Longhorn one disk on each node";
                guess.draft.leave_out(format!("Longhorn's disk {path} on {host}"), reason);
            } else if tags.iter().any(|tag| text(tag, "").parse::<Name>().is_err()) {
                guess
                    .draft
                    .leave_out(format!("the disk tags of {host}"), "a lab cannot name one of them");
            } else if !tags.is_empty() {
                guess.draft.machines[index].disk_tags = tags.to_vec();
                guess.draft.lock.harvester.disks.insert(host.to_owned(), key.clone());
            }
        }
        if !list(node, "/spec/tags").is_empty() {
            guess
                .draft
                .leave_out(format!("Longhorn's node tags of {host}"), "a lab tags only disks");
        }
    }
}

/// The value of `harvester.storageNetwork`.
pub(super) fn network(guess: &mut Guess<'_>, uplinks: &Map<String, Value>) -> Option<Value> {
    let (setting, value) = guess.setting("storage-network")?;
    let added = add_network(guess, &value, uplinks);
    added.map_err(|reason| guess.reasons.insert(SETTINGS.key(setting), reason)).ok()
}

fn add_network(
    guess: &mut Guess<'_>,
    value: &Value,
    uplinks: &Map<String, Value>,
) -> Result<Value, String> {
    const SHAPE: &str = "a lab's storage network is one range of addresses, less the gateway";
    let block = text(value, "/range").parse::<Ipv4Net>().map_err(|_| SHAPE)?.trunc();
    let mut hosts = block.hosts();
    let whole = hosts.next().zip(hosts.next_back()).and_then(|(a, z)| AddressRange::new(a, z));
    let mut runs = Vec::from_iter(whole);
    for excluded in list(value, "/exclude") {
        let excluded: Ipv4Net = text(excluded, "").parse().map_err(|_| SHAPE)?;
        let hole = AddressRange::new(excluded.network(), excluded.broadcast()).ok_or(SHAPE)?;
        runs = runs.into_iter().flat_map(|run| run.without(hole)).collect();
    }
    let (range, gateway) = match runs[..] {
        [only] => (Some(only), None),
        [low, high] => {
            (AddressRange::new(low.first(), high.last()), Some((low.last().to_bits() + 1).into()))
        }
        _ => (None, None),
    };
    let range = range.ok_or(SHAPE)?;
    let has_other_gateway = whole.is_some_and(|whole| whole.first() == range.first());
    let uplink = text(value, "/clusterNetwork");
    let name = networks::fresh_name(guess, "storage");
    let mtu = uplinks::mtu(guess.cluster, uplink);
    let network = Network {
        name: Some(name.clone()),
        subnet: Some(block),
        gateway,
        has_other_gateway,
        mtu,
        ..Network::default()
    };
    networks::add(guess, network, &value["vlan"], uplink, uplinks)?;
    Ok(json!({ "network": name, "range": range.to_string() }))
}
