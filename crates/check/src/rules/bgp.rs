//! The BGP session over which the platform announces its load balancer's addresses.

use seedbed_model::At;
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INVALID_ASN, UNUSUAL_ASN], find: numbers },
    Check { rules: &[LOAD_BALANCER_ON_LINK], find: shared_network },
];

const INVALID_ASN: Rule = Rule {
    name: "invalid-asn",
    severity: Error,
    explanation: "A BGP number is reserved, or the router lacks the one that the load balancer expects.

No session would come up, and no service would be reached. 0, 23456, 65535 and 4294967295 are reserved.",
    bad: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 0 }",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 65000 }",
};

const UNUSUAL_ASN: Rule = Rule {
    name: "unusual-asn",
    severity: Warning,
    explanation: "A BGP number is not a private one, or the router and the platform have the same.

The private numbers are 64512 to 65534 and 4200000000 to 4294967294. With one number on both sides the
session is internal BGP, whose routes the router does not pass on to other internal peers.",
    bad: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 6500 }",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 65000 }",
};

fn numbers(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let balancer = lab.platform.as_ref().and_then(|platform| platform.load_balancer.as_ref());
    let cluster = balancer.map(|balancer| balancer.asn);
    let router = lab.router.as_ref().and_then(|router| router.asn);
    let peer = balancer.and_then(|balancer| balancer.peer_asn);
    let beside = |other: Option<At<u32>>, usual: u32| match other {
        Some(other) if *other == usual => usual + 2,
        _ => usual,
    };
    let (for_router, for_cluster) = (beside(cluster, 65000), beside(router, 65001));
    if let Some((peer, router)) = peer.zip(router).filter(|(peer, router)| **peer != **router) {
        found.add(
            INVALID_ASN
                .at(peer.span, format!("the router's BGP number is {router}, not {peer}"))
                .related(router.span, "the router's")
                .note("no session would come up")
                .help("remove `peerAsn`, which is for a router of your own"),
        );
    }
    // A router of the user's own may well have a public number, and that is not theirs to change.
    let peer_fault = peer.filter(|peer| is_reserved(**peer) && router.is_none());
    for (asn, private) in [(router, for_router), (cluster, for_cluster), (peer_fault, for_router)] {
        let Some(asn) = asn else { continue };
        let finding = match *asn {
            64_512..=65_534 | 4_200_000_000..=4_294_967_294 => continue,
            number if is_reserved(number) => INVALID_ASN
                .at(asn.span, format!("the BGP number {asn} is reserved"))
                .note("no session would come up"),
            _ => UNUSUAL_ASN
                .at(asn.span, format!("the BGP number {asn} is not a private one"))
                .note("it may be somebody else's"),
        };
        found.add(finding.help(format!("use `{private}`")));
    }
    let (Some(cluster), Some(section)) = (cluster, &lab.router) else { return };
    match router {
        None => found.add(
            INVALID_ASN
                .at(section.span, "the router has no BGP number")
                .related(cluster.span, "the load balancer peers with it")
                .note("nothing would learn the load balancer's addresses")
                .help(format!("set `asn: {}`", peer.map_or(for_router, |peer| *peer))),
        ),
        Some(router) if *router == *cluster => found.add(
            UNUSUAL_ASN
                .at(
                    cluster.span,
                    format!("the platform and the router both have the BGP number {router}"),
                )
                .related(router.span, "the router's")
                .note(
                    "that is internal BGP, whose routes are not passed on to other internal peers",
                )
                .help(format!("use `{for_cluster}`")),
        ),
        Some(_) => {}
    }
}

fn is_reserved(asn: u32) -> bool {
    matches!(asn, 0 | 23_456 | 65_535 | u32::MAX)
}

const LOAD_BALANCER_ON_LINK: Rule = Rule {
    name: "load-balancer-on-link",
    severity: Warning,
    explanation: "The load balancer's addresses are on a network that also has hosts.

They are announced to the router, and nothing answers ARP for them. Hosts of that network look for
them on the wire, and so are the only ones that cannot reach them.",
    bad: "platform:
  loadBalancer: { network: lan, range: 10.0.0.200-10.0.0.220, asn: 65001 }",
    good: "networks:
  vips: { subnet: 10.0.50.0/24 }
platform:
  loadBalancer: { network: vips, asn: 65001 }",
};

fn shared_network(survey: &Survey, found: &mut Findings) {
    let platform = survey.lab.platform.as_ref();
    let Some(balancer) = platform.and_then(|platform| platform.load_balancer.as_ref()) else {
        return;
    };
    let network = &balancer.network;
    let hosts = network.hosts().map_or(&[][..], |hosts| survey.claims.hosts_in(hosts));
    let host = hosts.iter().find(|host| *host.address != *network.gateway);
    let user = host.map(|host| (host.address.span, host.what.clone()));
    if let Some((span, what)) = user.or(network.dhcp.map(|pool| (pool.span, "its pool".to_owned())))
        && survey.subnets.is_sound(network)
        && !found.has_error_at(span)
        && balancer.range.is_none_or(|range| !found.has_error_at(range.span))
    {
        let subnet = survey.subnets.offer(24).map(|free| format!(", such as {free}"));
        found.add(
            LOAD_BALANCER_ON_LINK
                .at(
                    network.span,
                    format!("hosts on `{}` cannot reach the load balancer", network.name),
                )
                .related(span, what)
                .note("they ask for its addresses by ARP, and only the router knows the way")
                .help(format!("give it a network of its own{}", subnet.unwrap_or_default())),
        );
    }
}
