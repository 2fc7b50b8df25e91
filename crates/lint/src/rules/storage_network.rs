//! The settings that move storage, migration or shared-volume traffic to a network of its own.

use ipnet::Ipv4Net;
use seedbed_source::{Node, Rule, Severity};

use super::setting::{self as settings, HOLDERS};
use super::uplink::MANAGEMENT;
use super::{Check, Findings, network, setting, vlan_config};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] = &[
    UNTAGGED_DEDICATED_NETWORK,
    INVALID_DEDICATED_RANGE,
    OVERLAPPING_DEDICATED_RANGES,
    UNUSED_STORAGE_NETWORK,
];

/// Each setting, and the addresses that it needs in a cluster of one node with one disk.
const SETTINGS: [(&str, usize); 3] =
    [("storage-network", 4), ("vm-migration-network", 1), ("rwx-network", 33)];
const WIDEST_PREFIX: u8 = 16;

pub(super) struct Dedicated {
    name: &'static str,
    least_addresses: usize,
    json: Node,
}

/// The dedicated networks that an object sets.
pub(super) fn networks(object: &Object, cluster: &Cluster<'_>) -> Vec<Dedicated> {
    let read = |(name, least_addresses)| {
        Some(Dedicated { name, least_addresses, json: settings::json(object, cluster, name)? })
    };
    SETTINGS.into_iter().filter_map(read).collect()
}

impl Dedicated {
    pub(super) fn config(&self) -> Value<'_> {
        let root = Value::of(&self.json);
        if self.name == "rwx-network" { root.key("network") } else { root }
    }

    fn range(&self) -> Option<Ipv4Net> {
        self.config().key("range").parse()
    }

    fn excluded(&self) -> Vec<Ipv4Net> {
        self.config().key("exclude").items().filter_map(Value::parse).collect()
    }

    /// The addresses that are left, as sorted inclusive ranges.
    fn usable(&self) -> Vec<(u64, u64)> {
        let number = |address: std::net::Ipv4Addr| u64::from(address.to_bits());
        let Some(range) = self.range() else { return Vec::new() };
        // Harvester counts an exclusion from the address that is written, not from its network.
        let gaps =
            self.excluded().into_iter().map(|net| (number(net.addr()), number(net.broadcast())));
        let mut gaps: Vec<_> = gaps.collect();
        let end = number(range.broadcast());
        gaps.push((end, end));
        gaps.sort_unstable();
        let (mut usable, mut next) = (Vec::new(), number(range.network()) + 1);
        for (first, last) in gaps.into_iter().filter(|(first, _)| *first <= end) {
            if next < first {
                usable.push((next, first - 1));
            }
            next = next.max(last + 1);
        }
        usable
    }
}

const UNTAGGED_DEDICATED_NETWORK: Check = Check {
    rule: Rule {
        name: "untagged-dedicated-network",
        severity: Severity::Error,
        explanation: "Finds a storage, migration or RWX network on `mgmt` with no VLAN of its \
            own.\n\n\
            Harvester refuses the setting.",
        bad: setting!("storage-network", r#"{"clusterNetwork": "mgmt", "range": "10.0.60.0/24"}"#),
        good: setting!(
            "storage-network",
            r#"{"clusterNetwork": "mgmt", "vlan": 60, "range": "10.0.60.0/24"}"#
        ),
    },
    kinds: HOLDERS,
    run: untagged_dedicated_network,
};

fn untagged_dedicated_network(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for network in networks(object, cluster) {
        let config = network.config();
        let untagged = matches!(config.key("vlan").integer_or(0), Some(0 | 1));
        if untagged && config.key("clusterNetwork").is(MANAGEMENT) {
            out.at(config.span, format!("on `mgmt`, `{}` needs a VLAN above 1", network.name))
                .help("set `vlan`, or use a cluster network with NICs of its own");
        }
    }
}

const INVALID_DEDICATED_RANGE: Check = Check {
    rule: Rule {
        name: "invalid-dedicated-range",
        severity: Severity::Error,
        explanation: "Finds a storage, migration or RWX range that has host bits, is wider than \
            /16, has a wrong exclusion, or is too small even for one node.\n\n\
            Harvester refuses the setting. An exclusion is a subnet, so one address is `/32`.",
        bad: setting!(
            "storage-network",
            r#"{"clusterNetwork": "mgmt", "vlan": 60,
  "range": "10.0.14.0/23", "exclude": ["10.0.14.1/23"]}"#
        ),
        good: setting!(
            "storage-network",
            r#"{"clusterNetwork": "mgmt", "vlan": 60,
  "range": "10.0.14.0/23", "exclude": ["10.0.14.1/32"]}"#
        ),
    },
    kinds: HOLDERS,
    run: invalid_dedicated_range,
};

fn invalid_dedicated_range(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    for network in networks(object, cluster) {
        if let Some((message, help)) = range_fault(&network) {
            out.at(network.json.span, message).help(help);
        }
    }
}

