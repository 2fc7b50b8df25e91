//! The ranges that DHCP, the load balancer and Longhorn hand addresses out of.

use seedbed_model::{Item, Network, Provider};
use seedbed_source::Rule;
use seedbed_source::Severity::{Error, Warning};

use super::addresses::{ADDRESS_OUTSIDE_SUBNET, holder_label, readdress};
use super::{Check, Findings, with_related};
use crate::survey::{Holder, Pool, PoolKind, Survey, leases, within};
use crate::words::counted;

pub(super) const CHECKS: &[Check] = &[
    Check { rules: &[OVERLAPPING_POOLS], find: misplaced_pools },
    Check { rules: &[ADDRESS_IN_POOL], find: intruders },
    Check { rules: &[MISSING_DHCP_POOL, VM_WITHOUT_ADDRESS], find: missing_pools },
    Check { rules: &[POOL_TOO_SMALL, NO_ROOM_TO_UPGRADE], find: small_pools },
    Check { rules: &[NETWORK_FULL], find: full_networks },
];

const OVERLAPPING_POOLS: Rule = Rule {
    name: "overlapping-pools",
    severity: Error,
    explanation:
        "Two of the DHCP pool, the load balancer's range and the storage range share addresses.

Each hands them out without asking the other, so sooner or later two hosts get the same one.",
    bad: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.199 }
harvester:
  storageNetwork: { network: guests, range: 10.0.20.150-10.0.20.250 }",
    good: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.199 }
harvester:
  storageNetwork: { network: guests, range: 10.0.20.200-10.0.20.250 }",
};

/// The pools that are worth judging: on a sound network, and with no error so far.
fn open<'a>(survey: &'a Survey, found: &Findings) -> Vec<&'a Pool<'a>> {
    let pools = survey.claims.pools.iter().filter(|pool| survey.subnets.is_sound(&pool.network));
    pools.filter(|pool| !found.has_error_at(pool.range.span)).collect()
}

fn misplaced_pools(survey: &Survey, found: &mut Findings) {
    for pool in open(survey, found) {
        let (network, range) = (pool.network, pool.range);
        let inside = network.hosts().and_then(|hosts| within(hosts, *range)) == Some(*range);
        let earlier = survey.claims.pools_on(&network).take_while(|other| other.kind != pool.kind);
        let mut earlier = earlier.filter(|other| !found.has_error_at(other.range.span));
        let finding = if !inside {
            let message = format!("{} is not inside the hosts of {}", pool.what(), network.subnet);
            ADDRESS_OUTSIDE_SUBNET
                .at(range.span, message)
                .related(network.subnet.span, format!("the subnet of `{}`", network.name))
                .note("it would hand out addresses that nothing can reach")
        } else if let Some(other) = earlier.find(|other| within(*other.range, *range).is_some()) {
            OVERLAPPING_POOLS
                .at(range.span, format!("{} overlaps {}", described(pool), other.what()))
                .related(other.range.span, other.what())
                .note("both would hand out the same addresses")
        } else {
            continue;
        };
        drop(earlier);
        found.add(finding.help(move_help(survey, pool)));
    }
}

fn described(pool: &Pool) -> String {
    if pool.written { pool.what() } else { format!("{}, by default {},", pool.what(), pool.range) }
}

fn move_help(survey: &Survey, pool: &Pool) -> String {
    let wish = pool.written.then_some(*pool.range);
    match survey.offer_range(&pool.network, pool.kind, wish, pool.needed) {
        Some(range) if pool.written => format!("use `{range}`"),
        Some(range) => format!("set `range: {range}`"),
        None => no_run(&pool.network, pool.needed),
    }
}

fn no_run(network: &Item<Network>, needed: u64) -> String {
    let run = counted(needed, "free address");
    format!("widen the subnet of `{}`, which has no run of {run}", network.name)
}

const ADDRESS_IN_POOL: Rule = Rule {
    name: "address-in-pool",
    severity: Error,
    explanation: "A fixed address is inside a range that is handed out.

The lab works until the day that address is given to something else. Without `range`, the load
balancer and the storage network take nearly all of their network.",
    bad: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.199 }
tenants:
  dev: { network: guests, vip: 10.0.20.150 }",
    good: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.199 }
tenants:
  dev: { network: guests, vip: 10.0.20.200 }",
};

