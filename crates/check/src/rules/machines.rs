//! Physical machines: who they are, what they are for, and whether they are big enough for it.

use std::collections::HashSet;
use std::fmt::Display;

use seedbed_model::{At, Harvester, Lab, Mac, Machine, Ref, Role, Size, Span, Speed};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::clusters::NO_PHYSICAL_NODE;
use super::{Check, Findings, repeats, with_related};
use crate::capacity;
use crate::survey::{Survey, controller};
use crate::words::{about, counted};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INVALID_MAC, DUPLICATE_MAC], find: macs },
    Check { rules: &[SHARED_CONTROLLER], find: controllers },
    Check { rules: &[MACHINE_IN_TWO_ROLES, UNUSED_MACHINE], find: roles },
    Check { rules: &[BELOW_HARVESTER_MINIMUM, BELOW_TEST_MINIMUM], find: harvester_minimums },
    Check { rules: &[BELOW_TALOS_MINIMUM], find: talos_minimums },
];

const INVALID_MAC: Rule = Rule {
    name: "invalid-mac",
    severity: Error,
    explanation: "A MAC address is all zeros, or is a multicast address.

No NIC sends from one, so the machine would never be recognised, and KubeVirt refuses it for a VM. A
multicast address has an odd first byte.",
    bad: "machines:
  hv-1:
    nics:
      eno1: { mac: 01:00:5e:00:00:01 }",
    good: "machines:
  hv-1:
    nics:
      eno1: { mac: 02:00:5e:00:00:01 }",
};

const DUPLICATE_MAC: Rule = Rule {
    name: "duplicate-mac",
    severity: Error,
    explanation: "Two NICs have the same MAC address.

Seedbed knows a machine by its MAC, so it could install the wrong system on it. Between VMs, the
switch would send each one the other's traffic.",
    bad: "machines:
  hv-1:
    nics: { eno1: { mac: 02:00:00:00:09:01 } }
  hv-2:
    nics: { eno1: { mac: 02:00:00:00:09:01 } }",
    good: "machines:
  hv-1:
    nics: { eno1: { mac: 02:00:00:00:09:01 } }
  hv-2:
    nics: { eno1: { mac: 02:00:00:00:09:02 } }",
};

fn macs(survey: &Survey, found: &mut Findings) {
    const COPY: &str = "copy it from the NIC's label, the firmware's setup or `ip link`";
    const OMIT: &str = "leave `mac` out, and one is allocated";
    let mut macs: Vec<(At<Mac>, String, &str)> = Vec::new();
    for machine in &survey.lab.machines {
        let what = |nic| format!("`{nic}` of `{}`", machine.name);
        macs.extend(machine.nics.iter().map(|nic| (nic.mac, what(&nic.name), COPY)));
    }
    for vm in survey.vms() {
        let written = vm.nics.iter().filter_map(|nic| nic.mac);
        macs.extend(written.map(|mac| (mac, format!("VM `{}`", vm.name), OMIT)));
    }
    for (mac, what, help) in &macs {
        let fault = match mac.octets() {
            [0, 0, 0, 0, 0, 0] => "all zeros",
            [first, ..] if first % 2 == 1 => "a multicast address",
            _ => continue,
        };
        let finding = INVALID_MAC.at(mac.span, format!("the MAC of {what} is {fault}"));
        found.add(finding.note("no NIC can send from it").help(*help));
    }
    for ((first, owner, _), (mac, what, help)) in repeats(&macs, |(mac, ..)| mac.value) {
        let finding = DUPLICATE_MAC.at(mac.span, format!("{what} has the MAC of {owner}"));
        let note = "DHCP, the switch and the boot server would take one for the other";
        found.add(finding.related(first.span, owner).note(note).help(*help));
    }
}

const SHARED_CONTROLLER: Rule = Rule {
    name: "shared-controller",
    severity: Error,
    explanation: "Two machines are powered through the same BMC.

Switching one on would reset the other, perhaps in the middle of its install. Machines may share an
address if each has a port or a Redfish path of its own.",
    bad: "machines:
  hv-1: { power: { ipmi: 10.0.0.31 } }
  hv-2: { power: { ipmi: 10.0.0.31 } }",
    good: "machines:
  hv-1: { power: { ipmi: 10.0.0.31 } }
  hv-2: { power: { ipmi: 10.0.0.32 } }",
};

fn controllers(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let all = lab.machines.iter().filter_map(|machine| Some((&machine.name, controller(machine)?)));
    for ((other, first), (name, again)) in repeats(all, |(_, bmc)| bmc.value.clone()) {
        found.add(
            SHARED_CONTROLLER
                .at(again.span, format!("`{name}` has the BMC of `{other}`"))
                .related(first.span, format!("the BMC of `{other}`"))
                .note("starting one machine would reset the other")
                .help("write this machine's own BMC, or its own port or path on a shared one"),
        );
    }
}

