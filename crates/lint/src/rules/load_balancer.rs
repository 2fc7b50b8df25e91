//! Load balancers and their address pools.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::{Rule, Severity};

use super::{Check, Findings, repeats};
use crate::cluster::Cluster;
use crate::object::{Kind, Object};
use crate::value::Value;

pub(super) const CHECKS: &[Check] =
    &[INVALID_IP_POOL_RANGE, OVERLAPPING_IP_POOLS, AMBIGUOUS_IP_POOLS, INVALID_LISTENER];

macro_rules! pool {
    ($name:literal, $range:literal $(, $selector:literal)?) => {
        concat!(
            "---\napiVersion: loadbalancer.harvesterhci.io/v1beta1\nkind: IPPool\n",
            "metadata: {name: ", $name, "}\nspec:\n  ranges: [", $range, "]\n",
            $("  selector: ", $selector, "\n",)?
        )
    };
}

const INVALID_IP_POOL_RANGE: Check = Check {
    rule: Rule {
        name: "invalid-ip-pool-range",
        severity: Severity::Error,
        explanation: "Finds a pool's start, end or gateway that is not a host of its subnet.\n\n\
            Harvester refuses the pool.",
        bad: pool!("a", "{subnet: 10.0.20.0/24, rangeStart: 10.0.20.200, rangeEnd: 10.0.20.255}"),
        good: pool!("a", "{subnet: 10.0.20.0/24, rangeStart: 10.0.20.200, rangeEnd: 10.0.20.254}"),
    },
    kinds: &[Kind::Pool],
    run: invalid_ip_pool_range,
};

fn invalid_ip_pool_range(pool: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    for range in pool.get("spec.ranges").items() {
        let Some(subnet) = range.key("subnet").parse::<Ipv4Net>() else { continue };
        let Some((first, last)) = hosts(subnet) else { continue };
        for value in ["rangeStart", "rangeEnd", "gateway"].map(|key| range.key(key)) {
            if let Some(address) = value.parse().filter(|address| !(first..=last).contains(address))
            {
                let address: Ipv4Addr = address;
                out.at(value.span, format!("{address} is not a host of {subnet}"))
                    .related(range.key("subnet").span, "the subnet")
                    .help(format!("use an address from {first} to {last}"));
            }
        }
    }
}

fn hosts(subnet: Ipv4Net) -> Option<(Ipv4Addr, Ipv4Addr)> {
    subnet.hosts().next().zip(subnet.hosts().next_back())
}

const OVERLAPPING_IP_POOLS: Check = Check {
    rule: Rule {
        name: "overlapping-ip-pools",
        severity: Severity::Error,
        explanation: "Finds two ranges, in one pool or in two, that share an address.\n\n\
            Harvester refuses the pool. A range with no start or end runs to the edge of its \
            subnet.",
        bad: concat!(
            pool!("a", "{subnet: 10.0.20.0/24}"),
            pool!("b", "{subnet: 10.0.20.0/24, rangeStart: 10.0.20.200}")
        ),
        good: concat!(
            pool!("a", "{subnet: 10.0.20.0/24, rangeEnd: 10.0.20.199}"),
            pool!("b", "{subnet: 10.0.20.0/24, rangeStart: 10.0.20.200}")
        ),
    },
    kinds: &[Kind::Pool],
    run: overlapping_ip_pools,
};

fn overlapping_ip_pools(pool: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let mut taken: Vec<_> = cluster.before(pool).flat_map(ranges).collect();
    for (range, start, end) in ranges(pool) {
        if let Some((other, from, to)) =
            taken.iter().find(|(_, from, to)| start <= *to && *from <= end)
        {
            out.at(range.span, format!("{start} to {end} overlaps another range"))
                .related(other.span, format!("{from} to {to}"))
                .help(format!("set `rangeStart` and `rangeEnd` to keep clear of {from} to {to}"));
        }
        taken.push((range, start, end));
    }
}

fn ranges(pool: &Object) -> impl Iterator<Item = (Value<'_>, Ipv4Addr, Ipv4Addr)> {
    pool.get("spec.ranges").items().filter_map(|range| {
        let (first, last) = hosts(range.key("subnet").parse()?)?;
        let edge = |key, default| {
            if range.key(key).is_filled() { range.key(key).parse() } else { Some(default) }
        };
        let (start, end) = (edge("rangeStart", first)?, edge("rangeEnd", last)?);
        // Harvester turns a reversed range round.
        Some((range, start.min(end), start.max(end)))
    })
}

const AMBIGUOUS_IP_POOLS: Check = Check {
    rule: Rule {
        name: "ambiguous-ip-pools",
        severity: Severity::Error,
        explanation: "Finds two global pools, two with one priority, or two with no priority \
            for the same scope.\n\n\
            Harvester could not choose between them, and refuses the second.",
        bad: concat!(
            pool!("a", "{subnet: 10.0.20.0/24}", "{priority: 1}"),
            pool!("b", "{subnet: 10.0.30.0/24}", "{priority: 1}")
        ),
        good: concat!(
            pool!("a", "{subnet: 10.0.20.0/24}", "{priority: 1}"),
            pool!("b", "{subnet: 10.0.30.0/24}", "{priority: 2}")
        ),
    },
    kinds: &[Kind::Pool],
    run: ambiguous_ip_pools,
};

const SCOPE: [&str; 3] = ["project", "namespace", "guestCluster"];

