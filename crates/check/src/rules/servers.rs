//! Servers that the lab relies on, and that cannot be where the file says or are not there at all.

use std::net::Ipv4Addr;

use seedbed_model::{DhcpMode, Host, Lab, Service, Span};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::clusters::MISSING_SERVICE;
use super::{Check, Findings};
use crate::survey::{Holder, Survey, netbooted};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[UNUSABLE_SERVER], find: unusable },
    Check { rules: &[MISSING_DHCP_SERVER, IDLE_TINKERBELL], find: tinkerbell_leases },
];

const UNUSABLE_SERVER: Rule = Rule {
    name: "unusable-server",
    severity: Error,
    explanation: "A DNS, time or backup server is given at an address where it cannot be.

A loopback address, such as the 127.0.0.53 of a workstation's resolv.conf, leads each node to itself.
The lab's own router serves no NFS, takes no DNS updates, and cannot be its own upstream.",
    bad: "networks:
  lan: { dns: [127.0.0.53] }",
    good: "networks:
  lan: { dns: [10.0.0.1] }",
};

/// A server as the file gives it.
struct Given {
    span: Span,
    /// `localhost` counts as its address, and any other name has none.
    address: Option<Ipv4Addr>,
    what: &'static str,
    may_be_router: bool,
}

fn unusable(survey: &Survey, found: &mut Findings) {
    let is_router = |address| {
        let mut hosts = survey.claims.hosts_at(address).iter();
        survey.lab.router.is_some()
            && hosts.any(|host| matches!(host.holder, Holder::Gateway | Holder::DefaultGateway))
    };
    for Given { span, address, what, may_be_router } in given(survey.lab) {
        let Some(address) = address else { continue };
        let (place, note) = if address.is_loopback() {
            ("a loopback address", "each host would ask itself")
        } else if address.is_unspecified() || address.is_multicast() || address.is_broadcast() {
            ("no host's address", "nothing would answer")
        } else if !may_be_router && is_router(address) {
            ("the router's own address", "the router is not such a server")
        } else {
            continue;
        };
        let finding = UNUSABLE_SERVER.at(span, format!("{what} is at {place}")).note(note);
        found.add(finding.help("write the address at which other hosts reach the server"));
    }
}

fn given(lab: &Lab) -> Vec<Given> {
    let of = |host: &Host| {
        host.address().or((host.as_str() == "localhost").then_some(Ipv4Addr::LOCALHOST))
    };
    let mut all = Vec::new();
    let mut add = |span, address, what, may_be_router| {
        all.push(Given { span, address, what, may_be_router });
    };
    for network in &lab.networks {
        // A server that defaults to the gateway is judged as the gateway.
        for server in network.dns.iter().filter(|server| server.span != network.gateway.span) {
            add(server.span, Some(**server), "this DNS server", true);
        }
        for server in network.ntp.iter().filter(|server| server.span != network.gateway.span) {
            add(server.span, of(server), "this time server", true);
        }
    }
    if let Some(router) = &lab.router {
        for server in &router.uplink_dns {
            add(server.span, Some(**server), "the router's DNS server", false);
        }
        for server in &router.uplink_ntp {
            add(server.span, of(server), "the router's time server", false);
        }
    }
    for dns in lab.platform.iter().flat_map(|platform| &platform.external_dns) {
        add(dns.rfc2136.span, of(&dns.rfc2136.host), "the server of `externalDns`", false);
    }
    if let Some(backup) = &lab.backup {
        add(backup.nfs.span, of(&backup.nfs.server), "the backup server", false);
    }
    all
}

const MISSING_DHCP_SERVER: Rule = Rule {
    name: "missing-dhcp-server",
    severity: Error,
    explanation: "Something boots from Tinkerbell, and nothing gives it an address.

Tinkerbell, on the seed or on the platform, is only a proxy. It needs the lab's `router`, or a DHCP
server of your own on the boot network, which `boot.dhcp: proxy` declares.",
    bad: "boot:
  seed: { address: 10.0.0.9 }
platform:
  services: [tinkerbell]",
    good: "boot:
  dhcp: proxy
  seed: { address: 10.0.0.9 }
platform:
  services: [tinkerbell]",
};

const IDLE_TINKERBELL: Rule = Rule {
    name: "idle-tinkerbell",
    severity: Warning,
    explanation: "The platform runs Tinkerbell, and only this workstation serves DHCP.

Tinkerbell is only a proxy, so it can boot no machine once the workstation has stopped answering.",
    bad: "platform:
  services: [tinkerbell]",
    good: "boot: { dhcp: proxy }
platform:
  services: [tinkerbell]",
};

fn tinkerbell_leases(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(platform) = &lab.platform else { return };
    if lab.router.is_some() || *lab.boot.dhcp == DhcpMode::Proxy || found.has(&MISSING_SERVICE) {
        return;
    }
    let seed = lab.boot.seed.as_ref().map(|seed| seed.span);
    let service = platform.services.iter().find(|service| ***service == Service::Tinkerbell);
    let finding = match (seed.or(netbooted(lab).next().map(|vm| vm.install.span)), service) {
        (Some(span), _) => MISSING_DHCP_SERVER
            .at(span, "this relies on Tinkerbell, and the boot network has no DHCP server")
            .note("Tinkerbell hands out no addresses, so nothing would boot from it"),
        (None, Some(service)) => IDLE_TINKERBELL
            .at(service.span, "Tinkerbell has no DHCP server to stand beside")
            .note("it hands out no addresses, so it could boot no machine by itself"),
        (None, None) => return,
    };
    found.add(finding.help("add a `router`, or run DHCP there and put `dhcp: proxy` under `boot`"));
}