const MACHINE_IN_TWO_ROLES: Rule = Rule {
    name: "machine-in-two-roles",
    severity: Error,
    explanation:
        "One machine is named as more than one of the router, a platform node and a Harvester node.

Each of them is a whole operating system, so the second install would erase the first.",
    bad: "platform:
  nodes:
    worker-1: { machine: hv-3, role: worker, address: 10.0.0.11 }",
    good: "platform:
  nodes:
    worker-1: { machine: spare-1, role: worker, address: 10.0.0.11 }",
};

const UNUSED_MACHINE: Rule = Rule {
    name: "unused-machine",
    severity: Warning,
    explanation: "A machine has no role.

Nothing is installed on it. That is right for a spare, and otherwise it was left out of a cluster.",
    bad: "machines:
  spare-1: { cpu: 16, memory: 64Gi }",
    good: "machines:
  spare-1: { cpu: 16, memory: 64Gi }
harvester:
  nodes:
    spare-1: { address: 10.0.0.24 }",
};

fn roles(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let roles = roles_of(lab);
    let busy: HashSet<_> = roles.iter().map(|(machine, _)| &*machine.name).collect();
    let mut idle = lab.machines.iter().filter(|machine| !busy.contains(&*machine.name));
    for ((first, role), (machine, other_role)) in repeats(&roles, |(machine, _)| &*machine.name) {
        // A machine left with no role is most likely the one that was meant.
        let help = match idle.next() {
            Some(idle) => format!("use `{}`, which has no role", idle.name),
            None => "give one of the two roles another machine".to_owned(),
        };
        found.add(
            MACHINE_IN_TWO_ROLES
                .at(machine.span, format!("`{}` is both {role} and {other_role}", machine.name))
                .related(first.span, role)
                .note("the second install would erase the first")
                .help(help),
        );
    }
    // A lab that installs nothing lists its machines for the boot server alone.
    if roles.is_empty() || found.has(&NO_PHYSICAL_NODE) {
        return;
    }
    for machine in idle {
        found.add(
            UNUSED_MACHINE
                .at(machine.name.span, format!("`{}` has no role", machine.name))
                .note("nothing is installed on it")
                .help(
                    "name it under `harvester.nodes`, `platform.nodes` or `router`, or remove it",
                ),
        );
    }
}

/// Harvester comes first: its nodes are keys, so a slip is likelier in the others.
fn roles_of(lab: &Lab) -> Vec<(&Ref<Machine>, String)> {
    let harvester = lab.harvester.iter().flat_map(|harvester| harvester.nodes.iter());
    let mut roles: Vec<_> =
        harvester.map(|n| (&n.machine, "a Harvester node".to_owned())).collect();
    roles.extend(lab.router.iter().map(|router| (&router.machine, "the router".to_owned())));
    for node in lab.platform.iter().flat_map(|platform| &platform.nodes) {
        roles.extend(node.host.machine().map(|m| (m, format!("platform node `{}`", node.name))));
    }
    roles
}

pub(super) const BELOW_HARVESTER_MINIMUM: Rule = Rule {
    name: "below-harvester-minimum",
    severity: Error,
    explanation: "A Harvester node has less than 16 processors, 64Gi of memory or a 10G management NIC.

An unattended install then stops at a warning on the machine's own screen. `skipHardwareChecks` makes
it go on. Memory is sold in binary units: write 64Gi, since 64GB is only 59.6Gi.",
    bad: "machines:
  hv-1: { cpu: 8, memory: 32Gi }",
    good: "machines:
  hv-1: { cpu: 8, memory: 32Gi }
harvester:
  skipHardwareChecks: true",
};

const BELOW_TEST_MINIMUM: Rule = Rule {
    name: "below-test-minimum",
    severity: Warning,
    explanation:
        "A Harvester node has less than 8 processors, 32Gi of memory or a 1G management NIC.

That is the least that Harvester asks for even in a test. With `skipHardwareChecks` it installs, and
its own services take most of the machine.",
    bad: "machines:
  hv-1: { memory: 24Gi }
harvester:
  skipHardwareChecks: true",
    good: "machines:
  hv-1: { memory: 32Gi }
harvester:
  skipHardwareChecks: true",
};

