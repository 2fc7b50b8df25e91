//! Clusters and services that lack something that they are built from.

use seedbed_model::{Lab, Role, Service, Span};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::{Check, Findings, repeats};
use crate::survey::{Survey, netbooted};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[MISSING_SECTION], find: sections },
    Check { rules: &[NO_PHYSICAL_NODE], find: physical_nodes },
    Check { rules: &[EVEN_TENANT_CONTROL_PLANE], find: tenant_members },
    Check { rules: &[MISSING_SERVICE, UNREACHABLE_SERVICE, REPEATED_SERVICE], find: services },
];

pub(super) const MISSING_SECTION: Rule = Rule {
    name: "missing-section",
    severity: Error,
    explanation: "One part of the lab needs another that is not there.

The platform runs Argo CD, which reads `git`. Platform VMs and tenants run on `harvester`. Tenants
are made by the `platform`, and the seed is its first member.",
    bad: "git: null
platform:
  network: lan",
    good: "git: { url: https://git.example.com/lab.git }
platform:
  network: lan",
};

fn sections(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let mut report = |span, message: &str, note: &str, help: &str| {
        found.add(MISSING_SECTION.at(span, message).note(note).help(help));
    };
    let tenant = lab.tenants.first().map(|tenant| tenant.name.span);
    match (&lab.platform, &lab.harvester, tenant) {
        (None, None, Some(span)) => report(
            span,
            "tenants need a platform and Harvester, and this lab has neither",
            "the platform makes a tenant out of Harvester's VMs",
            "add `platform` and `harvester`, or remove `tenants`",
        ),
        (None, Some(_), Some(span)) => report(
            span,
            "tenants need a platform, and this lab has none",
            "Cluster API, which makes them, runs there",
            "add `platform`, or remove `tenants`",
        ),
        (Some(platform), None, _) => {
            let node = platform.nodes.iter().find_map(|node| node.host.vm()).map(|vm| vm.span);
            if let Some(span) = node.or(tenant) {
                let message = "this needs a VM, and the lab has no Harvester";
                let help = "add `harvester`; without it nodes need a `machine`, and no tenant runs";
                report(span, message, "there is nowhere to run it", help);
            }
        }
        _ => {}
    }
    match (&lab.platform, &lab.boot.seed) {
        (Some(platform), _) if lab.git.is_none() => report(
            platform.span,
            "the platform needs a git remote, and this lab has none",
            "Argo CD would have nothing to read",
            "add `git: { url: ... }`, naming an empty repository that you can push to",
        ),
        (None, Some(seed)) => report(
            seed.span,
            "a seed needs a platform, and this lab has none",
            "the seed is the platform's first member, and hands over to it",
            "remove `seed`; this workstation then boots the machines",
        ),
        _ => {}
    }
}

pub(super) const NO_PHYSICAL_NODE: Rule = Rule {
    name: "no-physical-node",
    severity: Error,
    explanation: "The platform cannot start without its own VMs.

Its VMs are made by Argo CD, which runs on the platform. So one control-plane node must be a
machine, and so must one worker if there are any, since then only workers run workloads.",
    bad: "platform:
  nodes:
    worker-1:
      role: worker
      vm: { cpu: 4, memory: 8Gi, disk: 40Gi }
      address: 10.0.0.11",
    good: "platform:
  nodes:
    worker-1:
      role: worker
      machine: spare-1
      address: 10.0.0.11",
};

fn physical_nodes(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(platform) = &lab.platform else { return };
    let workers = || platform.nodes.iter().filter(|node| *node.role == Role::Worker);
    let circular = "Argo CD makes the VMs, and would have nowhere to run until they exist";
    let (span, message, note, help) = if platform.nodes.is_empty() {
        let help = "add `nodes: { NAME: { machine: MACHINE, address: ... } }`";
        (platform.span, "the platform has no node", "there is nothing to install it on", help)
    } else if platform.founder().is_none() {
        let message = "no control-plane node of the platform is a machine";
        match workers().find(|node| node.host.machine().is_some()) {
            Some(node) => (node.role.span, message, circular, "use `control-plane`"),
            None => (platform.nodes[0].name.span, message, circular, "give one a `machine`"),
        }
    } else if let Some(worker) = workers().next()
        && workers().all(|node| node.host.vm().is_some())
        && lab.harvester.is_some()
    {
        let help = "add a worker that has a `machine`, or remove the workers";
        (worker.role.span, "every worker of the platform is a VM", circular, help)
    } else {
        return;
    };
    found.add(NO_PHYSICAL_NODE.at(span, message).note(note).help(help));
}

