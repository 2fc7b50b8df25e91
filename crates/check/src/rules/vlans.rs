//! VLAN ids, and the networks that cannot do without one.

use std::collections::HashSet;

use seedbed_model::{Item, Network, Span};
use seedbed_source::{Rule, Severity::Error};

use super::{Check, Findings, repeats};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] =
    &[Check { rules: &[DUPLICATE_VLAN, MISSING_VLAN, TAGGED_DEFAULT_VLAN], find: vlans }];

const DUPLICATE_VLAN: Rule = Rule {
    name: "duplicate-vlan",
    severity: Error,
    explanation: "Two networks have the same VLAN id.

They would be one network on the wire, and DHCP would give hosts of each the addresses of the other.",
    bad: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  iot: { vlan: 30, subnet: 10.0.40.0/24 }",
    good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  iot: { vlan: 40, subnet: 10.0.40.0/24 }",
};

const MISSING_VLAN: Rule = Rule {
    name: "missing-vlan",
    severity: Error,
    explanation: "A network has no VLAN id, and shares a port with another that is untagged.

A port has one untagged network, and on boot ports and the router's trunk that is the boot network.
A network may go without an id if it has an uplink to itself and the router is your own, or if only
the load balancer uses it.",
    bad: "networks:
  dmz: { subnet: 10.0.30.0/24 }
harvester:
  vms:
    web:
      nics: [{ network: dmz }]",
    good: "networks:
  dmz: { subnet: 10.0.30.0/24, vlan: 30 }
harvester:
  vms:
    web:
      nics: [{ network: dmz }]",
};

const TAGGED_DEFAULT_VLAN: Rule = Rule {
    name: "tagged-default-vlan",
    severity: Error,
    explanation: "Harvester is to carry VLAN 1 beside another untagged network.

Its installer and its bridges never tag VLAN 1, so those frames would land on the other network.",
    bad: "networks:
  guests: { vlan: 1 }",
    good: "networks:
  guests: { vlan: 20 }",
};

fn vlans(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let used: HashSet<_> = lab.networks.iter().filter_map(|n| Some(n.vlan?.id())).collect();
    let round = (10..4095).step_by(10).chain((2..4095).filter(|id| id % 10 != 0));
    let mut free = round.filter(|id| !used.contains(id));
    let mut help = || match free.next() {
        Some(id) => format!("set `vlan: {id}`, which is free, and add it to the switch"),
        None => "remove a network; every VLAN id is taken".to_owned(),
    };
    let tagged = lab.networks.iter().filter_map(|network| Some((&network.name, network.vlan?)));
    for ((other, first), (name, vlan)) in repeats(tagged, |(_, vlan)| vlan.value) {
        found.add(
            DUPLICATE_VLAN
                .at(vlan.span, format!("`{name}` and `{other}` are both VLAN {vlan}"))
                .related(first.span, format!("the VLAN of `{other}`"))
                .note("they would be one network on the wire")
                .help(help()),
        );
    }
    let mut told = HashSet::new();
    for (network, span, port) in untagged_on_shared_ports(survey) {
        if !told.insert(&*network.name) {
            continue;
        }
        let name = &network.name;
        let finding = match network.vlan {
            Some(vlan) => TAGGED_DEFAULT_VLAN
                .at(vlan.span, format!("Harvester does not tag VLAN 1, which `{name}` has")),
            None => MISSING_VLAN.at(network.name.span, format!("`{name}` has no VLAN id")),
        };
        let finding = finding.related(span, format!("it has to arrive tagged on {port}"));
        found.add(
            finding.note("its frames would land on that port's untagged network").help(help()),
        );
    }
}

/// Each network that goes untagged where another already does, with the line that puts it there.
fn untagged_on_shared_ports<'a>(survey: &Survey<'a>) -> Vec<(&'a Item<Network>, Span, String)> {
    let lab = survey.lab;
    let is_boot = |network: &Item<Network>| lab.boot.network.is(network);
    let mut found = Vec::new();
    for link in &survey.links.all {
        let bare =
            link.networks.iter().filter(|n| !is_boot(n) && n.vlan.is_none_or(|v| v.id() == 1));
        let taken = link.has_boot_port || link.networks.iter().any(|network| is_boot(network));
        let port = format!("the uplink `{}`", link.name);
        found.extend(bare.skip((!taken).into()).map(|n| (&***n, n.span, port.clone())));
    }
    let lacks_id = |network: &Item<Network>| network.vlan.is_none() && !is_boot(network);
    for platform in lab.platform.iter().filter(|platform| lacks_id(&platform.network)) {
        found.push((&platform.network, platform.network.span, "the nodes' boot ports".to_owned()));
    }
    if let Some(router) = &lab.router {
        let on_trunk = lab.networks.iter().filter(|n| lacks_id(n) && !is_only_announced(survey, n));
        found.extend(on_trunk.map(|n| (&**n, router.trunk.span, "the router's trunk".to_owned())));
    }
    found
}

/// The load balancer's addresses are routed to the nodes, and need no wire of their own.
fn is_only_announced(survey: &Survey, network: &Item<Network>) -> bool {
    let mut balancer = survey.lab.platform.iter().flat_map(|platform| &platform.load_balancer);
    balancer.any(|balancer| balancer.network.is(network))
        && network.dhcp.is_none()
        && !survey.links.networks().any(|carried| carried.is(network))
}
