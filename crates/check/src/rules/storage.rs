//! Storage classes that no nodes can satisfy, and storage networks that Harvester refuses.

use std::collections::{HashMap, HashSet};

use seedbed_model::MANAGEMENT_UPLINK;
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Rule, closest};

use super::{Check, Findings, with_related};
use crate::capacity::{Tags, volume_disk};
use crate::survey::Survey;
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[UNMET_DISK_TAG, UNMET_REPLICAS], find: classes },
    Check { rules: &[UNUSED_DISK_TAG], find: unused_tags },
];
/// These go before the rules on pools, whose findings would follow from theirs.
pub(super) const NETWORK_CHECKS: &[Check] =
    &[Check { rules: &[INVALID_STORAGE_NETWORK], find: storage_network }];

const UNMET_DISK_TAG: Rule = Rule {
    name: "unmet-disk-tag",
    severity: Error,
    explanation: "No node's volume disk has all the tags that a storage class asks for.

Its volumes would never be placed. A node keeps volumes on its `data` disk if it has one, and
otherwise on its `system` disk. Tags on other disks do not count.",
    bad: "harvester:
  storageClasses:
    fast: { diskTags: [sdd] }",
    good: "harvester:
  storageClasses:
    fast: { diskTags: [ssd] }",
};

const UNMET_REPLICAS: Rule = Rule {
    name: "unmet-replicas",
    severity: Error,
    explanation: "A storage class keeps more replicas than there are nodes to keep them on.

Longhorn puts each on a node of its own. The volumes would be degraded for ever, and Harvester does
not upgrade while any is.",
    bad: "harvester:
  storageClasses:
    fast: { replicas: 4 } # on three nodes",
    good: "harvester:
  storageClasses:
    fast: { replicas: 3 }",
};

fn classes(Survey { lab, .. }: &Survey, found: &mut Findings) {
    const SUGGESTED_FROM: usize = 50;
    let Some(harvester) = &lab.harvester else { return };
    let mut tags = Tags::of(harvester);
    let machines = || harvester.nodes.iter().map(|node| &node.machine);
    let anywhere = machines().flat_map(|machine| &machine.disks).flat_map(|disk| &disk.tags);
    let anywhere: HashMap<_, _> = anywhere.map(|tag| (&tag.value, tag.span)).collect();
    let usable = machines().flat_map(|machine| &volume_disk(machine).tags).take(SUGGESTED_FROM);
    let usable: Vec<_> = usable.map(|tag| tag.as_str()).collect();
    for class in &harvester.storage_classes {
        let (name, nodes) = (&class.name, tags.nodes_for(class).len());
        let replicas = harvester.replicas(Some(class)) as usize;
        if let Some(tag) = class.disk_tags.iter().find(|tag| !tags.is_used(tag)) {
            let help = match closest(tag.as_str(), usable.iter().copied()) {
                Some(meant) => format!("use `{meant}`"),
                None => format!("add `{tag}` to the `tags` of each node's `data` or only disk"),
            };
            let finding =
                UNMET_DISK_TAG.at(tag.span, format!("no volume disk has the tag `{tag}`"));
            let unused = anywhere.get(&tag.value).map(|span| (*span, "this disk holds no volumes"));
            let finding = with_related(finding, unused);
            found
                .add(finding.note(format!("volumes of `{name}` would never be placed")).help(help));
        } else if let (0, Some(last)) = (nodes, class.disk_tags.last()) {
            found.add(
                UNMET_DISK_TAG
                    .at(last.span, format!("no volume disk has all the tags of `{name}`"))
                    .note("its volumes would never be placed")
                    .help("ask for fewer tags; a disk must have every one"),
            );
        } else if replicas > nodes {
            let span = class.replicas.map_or(name.span, |replicas| replicas.span);
            let message =
                format!("`{name}` keeps {replicas} replicas on {}", counted(nodes, "node"));
            let limit = class.disk_tags.first().map(|tag| (tag.span, "only these disks count"));
            found.add(
                with_related(UNMET_REPLICAS.at(span, message), limit)
                    .note("its volumes would always be degraded, which also blocks upgrades")
                    .help(format!("set `replicas: {nodes}`")),
            );
        }
    }
}

const UNUSED_DISK_TAG: Rule = Rule {
    name: "unused-disk-tag",
    severity: Warning,
    explanation: "A tag that a storage class asks for is on a disk that holds no volumes.

A node keeps volumes on its `data` disk if it has one, and otherwise on its `system` disk. So this node
gets none of that class's replicas.",
    bad: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01, tags: [ssd] }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB }
harvester:
  storageClasses:
    fast: { diskTags: [ssd] }",
    good: "machines:
  hv-1:
    disks:
      system: { path: /dev/disk/by-id/nvme-SN01, tags: [] }
      data: { path: /dev/disk/by-id/nvme-SN02, size: 2TB, tags: [ssd] }
harvester:
  storageClasses:
    fast: { diskTags: [ssd] }",
};

fn unused_tags(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    let asked = harvester.storage_classes.iter().flat_map(|class| &class.disk_tags);
    let asked: HashSet<_> =
        asked.filter(|tag| !found.has_error_at(tag.span)).map(|tag| &tag.value).collect();
    for machine in harvester.nodes.iter().map(|node| &node.machine) {
        let used = volume_disk(machine);
        let counts: HashSet<_> = used.tags.iter().map(|tag| &tag.value).collect();
        let tags = machine.disks.iter().flat_map(|disk| &disk.tags);
        for tag in tags.filter(|tag| asked.contains(&tag.value) && !counts.contains(&tag.value)) {
            found.add(
                UNUSED_DISK_TAG
                    .at(tag.span, format!("`{tag}` is on a disk that holds no volumes"))
                    .related(used.name.span, format!("`{}` keeps them here", machine.name))
                    .note("classes that ask for it would place nothing on this node")
                    .help(format!("move it to `{}` if it is true there, or remove it", used.name)),
            );
        }
    }
}

const INVALID_STORAGE_NETWORK: Rule = Rule {
    name: "invalid-storage-network",
    severity: Error,
    explanation: "Harvester would refuse the storage network.

It cannot be the management network or be wider than /16, and on the `mgmt` uplink it must arrive
tagged, which the boot network does not.",
    bad: "harvester:
  network: lan
  storageNetwork: { network: lan }",
    good: "networks:
  storage: { vlan: 60, subnet: 10.0.60.0/24 }
harvester:
  network: lan
  storageNetwork: { network: storage }",
};

fn storage_network(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let Some(harvester) = &lab.harvester else { return };
    let Some(network) = harvester.storage_network.as_ref().map(|it| &it.network) else { return };
    let own = "give storage a network of its own, with a `vlan`, or leave `storageNetwork` out";
    let (fault, (span, label), help) = if harvester.network.is(network) {
        ("is the management network", (harvester.network.span, "the nodes are on it"), own)
    } else if lab.boot.network.is(network)
        && harvester.uplink_of(network) == Some(MANAGEMENT_UPLINK)
    {
        ("is untagged on `mgmt`", (lab.boot.network.span, "the boot network has no tag"), own)
    } else if network.subnet.prefix_len() < 16 && survey.subnets.is_sound(network) {
        (
            "is wider than /16",
            (network.subnet.span, "its subnet"),
            "narrow its subnet to a /16 or less",
        )
    } else {
        return;
    };
    found.add(
        INVALID_STORAGE_NETWORK
            .at(network.span, format!("the storage network `{}` {fault}", network.name))
            .related(span, label)
            .note("Harvester would refuse the setting, or Longhorn could not use it")
            .help(help),
    );
}
