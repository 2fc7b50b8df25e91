//! The count that `check` makes, as figures to show.

use std::collections::HashSet;

use seedbed_model::{Harvester, Lab};
use serde::Serialize;

use super::{Guest, Load, Resource, exceeds_pod_limit, guests};

/// What the machines have, and how much of Harvester's share of it the lab asks for.
pub fn capacity(lab: &Lab) -> Capacity {
    let machines = lab.machines.iter().map(|machine| Hardware {
        name: machine.name.to_string(),
        cpu: *machine.cpu,
        memory: machine.memory.to_string(),
        disks: machine.disks.iter().map(|disk| format!("{} {}", disk.name, *disk.size)).collect(),
    });
    let guests = guests(lab);
    let harvester = lab.harvester.as_ref().filter(|cluster| !exceeds_pod_limit(cluster, &guests));
    Capacity {
        machines: machines.collect(),
        nodes: harvester.map(|cluster| nodes(cluster, &guests)).unwrap_or_default(),
        guests: guests.iter().map(consumer).collect(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Capacity {
    pub machines: Vec<Hardware>,
    /// Harvester's nodes, under one placement that its schedulers could choose.
    pub nodes: Vec<NodeUsage>,
    pub guests: Vec<Consumer>,
}

/// A machine, as the lab file has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Hardware {
    pub name: String,
    pub cpu: u32,
    pub memory: String,
    pub disks: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeUsage {
    pub name: String,
    pub cpu: Usage,
    pub memory: Usage,
    pub storage: Usage,
    /// Whether the other nodes have room for all that can move.
    pub dispensable: bool,
}

/// In thousandths of a core, or in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Usage {
    pub requested: u64,
    /// What the node leaves for VMs and volumes.
    pub room: u64,
    /// Rounded up, so that only what does not fit is above 100.
    pub percent: u64,
    /// Both amounts, for people.
    pub text: String,
}

/// One VM or a pool of them, with the sizes of each as the lab file has them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Consumer {
    pub what: String,
    pub count: u16,
    pub running: bool,
    pub cpu: u32,
    pub memory: String,
    pub disks: Vec<String>,
}

fn nodes(harvester: &Harvester, guests: &[Guest]) -> Vec<NodeUsage> {
    let loads = Resource::ALL.map(|resource| Load::of(resource, harvester, guests));
    let shares = loads.each_ref().map(|load| load.placement.shares());
    let needed: HashSet<_> = loads.iter().flat_map(|load| load.placement.indispensable()).collect();
    let nodes = harvester.nodes.iter().enumerate().map(|(index, node)| {
        let [cpu, memory, storage] = std::array::from_fn(|kind| {
            usage(loads[kind].resource, shares[kind][index], loads[kind].placement.room[index])
        });
        let dispensable = harvester.nodes.len() > 1 && !needed.contains(&index);
        NodeUsage { name: node.machine.name.to_string(), cpu, memory, storage, dispensable }
    });
    nodes.collect()
}

fn usage(resource: Resource, requested: u64, room: u64) -> Usage {
    let asked = resource.show(requested);
    Usage {
        requested,
        room,
        percent: requested.saturating_mul(100).div_ceil(room.max(1)),
        text: format!("{} of {}", asked.trim_end_matches(" cores"), resource.show(room)),
    }
}

fn consumer(guest: &Guest) -> Consumer {
    Consumer {
        what: guest.what.clone(),
        count: guest.count,
        running: guest.running,
        cpu: *guest.cpu,
        memory: guest.memory.to_string(),
        disks: guest.disks.iter().map(|(size, _)| size.to_string()).collect(),
    }
}
