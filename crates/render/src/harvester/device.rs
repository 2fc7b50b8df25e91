//! Claims that take PCI cards from their hosts, so that VMs can be given them.

use std::collections::BTreeSet;

use seedbed_model::{At, Harvester, Item, Lock, Machine, PciFacts, PciId};
use serde_json::json;

use super::{FOLDER, Wave};
use crate::Repository;
use crate::manifest::Manifest;

const API_VERSION: &str = "devices.harvesterhci.io/v1beta1";

pub(super) fn render(lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    for machine in harvester.nodes.iter().map(|node| &*node.machine) {
        // Two cards can share a group, and a device has one claim.
        let mut claimed = BTreeSet::new();
        for card in &machine.pci {
            let path = format!("{FOLDER}/config/devices/{}/{}.yaml", machine.name, card.name);
            match group(lock, machine, card) {
                Ok(devices) => {
                    let new = devices.iter().filter(|device| claimed.insert(&device.name));
                    let claims: Vec<_> = new.map(|device| claim(machine, device)).collect();
                    if !claims.is_empty() {
                        let about = "Takes a card from its host, with the rest of its IOMMU group.";
                        repository.add_yaml(path, about, claims);
                    }
                }
                Err(awaits) => repository.defer(path, awaits),
            }
        }
    }
}

/// Every device that moves with a card, or what a file that needs them waits for.
pub(super) fn group<'a>(
    lock: &'a Lock,
    machine: &Item<Machine>,
    card: &Item<Vec<At<PciId>>>,
) -> Result<&'a [PciFacts], String> {
    let devices = lock.harvester.card(machine, card);
    devices.ok_or_else(|| format!("the PCI devices of card {}/{}", machine.name, card.name))
}

fn claim(machine: &Item<Machine>, device: &PciFacts) -> Manifest {
    Manifest::new(API_VERSION, "PCIDeviceClaim", &device.name)
        .wave(Wave::Parts as i8)
        .protected()
        // The controller finds the device through this. A claim without it never takes effect.
        .owner(API_VERSION, "PCIDevice", &device.name, &device.uid)
        .spec(json!({
            "address": device.address,
            "nodeName": machine.name.as_str(),
            "userName": "admin",
        }))
}