fn intruders(survey: &Survey, found: &mut Findings) {
    let note = "the pool would give the same address to something else";
    for pool in open(survey, found) {
        let hosts = survey.claims.hosts_in(*pool.range).iter();
        let hosts =
            hosts.filter(|host| host.network.is_none_or(|on| *on.name == *pool.network.name));
        let hosts: Vec<_> = hosts.filter(|host| !found.has_error_at(host.address.span)).collect();
        // A server among the load balancer's addresses is one of the platform's services.
        let servers = survey.claims.servers_in(*pool.range).iter().filter(|server| {
            pool.kind != PoolKind::LoadBalancer
                && survey.claims.hosts_at(*server.address).is_empty()
        });
        let mut places: Vec<_> = hosts.iter().map(|h| (h.address.span, holder_label(h))).collect();
        places.extend(servers.map(|server| (server.address.span, server.what.to_owned())));
        match hosts.as_slice() {
            [] if places.is_empty() => {}
            [host]
                if places.len() == 1
                    && pool.written
                    && !matches!(host.holder, Holder::DefaultGateway | Holder::Gateway) =>
            {
                found.add(
                    ADDRESS_IN_POOL
                        .at(host.address.span, format!("{} is inside {}", host.what, pool.what()))
                        .related(pool.range.span, pool.what())
                        .note(note)
                        .help(readdress(survey, host, &pool.network)),
                );
            }
            _ => {
                let held = counted(places.len(), "fixed address");
                let message = format!("{} holds {held}", described(pool));
                let finding = with_related(ADDRESS_IN_POOL.at(pool.range.span, message), places);
                found.add(finding.note(note).help(move_help(survey, pool)));
            }
        }
    }
}

const MISSING_DHCP_POOL: Rule = Rule {
    name: "missing-dhcp-pool",
    severity: Error,
    explanation: "A tenant is on a network that has no DHCP pool.

Its nodes come and go, so they take their addresses from one. With your own router, write its pool
here, so that the tenant's VIP is kept out of it. With `provider: harvester` the nodes need none, and
the provider's load balancer needs one on Harvester's management network.",
    bad: "networks:
  k8s: { vlan: 40, subnet: 10.0.40.0/24 }
tenants:
  dev: { network: k8s }",
    good: "networks:
  k8s: { vlan: 40, subnet: 10.0.40.0/24, dhcp: 10.0.40.100-10.0.40.199 }
tenants:
  dev: { network: k8s }",
};

const VM_WITHOUT_ADDRESS: Rule = Rule {
    name: "vm-without-address",
    severity: Warning,
    explanation: "A VM uses DHCP on a network where the lab's router has no pool.

It boots, and has no address there until somebody sets one at its console.",
    bad: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }
harvester:
  vms:
    web:
      nics: [{ network: lan }]",
    good: "router: { machine: gateway, uplink: { nic: eth0 }, trunk: eth1 }
harvester:
  vms:
    web:
      nics: [{ network: lan, address: 10.0.0.50 }]",
};

fn missing_pools(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let leases = leases(lab);
    let lacks_pool = |on: &Item<Network>| on.dhcp.is_none() && survey.subnets.is_sound(on);
    for network in lab.networks.iter().filter(|network| lacks_pool(network)) {
        let Some(leases) = leases.get(network.name.as_str()) else { continue };
        let Some(tenant) = leases.tenants.first() else { continue };
        let needed = leases.steady + leases.upgrade;
        let help = pool_help(survey, network, needed);
        found.add(
            MISSING_DHCP_POOL
                .at(network.name.span, format!("`{}` has no DHCP pool", network.name))
                .related(tenant.network.span, format!("tenant `{}` is on it", tenant.name))
                .note("the tenant's nodes would get no address")
                .help(help),
        );
    }
    // A router of the user's own may have a pool that the file does not mention.
    if let Some(harvester) = lab.harvester.as_ref().filter(|_| lab.router.is_some())
        && let Some(tenant) = lab.tenants.iter().find(|it| *it.provider == Provider::Harvester)
        && lacks_pool(&harvester.network)
    {
        let network = &harvester.network;
        let needed = leases.get(network.name.as_str()).map_or(1, |leases| leases.steady);
        found.add(
            MISSING_DHCP_POOL
                .at(network.name.span, format!("`{}` has no DHCP pool", network.name))
                .related(tenant.provider.span, "this makes a load balancer there")
                .note("the tenant would wait for its load balancer's address")
                .help(pool_help(survey, network, needed)),
        );
    }
    let nics = survey.vms().iter().flat_map(|vm| vm.nics.iter().map(move |nic| (vm, nic)));
    for (vm, nic) in nics.filter(|(_, nic)| lab.router.is_some() && nic.address.is_none()) {
        let network = &nic.network;
        if lacks_pool(network) && !found.has_error_at(network.name.span) {
            let help = match survey.offer_address(network, *network.gateway) {
                Some(free) => format!("set `address: {free}`, or give the network a `dhcp` pool"),
                None if survey.claims.pools_on(network).next().is_some() => {
                    "give it an `address`, and leave that out of the `range` on this network".into()
                }
                None => no_run(network, 1),
            };
            let message = format!("VM `{}` gets no address on `{}`", vm.name, network.name);
            let finding = VM_WITHOUT_ADDRESS.at(network.span, message);
            let finding = finding.related(network.name.span, "this has no `dhcp` pool");
            found.add(finding.note("it would boot and be out of reach").help(help));
        }
    }
}

