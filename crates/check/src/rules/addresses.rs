//! Single addresses, against their subnet and against each other.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use seedbed_model::{At, Item, Network, Power, Span};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Diagnostic, Rule};

use super::{Check, Findings, with_related};
use crate::survey::{Holder, Host, Survey, controller};

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[ADDRESS_OUTSIDE_SUBNET], find: outside },
    Check { rules: &[DUPLICATE_ADDRESS], find: duplicates },
    Check { rules: &[UNROUTED_CONTROLLER], find: unrouted_controllers },
    Check { rules: &[CIRCULAR_SERVER, BACKUP_INSIDE_LAB], find: circular_servers },
];

pub(super) const ADDRESS_OUTSIDE_SUBNET: Rule = Rule {
    name: "address-outside-subnet",
    severity: Error,
    explanation: "An address or a range is not among the host addresses of its network.

Its host would be installed and then never be heard from, which looks like a hang. The first and the
last address of a subnet belong to no host.",
    bad: "harvester:
  network: lan # 10.0.0.0/24
  vip: 10.0.1.20",
    good: "harvester:
  network: lan # 10.0.0.0/24
  vip: 10.0.0.20",
};

fn outside(survey: &Survey, found: &mut Findings) {
    // Hosts that take their network from one line stand or fall together.
    let mut groups = HashMap::<Span, Vec<&Host>>::new();
    for host in &survey.claims.hosts {
        if let Some(network) = host.network {
            groups.entry(network.span).or_default().push(host);
        }
    }
    for host in &survey.claims.hosts {
        let Some(network) = home(survey, host).filter(|home| !holds(home, *host.address)) else {
            continue;
        };
        let place = host.network.map_or(host.address.span, |network| network.span);
        let other = survey.subnets.holding(*host.address).filter(|o| *o.name != *network.name);
        if let Some((other, group @ [_, _, ..])) = other.zip(groups.get(&place).map(Vec::as_slice))
            && [group[0], group[group.len() - 1]].iter().all(|end| holds(other, *end.address))
        {
            let message =
                format!("these addresses are on `{}`, not `{}`", other.name, network.name);
            let places = group.iter().map(|host| (host.address.span, &host.what));
            let finding = with_related(ADDRESS_OUTSIDE_SUBNET.at(place, message), places);
            let finding = finding.note("the nodes would be installed and never be heard from");
            found.add(finding.help(format!("use `{}`", other.name)));
            continue;
        }
        let belongs = other.map(|other| format!("; this address is on `{}`", other.name));
        let finding = misplaced(host.address, &host.what, network);
        found.add(finding.help(readdress(survey, host, network) + &belongs.unwrap_or_default()));
    }
    for server in &survey.claims.servers {
        let network = survey.subnets.holding(*server.address);
        if let Some(network) = network.filter(|network| !holds(network, *server.address)) {
            let finding = misplaced(server.address, server.what, network);
            found.add(finding.help("write the address that the server really has"));
        }
    }
}

fn misplaced(address: At<Ipv4Addr>, what: &str, network: &Item<Network>) -> Diagnostic {
    let fault = match *address {
        own if own == network.subnet.network() => "the subnet's own address on",
        broadcast if broadcast == network.subnet.broadcast() => "the broadcast address of",
        _ => "outside",
    };
    ADDRESS_OUTSIDE_SUBNET
        .at(address.span, format!("{what} is at {address}, which is {fault} `{}`", network.name))
        .related(network.subnet.span, format!("the subnet of `{}`", network.name))
        .note("nothing could reach it there")
}

/// The network that a host is on, unless its subnet is itself a mistake.
pub(super) fn home<'a>(survey: &Survey<'a>, host: &Host<'a>) -> Option<&'a Item<Network>> {
    match host.network {
        Some(network) => survey.subnets.is_sound(&network).then_some(network.value),
        None => survey.subnets.holding(*host.address),
    }
}

pub(super) fn holds(network: &Network, address: Ipv4Addr) -> bool {
    network.hosts().is_some_and(|hosts| hosts.contains(address))
}

