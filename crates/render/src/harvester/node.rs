//! The VMs of platform nodes.

use seedbed_model::{Firmware, Item, Lab, Lock, NodeVm, Platform, PlatformNode, VmInstall};
use serde_json::json;

use super::FOLDER;
use super::guest::{Contents, Drive, Guest};
use crate::argocd::{CLUSTER_LABEL, PLATFORM};
use crate::manifest::Manifest;
use crate::{Repository, talos};

/// The Secret on Harvester whose key `userdata` holds a cloned node's Talos config.
///
/// The config holds the cluster's keys, so it is not in git. The VM starts once the Secret is there.
pub fn config_secret(node: &Item<PlatformNode>) -> String {
    format!("{}-talos", node.name)
}

pub(super) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    for node in &platform.nodes {
        let Some(vm) = node.host.vm() else { continue };
        let path = format!("{FOLDER}/vms/platform/{}.yaml", node.name);
        let about = match *vm.install {
            VmInstall::Image => {
                "A node of the platform. It starts once the Secret with its Talos config is on Harvester.\n\
                 That Secret holds the cluster's keys, so it is not in git."
            }
            VmInstall::Netboot => "A node of the platform. It netboots while its disk is blank.",
        };
        match manifests(lab, lock, platform, node, vm) {
            Ok(manifests) => repository.add_yaml(path, about, manifests),
            Err(awaits) => repository.defer(path, awaits),
        }
    }
}

/// The error is what the file waits for.
fn manifests(
    lab: &Lab,
    lock: &Lock,
    platform: &Platform,
    node: &Item<PlatformNode>,
    vm: &NodeVm,
) -> Result<Vec<Manifest>, String> {
    let name = node.name.as_str();
    let mut guest = Guest::new(name, *vm.cpu, *vm.memory, Firmware::Uefi);
    guest.label(CLUSTER_LABEL, PLATFORM);
    // Only preferred, so that a host can be drained even when every other already has a node.
    guest.spec["affinity"] = json!({ "podAntiAffinity": {
        "preferredDuringSchedulingIgnoredDuringExecution": [{
            "weight": 100,
            "podAffinityTerm": {
                "labelSelector": { "matchLabels": { CLUSTER_LABEL: PLATFORM } },
                "topologyKey": "kubernetes.io/hostname",
            },
        }],
    }});
    match *vm.install {
        VmInstall::Image => {
            let image = talos::Image::platform(platform).name();
            guest.disk(lock, "root", Drive::Virtio, Contents::Image(&image), Some(*vm.disk))?;
            guest.cloud_init(json!({ "secretRef": { "name": config_secret(node) } }));
            guest.nic(&platform.network, lock.node_mac(name), "virtio", false);
        }
        VmInstall::Netboot => {
            guest.disk(lock, "root", Drive::Virtio, Contents::Blank(None), Some(*vm.disk))?;
            if !lab.boot.network.is(&platform.network) {
                guest.nic(&platform.network, lock.node_mac(name), "virtio", false);
            }
            guest.nic(&lab.boot.network, lock.node_boot_mac(name), "virtio", true);
            // UEFI firmware starts its network stack only if it has a source of random numbers.
            guest.spec["domain"]["devices"]["rng"] = json!({});
        }
    }
    // One that netboots is restarted by deleting its instance, which would stop any other for good.
    let run_strategy = if *vm.install == VmInstall::Netboot { "Always" } else { "RerunOnFailure" };
    Ok(guest.manifests(run_strategy, []))
}
