//! The pod and service ranges of each cluster, and the ranges that Harvester keeps for itself.

use std::collections::HashSet;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::{At, Item, Lab, Name, Network, Span, UplinkAddress};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Diagnostic, Rule};

use super::networks::{INVALID_SUBNET, move_help};
use super::{Check, Findings};
use crate::survey::{Survey, span_of, special_use, within};
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[CLUSTER_RANGE_OVERLAP, HIDDEN_NETWORK, CLUSTER_RANGE_SIZE], find: ranges },
    Check { rules: &[RESERVED_RANGE], find: reserved_ranges },
];

const CLUSTER_RANGE_OVERLAP: Rule = Rule {
    name: "cluster-range-overlap",
    severity: Error,
    explanation:
        "A cluster's pod or service range overlaps its other range, or a network that it needs.

Nodes keep those addresses inside the cluster, so Kubernetes never starts, or cannot reach what it
manages. Talos defaults to 10.244.0.0/16 and 10.96.0.0/12, which runs to 10.111.255.255. Harvester
defaults to 10.52.0.0/16 and 10.53.0.0/16. Separate clusters may use the same ranges.",
    bad: "networks:
  guests: { subnet: 10.100.0.0/24, dhcp: 10.100.0.100-10.100.0.199 }",
    good: "networks:
  guests: { subnet: 10.200.0.0/24, dhcp: 10.200.0.100-10.200.0.199 }",
};

const HIDDEN_NETWORK: Rule = Rule {
    name: "hidden-network",
    severity: Warning,
    explanation:
        "A cluster's pod or service range covers a network or a server that it is not built on.

The cluster works, but its nodes and pods cannot reach those addresses or be reached from them.",
    bad: "networks:
  dmz: { vlan: 30, subnet: 10.53.1.0/24 }",
    good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }",
};

const CLUSTER_RANGE_SIZE: Rule = Rule {
    name: "cluster-range-size",
    severity: Error,
    explanation: "A cluster's pod or service range has the wrong size.

Each node takes a /24 of the pod range, so the default /16 serves 256 nodes, and Kubernetes refuses
a pod range wider than /8. The service range must hold the cluster's DNS server, at its tenth address.",
    bad: "harvester:
  podSubnet: 10.52.0.0/24",
    good: "harvester:
  podSubnet: 10.52.0.0/16",
};

struct Cluster<'a> {
    /// Its key in the file.
    path: String,
    /// Where a range that is left to its default points.
    span: Span,
    pods: At<Ipv4Net>,
    services: At<Ipv4Net>,
    nodes: u64,
    needs: Vec<&'a Item<Network>>,
}

/// One of a cluster's two ranges.
struct Range<'a> {
    cluster: &'a Cluster<'a>,
    key: &'static str,
    noun: &'static str,
    subnet: At<Ipv4Net>,
    /// The prefix length to offer in its place.
    prefix: u8,
}

fn clusters(lab: &Lab) -> Vec<Cluster<'_>> {
    let mut clusters = Vec::new();
    let platform_network = lab.platform.as_ref().map(|platform| &*platform.network);
    if let Some(platform) = &lab.platform {
        let mut needs = vec![&*platform.network, &*lab.boot.network];
        needs.extend(platform.load_balancer.iter().map(|balancer| &*balancer.network));
        needs.extend(lab.harvester.iter().map(|harvester| &*harvester.network));
        needs.extend(lab.tenants.iter().map(|tenant| &*tenant.network));
        let (pods, services) = (platform.pod_subnet, platform.service_subnet);
        let (path, nodes) = ("platform".to_owned(), platform.nodes.len() as u64);
        clusters.push(Cluster { path, span: platform.span, pods, services, nodes, needs });
    }
    if let Some(harvester) = &lab.harvester {
        let mut needs = vec![&*harvester.network, &*lab.boot.network];
        needs.extend(harvester.storage_network.iter().map(|storage| &*storage.network));
        needs.extend(platform_network);
        let (pods, services) = (harvester.pod_subnet, harvester.service_subnet);
        let (path, nodes) = ("harvester".to_owned(), harvester.nodes.len() as u64);
        clusters.push(Cluster { path, span: harvester.span, pods, services, nodes, needs });
    }
    for tenant in &lab.tenants {
        let pools = std::iter::once(&tenant.control_plane).chain(&tenant.workers);
        clusters.push(Cluster {
            path: format!("tenants.{}", tenant.name),
            span: tenant.name.span,
            pods: tenant.pod_subnet,
            services: tenant.service_subnet,
            nodes: pools.map(|pool| u64::from(*pool.count)).sum(),
            needs: std::iter::once(&*tenant.network).chain(platform_network).collect(),
        });
    }
    clusters
}

