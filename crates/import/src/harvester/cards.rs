//! PCI devices that have been taken from their hosts. Each IOMMU group becomes a card.

use std::collections::BTreeMap;

use seedbed_model::{PciFacts, PciId};
use serde_json::Value;

use super::Guess;
use super::cluster::{PCI_CLAIMS, PCI_DEVICES, name};
use crate::tree::text;

pub(super) fn add(guess: &mut Guess<'_>) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for device in guess.cluster.all(PCI_DEVICES) {
        let facts = facts(device);
        groups
            .entry((text(device, "/status/nodeName"), facts.iommu_group.clone()))
            .or_default()
            .push(facts);
    }
    for ((host, group), mut devices) in groups {
        devices.sort_by(|one, other| one.address.cmp(&other.address));
        let claims: Vec<_> =
            devices.iter().filter_map(|it| guess.cluster.get(PCI_CLAIMS, &it.name)).collect();
        let is_whole = claims.len() == devices.len()
            && !group.is_empty()
            && devices.iter().all(|device| device.id.parse::<PciId>().is_ok())
            && !claims.iter().any(|claim| guess.is_out(PCI_CLAIMS, claim));
        let machine = guess.draft.machines.iter_mut().find(|it| it.name.as_str() == host);
        let Some(machine) = machine.filter(|_| is_whole) else {
            for claim in claims {
                let reason =
                    || "a lab claims the whole of an IOMMU group, or none of it".to_owned();
                guess.reasons.entry(PCI_CLAIMS.key(claim)).or_insert_with(reason);
            }
            continue;
        };
        let card = format!(
            "pci-{}",
            devices[0].address.replace(|it: char| !it.is_ascii_alphanumeric(), "-")
        );
        machine.cards.insert(card.clone(), devices.iter().map(|it| it.id.as_str()).collect());
        // The host already does without them, which is what a probe would have to show.
        let (lock, key) = (&mut guess.draft.lock, format!("{host}/{card}"));
        lock.iommu_groups
            .insert(key.clone(), devices.iter().map(|it| it.address.clone()).collect());
        lock.harvester.cards.insert(key, devices);
    }
}

fn facts(device: &Value) -> PciFacts {
    let status = |key: &str| text(&device["status"][key], "").to_owned();
    PciFacts {
        name: name(device).to_owned(),
        uid: text(device, "/metadata/uid").to_owned(),
        id: format!("{}:{}", status("vendorId"), status("deviceId")),
        address: status("address"),
        resource_name: status("resourceName"),
        iommu_group: status("iommuGroup"),
    }
}
