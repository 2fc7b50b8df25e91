//! Subnets that cannot be used as they are written.

use ipnet::Ipv4Net;
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings, with_related};
use crate::survey::{Flaw, Survey};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INVALID_SUBNET, OVERLAPPING_NETWORKS, WRONG_SUBNET], find: flaws },
    Check { rules: &[PUBLIC_SUBNET], find: public_subnets },
];

pub(super) const INVALID_SUBNET: Rule = Rule {
    name: "invalid-subnet",
    severity: Error,
    explanation: "A subnet has host bits set, has no room for hosts, or is kept for a special use.

Harvester's installer and its storage network both fail on a subnet written as a host's address, and
neither says why. Loopback, link-local and multicast addresses are never routed.",
    bad: "networks:
  lan: { subnet: 10.0.0.9/32 }",
    good: "networks:
  lan: { subnet: 10.0.0.0/24 }",
};

const OVERLAPPING_NETWORKS: Rule = Rule {
    name: "overlapping-networks",
    severity: Error,
    explanation: "Two networks share addresses.

A host looks for its own subnet on its own VLAN and never asks the router, so hosts of the two
networks cannot reach each other.",
    bad: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  iot: { vlan: 40, subnet: 10.0.30.0/24 }",
    good: "networks:
  dmz: { vlan: 30, subnet: 10.0.30.0/24 }
  iot: { vlan: 40, subnet: 10.0.40.0/24 }",
};

const WRONG_SUBNET: Rule = Rule {
    name: "wrong-subnet",
    severity: Error,
    explanation: "A subnet does not hold the addresses that are given on its network.

They agree with each other, so the subnet is taken to be the mistake and is reported once.",
    bad: "networks:
  lan: { subnet: 10.0.1.0/24 }
boot: { network: lan, address: 10.0.0.5 }
harvester: { network: lan, vip: 10.0.0.20 }",
    good: "networks:
  lan: { subnet: 10.0.0.0/24 }
boot: { network: lan, address: 10.0.0.5 }
harvester: { network: lan, vip: 10.0.0.20 }",
};

fn flaws(survey: &Survey, found: &mut Findings) {
    for (network, flaw) in &survey.subnets.flawed {
        let (subnet, name) = (network.subnet, &network.name);
        let finding = match flaw {
            Flaw::Special(purpose) => INVALID_SUBNET
                .at(subnet.span, format!("{subnet} holds addresses that are kept for {purpose}"))
                .note("no router forwards them"),
            Flaw::TooSmall => INVALID_SUBNET
                .at(subnet.span, format!("{subnet} has no room for a gateway and a host"))
                .note("`subnet` is the whole network, not one address on it"),
            Flaw::HostBits => INVALID_SUBNET
                .at(subnet.span, format!("{subnet} is a host's address, not a subnet"))
                .note("installers and the router refuse a subnet with host bits set"),
            Flaw::Overlaps(other) => OVERLAPPING_NETWORKS
                .at(subnet.span, format!("`{name}` shares addresses with `{}`", other.name))
                .related(other.subnet.span, format!("the subnet of `{}`", other.name))
                .note("hosts of one could not reach hosts of the other"),
            Flaw::Misses(strays) => {
                let count = strays.len();
                let message = format!("{count} addresses of `{name}` are outside {subnet}");
                let places = strays.iter().map(|stray| (stray.span, "outside it"));
                with_related(WRONG_SUBNET.at(subnet.span, message), places)
                    .note("their hosts could not reach the gateway")
            }
        };
        let help = match survey.subnets.mended(network) {
            Some(mended) => format!("use `{mended}`"),
            None => move_help(survey),
        };
        found.add(finding.help(help));
    }
}

/// Help for a network whose addresses have to move with it.
pub(super) fn move_help(survey: &Survey) -> String {
    let free = survey.subnets.offer(24).map(|subnet| format!(", such as {subnet}"));
    format!("move the network and its addresses to a free subnet{}", free.unwrap_or_default())
}

const PUBLIC_SUBNET: Rule = Rule {
    name: "public-subnet",
    severity: Warning,
    explanation: "A network uses addresses of the public internet.

Unless they are yours, the lab cannot reach the sites that really have them. The private ranges are
10.0.0.0/8, 172.16.0.0/12 and 192.168.0.0/16.",
    bad: "networks:
  dmz: { vlan: 30, subnet: 172.32.0.0/24 }",
    good: "networks:
  dmz: { vlan: 30, subnet: 172.31.0.0/24 }",
};

fn public_subnets(survey: &Survey, found: &mut Findings) {
    for network in survey.lab.networks.iter().filter(|network| is_public(*network.subnet)) {
        found.add(
            PUBLIC_SUBNET
                .at(network.subnet.span, format!("{} is not a private subnet", network.subnet))
                .note("the lab could not reach the sites that have these addresses")
                .help(move_help(survey)),
        );
    }
}

fn is_public(subnet: Ipv4Net) -> bool {
    [subnet.network(), subnet.broadcast()].into_iter().any(|address| {
        // Shared address space (RFC 6598), and the range for benchmarks (RFC 2544).
        let set_aside = matches!(address.octets(), [100, 64..128, ..] | [198, 18 | 19, ..]);
        !(address.is_private() || address.is_documentation() || set_aside)
    })
}
