//! References to objects that are not among the files.

use seedbed_source::{Rule, Severity, closest};

use super::{Check, Findings, REFUSED, claim, network, storage_class, storage_network, vm};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[UNRESOLVED_REFERENCE, CLUSTER_NETWORK_AS_VM_NETWORK];

/// Looking for a near name costs a comparison with each, for each reference.
const MOST_CANDIDATES: usize = 200;

const UNRESOLVED_REFERENCE: Check = Check {
    rule: Rule {
        name: "unresolved-reference",
        severity: Severity::Warning,
        explanation: "Finds a reference to an object that is not among the files.\n\n\
            It may exist in the cluster already. If not, the object that names it is refused or \
            waits for ever. Secrets are usually kept elsewhere, so their absence is not \
            reported.",
        bad: claim!("fast", "ReadWriteMany", "  labels: {harvesterhci.io/creator: me}\n"),
        good: concat!(
            claim!("fast", "ReadWriteMany", "  labels: {harvesterhci.io/creator: me}\n"),
            storage_class!("fast", ""),
        ),
    },
    kinds: &[],
    run: unresolved_reference,
};

fn unresolved_reference(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    // The namespace is that of the reference, else the one given here, else the object's own.
    let mut need = |kind: Kind, reference: Value<'_>, namespace: Option<&str>, outcome: &str| {
        let Some(text) = reference.text() else { return };
        let namespace = namespace.unwrap_or(&object.namespace);
        let (namespace, name) = text.split_once('/').unwrap_or((namespace, text));
        if is_built_in(kind, name) || cluster.find(kind, namespace, name).is_some() {
            return;
        }
        let finding = out
            .at(reference.span, format!("no {kind} `{text}` is among these files"))
            .note(format!("unless the cluster has it, {outcome}"));
        let names = cluster.all(kind).iter().take(MOST_CANDIDATES).map(|other| other.name());
        let image = object.annotation(claim::IMAGE).text().filter(|_| kind == Kind::StorageClass);
        if let Some(image) = image.filter(|_| name.starts_with("longhorn-")) {
            finding.help(claim::how_to_name_class(image, cluster));
        } else if let Some(other) = cluster.named(kind, name).first() {
            let label = format!("this one is in `{}`", other.namespace);
            let help = format!("put both in one namespace; it is looked for in `{namespace}`");
            finding.related(other.get("metadata.namespace").span, label).help(help);
        } else if let Some(near) = closest(name, names) {
            finding.help(format!("did you mean `{near}`?"));
        } else {
            finding.help(format!("add a {kind} named `{name}`, or lint its file with this one"));
        }
    };
    let get = |path| object.get(path);
    match object.kind {
        Kind::Vm | Kind::Instance => {
            for network in object.instance().key("networks").items() {
                let name = network.get("multus.networkName");
                if mistaken_cluster_network(object, name, cluster).is_none() {
                    need(Kind::Network, name, None, "Harvester refuses the VM");
                }
            }
            for volume in object.instance().key("volumes").items() {
                let name = volume.get("persistentVolumeClaim.claimName");
                need(Kind::Claim, name, None, "the VM cannot start");
            }
        }
        Kind::Claim if claim::is_harvesters(object, cluster) => {
            need(Kind::Image, object.annotation(claim::IMAGE), None, "the disk cannot be filled");
            if !claim::has_class_of_image(object, cluster) {
                need(
                    Kind::StorageClass,
                    get("spec.storageClassName"),
                    None,
                    "the claim stays Pending",
                );
            }
        }
        Kind::Image => {
            need(Kind::StorageClass, object.annotation(super::image::CLASS), None, REFUSED);
            need(Kind::StorageClass, get("spec.targetStorageClassName"), None, REFUSED);
            if get("spec.sourceType").is("export-from-volume") {
                need(Kind::Claim, get("spec.pvcName"), get("spec.pvcNamespace").text(), REFUSED);
            }
            let source = get("spec.securityParameters");
            let namespace = source.key("sourceImageNamespace").text();
            need(Kind::Image, source.key("sourceImageName"), namespace, REFUSED);
        }
        Kind::VlanConfig => need(Kind::ClusterNetwork, get("spec.clusterNetwork"), None, REFUSED),
        Kind::Network => {
            if let Some(name) = network::cluster_network_node(object) {
                need(Kind::ClusterNetwork, Value::of(&name), None, REFUSED);
            }
        }
        Kind::Setting => {
            for dedicated in storage_network::networks(object, cluster) {
                let name = dedicated.config().key("clusterNetwork");
                need(Kind::ClusterNetwork, name, None, REFUSED);
            }
        }
        Kind::Backup => need(Kind::Vm, get("spec.source.name"), None, REFUSED),
        Kind::BackupSchedule => {
            need(Kind::Vm, get("spec.vmbackup.source.name"), None, "every backup fails");
        }
        Kind::Upgrade => need(Kind::Version, get("spec.version"), None, REFUSED),
        Kind::Pool => need(Kind::Network, get("spec.selector.network"), None, "no VM matches it"),
        Kind::LoadBalancer => need(Kind::Pool, get("spec.ipPool"), None, "it gets no address"),
        _ => {}
    }
}

