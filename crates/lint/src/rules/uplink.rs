//! Cluster networks and the VlanConfig objects that give them NICs.

use seedbed_source::{Rule, Severity};

use super::{Check, Findings, vlan_config};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    LONG_CLUSTER_NETWORK_NAME,
    RESERVED_MTU_ANNOTATION,
    VLAN_CONFIG_ON_MGMT,
    INVALID_UPLINK_MTU,
    OVERLAPPING_VLAN_CONFIGS,
    NIC_IN_TWO_VLAN_CONFIGS,
];

pub(super) const MANAGEMENT: &str = "mgmt";
/// Linux allows a link 15 bytes of name, and the bridge adds `-br`.
pub(super) const LONGEST_NAME: usize = 12;
pub(super) const DEFAULT_MTU: i64 = 1500;

const MTU: &str = "spec.uplink.linkAttributes.mtu";

const LONG_CLUSTER_NETWORK_NAME: Check = Check {
    rule: Rule {
        name: "long-cluster-network-name",
        severity: Severity::Error,
        explanation: "Finds a ClusterNetwork whose name is over 12 characters.\n\n\
            Its bridge is named after it, and Linux allows 15. Harvester refuses it.",
        bad: vlan_config!("a", "virtual-machines", "{nics: [eno2]}"),
        good: vlan_config!("a", "vms", "{nics: [eno2]}"),
    },
    kinds: &[Kind::ClusterNetwork, Kind::VlanConfig],
    run: long_cluster_network_name,
};

fn long_cluster_network_name(object: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let path =
        if object.kind == Kind::VlanConfig { "spec.clusterNetwork" } else { "metadata.name" };
    let name = object.get(path);
    if let Some(text) = name.text().filter(|text| text.len() > LONGEST_NAME) {
        let short = text[..text.floor_char_boundary(LONGEST_NAME)].trim_end_matches(['-', '.']);
        out.at(name.span, format!("a cluster network's name is at most {LONGEST_NAME} characters"))
            .help(format!("shorten it everywhere, for example to `{short}`"));
    }
}

const RESERVED_MTU_ANNOTATION: Check = Check {
    rule: Rule {
        name: "reserved-mtu-annotation",
        severity: Severity::Error,
        explanation: "Finds a new ClusterNetwork that carries the `uplink-mtu` annotation.\n\n\
            Harvester copies it from the VlanConfigs, and refuses a network that comes with \
            one.",
        bad: "\
apiVersion: network.harvesterhci.io/v1beta1
kind: ClusterNetwork
metadata:
  name: data
  annotations: {network.harvesterhci.io/uplink-mtu: \"9000\"}
",
        good: vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {mtu: 9000}}"),
    },
    kinds: &[Kind::ClusterNetwork],
    run: reserved_mtu_annotation,
};

fn reserved_mtu_annotation(network: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let annotation = network.annotation("network.harvesterhci.io/uplink-mtu");
    let is_new = network.name() != MANAGEMENT && !network.get("metadata.uid").exists();
    if annotation.exists() && is_new && cluster.version.owns_mtu_annotation() {
        out.at(annotation.span, "only Harvester may add this annotation")
            .help(format!("remove it, and set `{MTU}` in the network's VlanConfig"));
    }
}

const VLAN_CONFIG_ON_MGMT: Check = Check {
    rule: Rule {
        name: "vlan-config-on-mgmt",
        severity: Severity::Error,
        explanation: "Finds a VlanConfig for the built-in `mgmt` network.\n\n\
            The installer gives that network its NICs, and Harvester refuses the VlanConfig.",
        bad: vlan_config!(only "a", "mgmt", "{nics: [eno2]}"),
        good: vlan_config!("a", "data", "{nics: [eno2]}"),
    },
    kinds: &[Kind::VlanConfig],
    run: vlan_config_on_mgmt,
};

fn vlan_config_on_mgmt(config: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let network = config.get("spec.clusterNetwork");
    if network.is(MANAGEMENT) {
        out.at(network.span, "`mgmt` takes no VlanConfig").help(
            "remove this object: the install config sets that uplink, and a VLAN on it needs only \
             a NetworkAttachmentDefinition with `\"bridge\": \"mgmt-br\"`",
        );
    }
}

const INVALID_UPLINK_MTU: Check = Check {
    rule: Rule {
        name: "invalid-uplink-mtu",
        severity: Severity::Error,
        explanation: "Finds an MTU outside 576 to 9000, or two on one cluster network.\n\n\
            Harvester refuses the VlanConfig. Leaving the MTU out means 1500.",
        bad: vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {mtu: 9216}}"),
        good: vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {mtu: 9000}}"),
    },
    kinds: &[Kind::VlanConfig],
    run: invalid_uplink_mtu,
};

fn invalid_uplink_mtu(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (span, Some(ours)) = (config.get(MTU).span, mtu(config)) else { return };
    if let Some(nearest) = nearest_mtu(ours) {
        return out
            .at(span, format!("an MTU must be from 576 to 9000, found {ours}"))
            .help(format!("use {nearest}"));
    }
    let mut siblings = cluster.before(config).filter(|other| same_network(config, other));
    let differs = |other| Some((other, mtu(other).filter(|theirs| *theirs != ours)?));
    if let Some((other, theirs)) = siblings.find_map(differs) {
        out.at(span, format!("this VlanConfig has MTU {ours}, and its cluster network {theirs}"))
            .related(other.get(MTU).span, format!("MTU {theirs}"))
            .help(format!("set `{MTU}` to {theirs}"));
    }
}

