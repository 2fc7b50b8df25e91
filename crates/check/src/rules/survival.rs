//! Single points of failure that a change to the lab file can remove.
//!
//! The router is one too, but a lab has no second, so only `impact` speaks of it.

use std::collections::HashSet;

use seedbed_source::{Rule, Severity::Warning};

use super::clusters::{MISSING_SECTION, NO_PHYSICAL_NODE};
use super::{Check, Findings, with_related};
use crate::impact::{Members, quorum};
use crate::survey::Survey;
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[QUORUM_ON_HARVESTER, EVEN_CONTROL_PLANE, MISSING_VIP], find: platform },
    Check { rules: &[SINGLE_CONTROL_PLANE], find: single_control_planes },
    Check { rules: &[SINGLE_REPLICA], find: single_replicas },
    Check { rules: &[PINNED_VM], find: pinned_vms },
];

const QUORUM_ON_HARVESTER: Rule = Rule {
    name: "quorum-on-harvester",
    severity: Warning,
    explanation: "Losing Harvester stops the platform's API.

etcd needs more than half of its members, and too many of them are Harvester's VMs. The platform is
then down just when it is wanted, to rebuild Harvester.",
    bad: "platform:
  vip: 10.0.0.9
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { vm: { cpu: 4, memory: 8Gi, disk: 40Gi }, address: 10.0.0.11 }
    cp-3: { vm: { cpu: 4, memory: 8Gi, disk: 40Gi }, address: 10.0.0.12 }",
    good: "platform:
  vip: 10.0.0.9
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { machine: spare-1, address: 10.0.0.11 }
    cp-3: { vm: { cpu: 4, memory: 8Gi, disk: 40Gi }, address: 10.0.0.12 }",
};

const EVEN_CONTROL_PLANE: Rule = Rule {
    name: "even-control-plane",
    severity: Warning,
    explanation: "The platform has an even number of control-plane nodes.

That is no safer than one fewer. Two are worse than one: the API and its VIP stop when either does,
and Talos refuses to upgrade either.",
    bad: "platform:
  vip: 10.0.0.9
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { machine: spare-1, address: 10.0.0.11 }",
    good: "platform:
  vip: 10.0.0.9
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { machine: spare-1, address: 10.0.0.11 }
    cp-3: { machine: spare-2, address: 10.0.0.12 }",
};

const MISSING_VIP: Rule = Rule {
    name: "missing-vip",
    severity: Warning,
    explanation: "The platform has several control-plane nodes and no VIP.

Its API is then reached at the first node's address, and is lost with that node although etcd survives.",
    bad: "platform:
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { machine: spare-1, address: 10.0.0.11 }
    cp-3: { machine: spare-2, address: 10.0.0.12 }",
    good: "platform:
  vip: 10.0.0.9
  nodes:
    cp-1: { machine: brain, address: 10.0.0.10 }
    cp-2: { machine: spare-1, address: 10.0.0.11 }
    cp-3: { machine: spare-2, address: 10.0.0.12 }",
};

fn platform(survey: &Survey, found: &mut Findings) {
    let Some(platform) = &survey.lab.platform else { return };
    let (Some(founder), Some(last)) = (platform.founder(), platform.control_plane().last()) else {
        return;
    };
    let members = Members::of(platform);
    let (all, needs) = (members.etcd, quorum(members.etcd));
    let mut vms = platform.control_plane().filter_map(|node| node.host.vm());
    if all.is_multiple_of(2) {
        let note = match all {
            2 => "the API stops when either does, and Talos upgrades neither".to_owned(),
            _ => format!("etcd needs {needs} of them, so this is no safer than {}", all - 1),
        };
        let message = format!("the platform has {all} control-plane nodes");
        let finding = EVEN_CONTROL_PLANE.at(last.name.span, message).note(note);
        found.add(finding.help("add another, or remove this one"));
    } else if let Some(first) = vms.next()
        && !members.has_quorum_without(members.etcd_in_vms)
        && survey.lab.harvester.is_some()
    {
        let left = all - members.etcd_in_vms;
        let finding =
            QUORUM_ON_HARVESTER.at(first.span, "losing Harvester stops the platform's API");
        found.add(
            with_related(finding, vms.map(|vm| (vm.span, "also on Harvester")))
                .note(format!(
                    "etcd would keep {} of {all}, and needs {needs}",
                    counted(left, "member")
                ))
                .help(format!(
                    "run {} more of them on a `machine`, or allow this rule",
                    needs - left
                )),
        );
    }
    if all > 2 && platform.vip.is_none() {
        let free = survey.offer_address(&platform.network, *founder.address);
        found.add(
            MISSING_VIP
                .at(
                    platform.span,
                    format!("the platform's API is reached only at `{}`", founder.name),
                )
                .related(founder.address.span, "at this address")
                .note("it would be lost with that node, although etcd survives")
                .help(free.map_or("add a `vip`".to_owned(), |free| format!("set `vip: {free}`"))),
        );
    }
}