/// Whether Harvester makes the object itself.
fn is_built_in(kind: Kind, name: &str) -> bool {
    match kind {
        Kind::ClusterNetwork => name == super::uplink::MANAGEMENT,
        Kind::StorageClass => storage_class::BUILT_IN.contains(&name) || name.starts_with("lh-"),
        _ => false,
    }
}

const CLUSTER_NETWORK_AS_VM_NETWORK: Check = Check {
    rule: Rule {
        name: "cluster-network-as-vm-network",
        severity: Severity::Warning,
        explanation: "Finds a VM whose `networkName` is that of a ClusterNetwork.\n\n\
            A VM attaches to a NetworkAttachmentDefinition, one for each VLAN. Harvester \
            refuses the VM unless the cluster has one of that name.",
        bad: vm!(
            devices: "          interfaces: [{name: nic, bridge: {}}]\n",
            spec: "      networks: [{name: nic, multus: {networkName: default/mgmt}}]\n"
        ),
        good: concat!(
            vm!(
                devices: "          interfaces: [{name: nic, bridge: {}}]\n",
                spec: "      networks: [{name: nic, multus: {networkName: default/lan}}]\n"
            ),
            network!(r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20}"#),
        ),
    },
    kinds: &[Kind::Vm, Kind::Instance],
    run: cluster_network_as_vm_network,
};

fn cluster_network_as_vm_network(vm: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for network in vm.instance().key("networks").items() {
        let reference = network.get("multus.networkName");
        let Some(name) = mistaken_cluster_network(vm, reference, cluster) else { continue };
        let message = format!("`{name}` is a ClusterNetwork, and a VM cannot attach to one");
        let mut finding = out.at(reference.span, message);
        if let Some(other) = cluster.named(Kind::ClusterNetwork, name).first() {
            finding = finding.related(other.get("metadata.name").span, "defined here");
        }
        finding
            .note("Harvester refuses the VM unless a NetworkAttachmentDefinition has that name too")
            .help(format!(
                "add a NetworkAttachmentDefinition {} whose `config` has `\"type\": \"bridge\"`, \
                 `\"bridge\": \"{name}-br\"` and the VLAN",
                reference.describe()
            ));
    }
}

fn mistaken_cluster_network<'a>(
    vm: &Object,
    reference: Value<'a>,
    cluster: &Cluster<'_>,
) -> Option<&'a str> {
    let name = reference.text()?.rsplit('/').next()?;
    let kind = Kind::ClusterNetwork;
    let exists = is_built_in(kind, name) || !cluster.named(kind, name).is_empty();
    (exists && cluster.resolve(Kind::Network, vm, reference).is_none()).then_some(name)
}
