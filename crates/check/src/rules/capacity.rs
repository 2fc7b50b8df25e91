//! Whether the lab's VMs and volumes fit on Harvester, with every node up and with one lost.

use seedbed_model::{At, Harvester, Size};
use seedbed_source::Severity::{Error, Warning};
use seedbed_source::{Diagnostic, Rule};

use super::disks::DISK_TOO_SMALL;
use super::machines::BELOW_HARVESTER_MINIMUM;
use super::{Check, Findings, with_related};
use crate::capacity::{self, Demand, Guest, Load, PODS_PER_NODE, Resource, Source};
use crate::survey::Survey;
use crate::words::{about, counted};

pub(super) const CHECKS: &[Check] = &[Check {
    rules: &[
        TOO_LARGE_FOR_A_NODE,
        HALTED_VM_TOO_LARGE,
        OVER_CAPACITY,
        NO_SPARE_CAPACITY,
        MEMORY_OVERCOMMITTED,
        MORE_CPUS_THAN_HOST,
    ],
    find: capacity,
}];

const GIB: u64 = 1 << 30;

const TOO_LARGE_FOR_A_NODE: Rule = Rule {
    name: "too-large-for-a-node",
    severity: Error,
    explanation: "A VM or a volume does not fit on the nodes that could hold it, even when they are empty.

A VM runs on one node, and a VM with a card on that card's node, where its memory is not overcommitted.
Each replica of a volume takes its full size on one node. `over-capacity` says what a node has to give.",
    bad: "harvester:
  vms:
    db: { memory: 96Gi } # on nodes of 64Gi",
    good: "harvester:
  vms:
    db: { memory: 48Gi }",
};

const HALTED_VM_TOO_LARGE: Rule = Rule {
    name: "halted-vm-too-large",
    severity: Warning,
    explanation: "A VM that is not running is too large ever to start.

A halted VM takes no memory or CPU, so the lab works until somebody starts it.",
    bad: "harvester:
  vms:
    db: { running: false, memory: 96Gi } # on nodes of 64Gi",
    good: "harvester:
  vms:
    db: { running: false, memory: 48Gi }",
};

const OVER_CAPACITY: Rule = Rule {
    name: "over-capacity",
    severity: Error,
    explanation: "The lab's VMs or volumes cannot all be placed, with every node up.

A VM reserves a tenth of its processors, two thirds of its memory, and about 450Mi for KubeVirt. A node
keeps about 7Gi, 4 cores and 12% of its CPU for Harvester, and runs 200 pods at most. Storage is not
overcommitted: each replica takes its full size, and a system disk first gives up 173Gi. Images are
not counted, since their sizes are not known.",
    bad: "tenants:
  dev:
    workers: { count: 4, cpu: 4, memory: 8Gi, disk: 200Gi } # on disks of 1TB",
    good: "tenants:
  dev:
    workers: { count: 4, cpu: 4, memory: 8Gi, disk: 100Gi }",
};

const NO_SPARE_CAPACITY: Rule = Rule {
    name: "no-spare-capacity",
    severity: Warning,
    explanation: "Everything fits only while every Harvester node is up.

When one fails, some of its VMs stay down or some replicas are not rebuilt. An upgrade empties each
node in turn, so it needs the same room.",
    bad: "tenants:
  dev:
    workers: { count: 3, cpu: 4, memory: 48Gi, disk: 40Gi } # on three nodes of 64Gi",
    good: "tenants:
  dev:
    workers: { count: 3, cpu: 4, memory: 32Gi, disk: 40Gi }",
};

const MEMORY_OVERCOMMITTED: Rule = Rule {
    name: "memory-overcommitted",
    severity: Warning,
    explanation: "The running VMs are promised more memory than the nodes have.

Harvester starts them, since it reserves only two thirds. Guests fill their memory with caches over
time, and the kernel then kills one of them.",
    bad: "harvester:
  nodes: { hv-2: null, hv-3: null } # leaves one node of 64Gi
  storageClasses: null
  vms:
    db: { memory: 48Gi }
allow: [single-control-plane]",
    good: "harvester:
  nodes: { hv-2: null, hv-3: null }
  storageClasses: null
  vms:
    db: { memory: 32Gi }
allow: [single-control-plane]",
};

const MORE_CPUS_THAN_HOST: Rule = Rule {
    name: "more-cpus-than-host",
    severity: Warning,
    explanation: "A VM has more processors than any node that it can run on.

It starts, and is slower than with fewer, because its processors wait for each other.",
    bad: "harvester:
  vms:
    db: { cpu: 32 } # on nodes of 16",
    good: "harvester:
  vms:
    db: { cpu: 16 }",
};