/// Help that offers a host another address, with the same host part if that is free.
pub(super) fn readdress(survey: &Survey, host: &Host, network: &Item<Network>) -> String {
    let subnet = network.subnet;
    let near = subnet.network() | (*host.address & subnet.hostmask());
    match (survey.offer_address(network, near), host.holder) {
        (None, _) => format!("widen the subnet of `{}`, which has no free address", network.name),
        (Some(free), Holder::Controller(_)) => format!("move the BMC to {free}, which is free"),
        (Some(free), _) => format!("use `{free}`, which is free"),
    }
}

const DUPLICATE_ADDRESS: Rule = Rule {
    name: "duplicate-address",
    severity: Error,
    explanation: "Two things have the same address.

Each would answer some of the time, so installs hang and clusters flap with no clear cause. Gateways,
this workstation, nodes, VIPs, VMs and BMCs are all compared. A DNS, time or backup server may be on
the gateway, this workstation or a VM, but not on a node, a VIP or a BMC.",
    bad: "harvester:
  vip: 10.0.0.21
  nodes:
    hv-1: { address: 10.0.0.21 }",
    good: "harvester:
  vip: 10.0.0.20
  nodes:
    hv-1: { address: 10.0.0.21 }",
};

fn duplicates(survey: &Survey, found: &mut Findings) {
    for sharing in survey.claims.hosts.chunk_by(|one, other| *one.address == *other.address) {
        let placed = |host: &&Host| home(survey, host).is_some_and(|n| holds(n, *host.address));
        // A gateway is a fact about the network, so it is never the one to move.
        let is_gateway =
            |host: &&Host| matches!(host.holder, Holder::DefaultGateway | Holder::Gateway);
        let hosts = sharing.iter().filter(placed);
        let Some(first) = hosts.clone().find(is_gateway).or(hosts.clone().next()) else { continue };
        for (host, network) in hosts.filter_map(|host| Some((host, home(survey, host)?))) {
            if !std::ptr::eq(first, host) && !may_share(first, host) && !may_share(host, first) {
                let message = format!("{} has the address of {}", host.what, first.what);
                let finding = DUPLICATE_ADDRESS.at(host.address.span, message);
                let finding = finding.related(first.address.span, holder_label(first));
                let finding = finding.note(format!("both would answer at {}", host.address));
                found.add(finding.help(readdress(survey, host, network)));
            }
        }
    }
    for server in &survey.claims.servers {
        let host = survey.claims.hosts_at(*server.address).first();
        let closed =
            |host: &&Host| matches!(host.holder, Holder::Cluster(_) | Holder::Controller(_));
        if let Some(host) = host.filter(closed) {
            found.add(
                DUPLICATE_ADDRESS
                    .at(
                        server.address.span,
                        format!("{} has the address of {}", server.what, host.what),
                    )
                    .related(host.address.span, holder_label(host))
                    .note("that runs no such server, and would take the address from one that does")
                    .help(
                        match home(survey, host)
                            .and_then(|n| survey.offer_address(n, *host.address))
                        {
                            Some(free) => {
                                format!("correct this address, or move {} to {free}", host.what)
                            }
                            None => "write the address that the server really has".to_owned(),
                        },
                    ),
            );
        }
    }
}

/// `shared-controller` judges BMCs among themselves.
fn may_share(one: &Host, other: &Host) -> bool {
    let Holder::Controller(machine) = one.holder else { return false };
    match other.holder {
        Holder::Controller(_) => true,
        // Intel AMT can listen on its host's own address.
        Holder::Cluster(Some(host)) => {
            std::ptr::eq(machine, host) && matches!(*machine.power, Power::Amt(_))
        }
        // A virtual BMC is a program on a port of its own.
        Holder::Workstation => controller(machine).is_some_and(|bmc| bmc.port.is_some()),
        _ => false,
    }
}

pub(super) fn holder_label(host: &Host) -> String {
    match host.holder {
        Holder::DefaultGateway => format!("the gateway defaults to {}", host.address),
        _ => host.what.clone(),
    }
}

