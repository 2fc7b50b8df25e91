//! Names that Kubernetes, Harvester or Linux would refuse.

use std::collections::HashSet;

use seedbed_model::{At, GuestOs, Lab, Name, Named};
use seedbed_source::{Rule, Severity::Error};

use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INVALID_NAME], find: invalid_names },
    Check { rules: &[INVALID_NIC_NAME], find: invalid_nic_names },
    Check { rules: &[RESERVED_NAME], find: reserved_names },
];

const INVALID_NAME: Rule = Rule {
    name: "invalid-name",
    severity: Error,
    explanation: "A name cannot be given to the object that is made from it.

Kubernetes takes up to 63 lower-case letters, digits and `-`, with a letter or digit at each end.
The lab, machines, nodes, VMs, images and storage classes may also hold dots. An uplink has 12
characters at most, since its bridge is a Linux interface. A tenant starts with a letter and has 40
at most, since its nodes and services are named after it.",
    bad: "harvester:
  storageClasses:
    Fast_SSD: { replicas: 2 }",
    good: "harvester:
  storageClasses:
    fast-ssd: { replicas: 2 }",
};

/// What the names of one kind of thing must look like.
#[derive(Clone, Copy)]
struct Form {
    longest: usize,
    dots: bool,
    letter_first: bool,
}

const LABEL: Form = Form { longest: 63, dots: false, letter_first: false };
const DOTTED: Form = Form { dots: true, ..LABEL };
const UPLINK: Form = Form { longest: 12, ..LABEL };
const TENANT: Form = Form { longest: 40, letter_first: true, ..LABEL };

impl Form {
    fn fault(self, name: &str) -> Option<String> {
        let odd_end = |part: &str| part.is_empty() || part.trim_matches('-') != part;
        Some(match name {
            _ if name.len() > self.longest => format!("is longer than {} characters", self.longest),
            _ if name.contains(|letter: char| letter.is_ascii_uppercase()) => "has capitals".into(),
            _ if name.contains('_') => "has an underscore".into(),
            _ if name.contains('.') && !self.dots => "has a dot".into(),
            _ if name.split('.').any(odd_end) => "has a part that ends in punctuation".into(),
            _ if self.letter_first && name.starts_with(|letter: char| letter.is_ascii_digit()) => {
                "starts with a digit".into()
            }
            _ => return None,
        })
    }

    fn mend(self, name: &str) -> String {
        let words: Vec<_> = name.split(['.', '_', '-']).filter(|word| !word.is_empty()).collect();
        let mut mended = words.join("-").to_ascii_lowercase();
        if self.letter_first && mended.starts_with(|letter: char| letter.is_ascii_digit()) {
            mended.insert_str(0, "c-");
        }
        mended.truncate(self.longest);
        mended.trim_end_matches('-').to_owned()
    }
}

fn invalid_names(survey: &Survey, found: &mut Findings) {
    const HOST: &str = "it becomes a host name, and the name of a Kubernetes object";
    const OBJECT: &str = "Kubernetes would refuse the object that is named after it";
    let lab = survey.lab;
    let mut judge = |noun: &str, form: Form, note: &str, names: Vec<&At<Name>>| {
        let mut taken: HashSet<_> = names.iter().map(ToString::to_string).collect();
        for name in names {
            let Some(fault) = form.fault(name.as_str()) else { continue };
            let mended = form.mend(name.as_str());
            let help = if taken.insert(mended.clone()) {
                format!("rename it `{mended}`, here and wherever it is used")
            } else {
                format!("choose another name; `{mended}` would do, but is taken")
            };
            let message = format!("the {noun} name `{name}` {fault}");
            found.add(INVALID_NAME.at(name.span, message).note(note).help(help));
        }
    };
    judge("lab", DOTTED, OBJECT, vec![&lab.name]);
    judge("machine", DOTTED, HOST, names(&lab.machines));
    judge("tenant", TENANT, "its nodes and services are named after it", names(&lab.tenants));
    if let Some(platform) = &lab.platform {
        judge("node", DOTTED, HOST, names(&platform.nodes));
    }
    let Some(harvester) = &lab.harvester else { return };
    let networks = survey.links.networks().map(|network| &network.name).collect();
    judge("network", LABEL, "Harvester's VMs could not be attached to it", networks);
    let bridge = "it names a Harvester cluster network, and the Linux bridge `<name>-br`";
    judge("uplink", UPLINK, bridge, names(&harvester.uplinks));
    judge("storage class", DOTTED, OBJECT, names(&harvester.storage_classes));
    judge("image", DOTTED, OBJECT, names(&harvester.images));
    judge("VM", DOTTED, HOST, names(&harvester.vms));
    for vm in &harvester.vms {
        judge("disk", LABEL, "KubeVirt would refuse the VM", names(&vm.disks));
    }
}

