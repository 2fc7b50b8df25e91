//! The networks that VMs attach to, each a NetworkAttachmentDefinition.

use std::net::IpAddr;

use ipnet::IpNet;
use seedbed_source::{Kind as NodeKind, Node, Rule, Severity};

use super::uplink::{self, DEFAULT_MTU, LONGEST_NAME, MANAGEMENT};
use super::{Check, Findings, network, vlan_config};
use crate::cluster::Cluster;
use crate::fields;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    INVALID_BRIDGE,
    FOREIGN_NETWORK_TYPE,
    INVALID_VLAN_TRUNK,
    INVALID_OVERLAY_PROVIDER,
    INVALID_NETWORK_ROUTE,
    NETWORK_MTU_MISMATCH,
    NETWORK_WITHOUT_VLAN_CONFIG,
];

pub(super) const ROUTE: &str = "network.harvesterhci.io/route";
const LABEL: &str = "network.harvesterhci.io/clusternetwork";
const OVERLAY: &str = "kube-ovn";

const INVALID_BRIDGE: Check = Check {
    rule: Rule {
        name: "invalid-bridge",
        severity: Severity::Error,
        explanation: "Finds a network whose `bridge` is not its cluster network's name and \
            `-br`.\n\n\
            Harvester finds the cluster network by that name, and refuses the object if it \
            cannot or if the `clusternetwork` label names another.",
        bad: network!(r#"{"type": "bridge", "bridge": "br0", "vlan": 20}"#),
        good: network!(r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20}"#),
    },
    kinds: &[Kind::Network],
    run: invalid_bridge,
};

fn invalid_bridge(network: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (text, label) = (network.get("spec.config"), network.label(LABEL));
    let meant = label.text().unwrap_or(MANAGEMENT);
    let help =
        format!("write `\"bridge\": \"{meant}-br\"` in `config`, or name another cluster network");
    if !text.is_filled() {
        return out.at(text.span, "this network has no `config`").help(help);
    }
    let Some(config) = config(network) else { return };
    let bridge = Value::of(&config).key("bridge");
    if !is_bridge(Value::of(&config)) || bridge.is_placeholder() {
        return;
    }
    match (cluster_network(network), label.text()) {
        (None, _) => {
            let message = format!(
                "the bridge must be a cluster network's name, of up to {LONGEST_NAME} characters, \
                 and `-br`; found {}",
                bridge.describe()
            );
            out.at(text.span, message).help(help);
        }
        (Some(name), Some(labelled)) if name != labelled => out
            .at(label.span, format!("the label says `{labelled}`, but the bridge is on `{name}`"))
            .related(text.span, format!("bridge `{name}-br`"))
            .help("remove the label; Harvester sets it from the bridge"),
        _ => {}
    }
}

const FOREIGN_NETWORK_TYPE: Check = Check {
    rule: Rule {
        name: "foreign-network-type",
        severity: Severity::Warning,
        explanation: "Finds a network whose CNI type is neither `bridge` nor `kube-ovn`.\n\n\
            It may be meant for another cluster that runs Multus. Harvester refuses it.",
        bad: network!(r#"{"type": "macvlan", "master": "eno1"}"#),
        good: network!(r#"{"type": "bridge", "bridge": "mgmt-br"}"#),
    },
    kinds: &[Kind::Network],
    run: foreign_network_type,
};

fn foreign_network_type(network: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let Some(config) = config(network) else { return };
    let (config, kind) = (Value::of(&config), Value::of(&config).key("type"));
    if !is_bridge(config) && !kind.is(OVERLAY) && !kind.is_placeholder() {
        out.at(config.span, "Harvester supports only the `bridge` and `kube-ovn` plugins")
            .note("unless this is for another cluster, it is refused")
            .help("write `\"type\": \"bridge\"` and `\"bridge\": \"mgmt-br\"`");
    }
}

const INVALID_VLAN_TRUNK: Check = Check {
    rule: Rule {
        name: "invalid-vlan-trunk",
        severity: Severity::Error,
        explanation: "Finds a trunk that also has a `vlan`, or has an incomplete or reversed \
            range.\n\n\
            Harvester refuses the network.",
        bad: network!(r#"{"bridge": "mgmt-br", "vlanTrunk": [{"minID": 30, "maxID": 20}]}"#),
        good: network!(r#"{"bridge": "mgmt-br", "vlanTrunk": [{"minID": 20, "maxID": 30}]}"#),
    },
    kinds: &[Kind::Network],
    run: invalid_vlan_trunk,
};

fn invalid_vlan_trunk(network: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let Some(config) = config(network) else { return };
    let (trunk, vlan) = (Value::of(&config).key("vlanTrunk"), Value::of(&config).key("vlan"));
    if let Some(vlan) = vlan.integer().filter(|vlan| *vlan != 0 && trunk.is_filled()) {
        out.at(trunk.span, "a network has either `vlan` or `vlanTrunk`")
            .help(format!("remove `vlan`, and add `{{\"id\": {vlan}}}` to the trunk"));
    }
    for item in trunk.items() {
        let (least, most) = (item.key("minID"), item.key("maxID"));
        if least.exists() != most.exists() || !least.exists() && !item.key("id").exists() {
            out.at(item.span, "an item of `vlanTrunk` is incomplete")
                .help("give it `id`, or both `minID` and `maxID`");
        } else if let Some((least, most)) = least.integer().zip(most.integer())
            && least > most
        {
            out.at(item.span, format!("`minID` {least} is above `maxID` {most}")).help("swap them");
        }
    }
}

const INVALID_OVERLAY_PROVIDER: Check = Check {
    rule: Rule {
        name: "invalid-overlay-provider",
        severity: Severity::Error,
        explanation: "Finds a Kube-OVN network whose `provider` is not its own name, its \
            namespace and `ovn`.\n\n\
            Harvester refuses the network.",
        bad: network!(r#"{"type": "kube-ovn", "provider": "ovn"}"#),
        good: network!(r#"{"type": "kube-ovn", "provider": "lan.default.ovn"}"#),
    },
    kinds: &[Kind::Network],
    run: invalid_overlay_provider,
};

fn invalid_overlay_provider(network: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let (Some(config), Some(name)) = (config(network), network.get("metadata.name").text()) else {
        return;
    };
    let (config, provider) = (Value::of(&config), Value::of(&config).key("provider"));
    let parts: Vec<_> = provider.text().unwrap_or_default().split('.').collect();
    let agrees = matches!(parts[..], [first, second, _, ..]
        if first == name && (network.namespace.is_empty() || second == network.namespace));
    if config.key("type").is(OVERLAY) && !agrees && !provider.is_placeholder() {
        let namespace = if network.namespace.is_empty() { "default" } else { &network.namespace };
        out.at(
            provider.span,
            format!("the provider must name this network, found {}", provider.describe()),
        )
        .help(format!("write `\"provider\": \"{name}.{namespace}.ovn\"`"));
    }
}

const INVALID_NETWORK_ROUTE: Check = Check {
    rule: Rule {
        name: "invalid-network-route",
        severity: Severity::Error,
        explanation: "Finds a manual route annotation without a valid `cidr` and `gateway`.\n\n\
            Harvester refuses the network.",
        bad: network!(
            r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20}"#,
            "  annotations:\n    network.harvesterhci.io/route: '{\"mode\": \"manual\"}'\n"
        ),
        good: network!(
            r#"{"type": "bridge", "bridge": "mgmt-br", "vlan": 20}"#,
            "  annotations:\n    network.harvesterhci.io/route: '{\"mode\": \"auto\"}'\n"
        ),
    },
    kinds: &[Kind::Network],
    run: invalid_network_route,
};

fn invalid_network_route(network: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let Some(route) = fields::json(network.annotation(ROUTE), "Route") else { return };
    let route = Value::of(&route);
    let cidr = route.key("cidr").parse::<IpNet>().is_some_and(|net| net.prefix_len() > 0);
    let gateway = route.key("gateway").parse::<IpAddr>().is_some();
    for (key, valid, example) in [("cidr", cidr, "10.0.20.0/24"), ("gateway", gateway, "10.0.20.1")]
    {
        let value = route.key(key);
        if route.key("mode").is("manual") && !valid && !value.is_placeholder() {
            out.at(
                route.span,
                format!("a manual route needs a `{key}`, found {}", value.describe()),
            )
            .help(format!("write it like `\"{key}\": \"{example}\"`, or use `\"mode\": \"auto\"`"));
        }
    }
}

const NETWORK_MTU_MISMATCH: Check = Check {
    rule: Rule {
        name: "network-mtu-mismatch",
        severity: Severity::Warning,
        explanation: "Finds a network whose MTU is not that of its uplink.\n\n\
            Harvester corrects it when the network is created, and then refuses the same file \
            when it is applied again.",
        bad: concat!(
            vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {mtu: 9000}}"),
            network!(r#"{"type": "bridge", "bridge": "data-br", "vlan": 20}"#),
        ),
        good: concat!(
            vlan_config!("a", "data", "{nics: [eno2], linkAttributes: {mtu: 9000}}"),
            network!(r#"{"type": "bridge", "bridge": "data-br", "vlan": 20, "mtu": 9000}"#),
        ),
    },
    kinds: &[Kind::Network],
    run: network_mtu_mismatch,
};

fn network_mtu_mismatch(network: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let (Some(config), Some(name)) = (config(network), cluster_network(network)) else { return };
    let Some(uplink) = uplink::configs(cluster, &name).next() else { return };
    let ours = Value::of(&config).key("mtu").integer_or(0);
    let ours = ours.map(|mtu| if mtu == 0 { DEFAULT_MTU } else { mtu });
    if let Some((ours, theirs)) = ours.zip(uplink::mtu(uplink)).filter(|(a, b)| a != b) {
        out.at(config.span, format!("this network has MTU {ours}, and its uplink {theirs}"))
            .related(uplink.get("spec.uplink.linkAttributes.mtu").span, format!("MTU {theirs}"))
            .note("Harvester corrects it once, and refuses the file when it is applied again")
            .help(format!("write `\"mtu\": {theirs}` in `config`"));
    }
}

const NETWORK_WITHOUT_VLAN_CONFIG: Check = Check {
    rule: Rule {
        name: "network-without-vlan-config",
        severity: Severity::Warning,
        explanation: "Finds a network on a ClusterNetwork that is among the files and has no \
            VlanConfig there.\n\n\
            No node carries the network, so its VMs cannot be scheduled.",
        bad: concat!(
            "apiVersion: network.harvesterhci.io/v1beta1\nkind: ClusterNetwork\n",
            "metadata: {name: data}\n",
            network!(r#"{"type": "bridge", "bridge": "data-br", "vlan": 20}"#),
        ),
        good: concat!(
            vlan_config!("a", "data", "{nics: [eno2]}"),
            network!(r#"{"type": "bridge", "bridge": "data-br", "vlan": 20}"#),
        ),
    },
    kinds: &[Kind::Network],
    run: network_without_vlan_config,
};

fn network_without_vlan_config(network: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let Some(name) = cluster_network(network).filter(|name| name != MANAGEMENT) else { return };
    if let Some(defined) = cluster.named(Kind::ClusterNetwork, &name).first()
        && uplink::configs(cluster, &name).next().is_none()
    {
        out.at(network.get("spec.config").span, format!("`{name}` has no uplink in these files"))
            .related(defined.get("metadata.name").span, "defined here")
            .note(
                "unless the cluster has one, no node carries this network and its VMs stay Pending",
            )
            .help(format!("add a VlanConfig with `clusterNetwork: {name}`"));
    }
}

/// The cluster network that a bridge network rides on.
pub(super) fn cluster_network(network: &Object) -> Option<String> {
    let config = config(network).filter(|config| is_bridge(Value::of(config)))?;
    let name = Value::of(&config).key("bridge").text()?.strip_suffix("-br")?;
    (1..=LONGEST_NAME).contains(&name.len()).then(|| name.to_owned())
}

/// The same, as text that points at the network's config.
pub(super) fn cluster_network_node(network: &Object) -> Option<Node> {
    let kind = NodeKind::Scalar { text: cluster_network(network)?.into(), quoted: true };
    Some(Node { span: network.get("spec.config").span, kind })
}

fn config(network: &Object) -> Option<Node> {
    fields::json(network.get("spec.config"), "NetworkConfig")
}

/// Harvester takes a config with no type for a bridge. One with `plugins` is a chain.
fn is_bridge(config: Value<'_>) -> bool {
    let kind = config.key("type");
    kind.is("bridge") || !kind.is_filled() && !config.key("plugins").exists()
}
