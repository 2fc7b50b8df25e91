//! PCI cards that are passed through to VMs.

use std::collections::{HashMap, HashSet};

use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings, repeats};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[MISSING_DEVICE, DEVICES_ON_TWO_HOSTS], find: hosts },
    Check { rules: &[DEVICE_USED_TWICE, SHARED_DEVICE], find: users },
    Check { rules: &[AMBIGUOUS_DEVICE], find: ids },
];

const MISSING_DEVICE: Rule = Rule {
    name: "missing-device",
    severity: Error,
    explanation: "A VM is given a card that Harvester cannot find.

The card must be in one of Harvester's nodes, and is found by the ids that its entry lists.",
    bad: "machines:
  brain: { pci: { gpu: [10de:1fb9] } } # a platform node
harvester:
  vms:
    web: { running: false, devices: [brain/gpu] }",
    good: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { running: false, devices: [hv-1/gpu] }",
};

const DEVICES_ON_TWO_HOSTS: Rule = Rule {
    name: "devices-on-two-hosts",
    severity: Error,
    explanation: "A VM is given cards of two machines.

It runs on one, so Harvester refuses it.",
    bad: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
  hv-2: { pci: { hba: [1000:0097] } }
harvester:
  vms:
    web: { running: false, devices: [hv-1/gpu, hv-2/hba] }",
    good: "machines:
  hv-1: { pci: { gpu: [10de:1fb9], hba: [1000:0097] } }
harvester:
  vms:
    web: { running: false, devices: [hv-1/gpu, hv-1/hba] }",
};

fn hosts(survey: &Survey, found: &mut Findings) {
    let nodes = survey.lab.harvester.iter().flat_map(|harvester| harvester.nodes.iter());
    let nodes: HashSet<_> = nodes.map(|node| &*node.machine.name).collect();
    for vm in survey.vms() {
        let mut first = None;
        for device in &vm.devices {
            let (machine, card) = (&device.machine, &device.card);
            let finding = if !nodes.contains(&*machine.name) {
                MISSING_DEVICE
                    .at(machine.span, format!("`{}` is not a Harvester node", machine.name))
                    .related(card.name.span, "the card is here")
                    .help("move the card to a Harvester node, or make this machine one")
            } else if card.is_empty() {
                MISSING_DEVICE
                    .at(card.name.span, format!("the card `{}` has no id", card.name))
                    .related(card.span, format!("VM `{}` is given it", vm.name))
                    .help("list the vendor:device id of each function, as `lspci -nn` shows them")
            } else if let first = *first.get_or_insert(machine)
                && !first.is(machine)
            {
                DEVICES_ON_TWO_HOSTS
                    .at(machine.span, format!("VM `{}` has cards of two machines", vm.name))
                    .related(first.span, format!("this ties it to `{}`", first.name))
                    .help("put the cards in one machine, or give them to separate VMs")
            } else {
                continue;
            };
            found.add(finding.note("Harvester would refuse the VM"));
        }
    }
}

const DEVICE_USED_TWICE: Rule = Rule {
    name: "device-used-twice",
    severity: Error,
    explanation: "One card is given to two running VMs, or twice to one.

A card that is passed through belongs to one guest, so the second never starts.",
    bad: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { devices: [hv-1/gpu] }
    db: { devices: [hv-1/gpu] }
allow: [pinned-vm]",
    good: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { devices: [hv-1/gpu] }
allow: [pinned-vm]",
};

const SHARED_DEVICE: Rule = Rule {
    name: "shared-device",
    severity: Warning,
    explanation: "One card is given to several VMs, of which at most one runs.

They can take turns, and none can start while another has the card.",
    bad: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { running: false, devices: [hv-1/gpu] }
    db: { running: false, devices: [hv-1/gpu] }",
    good: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { running: false, devices: [hv-1/gpu] }",
};

fn users(survey: &Survey, found: &mut Findings) {
    // For each card: its latest user, and the one that runs.
    let (mut latest, mut running) = (HashMap::new(), HashMap::new());
    for (vm, device) in survey.vms().iter().flat_map(|vm| vm.devices.iter().map(move |d| (vm, d))) {
        let (key, user) =
            ((&*device.machine.name, &*device.card.name), (&*vm.name, device.card.span));
        let before = latest.insert(key, user);
        let rival = if *vm.running { running.insert(key, user) } else { None };
        let clash = rival.or(before.filter(|(name, _)| *name == user.0));
        let Some((other, span)) = clash.or(before) else { continue };
        let message = format!("`{}/{}` is already given to VM `{other}`", key.0, key.1);
        let finding = if clash.is_some() {
            DEVICE_USED_TWICE
                .at(user.1, message)
                .note("a card belongs to one guest, so this VM would not start")
                .help("remove it here, or name another card")
        } else {
            SHARED_DEVICE
                .at(user.1, message)
                .note("neither VM can start while the other runs")
                .help("remove it here, or allow this rule if they are to take turns")
        };
        found.add(finding.related(span, "given here"));
    }
}

const AMBIGUOUS_DEVICE: Rule = Rule {
    name: "ambiguous-device",
    severity: Warning,
    explanation: "Two cards of one machine list the same id.

Cards are found by id, so these cannot be told apart. That does no harm if they are alike and it does
not matter which VM gets which.",
    bad: "machines:
  hv-1:
    pci: { gpu: [10de:1fb9, 10de:10fa], audio: [10de:10fa] }",
    good: "machines:
  hv-1:
    pci: { gpu: [10de:1fb9, 10de:10fa] }",
};

fn ids(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for machine in &lab.machines {
        let ids = machine.pci.iter().flat_map(|card| card.iter().map(move |id| (&*card.name, id)));
        let mut told = HashSet::new();
        for ((other, first), (card, id)) in repeats(ids, |(_, id)| &id.value) {
            if card != other && told.insert(card) {
                found.add(
                    AMBIGUOUS_DEVICE
                        .at(id.span, format!("the cards `{card}` and `{other}` both list {id}"))
                        .related(first.span, "the same id")
                        .note("either entry could be matched to either device")
                        .help("list all the functions of one card in one entry"),
                );
            }
        }
    }
}