const SINGLE_CONTROL_PLANE: Rule = Rule {
    name: "single-control-plane",
    severity: Warning,
    explanation: "A cluster's API runs on one node.

It stops when that node does, and is lost with its disk. Harvester runs its control plane on the first
node alone until it has three. A small lab can accept this under `allow`.",
    bad: "tenants:
  dev:
    controlPlane: { count: 1 }",
    good: "tenants:
  dev:
    controlPlane: { count: 3 }",
};

fn single_control_planes(Survey { lab, .. }: &Survey, found: &mut Findings) {
    if found.has(&MISSING_SECTION) || found.has(&NO_PHYSICAL_NODE) {
        return;
    }
    let mut report = |span, message: String, note: &str, help: &str| {
        let help = format!("{help}, or allow this rule");
        found.add(SINGLE_CONTROL_PLANE.at(span, message).note(note).help(help));
    };
    if let Some(platform) = &lab.platform
        && let [only] = platform.control_plane().collect::<Vec<_>>()[..]
    {
        let message = format!("losing `{}` stops the platform's API", only.name);
        let note = "it is the only control-plane node";
        report(only.name.span, message, note, "add two more and a `vip`");
    }
    if let Some(harvester) = &lab.harvester
        && let [first] | [first, _] = &harvester.nodes[..]
    {
        let message = format!("losing `{}` stops Harvester's API", first.machine.name);
        let note = "with fewer than three nodes, only the first runs the control plane";
        report(first.machine.span, message, note, "give Harvester three nodes");
    }
    for tenant in lab.tenants.iter().filter(|tenant| *tenant.control_plane.count == 1) {
        let message = format!("the API of `{}` runs on one VM", tenant.name);
        let note = "it is down from when that VM's host fails until the VM has restarted";
        report(tenant.control_plane.count.span, message, note, "use `3`");
    }
}

const SINGLE_REPLICA: Rule = Rule {
    name: "single-replica",
    severity: Warning,
    explanation: "A VM's disk has one replica, in a cluster that could keep more.

The VM stops with the node that holds the replica, wherever it runs itself, and the data is lost with
that node's disk. That can be right for scratch space.",
    bad: "harvester:
  storageClasses:
    fast: { replicas: 1 }
  vms:
    db:
      disks:
        data: { size: 50Gi, class: fast }",
    good: "harvester:
  storageClasses:
    fast: { replicas: 2 }
  vms:
    db:
      disks:
        data: { size: 50Gi, class: fast }",
};

fn single_replicas(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = lab.harvester.as_ref().filter(|it| it.nodes.len() > 1) else { return };
    let mut told = HashSet::new();
    for (vm, disk) in harvester.vms.iter().flat_map(|vm| vm.disks.iter().map(move |d| (vm, d))) {
        if let Some(class) = disk.class.as_ref().filter(|_| disk.image.is_none())
            && let Some(replicas) = class.replicas.filter(|replicas| **replicas == 1)
            && told.insert(&*class.name)
        {
            found.add(
                SINGLE_REPLICA
                    .at(
                        replicas.span,
                        format!("volumes of `{}` are lost with one disk", class.name),
                    )
                    .related(class.span, format!("VM `{}` has one", vm.name))
                    .note("a VM stops with the node that holds its only replica")
                    .help("use `2`, or allow this rule if the data can be lost"),
            );
        }
    }
}

const PINNED_VM: Rule = Rule {
    name: "pinned-vm",
    severity: Warning,
    explanation: "A running VM cannot leave its node, because it is given a card.

It is down for as long as that node is, and must be shut down for each upgrade of Harvester.",
    bad: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { devices: [hv-1/gpu] }",
    good: "machines:
  hv-1: { pci: { gpu: [10de:1fb9] } }
harvester:
  vms:
    web: { devices: [hv-1/gpu] }
allow: [pinned-vm]",
};

fn pinned_vms(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = lab.harvester.as_ref().filter(|it| it.nodes.len() > 1) else { return };
    for vm in harvester.vms.iter().filter(|vm| *vm.running) {
        if let Some(host) = vm.devices.first().map(|device| &device.machine) {
            found.add(
                PINNED_VM
                    .at(host.span, format!("losing `{}` stops VM `{}`", host.name, vm.name))
                    .note("a VM with a card cannot move, not even for an upgrade")
                    .help("allow this rule if the VM needs the card"),
            );
        }
    }
}
