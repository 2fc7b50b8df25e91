//! Lists what somebody has put on the cluster and the lab does not describe.

use std::collections::BTreeSet;

use seedbed_model::MANAGEMENT_UPLINK;
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

use super::cluster::{
    ACCOUNTS, ADDONS, ATTACHMENTS, BALANCERS, CLASSES, CLUSTER_NETWORKS, IMAGES, KEY_PAIRS, Kind,
    PCI_CLAIMS, POOLS, SCHEDULES, SETTINGS, TEMPLATES, VLAN_CONFIGS, VMS, VOLUMES, name,
};
use super::compare::Comparison;
use super::{Guess, networks, storage};
use crate::tree::{self, text};

const NO_KEY: &str = "the lab file has no key for it";
/// The kinds that people make, and what is said of one that was not ruled out for a reason of its own.
const LISTED: [(&Kind, &str); 15] = [
    (CLUSTER_NETWORKS, NO_KEY),
    (VLAN_CONFIGS, "its cluster network is left out"),
    (ATTACHMENTS, NO_KEY),
    (CLASSES, NO_KEY),
    (IMAGES, NO_KEY),
    (PCI_CLAIMS, "Harvester does not list its device"),
    (VMS, NO_KEY),
    (VOLUMES, "a lab's volumes are the disks of its VMs"),
    (SCHEDULES, "the backup target is left out"),
    (SETTINGS, NO_KEY),
    (ADDONS, NO_KEY),
    (KEY_PAIRS, "a key under `sshKeys` would go to every Linux VM and new node"),
    (TEMPLATES, NO_KEY),
    (POOLS, NO_KEY),
    (BALANCERS, NO_KEY),
];

pub(super) fn list(guess: &mut Guess<'_>, comparison: &Comparison) {
    let cluster = guess.cluster;
    let of_vms: BTreeSet<_> = (cluster.all(VMS))
        .flat_map(|vm| {
            let volumes = tree::list(vm, "/spec/template/spec/volumes").iter();
            volumes.map(|volume| {
                let claim = text(volume, "/persistentVolumeClaim/claimName");
                VOLUMES.key_of(text(vm, "/metadata/namespace"), claim)
            })
        })
        .collect();
    for (kind, usual) in LISTED {
        for object in cluster.all(kind) {
            let key = kind.key(object);
            if comparison.alike.contains(&key)
                || of_vms.contains(&key)
                || needs_no_word(guess, kind, object)
            {
                continue;
            }
            let reason = match guess.reasons.get(&key) {
                Some(reason) => reason.clone(),
                None if usual == NO_KEY
                    && [ATTACHMENTS, IMAGES, VMS].iter().any(|it| it.name == kind.name) =>
                {
                    format!("a lab describes only the namespace {NAMESPACE}")
                }
                None => usual.to_owned(),
            };
            guess.draft.leave_out(key.to_string(), reason);
        }
    }
    let terraform = ACCOUNTS.key_of(NAMESPACE, "terraform");
    if let Some(reason) = guess.reasons.get(&terraform) {
        guess.draft.leave_out(terraform.to_string(), reason);
    }
    cautions(guess, comparison);
}

/// What comes with Harvester, or follows from something that the lab has.
fn needs_no_word(guess: &Guess<'_>, kind: &Kind, object: &Value) -> bool {
    let namespace = text(object, "/metadata/namespace");
    match (kind.name, name(object)) {
        ("ClusterNetwork", name) => name == MANAGEMENT_UPLINK,
        ("VlanConfig", _) => object["spec"]["clusterNetwork"] == MANAGEMENT_UPLINK,
        ("StorageClass", _) => storage::is_harvesters(object),
        ("Setting", "server-version") => true,
        ("Setting", "ntp-servers") if is_carried(guess, &networks::time_servers(guess)) => true,
        ("Setting", _) => text(object, "/value").is_empty() || object["value"] == object["default"],
        ("Addon", "pcidevices-controller") if !guess.draft.lock.harvester.cards.is_empty() => true,
        ("Addon", _) => object["spec"]["enabled"] != true,
        ("VirtualMachineTemplate", _) => namespace == "harvester-public",
        ("NetworkAttachmentDefinition" | "PersistentVolumeClaim", _) => {
            namespace.starts_with("cattle-")
                || ["harvester-system", "longhorn-system", "kube-system"].contains(&namespace)
        }
        _ => false,
    }
}

fn is_carried(guess: &Guess<'_>, time_servers: &[String]) -> bool {
    let mut networks = guess.draft.networks.iter();
    !time_servers.is_empty() && networks.any(|it| it.has_harvester && it.ntp == time_servers)
}

fn cautions(guess: &mut Guess<'_>, comparison: &Comparison) {
    let draft = &mut guess.draft;
    for key in &comparison.new {
        draft.caution(
            key.to_string(),
            "`up` creates it, so that VMs can use the management network",
        );
    }
    for key in &comparison.touched {
        draft.caution(
            key.to_string(),
            "`up` adds Seedbed's annotations to it, and changes nothing that it means",
        );
    }
    for key in comparison
        .alike
        .iter()
        .filter(|key| key.kind == "Secret" && key.name.ends_with("-cloud-init"))
    {
        draft.caution(key.to_string(), "`up` makes the lab's SSH key and adds it here");
    }
    draft.caution(
        "harvester",
        "labels, annotations, backups, snapshots and other kinds of Kubernetes objects are not \
         imported, and stay on the cluster",
    );
    draft.caution(
        "harvester.nodes",
        "Harvester does not tell which disks it was installed on. A node that keeps its volumes on \
         a second disk needs that as `disks.data`, with any `tags`",
    );
}
