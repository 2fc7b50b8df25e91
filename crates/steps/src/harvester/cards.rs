//! Decides from the probe's report, before the install, whether a host can spare its cards.
//!
//! A card is taken with its whole IOMMU group. If that holds the controller of a disk or a NIC that
//! Harvester runs on, the node falls over the moment that the claim takes effect.

use std::collections::BTreeSet;

use seedbed_engine::Failure;
use seedbed_model::{Harvester, Item, Machine};
use seedbed_probe::{Device, Report};

use crate::Site;

/// A bridge shares the group of what is behind it, and stays with the host.
const BRIDGE: &str = "0604";

/// The address of a device that the host runs on, and what it is to the host.
type Need<'a> = (&'a str, String);

impl Site {
    /// Records the group of each card of a Harvester node, or refuses the machine.
    pub(crate) fn clear_cards(
        &self,
        machine: &Item<Machine>,
        report: &Report,
    ) -> Result<(), Failure> {
        let has_it =
            |harvester: &&Harvester| harvester.nodes.iter().any(|it| it.machine.is(machine));
        let Some(harvester) = self.lab.harvester.as_deref().filter(has_it) else { return Ok(()) };
        let disks = std::iter::once(&*machine.system_disk).chain(machine.data_disk());
        let disks = disks.filter_map(|disk| {
            Some((report.disk(&disk.path)?.pci.as_deref()?, format!("disk {}", disk.path)))
        });
        let bonded = harvester.uplinks.iter().flat_map(|uplink| &uplink.nics);
        let bonded = bonded.filter_map(|nic| machine.nics.named(nic.as_str())).map(|nic| &**nic);
        let nics = bonded.chain([&*machine.boot_nic]).filter_map(|nic| {
            let found = report.nics.iter().find(|found| found.mac == *nic.mac)?;
            Some((found.pci.as_deref()?, format!("NIC {}", nic.name)))
        });
        let needs: Vec<_> = disks.chain(nics).collect();

        let (mut named, mut groups) = (Vec::new(), Vec::new());
        for card in &machine.pci {
            let key = format!("{}/{}", machine.name, card.name);
            let ids = card.iter().map(|id| id.as_str());
            let group = clear(&key, ids, &report.pci, &needs, &mut named)?;
            groups.push((key, group));
        }
        Ok(self.record(|lock| lock.iommu_groups.extend(groups))?)
    }
}

/// The addresses that move with a card. `named` holds the devices that an id has been matched to.
fn clear<'a>(
    card: &str,
    ids: impl Iterator<Item = &'a str>,
    devices: &'a [Device],
    needs: &[Need<'_>],
    named: &mut Vec<&'a Device>,
) -> Result<BTreeSet<String>, Failure> {
    let mates = |of: &'a Device| devices.iter().filter(|it| it.iommu_group == of.iommu_group);
    let need = |device: &'a Device| {
        needs.iter().find(|(address, _)| mates(device).any(|mate| mate.address == *address))
    };
    let mut group = BTreeSet::new();
    for id in ids {
        // Of several alike, the first that the host can spare.
        let alike = devices.iter().filter(|device| device.id == id && !named.contains(device));
        let Some(device) = alike.min_by_key(|device| (need(device).is_some(), &device.address))
        else {
            return Err(Failure::new(
                format!("the probe found no device {id} for {card}"),
                "correct `pci` from the probe's report under .seedbed/probes/; nothing was written",
            ));
        };
        let Some(number) = device.iommu_group else {
            return Err(Failure::new(
                format!("{card} is in no IOMMU group"),
                "turn on VT-d or AMD-Vi in that machine's firmware; nothing was written",
            ));
        };
        if let Some((address, what)) = need(device) {
            return Err(Failure::new(
                format!("{card} is in IOMMU group {number} with {address}, the host's own {what}"),
                "move the card to another slot, turn on ACS in the firmware, or take the card out of \
                 `pci`; nothing was written",
            ));
        }
        named.push(device);
        let moved = mates(device).filter(|mate| !mate.class.starts_with(BRIDGE));
        group.extend(moved.map(|mate| mate.address.clone()));
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For a card of these ids, among devices written as `address id group`. `0` is the host's disk.
    fn verdict(ids: &[&str], devices: &[&str]) -> String {
        let device = |line: &&str| {
            let words: Vec<_> = line.split(' ').collect();
            Device {
                address: words[0].to_owned(),
                id: words[1].to_owned(),
                class: if words[1] == "bridge" { "060400" } else { "010802" }.to_owned(),
                iommu_group: words[2].parse().ok(),
            }
        };
        let devices: Vec<_> = devices.iter().map(device).collect();
        let needs = [("0", "disk /dev/sda".to_owned())];
        clear("m/card", ids.iter().copied(), &devices, &needs, &mut Vec::new())
            .map_or_else(|failure| failure.to_string(), |group| group.into_iter().collect())
    }

    #[test]
    fn a_card_moves_with_its_group_but_not_its_bridge() {
        assert_eq!(verdict(&["a"], &["0 d 1", "1 bridge 2", "2 a 2", "3 b 2", "4 c 3"]), "23");
    }

    #[test]
    fn of_several_alike_the_host_keeps_its_own() {
        assert_eq!(verdict(&["a"], &["0 a 1", "1 a 2", "2 a 3"]), "1");
        assert_eq!(verdict(&["a", "a"], &["0 a 1", "1 a 2", "2 a 3"]), "12");
    }

    #[test]
    fn what_the_host_cannot_spare_is_refused() {
        let own = "m/card is in IOMMU group 1 with 0, the host's own disk /dev/sda";
        assert_eq!(verdict(&["a"], &["0 d 1", "1 a 1"]), own);
        assert_eq!(verdict(&["a"], &["0 a 1"]), own);
        assert_eq!(verdict(&["a"], &["1 a none"]), "m/card is in no IOMMU group");
        assert_eq!(verdict(&["a"], &["1 b 2"]), "the probe found no device a for m/card");
    }
}