fn ranges(survey: &Survey, found: &mut Findings) {
    let clusters = clusters(survey.lab);
    let mut usable = Vec::new();
    for cluster in &clusters {
        let node_bits = cluster.nodes.next_power_of_two().trailing_zeros().clamp(8, 16);
        let prefix = 24 - u8::try_from(node_bits).unwrap_or(16);
        let pods = Range { cluster, key: "podSubnet", noun: "pod", subnet: cluster.pods, prefix };
        let (key, subnet) = ("serviceSubnet", cluster.services);
        let services = Range { cluster, key, noun: "service", subnet, prefix: 16 };
        let faults = [pods.fault(survey), services.fault(survey)];
        if let [None, None] = faults
            && within(span_of(*cluster.pods), span_of(*cluster.services)).is_some()
        {
            let (one, other) =
                if services.is_written() { (&services, &pods) } else { (&pods, &services) };
            let message = format!("{} overlaps its {} range", one.what(), other.noun);
            let finding = CLUSTER_RANGE_OVERLAP.at(one.subnet.span, message);
            let finding = finding.related(other.subnet.span, other.label());
            found.add(finding.note("Kubernetes would not start").help(one.help(survey)));
            continue;
        }
        for (range, fault) in [pods, services].into_iter().zip(faults) {
            match fault {
                Some(finding) => found.add(finding),
                None => usable.push(range),
            }
        }
    }
    // Clusters share their defaults, so one network can be inside many ranges. It is told once.
    let mut told = HashSet::new();
    for range in &usable {
        range.needed_networks(survey, &mut told, found);
    }
    for range in &usable {
        range.hidden(survey, &mut told, found);
    }
}