const EVEN_TENANT_CONTROL_PLANE: Rule = Rule {
    name: "even-tenant-control-plane",
    severity: Error,
    explanation: "A tenant has an even number of control-plane nodes.

etcd needs more than half of its members, so the last one adds a way to fail and no safety. The
platform refuses to make such a cluster.",
    bad: "tenants:
  dev:
    controlPlane: { count: 2 }",
    good: "tenants:
  dev:
    controlPlane: { count: 3 }",
};

fn tenant_members(Survey { lab, .. }: &Survey, found: &mut Findings) {
    for tenant in &lab.tenants {
        let count = tenant.control_plane.count;
        if count.is_multiple_of(2) {
            found.add(
                EVEN_TENANT_CONTROL_PLANE
                    .at(count.span, format!("`{}` has {count} control-plane nodes", tenant.name))
                    .note("an even number is no safer than one fewer, and the platform refuses it")
                    .help(format!("use `{}`", count.saturating_sub(1).max(3))),
            );
        }
    }
}

pub(super) const MISSING_SERVICE: Rule = Rule {
    name: "missing-service",
    severity: Error,
    explanation: "Something is booted by Tinkerbell, which the platform does not run.

That is so for a platform VM with `install: netboot`, and for Harvester's nodes in a lab with a seed.",
    bad: "boot:
  seed: { address: 10.0.0.9 }",
    good: "boot:
  dhcp: proxy
  seed: { address: 10.0.0.9 }
platform:
  services: [tinkerbell]",
};

const UNREACHABLE_SERVICE: Rule = Rule {
    name: "unreachable-service",
    severity: Warning,
    explanation:
        "A service needs an address outside the cluster, and the platform has no load balancer.

It runs, but its name leads nowhere: nobody can sign in through Zitadel, and external-dns has no
address to publish.",
    bad: "platform:
  services: [zitadel]",
    good: "networks:
  vips: { subnet: 10.0.50.0/24 }
platform:
  services: [zitadel]
  loadBalancer: { network: vips, asn: 65001 }",
};

const REPEATED_SERVICE: Rule = Rule {
    name: "repeated-service",
    severity: Warning,
    explanation: "A service is listed twice.

It is installed once. Another service was probably meant.",
    bad: "platform:
  services: [istio, istio]",
    good: "platform:
  services: [istio, openbao]",
};

fn services(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(platform) = &lab.platform else { return };
    let listed = |wanted| platform.services.iter().find(|service| ***service == wanted);
    if let Some((span, message)) = booted_by_tinkerbell(lab)
        && listed(Service::Tinkerbell).is_none()
    {
        let finding = MISSING_SERVICE.at(span, message).note("nothing would answer when it boots");
        found.add(finding.help("add `tinkerbell` to `platform.services`"));
    }
    let zitadel =
        listed(Service::Zitadel).map(|at| (at.span, "nobody can sign in through Zitadel"));
    let dns = platform.external_dns.as_ref().map(|at| (at.span, "there is no address to publish"));
    if let Some((span, message)) = zitadel.or(dns).filter(|_| platform.load_balancer.is_none()) {
        found.add(
            UNREACHABLE_SERVICE
                .at(span, message)
                .note("without a load balancer, no service has an address outside the cluster")
                .help("add `loadBalancer: { network: ..., asn: 65001 }` to `platform`"),
        );
    }
    for (first, again) in repeats(&platform.services, |service| service.value) {
        let finding = REPEATED_SERVICE.at(again.span, format!("`{again}` is listed twice"));
        let finding = finding.related(first.span, "first here").note("it is installed once");
        found.add(finding.help("remove one"));
    }
}

fn booted_by_tinkerbell(lab: &Lab) -> Option<(Span, &'static str)> {
    let vm = netbooted(lab).next().map(|vm| vm.install);
    let seed = lab.boot.seed.as_ref().filter(|_| lab.harvester.is_some());
    let vm =
        vm.map(|at| (at.span, "this VM boots from Tinkerbell, which the platform does not run"));
    vm.or(seed.map(|at| (at.span, "with a seed, Harvester boots from the platform's Tinkerbell")))
}