fn range_fault(network: &Dedicated) -> Option<(String, String)> {
    let range = network.range()?;
    if range != range.trunc() {
        let help = format!("write `{}`", range.trunc());
        return Some((format!("the range {range} has host bits set"), help));
    }
    if range.prefix_len() < WIDEST_PREFIX {
        let help = format!("write `{}/{WIDEST_PREFIX}`", range.network());
        return Some((format!("the range {range} is wider than /{WIDEST_PREFIX}"), help));
    }
    let excluded = network.excluded();
    for net in &excluded {
        if net.contains(&range) {
            let help = format!("to exclude one address, write `{}/32`", net.addr());
            return Some((format!("excluding {net} leaves nothing of {range}"), help));
        }
        if !range.contains(net) {
            return Some((format!("the exclusion {net} is outside {range}"), "remove it".into()));
        }
    }
    // Harvester compares each exclusion only with the one before it.
    let overlap = |pair: &&[Ipv4Net]| pair[0].contains(&pair[1]) || pair[1].contains(&pair[0]);
    if let Some([one, other]) = excluded.windows(2).find(overlap) {
        let help = "keep only the wider one".into();
        return Some((format!("the exclusions {one} and {other} overlap"), help));
    }
    let count: u64 = network.usable().iter().map(|(first, last)| last - first + 1).sum();
    let least = network.least_addresses;
    (count < least as u64).then(|| {
        let message = format!("{range} leaves {count} addresses, and even one node needs {least}");
        (message, "use a wider range, such as a /24, or exclude less".into())
    })
}

const OVERLAPPING_DEDICATED_RANGES: Check = Check {
    rule: Rule {
        name: "overlapping-dedicated-ranges",
        severity: Severity::Error,
        explanation: "Finds storage, migration and RWX networks that share an address.\n\n\
            Harvester refuses the second setting.",
        bad: concat!(
            setting!(
                "storage-network",
                r#"{"clusterNetwork": "mgmt", "vlan": 60, "range": "10.0.60.0/24"}"#
            ),
            setting!(
                "vm-migration-network",
                r#"{"clusterNetwork": "mgmt", "vlan": 61, "range": "10.0.60.0/25"}"#
            ),
        ),
        good: concat!(
            setting!(
                "storage-network",
                r#"{"clusterNetwork": "mgmt", "vlan": 60, "range": "10.0.60.0/24"}"#
            ),
            setting!(
                "vm-migration-network",
                r#"{"clusterNetwork": "mgmt", "vlan": 61, "range": "10.0.61.0/25"}"#
            ),
        ),
    },
    kinds: HOLDERS,
    run: overlapping_dedicated_ranges,
};

fn overlapping_dedicated_ranges(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let own = networks(object, cluster);
    if own.is_empty() {
        return;
    }
    let earlier: Vec<_> =
        cluster.before(object).flat_map(|other| networks(other, cluster)).collect();
    for (index, network) in own.iter().enumerate() {
        let ours = network.usable();
        let shares = |other: &&Dedicated| {
            let meets = |(a, b): &(u64, u64)| ours.iter().any(|(c, d)| a <= d && c <= b);
            other.name != network.name && other.usable().iter().any(meets)
        };
        if let Some(other) = earlier.iter().chain(&own[..index]).find(shares) {
            out.at(
                network.json.span,
                format!("`{}` shares addresses with `{}`", network.name, other.name),
            )
            .related(other.json.span, "its range")
            .help("give each its own subnet");
        }
    }
}

const UNUSED_STORAGE_NETWORK: Check = Check {
    rule: Rule {
        name: "unused-storage-network",
        severity: Severity::Warning,
        explanation: "Finds a ClusterNetwork that is named for storage and that nothing uses.\n\n\
            Its name moves no traffic: Longhorn stays on the management network until the \
            `storage-network` setting says otherwise.",
        bad: vlan_config!("a", "storage", "{nics: [eno2]}"),
        good: concat!(
            vlan_config!("a", "storage", "{nics: [eno2]}"),
            setting!(
                "storage-network",
                r#"{"clusterNetwork": "storage", "range": "10.0.60.0/24"}"#
            ),
        ),
    },
    kinds: &[Kind::ClusterNetwork],
    run: unused_storage_network,
};

fn unused_storage_network(object: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let name = object.name();
    let rides = |other: &&Object| network::cluster_network(other).is_some_and(|on| on == name);
    if (name.contains("storage") || name.contains("longhorn"))
        && !settings::is_set(cluster, "storage-network")
        && !cluster.all(Kind::Network).iter().any(rides)
    {
        out.at(object.get("metadata.name").span, format!("nothing here puts storage on `{name}`"))
            .note("Longhorn keeps replicating over the management network")
            .help(format!(
                "add a Setting `storage-network` whose `value` is JSON with \
                 `\"clusterNetwork\": \"{name}\"`, `vlan` and `range`"
            ));
    }
}
