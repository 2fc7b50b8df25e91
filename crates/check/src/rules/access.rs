//! What the router lets through and which names it answers.

use std::collections::HashMap;

use seedbed_model::{At, Item, Lab, Name, Network, Service};
use seedbed_source::{Rule, Severity::Warning};

use super::{Check, Findings};
use crate::survey::Survey;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[INEFFECTIVE_ACCESS], find: access },
    Check { rules: &[SHADOWED_NAME], find: shadowed_names },
    Check { rules: &[UNFORWARDED_DOMAIN], find: unforwarded_domain },
];

const INEFFECTIVE_ACCESS: Rule = Rule {
    name: "ineffective-access",
    severity: Warning,
    explanation: "An entry of the router's `access` or `reach` opens nothing.

`web` leads to the load balancer, so it needs one. A network that only Longhorn uses is not routed.
`from` and `reach` name hosts of the home network; the lab's own networks reach each other anyway.",
    bad: "router:
  machine: gateway
  uplink: { nic: eth0 }
  trunk: eth1
  access: { web: true } # with no load balancer",
    good: "router:
  machine: gateway
  uplink: { nic: eth0 }
  trunk: eth1
  access: { networks: [lan] }",
};

fn access(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let Some(router) = &lab.router else { return };
    let access = &router.access;
    if *access.web && lab.platform.as_ref().is_none_or(|it| it.load_balancer.is_none()) {
        found.add(
            INEFFECTIVE_ACCESS
                .at(access.web.span, "the lab has no web pages to let anybody in to")
                .note("they are served at the load balancer's first address, and there is none")
                .help("use `false`, or give the platform a `loadBalancer`"),
        );
    }
    for network in access.networks.iter().filter(|network| is_only_storage(survey, network)) {
        found.add(
            INEFFECTIVE_ACCESS
                .at(network.span, format!("the router has no address on `{}`", network.name))
                .note("only Longhorn uses that network, so it is not routed")
                .help("remove it here"),
        );
    }
    for hosts in access.from.iter().chain(&router.reach) {
        let subnet = hosts.subnet();
        let network = survey.subnets.holding(subnet.addr());
        if let Some(network) = network.filter(|network| network.subnet.contains(&subnet)) {
            found.add(
                INEFFECTIVE_ACCESS
                    .at(hosts.span, format!("{subnet} is in the lab, not on the home network"))
                    .related(network.subnet.span, format!("the subnet of `{}`", network.name))
                    .note("this list applies only to the far side of the router's uplink")
                    .help("write an address of the home network, or remove it"),
            );
        }
    }
}

fn is_only_storage(survey: &Survey, network: &Item<Network>) -> bool {
    let (lab, claims) = (survey.lab, &survey.claims);
    let mut storage = lab.harvester.iter().flat_map(|harvester| &harvester.storage_network);
    let nics = survey.vms().iter().flat_map(|vm| &vm.nics).map(|nic| &nic.network);
    let mut used = nics.chain(lab.tenants.iter().map(|tenant| &tenant.network));
    // The one host is its gateway.
    let is_empty = |all| claims.hosts_in(all).len() <= 1 && claims.servers_in(all).is_empty();
    storage.any(|storage| storage.network.is(network))
        && network.dhcp.is_none()
        && network.hosts().is_some_and(is_empty)
        && !used.any(|used| used.is(network))
}

const SHADOWED_NAME: Rule = Rule {
    name: "shadowed-name",
    severity: Warning,
    explanation:
        "A host has a name that the router's DNS gives to something else.

Under the lab's domain, `router` and `harvester` are taken, and with a load balancer so are `argocd`
and, for the services that run, `auth`, `vault` and `grafana`. The host works, and has no DNS name.",
    bad: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }
platform:
  nodes:
    harvester: { machine: spare-1, role: worker, address: 10.0.0.11 }",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }
platform:
  nodes:
    worker-1: { machine: spare-1, role: worker, address: 10.0.0.11 }",
};

fn shadowed_names(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    if lab.router.is_none() {
        return;
    }
    let owners = taken_names(lab);
    let platform = lab.platform.iter().flat_map(|platform| &platform.nodes).map(|node| &node.name);
    let nodes = lab.harvester.iter().flat_map(|harvester| harvester.nodes.iter());
    let vms = survey.vms().iter().filter(|vm| vm.nics.iter().any(|nic| nic.address.is_some()));
    let mut hosts: Vec<&At<Name>> = platform.chain(vms.map(|vm| &vm.name)).collect();
    hosts.extend(nodes.map(|node| &node.machine.name));
    for name in hosts {
        if let Some(owner) = owners.get(name.as_str()) {
            found.add(
                SHADOWED_NAME
                    .at(name.span, format!("`{name}.{}` leads to {owner}", lab.domain))
                    .note("this host would get no DNS name")
                    .help(format!("choose another name, such as `{name}-1`")),
            );
        }
    }
}

fn taken_names(lab: &Lab) -> HashMap<&'static str, &'static str> {
    let entrance = lab.platform.as_ref().filter(|platform| platform.load_balancer.is_some());
    let serves = |service| entrance.is_some_and(|platform| platform.runs(service));
    let names = [
        (true, "router", "the router"),
        (lab.harvester.is_some(), "harvester", "Harvester's VIP"),
        (entrance.is_some(), "argocd", "Argo CD"),
        (serves(Service::Zitadel), "auth", "Zitadel"),
        (serves(Service::OpenBao), "vault", "OpenBao"),
        (serves(Service::Observability), "grafana", "Grafana"),
    ];
    names.into_iter().filter_map(|(taken, name, owner)| taken.then_some((name, owner))).collect()
}

const UNFORWARDED_DOMAIN: Rule = Rule {
    name: "unforwarded-domain",
    severity: Warning,
    explanation: "The server of `externalDns` is given by name, in a lab with a router of its own.

The router forwards the lab's domain only to an address. So names are published, and the lab's hosts
find them only if the router's own name servers do.",
    bad: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 65000 }
networks:
  vips: { subnet: 10.0.50.0/24 }
platform:
  loadBalancer: { network: vips, asn: 65001 }
  externalDns: { rfc2136: nas.example.com }",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1, asn: 65000 }
networks:
  vips: { subnet: 10.0.50.0/24 }
platform:
  loadBalancer: { network: vips, asn: 65001 }
  externalDns: { rfc2136: 10.0.0.2 }",
};

fn unforwarded_domain(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let dns = lab.platform.iter().flat_map(|platform| &platform.external_dns);
    for server in dns.map(|dns| &dns.rfc2136).filter(|server| server.host.address().is_none()) {
        if lab.router.is_some() {
            found.add(
                UNFORWARDED_DOMAIN
                    .at(server.span, format!("the router cannot forward `{}` here", lab.domain))
                    .note("the lab's hosts might not find the names that are published")
                    .help("write the server's address in place of its name"),
            );
        }
    }
}