pub(super) fn names<T>(named: &Named<T>) -> Vec<&At<Name>> {
    named.iter().map(|item| &item.name).collect()
}

const INVALID_NIC_NAME: Rule = Rule {
    name: "invalid-nic-name",
    severity: Error,
    explanation: "A NIC has a name that its machine cannot use.

A Linux interface name has 15 characters at most. The router's NICs may have any name, since they are
found by their MACs and renamed.",
    bad: "machines:
  hv-1:
    nics:
      onboard-ten-gigabit: { mac: 02:00:00:00:09:01 }",
    good: "machines:
  hv-1:
    nics:
      eno3: { mac: 02:00:00:00:09:01 }",
};

fn invalid_nic_names(survey: &Survey, found: &mut Findings) {
    const LONGEST: usize = 15;
    let lab = survey.lab;
    let is_router = |machine| lab.router.as_ref().is_some_and(|router| router.machine.is(machine));
    let machines = lab.machines.iter().filter(|machine| !is_router(machine));
    for nic in machines.flat_map(|machine| &machine.nics) {
        if nic.name.as_str().len() > LONGEST {
            let message =
                format!("the NIC name `{}` is longer than {LONGEST} characters", nic.name);
            let finding = INVALID_NIC_NAME.at(nic.name.span, message);
            found.add(
                finding.note("no Linux interface has that name").help("copy it from `ip link`"),
            );
        }
    }
}

const RESERVED_NAME: Rule = Rule {
    name: "reserved-name",
    severity: Error,
    explanation: "A name already belongs to something that the lab comes with.

Tenants share their names with the platform and Harvester, in `clusters/` and in Argo CD. Harvester
makes storage classes of its own, and Seedbed makes Talos images, the node `seed`, and a disk for a VM's
cloud-init data or Windows drivers.",
    bad: "harvester:
  storageClasses:
    longhorn: { replicas: 2 }",
    good: "harvester:
  storageClasses:
    two-copies: { replicas: 2 }",
};

fn reserved_names(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for (noun, name, owner) in reserved(lab) {
        found.add(
            RESERVED_NAME
                .at(name.span, format!("a {noun} cannot be called `{name}`"))
                .note(format!("that is the name of {owner}"))
                .help(format!("choose another, such as `my-{name}`")),
        );
    }
}

fn reserved(lab: &Lab) -> impl Iterator<Item = (&'static str, &At<Name>, &'static str)> {
    let mut kinds = vec![("tenant", names(&lab.tenants)), ("host", names(&lab.machines))];
    kinds.extend(lab.platform.iter().map(|platform| ("node", names(&platform.nodes))));
    if let Some(harvester) = &lab.harvester {
        kinds.push(("storage class", names(&harvester.storage_classes)));
        kinds.push(("disk image", names(&harvester.images)));
        kinds.extend(harvester.vms.iter().map(|vm| match *vm.os {
            GuestOs::Linux => ("disk", names(&vm.disks)),
            GuestOs::Windows => ("Windows disk", names(&vm.disks)),
        }));
    }
    let all = kinds.into_iter().flat_map(|(noun, names)| names.into_iter().map(move |n| (noun, n)));
    all.filter_map(move |(noun, name)| {
        let owner = match (noun, name.as_str()) {
            ("tenant", "platform" | "harvester") => "one of the lab's own clusters",
            ("tenant", "in-cluster") => "the platform, to Argo CD",
            (
                "tenant",
                "default" | "argocd" | "kube-system" | "kube-public" | "kube-node-lease",
            ) => "one of the platform's own namespaces",
            ("host" | "node", "localhost") => "every host, to itself",
            ("node", "seed") if lab.boot.seed.is_some() => "the seed's node",
            (
                "storage class",
                "harvester-longhorn" | "longhorn" | "longhorn-static" | "vmstate-persistence",
            ) => "a class that Harvester makes",
            ("disk", "cloudinitdisk") => "the disk that holds cloud-init's data",
            ("Windows disk", "drivers") => "the CD-ROM that holds the virtio drivers",
            ("disk image", name) if is_talos_image(name) => "an image that Seedbed makes",
            _ => return None,
        };
        Some((noun, name, owner))
    })
}

/// Seedbed's own are called `talos-<version>-<platform>-<start of the schematic's hash>`.
fn is_talos_image(name: &str) -> bool {
    let parts: Vec<_> = name.split('-').collect();
    matches!(parts[..], ["talos", _, "nocloud" | "openstack", hash]
        if hash.len() == 8 && hash.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