fn harvester_minimums(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    let skip = *harvester.skip_hardware_checks;
    let mut short =
        if skip { shortfalls(harvester, 8, 32, 1) } else { shortfalls(harvester, 16, 64, 10) };
    short.retain(|(span, _)| !found.has_error_at(*span));
    let Some(((span, message), rest)) = short.split_first() else { return };
    // One setting answers for every machine, so they make one finding.
    let finding = if skip {
        BELOW_TEST_MINIMUM
            .at(*span, format!("{message} even for a test"))
            .note("Harvester's own services would leave little for VMs")
            .help("give Harvester larger machines")
    } else {
        BELOW_HARVESTER_MINIMUM
            .at(*span, message)
            .note("the installer would stop and wait at the machine's own screen")
            .help(binary_unit(harvester, *span).unwrap_or_else(|| {
                "to install all the same, set `skipHardwareChecks: true` under `harvester`".into()
            }))
    };
    found.add(with_related(finding, rest.iter().cloned()));
}

/// Help for memory that is short only because `GB` was written for `Gi`.
fn binary_unit(harvester: &Harvester, span: Span) -> Option<String> {
    let memory =
        harvester.nodes.iter().map(|node| node.machine.memory).find(|it| it.span == span)?;
    let gigabytes = memory.bytes() / 1_000_000_000;
    (gigabytes >= 64 && memory.bytes().is_multiple_of(1_000_000_000))
        .then(|| format!("use `{gigabytes}Gi`, which is what memory sold as {memory} holds"))
}

fn shortfalls(
    harvester: &Harvester,
    cpu: u32,
    gibibytes: u64,
    gigabits: u64,
) -> Vec<(Span, String)> {
    let (memory, speed) = (Size::gibibytes(gibibytes), Speed::gigabits(gigabits));
    let mut short = Vec::new();
    for machine in harvester.nodes.iter().map(|node| &node.machine) {
        let mut add = |span, has: String, needs: &dyn Display| {
            short.push((
                span,
                format!("`{}` has {has}, and Harvester asks for {needs}", machine.name),
            ));
        };
        if *machine.cpu < cpu {
            add(machine.cpu.span, counted(*machine.cpu, "processor"), &cpu);
        }
        if *machine.memory < memory {
            add(
                machine.memory.span,
                format!("{} of memory", about(machine.memory.bytes())),
                &memory,
            );
        }
        let speeds = harvester.management_nics(machine).into_iter().filter_map(|nic| nic.speed);
        for slow in speeds.filter(|nic| **nic < speed) {
            add(slow.span, format!("a {slow} management NIC"), &speed);
        }
    }
    short
}

const BELOW_TALOS_MINIMUM: Rule = Rule {
    name: "below-talos-minimum",
    severity: Error,
    explanation: "A Talos node has less than the least that Talos names.

That is 1848Mi of memory for a control-plane node, 1Gi for a worker, and a disk of 6Gi. Talos only logs
a warning, and the node then runs out of memory or of room for its images. The platform refuses a
tenant whose disks are under 10GB.",
    bad: "tenants:
  dev:
    controlPlane: { memory: 1Gi }",
    good: "tenants:
  dev:
    controlPlane: { memory: 4Gi }",
};

fn talos_minimums(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for tenant in &lab.tenants {
        let disks = std::iter::once(&tenant.control_plane).chain(&tenant.workers).map(|it| it.disk);
        for disk in disks.filter(|disk| disk.bytes() < 10_000_000_000) {
            found.add(
                BELOW_TALOS_MINIMUM
                    .at(disk.span, format!("`{}` has disks of {disk}, and needs 10GB", tenant.name))
                    .note("the platform would refuse the cluster")
                    .help("use `20Gi` or more"),
            );
        }
    }
    let mut judge = |what: &str, control_plane: bool, memory: At<Size>, disk: At<Size>| {
        let least_memory = Size::from_bytes(if control_plane { 1848 << 20 } else { 1 << 30 });
        let sizes =
            [("memory", memory, least_memory, "4Gi"), ("disk", disk, Size::gibibytes(6), "20Gi")];
        for (noun, size, least, ample) in
            sizes.into_iter().filter(|(_, size, least, _)| **size < *least)
        {
            found.add(
                BELOW_TALOS_MINIMUM
                    .at(size.span, format!("{what} has {size} of {noun}, and Talos needs {least}"))
                    .note("the node would not stay up")
                    .help(format!("use `{ample}` or more")),
            );
        }
    };
    for node in lab.platform.iter().flat_map(|platform| &platform.nodes) {
        if let Some(machine) = node.host.machine() {
            let leads = *node.role == Role::ControlPlane;
            judge(&format!("`{}`", machine.name), leads, machine.memory, machine.system_disk.size);
        }
    }
    for guest in capacity::guests(lab) {
        if let (Some(leads), [(disk, _)]) = (guest.control_plane, guest.disks.as_slice()) {
            judge(&guest.what, leads, guest.memory, *disk);
        }
    }
}