const UNROUTED_CONTROLLER: Rule = Rule {
    name: "unrouted-controller",
    severity: Warning,
    explanation: "A BMC is on none of the lab's networks.

That is right if this workstation has its own way there. Otherwise it is a slip, and the machine is
never switched on, or some other machine is.",
    bad: "machines:
  hv-1:
    power: { ipmi: 10.0.9.31 }",
    good: "machines:
  hv-1:
    power: { ipmi: 10.0.0.31 }",
};

fn unrouted_controllers(survey: &Survey, found: &mut Findings) {
    let hosts = survey.claims.hosts.iter();
    let strays: Vec<_> =
        hosts.filter(|h| h.network.is_none() && home(survey, h).is_none()).collect();
    // While a subnet is wrong, nobody can say what is outside it.
    if let [first, rest @ ..] = strays.as_slice()
        && survey.subnets.flawed.is_empty()
    {
        let message = format!("{} is on none of the lab's networks", first.what);
        let others = rest.iter().map(|host| (host.address.span, "nor is this one"));
        found.add(
            with_related(UNROUTED_CONTROLLER.at(first.address.span, message), others)
                .note("the machine is switched on only if this workstation has a route there")
                .help("correct the address, or add its network to `networks`"),
        );
    }
}

const CIRCULAR_SERVER: Rule = Rule {
    name: "circular-server",
    severity: Error,
    explanation: "Nodes rely for DNS or time only on servers that run in the lab's own VMs.

A node needs both before its cluster starts, and the VMs start after that. List a server outside the
lab as well.",
    bad: "networks:
  lan: { dns: [10.0.0.53] }
harvester:
  vms:
    web:
      nics: [{ network: lan, address: 10.0.0.53 }]",
    good: "networks:
  lan: { dns: [10.0.0.53, 10.0.0.1] }
harvester:
  vms:
    web:
      nics: [{ network: lan, address: 10.0.0.53 }]",
};

const BACKUP_INSIDE_LAB: Rule = Rule {
    name: "backup-inside-lab",
    severity: Warning,
    explanation: "Backups go to one of the lab's own VMs.

Whatever takes Harvester takes the backups too, and a restore needs the VM that it is to restore.",
    bad: "backup: { nfs: 10.0.0.50:/backups }
harvester:
  vms:
    web:
      nics: [{ network: lan, address: 10.0.0.50 }]",
    good: "backup: { nfs: 10.0.0.2:/backups }",
};

fn circular_servers(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let vm_at = |address: Option<Ipv4Addr>| {
        survey.claims.hosts_at(address?).first().filter(|host| matches!(host.holder, Holder::Vm))
    };
    let platform = lab.platform.iter().map(|platform| &platform.network);
    for network in platform.chain(lab.harvester.iter().map(|harvester| &harvester.network)) {
        let dns = network.dns.iter().map(|server| (server.span, vm_at(Some(**server)))).collect();
        let ntp = network.ntp.iter().map(|server| (server.span, vm_at(server.address()))).collect();
        for (noun, servers) in [("DNS", dns), ("time", ntp)] {
            let servers: Vec<_> = servers;
            if let Some(&(span, Some(vm))) = servers.first()
                && servers.iter().all(|(_, vm)| vm.is_some())
            {
                found.add(
                    CIRCULAR_SERVER
                        .at(
                            span,
                            format!("the nodes on `{}` get {noun} only from a VM", network.name),
                        )
                        .related(vm.address.span, &vm.what)
                        .note("they need it to start, and the VM starts after them")
                        .help(format!(
                            "also list a server outside the lab, such as {}",
                            network.gateway
                        )),
                );
            }
        }
    }
    if let Some(backup) = &lab.backup
        && let Some(vm) = vm_at(backup.nfs.server.address())
    {
        found.add(
            BACKUP_INSIDE_LAB
                .at(backup.nfs.span, format!("backups go to {}", vm.what))
                .related(vm.address.span, "its address")
                .note("they would be lost with the cluster that they are meant to restore")
                .help("name an NFS server outside the lab"),
        );
    }
}