fn pool_help(survey: &Survey, network: &Item<Network>, needed: u64) -> String {
    match survey.offer_range(network, PoolKind::Dhcp, None, needed) {
        Some(range) => format!("set `dhcp: {range}`"),
        None => no_run(network, needed),
    }
}

pub(super) const POOL_TOO_SMALL: Rule = Rule {
    name: "pool-too-small",
    severity: Error,
    explanation: "A range has fewer addresses than are taken from it.

A DHCP pool serves every tenant node and every VM without an address. The storage network needs four
for each Harvester node, and more than that lets several images be imported at once. The nodes of
`provider: harvester` take theirs from the longest run outside the DHCP pool.",
    bad: "harvester:
  storageNetwork: { network: guests, range: 10.0.20.200-10.0.20.207 }",
    good: "harvester:
  storageNetwork: { network: guests, range: 10.0.20.200-10.0.20.250 }",
};

pub(super) const NO_ROOM_TO_UPGRADE: Rule = Rule {
    name: "no-room-to-upgrade",
    severity: Warning,
    explanation: "A DHCP pool serves its tenants only until they are upgraded.

Cluster API makes a new node before it removes an old one, in each pool of nodes. Without an address
for it the upgrade waits for ever.",
    bad: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.104 } # for three nodes and two VMs",
    good: "networks:
  guests: { dhcp: 10.0.20.100-10.0.20.199 }",
};

fn small_pools(survey: &Survey, found: &mut Findings) {
    let leases = leases(survey.lab);
    for pool in open(survey, found).into_iter().filter(|pool| pool.range.count() < pool.needed) {
        let has = format!("{} has {}", described(pool), counted(pool.range.count(), "address"));
        let short =
            |needed| POOL_TOO_SMALL.at(pool.range.span, format!("{has} and needs {needed}"));
        let finding = match (pool.kind, leases.get(pool.network.name.as_str())) {
            (PoolKind::Dhcp, Some(leases)) => {
                let finding = if pool.range.count() < leases.steady {
                    short(leases.steady).note("some tenant nodes or VMs would get no address")
                } else {
                    let message = format!("{has} and needs {} during upgrades", pool.needed);
                    let note =
                        "a rolling upgrade makes each new node before it removes the old one";
                    NO_ROOM_TO_UPGRADE.at(pool.range.span, message).note(note)
                };
                with_related(
                    finding,
                    leases.tenants.iter().map(|t| (t.network.span, "this tenant uses it")),
                )
            }
            _ => short(pool.needed).note("Harvester refuses fewer than four for each node"),
        };
        found.add(finding.help(move_help(survey, pool)));
    }
}

const NETWORK_FULL: Rule = Rule {
    name: "network-full",
    severity: Error,
    explanation: "A network has no room for the addresses that Seedbed allocates on it.

Those are a VIP for each tenant that names none, and on the boot network an address for each machine
that lives elsewhere. They are kept out of every pool.",
    bad: "networks:
  guests: { subnet: 10.0.20.0/24, dhcp: 10.0.20.2-10.0.20.254 }",
    good: "networks:
  guests: { subnet: 10.0.20.0/24, dhcp: 10.0.20.2-10.0.20.199 }",
};

fn full_networks(survey: &Survey, found: &mut Findings) {
    let lab = survey.lab;
    let balancer = lab.platform.iter().flat_map(|platform| &platform.load_balancer);
    let storage = lab.harvester.iter().flat_map(|harvester| &harvester.storage_network);
    let balancer = balancer.filter(|it| it.addresses().is_none()).map(|it| &it.network);
    for network in
        balancer.chain(storage.filter(|it| it.addresses().is_none()).map(|it| &it.network))
    {
        if let Some(dhcp) = network.dhcp.filter(|dhcp| !found.has_error_at(dhcp.span))
            && survey.subnets.is_sound(network)
        {
            let message = format!("the DHCP pool of `{}` leaves no address for this", network.name);
            let finding = NETWORK_FULL.at(network.span, message).related(dhcp.span, "the pool");
            found.add(finding.note("it would have nothing to hand out").help("shrink the pool"));
        }
    }
    for network in lab.networks.iter().filter(|network| survey.subnets.is_sound(network)) {
        let wanted = survey.to_allocate(network);
        let pools = || survey.claims.pools_on(network);
        if wanted == 0 || pools().any(|pool| found.has_error_at(pool.range.span)) {
            continue;
        }
        let free: u64 = survey.free_runs(network, |_| true).iter().map(|run| run.count()).sum();
        if free < wanted {
            let free = counted(free, "free address");
            let message = format!("`{}` has {free}, and Seedbed allocates {wanted}", network.name);
            let (span, help) = match pools().max_by_key(|pool| pool.range.count()) {
                Some(pool) => (pool.range.span, move_help(survey, pool)),
                None => (network.subnet.span, no_run(network, wanted)),
            };
            let note =
                "a tenant's VIP, and the address that a machine boots at, are outside the pools";
            found.add(NETWORK_FULL.at(span, message).note(note).help(help));
        }
    }
}