fn ambiguous_ip_pools(pool: &Object, cluster: &Cluster<'_>, out: &mut Findings<'_>) {
    let ours = pool.get("spec.selector");
    let priority = |selector: Value<'_>| selector.key("priority").integer_or(0);
    let priorities =
        cluster.all(Kind::Pool).iter().filter_map(|it| priority(it.get("spec.selector")));
    let free = format!("write `priority: {}`", priorities.max().unwrap_or(0).saturating_add(1));
    let scopes: Vec<_> = ours.key("scope").items().collect();
    for (index, scope) in scopes.iter().enumerate() {
        if let Some(earlier) = scopes[..index].iter().find(|earlier| meet(**earlier, *scope)) {
            out.at(scope.span, "two scopes of this pool overlap")
                .related(earlier.span, "the other")
                .help("keep only the wider one");
        }
    }
    for other in cluster.before(pool) {
        let theirs = other.get("spec.selector");
        let network =
            |selector: Value<'_>| selector.key("network").written().unwrap_or_default().to_owned();
        let same_scope = network(ours) == network(theirs)
            && theirs.key("scope").items().any(|one| scopes.iter().any(|scope| meet(one, *scope)));
        let (key, fault, help) = match (is_global(ours), is_global(theirs), priority(ours)) {
            (true, true, _) => ("scope", "is already the global pool", "narrow the scope of one"),
            (false, false, Some(0)) if priority(theirs) == Some(0) && same_scope => {
                ("scope", "has the same scope, and neither has a priority", &*free)
            }
            (false, false, Some(level @ 1..)) if priority(theirs) == Some(level) => {
                ("priority", "has the same priority", &*free)
            }
            _ => continue,
        };
        return out
            .at(ours.key(key).span, format!("pool `{}` {fault}", other.name()))
            .related(theirs.key(key).span, "here")
            .help(help);
    }
}

fn is_global(selector: Value<'_>) -> bool {
    let mut scopes = selector.key("scope").items();
    let everything = |scope: Value<'_>| SCOPE.iter().all(|key| scope.key(key).is("*"));
    scopes.next().is_some_and(everything) && scopes.next().is_none()
}

fn meet(one: Value<'_>, other: Value<'_>) -> bool {
    SCOPE.iter().all(|key| {
        let [one, other] = [one, other].map(|scope| scope.key(key).written().unwrap_or_default());
        one == other || one == "*" || other == "*"
    })
}

macro_rules! balancer {
    ($check:literal) => {
        concat!(
            "apiVersion: loadbalancer.harvesterhci.io/v1beta1\nkind: LoadBalancer\n",
            "metadata: {name: web}\nspec:
  listeners: [{name: http, port: 80, backendPort: 8080}]\n",
            "  healthCheck: {port: ",
            $check,
            "}\n",
        )
    };
}

const INVALID_LISTENER: Check = Check {
    rule: Rule {
        name: "invalid-listener",
        severity: Severity::Error,
        explanation: "Finds a VM load balancer with no listener, a repeated name or port, a \
            port out of range, or a health check that is not on a TCP backend port.\n\n\
            Harvester refuses it.",
        bad: balancer!("80"),
        good: balancer!("8080"),
    },
    kinds: &[Kind::LoadBalancer],
    run: invalid_listener,
};

fn invalid_listener(balancer: &Object, _: &Cluster<'_>, out: &mut Findings<'_>) {
    let listeners = balancer.get("spec.listeners");
    if balancer.get("spec.workloadType").is("cluster") {
        return;
    }
    if !listeners.is_filled() {
        return out
            .at(listeners.span, "a load balancer for VMs needs a listener")
            .help("add `listeners: [{name: http, port: 80, backendPort: 80}]`");
    }
    for (first, again) in
        repeats(listeners.items(), |it| Some(it.key("name").written().unwrap_or_default()))
    {
        out.at(again.key("name").span, "two listeners have one name")
            .related(first.key("name").span, "the other")
            .help("give each a `name` of its own");
    }
    for key in ["port", "backendPort"] {
        for (first, again) in
            repeats(listeners.items(), |it| Some((protocol(it), it.key(key).integer()?)))
        {
            out.at(again.key(key).span, format!("two listeners have one `{key}`"))
                .related(first.key(key).span, "the other")
                .help("remove one, or change its port");
        }
        for port in listeners.items().map(|listener| listener.key(key)) {
            if port.integer().is_some_and(|port| !(1..=65535).contains(&port)) {
                out.at(port.span, format!("{} is not a port", port.describe()))
                    .help("use 1 to 65535");
            }
        }
    }
    let checked = balancer.get("spec.healthCheck.port");
    let tcp = listeners.items().filter(|listener| protocol(*listener) == "TCP");
    let backends: Vec<_> = tcp.map(|listener| listener.key("backendPort").integer()).collect();
    if let Some(port) = checked.integer().filter(|port| *port != 0)
        && backends.iter().all(|backend| backend.is_some_and(|backend| backend != port))
    {
        let help = backends.iter().flatten().next().map(|backend| format!("use {backend}"));
        out.at(checked.span, format!("{port} is not the backend port of a TCP listener"))
            .help(help.unwrap_or_else(|| "remove `healthCheck`".to_owned()));
    }
}

fn protocol(listener: Value<'_>) -> &str {
    listener.key("protocol").written().unwrap_or("TCP")
}
