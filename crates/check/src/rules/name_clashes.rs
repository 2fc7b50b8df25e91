//! Names that differ in the lab file and become one name somewhere else.

use std::collections::HashSet;

use seedbed_model::{At, Lab, Name};
use seedbed_source::{Rule, Severity::Error};

use super::names::names;
use super::{Check, Findings, repeats};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[Check { rules: &[NAME_CLASH], find: clashes }];

const NAME_CLASH: Rule = Rule {
    name: "name-clash",
    severity: Error,
    explanation: "Two things would be given the same name.

Names become file names, which some file systems compare without case. Machines, platform nodes and
VMs share the lab's host names. A VM's volumes are called `<vm>-<disk>`, all in one namespace.",
    bad: "platform:
  nodes:
    hv-1: { machine: spare-1, role: worker, address: 10.0.0.11 }",
    good: "platform:
  nodes:
    worker-1: { machine: spare-1, role: worker, address: 10.0.0.11 }",
};

fn clashes(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let mut report = |earlier: &At<Name>, later: &At<Name>, message: String, note: &str| {
        // A name that must change anyway needs no second finding.
        if !found.has_error_at(earlier.span) {
            let finding = NAME_CLASH.at(later.span, message).related(earlier.span, "the other");
            found.add(finding.note(note).help("rename one of them"));
        }
    };
    let folded = |name: &&At<Name>| name.as_str().to_ascii_lowercase();
    let cards = lab.machines.iter().map(|machine| names(&machine.pci));
    // Other names are in lower case already, for Kubernetes.
    for (earlier, later) in cards.chain([names(&lab.networks)]).flat_map(|n| repeats(n, folded)) {
        let message = format!("`{later}` and `{earlier}` differ only in case");
        report(earlier, later, message, "on macOS and Windows their files would be one file");
    }
    for (earlier, later) in repeats(host_names(lab), |name| name.as_str()) {
        let message = format!("two hosts are called `{later}`");
        report(earlier, later, message, "DNS, DHCP and Harvester could not tell them apart");
    }
    let nodes = || lab.platform.iter().flat_map(|platform| &platform.nodes);
    let node_names: HashSet<_> = nodes().map(|node| &*node.name).collect();
    let vms = lab.harvester.iter().flat_map(|harvester| &harvester.vms);
    let vms = vms.filter(|vm| !node_names.contains(&*vm.name));
    let volumes = vms.flat_map(|vm| {
        vm.disks.iter().map(move |disk| (format!("{}-{}", vm.name, disk.name), &disk.name))
    });
    let roots = nodes().filter(|node| node.host.vm().is_some());
    let roots = roots.map(|node| (format!("{}-root", node.name), &node.name));
    for ((_, earlier), (volume, later)) in repeats(roots.chain(volumes), |(name, _)| name.clone()) {
        let message = format!("two volumes would be called `{volume}`");
        report(earlier, later, message, "Harvester refuses a VM whose volume another VM has");
    }
}

/// A platform node may have the name of its own machine.
fn host_names(lab: &Lab) -> impl Iterator<Item = &At<Name>> {
    let nodes = lab.platform.iter().flat_map(|platform| &platform.nodes);
    let nodes = nodes.filter(|node| node.host.machine().is_none_or(|m| *m.name != *node.name));
    let vms = lab.harvester.iter().flat_map(|harvester| names(&harvester.vms));
    names(&lab.machines).into_iter().chain(nodes.map(|node| &node.name)).chain(vms)
}