const OVERLAPPING_VLAN_CONFIGS: Check = Check {
    rule: Rule {
        name: "overlapping-vlan-configs",
        severity: Severity::Error,
        explanation: "Finds two VlanConfigs of one cluster network that select the same nodes.\n\n\
            A node has one uplink for each cluster network, and Harvester refuses the second.",
        bad: concat!(
            vlan_config!("a", "data", "{nics: [eno2]}"),
            vlan_config!(only "b", "data", "{nics: [eno3]}"),
        ),
        good: concat!(
            vlan_config!("a", "data", "{nics: [eno2]}", "  nodeSelector: {rack: a}\n"),
            vlan_config!(only "b", "data", "{nics: [eno3]}", "  nodeSelector: {rack: b}\n"),
        ),
    },
    kinds: &[Kind::VlanConfig],
    run: overlapping_vlan_configs,
};

fn overlapping_vlan_configs(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let overlaps = |other: &&Object| same_network(config, other) && share_nodes(config, other);
    if let Some(other) = cluster.before(config).find(overlaps) {
        let network = config.get("spec.clusterNetwork");
        out.at(
            network.span,
            format!("{} already has an uplink on these nodes", network.describe()),
        )
        .related(other.get("spec.clusterNetwork").span, format!("given by `{}`", other.name()))
        .help(
            "keep one VlanConfig, which carries every VLAN, or give each a `nodeSelector` for \
                 different nodes",
        );
    }
}

const NIC_IN_TWO_VLAN_CONFIGS: Check = Check {
    rule: Rule {
        name: "nic-in-two-vlan-configs",
        severity: Severity::Error,
        explanation: "Finds a NIC that two cluster networks use on the same nodes.\n\n\
            Both are admitted, but a NIC can be in one bond, so the second network never comes \
            up.",
        bad: concat!(
            vlan_config!("a", "data", "{nics: [eno2]}"),
            vlan_config!("b", "backup", "{nics: [eno2]}"),
        ),
        good: concat!(
            vlan_config!("a", "data", "{nics: [eno2]}"),
            vlan_config!("b", "backup", "{nics: [eno3]}"),
        ),
    },
    kinds: &[Kind::VlanConfig],
    run: nic_in_two_vlan_configs,
};

fn nic_in_two_vlan_configs(config: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let rivals = || {
        let others = cluster.before(config);
        others.filter(|other| !same_network(config, other) && share_nodes(config, other))
    };
    for nic in config.get("spec.uplink.nics").items() {
        let Some(name) = nic.text() else { continue };
        let taken = rivals().find_map(|other| {
            Some((other, other.get("spec.uplink.nics").items().find(|theirs| theirs.is(name))?))
        });
        let Some((other, theirs)) = taken else { continue };
        let network = other.get("spec.clusterNetwork").describe();
        let label = match (mtu(config), mtu(other)) {
            (Some(ours), Some(theirs)) if ours != theirs => {
                format!("taken here, with MTU {theirs} and not {ours}")
            }
            _ => "taken here".to_owned(),
        };
        out.at(nic.span, format!("`{name}` is already the uplink of {network}"))
            .related(theirs.span, label)
            .note("it is admitted, then fails on each node, because a NIC can be in only one bond")
            .help(format!(
                "use another NIC, or drop this cluster network and put its VLANs on {network} as \
                 NetworkAttachmentDefinitions"
            ));
    }
}

/// Each VlanConfig of a cluster network.
pub(super) fn configs<'a>(
    cluster: &Cluster<'a>,
    network: &str,
) -> impl Iterator<Item = &'a Object> {
    let all = cluster.all(Kind::VlanConfig).iter().copied();
    all.filter(move |config| config.get("spec.clusterNetwork").is(network))
}

pub(super) fn mtu(config: &Object) -> Option<i64> {
    config.get(MTU).integer_or(0).map(|mtu| if mtu == 0 { DEFAULT_MTU } else { mtu })
}

/// The MTU to use in place of a positive one that Harvester does not allow.
pub(super) fn nearest_mtu(mtu: i64) -> Option<i64> {
    Some(mtu.clamp(576, 9000)).filter(|nearest| mtu > 0 && *nearest != mtu)
}

fn same_network(one: &Object, other: &Object) -> bool {
    one.get("spec.clusterNetwork")
        .text()
        .is_some_and(|name| other.get("spec.clusterNetwork").is(name))
}

/// Whether every node that one selects is sure to be selected by the other.
fn share_nodes(one: &Object, other: &Object) -> bool {
    let within = |wide: Value<'_>, narrow: Value<'_>| {
        wide.entries().all(|(key, value)| narrow.key(&key).written() == value.written())
    };
    let (one, other) = (one.get("spec.nodeSelector"), other.get("spec.nodeSelector"));
    within(one, other) || within(other, one)
}
