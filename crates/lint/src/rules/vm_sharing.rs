//! What two VMs cannot both have.

use seedbed_source::{Rule, Severity, Span};

use super::vm_device::by_name;
use super::{Check, Findings, claim, network, vm};
use crate::cluster::Cluster;
use crate::format;
use crate::object::{Kind, Object};

pub(super) const CHECKS: &[Check] = &[DUPLICATE_VM_MAC, CLAIM_IN_TWO_VMS, GOLDEN_IMAGE_AS_DISK];

/// Something that a VM keeps to itself.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) enum Holding {
    /// The network is the cluster network where that is known, and empty for the pod network.
    Mac {
        network: String,
        address: u64,
    },
    Claim {
        namespace: String,
        name: String,
    },
}

impl Holding {
    pub(super) fn claim(beside: &Object, name: &str) -> Self {
        Self::Claim { namespace: beside.namespace.clone(), name: name.to_owned() }
    }
}

pub(crate) fn holdings(vm: &Object, cluster: &Cluster<'_>) -> Vec<(Holding, Span)> {
    let (networks, disks) = (by_name(vm, "networks"), by_name(vm, "domain.devices.disks"));
    let macs = vm.instance().get("domain.devices.interfaces").items().filter_map(|interface| {
        let mac = interface.key("macAddress");
        let address = format::mac(mac.text()?)?;
        let name = networks.get(interface.key("name").written()?)?.get("multus.networkName");
        let network = cluster.resolve(Kind::Network, vm, name).and_then(network::cluster_network);
        let network = network.unwrap_or_else(|| match name.written() {
            Some(name) if !name.contains('/') => format!("{}/{name}", vm.namespace),
            name => name.unwrap_or_default().to_owned(),
        });
        Some((Holding::Mac { network, address }, mac.span))
    });
    let claims = vm.instance().key("volumes").items().filter_map(|volume| {
        let name = volume.get("persistentVolumeClaim.claimName");
        let shareable = disks.get(volume.key("name").written()?)?.key("shareable").is_true();
        Some((Holding::claim(vm, name.text().filter(|_| !shareable)?), name.span))
    });
    macs.chain(claims).collect()
}

/// Each thing of a VM's that an earlier VM holds too, with where both say so.
fn contested<'a>(vm: &Object, cluster: &Cluster<'a>) -> Vec<(Holding, Span, &'a Object, Span)> {
    let contest = |(holding, span)| {
        let &(first, theirs) = cluster.holders(&holding).first()?;
        (!first.is_same(vm)).then_some((holding, span, first, theirs))
    };
    holdings(vm, cluster).into_iter().filter_map(contest).collect()
}

const DUPLICATE_VM_MAC: Check = Check {
    rule: Rule {
        name: "duplicate-vm-mac",
        severity: Severity::Error,
        explanation: "Finds two VMs with one MAC address on a cluster network.\n\n\
            Harvester refuses the second, whatever their VLANs.",
        bad: concat!(
            vm!(name: "-1",
                devices: "          interfaces: [{name: nic, macAddress: \"52:54:00:00:00:01\"}]\n",
                spec: "      networks: [{name: nic, pod: {}}]\n"),
            vm!(name: "-2",
                devices: "          interfaces: [{name: nic, macAddress: \"52:54:00:00:00:01\"}]\n",
                spec: "      networks: [{name: nic, pod: {}}]\n"),
        ),
        good: concat!(
            vm!(name: "-1",
                devices: "          interfaces: [{name: nic, macAddress: \"52:54:00:00:00:01\"}]\n",
                spec: "      networks: [{name: nic, pod: {}}]\n"),
            vm!(name: "-2",
                devices: "          interfaces: [{name: nic, macAddress: \"52:54:00:00:00:02\"}]\n",
                spec: "      networks: [{name: nic, pod: {}}]\n"),
        ),
    },
    kinds: &[Kind::Vm],
    run: duplicate_vm_mac,
};

fn duplicate_vm_mac(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for (holding, span, other, theirs) in contested(vm, cluster) {
        let Holding::Mac { network, mut address } = holding else { continue };
        while !cluster.holders(&Holding::Mac { network: network.clone(), address }).is_empty() {
            address += 1;
        }
        let free = address.to_be_bytes().map(|byte| format!("{byte:02x}"))[2..].join(":");
        out.at(span, format!("VM `{}` already has this MAC address", other.name()))
            .related(theirs, "given here")
            .help(format!("use `{free}`, which is free, or remove it and let Harvester choose"));
    }
}

const CLAIM_IN_TWO_VMS: Check = Check {
    rule: Rule {
        name: "claim-in-two-vms",
        severity: Severity::Error,
        explanation: "Finds a claim that is a disk of two VMs and cannot be shared.\n\n\
            Harvester refuses the second VM. On Longhorn, `ReadWriteMany` serves migration and \
            does not make a disk shareable.",
        bad: concat!(
            claim!("harvester-longhorn", "ReadWriteMany"),
            vm!(name: "-1", devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]\n"),
            vm!(name: "-2", devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]\n"),
        ),
        good: concat!(
            claim!("harvester-longhorn", "ReadWriteMany"),
            vm!(name: "-1", devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]\n"),
            vm!(name: "-2", devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, emptyDisk: {capacity: 20Gi}}]\n"),
        ),
    },
    kinds: &[Kind::Vm],
    run: claim_in_two_vms,
};

fn claim_in_two_vms(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for (holding, span, other, theirs) in contested(vm, cluster) {
        let Holding::Claim { namespace, name } = holding else { continue };
        let Some(claim) = cluster.find(Kind::Claim, &namespace, &name) else { continue };
        let many = claim.get("spec.accessModes").items().any(|mode| mode.is("ReadWriteMany"));
        if !many || claim::is_on_longhorn(claim, cluster) {
            out.at(span, format!("claim `{name}` is already a disk of VM `{}`", other.name()))
                .related(theirs, "used here")
                .help("give each VM a claim of its own");
        }
    }
}

const GOLDEN_IMAGE_AS_DISK: Check = Check {
    rule: Rule {
        name: "golden-image-as-disk",
        severity: Severity::Error,
        explanation: "Finds a VM that uses the claim which holds an image.\n\n\
            Writing to it would change the image, so Harvester refuses the VM.",
        bad: concat!(
            claim!(
                "harvester-longhorn",
                "ReadWriteMany",
                "  annotations: {harvesterhci.io/goldenImage: \"true\"}\n"
            ),
            vm!(devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]\n"),
        ),
        good: concat!(
            claim!("harvester-longhorn", "ReadWriteMany"),
            vm!(devices: "          disks: [{name: root}]\n",
                spec: "      volumes: [{name: root, persistentVolumeClaim: {claimName: root}}]\n"),
        ),
    },
    kinds: &[Kind::Vm],
    run: golden_image_as_disk,
};

fn golden_image_as_disk(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for volume in vm.instance().key("volumes").items() {
        let name = volume.get("persistentVolumeClaim.claimName");
        let claim = cluster.resolve(Kind::Claim, vm, name);
        let mark = claim.map(|claim| claim.annotation("harvesterhci.io/goldenImage"));
        if let Some(mark) = mark.filter(|mark| mark.is("true")) {
            out.at(name.span, format!("claim {} holds an image", name.describe()))
                .related(mark.span, "marked here")
                .help("give the VM a clone of it");
        }
    }
}