fn capacity(Survey { lab, .. }: &Survey, found: &mut Findings) {
    let Some(harvester) = &lab.harvester else { return };
    let mut guests = capacity::guests(lab);
    if capacity::exceeds_pod_limit(harvester, &guests) {
        return found.add(too_many(harvester, &guests));
    }
    for resource in Resource::ALL {
        // Against a node whose size is already in question, every VM would be too large.
        let sizes = harvester.nodes.iter().map(|node| resource.room(&node.machine).span);
        let doubted = match resource {
            Resource::Storage => found.has(&DISK_TOO_SMALL),
            _ => found.has(&BELOW_HARVESTER_MINIMUM),
        };
        if !doubted && !sizes.into_iter().any(|span| found.has_error_at(span)) {
            judge(harvester, Load::of(resource, harvester, &guests), found);
        }
        if resource == Resource::Cpu {
            more_cpus_than_host(harvester, &guests, found);
            // KubeVirt's overhead grows with the processors, so these would fail on memory too.
            guests.retain(|guest| !found.has_error_at(guest.cpu.span));
        }
    }
}

fn too_many(harvester: &At<Harvester>, guests: &[Guest]) -> Diagnostic {
    let most = guests.iter().max_by_key(|guest| guest.count).filter(|guest| guest.count > 1);
    let (vms, nodes) = (capacity::running(guests), counted(harvester.nodes.len(), "node"));
    OVER_CAPACITY
        .at(
            most.map_or(harvester.span, |guest| guest.span),
            format!("{vms} VMs are too many for {nodes}"),
        )
        .note(format!("a node runs {PODS_PER_NODE} pods at most, and each VM is one"))
        .help("run fewer, larger VMs, or add nodes")
}

fn judge(harvester: &Harvester, mut load: Load, found: &mut Findings) {
    // Each costs a placement of the whole lab. There is more than one only where disk tags differ.
    const LOSSES_TRIED: usize = 8;
    if too_large(harvester, &mut load, found) {
        return;
    }
    if !load.placement.fits(None) {
        return found.add(over_capacity(harvester, &mut load));
    }
    let losses = load.placement.peers().into_iter().take(LOSSES_TRIED).map(|peers| peers[0]);
    if let Some(lost) = losses.into_iter().find(|lost| !load.placement.fits(Some(*lost))) {
        let (machine, noun) = (&harvester.nodes[lost].machine, load.resource.noun());
        let note = match load.resource {
            Resource::Storage => "some replicas could not be rebuilt until it is back",
            _ => "some VMs would stay down until it is back, and an upgrade could not empty it",
        };
        let message = format!("without `{}`, the other nodes lack the {noun}", machine.name);
        found.add(
            NO_SPARE_CAPACITY
                .at(load.resource.room(machine).span, message)
                .related(machine.span, "if this node is lost")
                .note(note)
                .help(format!("add a node, or {noun} to the others, or ask for less")),
        );
    } else if load.resource == Resource::Memory {
        overcommitted(harvester, &load, found);
    }
}

/// Reports what no empty node could hold, and says whether any of it is meant to run.
fn too_large(harvester: &Harvester, load: &mut Load, found: &mut Findings) -> bool {
    let (resource, ranked) = (load.resource, load.placement.ranked());
    // The last copy gets the least roomy of the nodes that are needed.
    let demands = load.placement.demands.iter().copied().enumerate();
    let misfits: Vec<_> = demands
        .map(|(index, demand)| (index, demand, ranked[demand.among][demand.copies - 1]))
        .filter(|(_, demand, node)| demand.size > load.placement.room[*node])
        .collect();
    let wanted = misfits.iter().filter(|(_, demand, _)| demand.count > 0).count();
    for (index, demand, node) in misfits {
        let Source { guest, span, written: value } = load.sources[index];
        let (machine, room) = (&harvester.nodes[node].machine, load.placement.room[node]);
        let (rule, note) = match resource {
            Resource::Storage => (TOO_LARGE_FOR_A_NODE, "a replica of it would never be placed"),
            _ if guest.running => (TOO_LARGE_FOR_A_NODE, "it would never be scheduled"),
            _ => (HALTED_VM_TOO_LARGE, "it could never be started"),
        };
        let (share, noun) = (resource.show(demand.size), resource.noun());
        let message = match demand.copies {
            1 => format!("{} reserves {share} of {noun} on one node", guest.what),
            copies => {
                format!("{} reserves {share} of {noun} on each of {copies} nodes", guest.what)
            }
        };
        let most = largest(resource, guest, value, room);
        // Only for a lone misfit can a size be found with which the whole lab fits.
        let fitting = most.filter(|_| wanted == 1 && demand.count > 0);
        let help = match (fitting.and_then(|most| shrunk(load, index, most)), most) {
            (Some(size), _) => format!("use `{}` or less", written(resource, size)),
            (None, Some(most)) => {
                format!("an empty node holds {} at most", written(resource, most))
            }
            (None, None) => format!("give the nodes more {noun}"),
        };
        let label = format!("`{}` has {} for VMs", machine.name, resource.show(room));
        let finding = rule.at(span, message).related(resource.room(machine).span, label);
        found.add(finding.note(note).help(help));
    }
    wanted > 0
}