impl Range<'_> {
    fn fault(&self, survey: &Survey) -> Option<Diagnostic> {
        let (subnet, length) = (self.subnet, self.subnet.prefix_len());
        let at =
            |rule: &Rule, fault: &str| rule.at(subnet.span, format!("{} {fault}", self.what()));
        let room = 24_u8.checked_sub(length).map_or(0, |bits| 1_u64 << bits);
        let finding = match self.key {
            _ if let Some(purpose) = special_use(*subnet) => {
                at(&INVALID_SUBNET, &format!("holds addresses that are kept for {purpose}"))
                    .note("Kubernetes would not start")
            }
            "podSubnet" if room < self.cluster.nodes => {
                let fault = format!("is too small for {}", counted(self.cluster.nodes, "node"));
                at(&CLUSTER_RANGE_SIZE, &fault).note("a node without a /24 of it runs no pods")
            }
            "podSubnet" if length < 8 => {
                at(&CLUSTER_RANGE_SIZE, "is wider than /8").note("Kubernetes would not start")
            }
            "serviceSubnet" if length > 28 => at(&CLUSTER_RANGE_SIZE, "is too small")
                .note("its tenth address is the cluster's DNS server"),
            _ if *subnet != subnet.trunc() => {
                let finding = at(&INVALID_SUBNET, "has host bits set").note("it would be refused");
                return Some(finding.help(format!("use `{}`", subnet.trunc())));
            }
            _ => return None,
        };
        Some(finding.help(self.help(survey)))
    }

    fn needed_networks(&self, survey: &Survey, told: &mut HashSet<Name>, found: &mut Findings) {
        let overlaps = |network: &&&Item<Network>| {
            survey.subnets.is_sound(network)
                && within(span_of(*network.subnet), span_of(*self.subnet)).is_some()
        };
        if let Some(network) = self.cluster.needs.iter().find(overlaps)
            && (told.insert(network.name.value.clone()) || self.is_written())
        {
            let what = format!("network `{}`", network.name);
            let finding = self.against(&CLUSTER_RANGE_OVERLAP, &what, network.subnet.span, survey);
            found.add(finding.note("the cluster's nodes could not reach that network"));
        }
    }

    fn hidden(&self, survey: &Survey, told: &mut HashSet<Name>, found: &mut Findings) {
        let range = span_of(*self.subnet);
        let router = survey.lab.router.as_ref().map(|router| router.uplink_address);
        let (what, span) = if let Some(network) = survey.subnets.overlapping(range).first() {
            if !told.insert(network.name.value.clone()) {
                return;
            }
            (format!("network `{}`", network.name), network.subnet.span)
        } else if let Some(server) = survey.claims.servers_in(range).first() {
            (server.what.to_owned(), server.address.span)
        } else if let Some(At { value: UplinkAddress::Static(home), span }) = router
            && within(span_of(home), range).is_some()
        {
            ("the home network".to_owned(), span)
        } else {
            return;
        };
        let finding = self.against(&HIDDEN_NETWORK, &what, span, survey);
        found.add(finding.note("the cluster's nodes and pods could not reach it"));
    }

    /// The finding is at the range if somebody chose it, and otherwise at what it covers.
    fn against(&self, rule: &Rule, what: &str, span: Span, survey: &Survey) -> Diagnostic {
        if self.is_written() {
            let finding = rule.at(self.subnet.span, format!("{} overlaps {what}", self.what()));
            return finding.related(span, what).help(self.help(survey));
        }
        let help = format!(
            "give it other addresses, or {} under `{}` and every other cluster with this default",
            self.help(survey),
            self.cluster.path
        );
        let finding = rule.at(span, format!("{what} overlaps {}", self.what()));
        finding.related(self.subnet.span, self.label()).help(help)
    }

    fn is_written(&self) -> bool {
        self.subnet.span != self.cluster.span
    }

    fn what(&self) -> String {
        format!("the {} range of `{}`", self.noun, self.cluster.path)
    }

    fn label(&self) -> String {
        let how = if self.is_written() { "is" } else { "defaults to" };
        format!("`{}` {how} {}", self.key, self.subnet)
    }

    fn help(&self, survey: &Survey) -> String {
        match survey.subnets.offer(self.prefix) {
            Some(subnet) => format!("set `{}: {subnet}`", self.key),
            None => format!("give `{}` a /{} that the lab does not use", self.key, self.prefix),
        }
    }
}

const RESERVED_RANGE: Rule = Rule {
    name: "reserved-range",
    severity: Error,
    explanation: "Harvester's management or storage network is in a range that Harvester keeps for itself.

KubeVirt puts VMs behind 10.0.2.0/24, and Harvester reserves 10.42.0.0/16 and 10.43.0.0/16 beside its
own pod and service ranges. None of these can be moved from the lab file.",
    bad: "networks:
  storage: { vlan: 60, subnet: 10.0.2.0/24 }
harvester:
  storageNetwork: { network: storage }",
    good: "networks:
  storage: { vlan: 60, subnet: 10.0.60.0/24 }
harvester:
  storageNetwork: { network: storage }",
};

fn reserved_ranges(survey: &Survey, found: &mut Findings) {
    const RESERVED: [(Ipv4Net, &str); 3] = [
        (Ipv4Net::new_assert(Ipv4Addr::new(10, 0, 2, 0), 24), "KubeVirt puts VMs behind"),
        (Ipv4Net::new_assert(Ipv4Addr::new(10, 42, 0, 0), 16), "Harvester reserves"),
        (Ipv4Net::new_assert(Ipv4Addr::new(10, 43, 0, 0), 16), "Harvester reserves"),
    ];
    let Some(harvester) = &survey.lab.harvester else { return };
    let storage = harvester.storage_network.iter().map(|storage| &storage.network);
    for network in std::iter::once(&harvester.network).chain(storage) {
        let subnet = network.subnet;
        let overlaps =
            |(kept, _): &(Ipv4Net, _)| within(span_of(*kept), span_of(*subnet)).is_some();
        if let Some((kept, who)) = RESERVED.into_iter().find(overlaps) {
            found.add(
                RESERVED_RANGE
                    .at(subnet.span, format!("`{}` overlaps {kept}, which {who}", network.name))
                    .related(network.span, "Harvester's nodes are on it")
                    .note("traffic for these addresses would stay inside the node")
                    .help(move_help(survey)),
            );
        }
    }
}