fn over_capacity(harvester: &Harvester, load: &mut Load) -> Diagnostic {
    let (resource, placement) = (load.resource, &load.placement);
    let asked: u128 = placement.demands.iter().map(Demand::total).sum();
    let room: u128 = placement.room.iter().copied().map(u128::from).sum();
    let (asked_text, room_text) = (resource.show(asked), resource.show(room));
    let what = if resource == Resource::Storage { "volumes, with their replicas," } else { "VMs" };
    let message = if asked > room {
        format!(
            "the {what} need {asked_text} of {}, and Harvester has {room_text}",
            resource.noun()
        )
    } else {
        format!("the {what} cannot be divided among the nodes' {}", resource.noun())
    };
    let biggest =
        (0..placement.demands.len()).max_by_key(|&index| placement.demands[index].total());
    let biggest = biggest.unwrap_or_default();
    let nodes =
        harvester.nodes.iter().map(|node| (&node.machine.name, resource.room(&node.machine)));
    let smallest = nodes
        .min_by_key(|(_, room)| **room)
        .map(|(name, room)| (room.span, format!("`{name}` has {} for VMs", resource.show(*room))));
    let more = format!("add {} or nodes", resource.noun());
    let help = match shrunk(load, biggest, load.sources[biggest].written) {
        Some(size) => {
            format!("use `{}` here, the largest share, or {more}", written(resource, size))
        }
        None => format!("ask for less, starting with this, the largest share, or {more}"),
    };
    with_related(OVER_CAPACITY.at(load.sources[biggest].span, message), smallest)
        .note(match resource {
            Resource::Storage => {
                "some replicas would never be placed; each needs a node of its own"
            }
            _ => "some VMs would never be scheduled; each has to fit on one node",
        })
        .help(help)
}

/// A value of `from` or less for one demand with which everything fits, if a useful one exists.
fn shrunk(load: &mut Load, index: usize, from: u64) -> Option<u64> {
    let (resource, source) = (load.resource, &load.sources[index]);
    let least = match resource {
        Resource::Cpu => 1,
        Resource::Memory => 2 * GIB,
        Resource::Storage => 10 * GIB,
    };
    let sizes = [32, 28, 24, 20, 16, 12, 8, 4, 2, 1].map(|share| from * share / 32);
    let sizes = sizes.map(|size| size - size % step(resource));
    let first = sizes.partition_point(|&size| {
        load.placement.demands[index].size = resource.request(source.guest, size);
        !load.placement.fits(None)
    });
    sizes.get(first).copied().filter(|size| *size >= least)
}

/// The most, in whole steps up to `limit`, that can be written and still fit in `room`.
fn largest(resource: Resource, guest: &Guest, limit: u64, room: u64) -> Option<u64> {
    let (mut fits, mut too_much) = (0, limit.div_ceil(step(resource)));
    while too_much - fits > 1 {
        let middle = fits.midpoint(too_much);
        if resource.request(guest, middle * step(resource)) <= room {
            fits = middle;
        } else {
            too_much = middle;
        }
    }
    (fits > 0).then(|| fits * step(resource))
}

fn step(resource: Resource) -> u64 {
    if resource == Resource::Cpu { 1 } else { GIB }
}

fn written(resource: Resource, value: u64) -> String {
    if resource == Resource::Cpu { value.to_string() } else { Size::from_bytes(value).to_string() }
}

fn overcommitted(harvester: &Harvester, load: &Load, found: &mut Findings) {
    let demands = load.placement.demands.iter().zip(&load.sources);
    let shares = demands.map(|(demand, source)| {
        (u128::from(source.written) * u128::from(demand.count), source.span)
    });
    let promised: u128 = shares.clone().map(|(share, _)| share).sum();
    let room: u128 = load.placement.room.iter().copied().map(u128::from).sum();
    if let Some((_, span)) = shares.max().filter(|_| promised > room) {
        let (promised, nodes) = (about(promised), counted(harvester.nodes.len(), "node"));
        found.add(
            MEMORY_OVERCOMMITTED
                .at(span, format!("the VMs are promised {promised}, of {} on {nodes}", about(room)))
                .note("they all start, and one is killed when they come to use it")
                .help("give them less, starting with this, the largest share, or add memory"),
        );
    }
}

fn more_cpus_than_host(harvester: &Harvester, guests: &[Guest], found: &mut Findings) {
    let largest =
        harvester.nodes.iter().map(|node| &*node.machine).max_by_key(|machine| *machine.cpu);
    for (guest, host) in guests.iter().filter_map(|guest| Some((guest, guest.host.or(largest)?))) {
        if *guest.cpu > *host.cpu && !found.has_error_at(host.cpu.span) {
            found.add(
                MORE_CPUS_THAN_HOST
                    .at(guest.cpu.span, format!("{} has more processors than its host", guest.what))
                    .related(host.cpu.span, format!("`{}` has {}", host.name, host.cpu))
                    .note("it would be slower than with fewer")
                    .help(format!("use `{}` or fewer", host.cpu)),
            );
        }
    }
}
