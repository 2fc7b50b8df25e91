//! The loss of one of Harvester's nodes, or of all of them.

use std::collections::{HashMap, HashSet};

use seedbed_model::{Harvester, Lab, Name, Vm};

use super::Impact;
use super::Outcome::{MayStop, Stops, Survives};
use super::platform::{self, Members, quorum};
use crate::capacity::{self, Load, Resource, Tags};
use crate::survey::Claims;
use crate::words::{counted, listed};

const API: &str = "Harvester's API";
/// Harvester promotes the oldest nodes, once it has this many.
const MANAGEMENT_NODES: usize = 3;

/// What is the same whichever node is lost.
pub(super) struct Losses<'a> {
    lab: &'a Lab,
    harvester: &'a Harvester,
    members: Option<Members<'a>>,
    /// Running VMs with a card, by the machine that holds it.
    tied: HashMap<&'a Name, Vec<&'a Name>>,
    movable: u64,
    /// Tenants whose quorum can be on one node.
    fragile_tenants: Vec<&'a Name>,
    volumes: Vec<Volumes>,
    /// For each resource, the nodes that it is not enough without.
    indispensable: Vec<(Resource, HashSet<usize>)>,
}

/// The volumes of one class.
struct Volumes {
    subject: String,
    replicas: usize,
    nodes: Vec<usize>,
}

impl<'a> Losses<'a> {
    pub(super) fn of(lab: &'a Lab, harvester: &'a Harvester) -> Self {
        let guests = capacity::guests(lab);
        let mut tied = HashMap::<_, Vec<_>>::new();
        for vm in harvester.vms.iter().filter(|vm| *vm.running) {
            if let Some(device) = vm.devices.first() {
                tied.entry(&*device.machine.name).or_default().push(&*vm.name);
            }
        }
        let fragile = lab.tenants.iter().filter(|tenant| {
            let members = usize::from(*tenant.control_plane.count);
            members - members.div_ceil(harvester.nodes.len()) < quorum(members)
        });
        let resources = Resource::ALL.into_iter();
        let resources = resources.filter(|_| !capacity::exceeds_pod_limit(harvester, &guests));
        let indispensable = resources.map(|resource| {
            (resource, Load::of(resource, harvester, &guests).placement.indispensable().collect())
        });
        Self {
            lab,
            harvester,
            members: lab.platform.as_deref().map(Members::of),
            movable: capacity::running(&guests) - tied.values().flatten().count() as u64,
            tied,
            fragile_tenants: fragile.map(|tenant| &*tenant.name).collect(),
            volumes: volumes(harvester, &guests),
            indispensable: indispensable.collect(),
        }
    }

    /// `node` is a position in Harvester's list of nodes.
    pub(super) fn lose_node(&self, node: usize, impact: &mut Impact) {
        let nodes = self.harvester.nodes.len();
        if nodes == 1 {
            impact.roles.push("Harvester's only node".to_owned());
            return self.lose_all(impact);
        }
        impact.roles.push("a Harvester node".to_owned());
        let has_api = nodes >= MANAGEMENT_NODES || node > 0;
        match node {
            _ if !has_api => impact.add(Stops, API, "of two nodes, only the first runs etcd"),
            0..MANAGEMENT_NODES if nodes >= MANAGEMENT_NODES => {
                impact.add(Survives, API, "etcd keeps 2 members of 3, and needs 2");
            }
            _ => impact.add(Survives, API, "this node does not run etcd"),
        }
        let machine = &self.harvester.nodes[node].machine;
        for vm in self.tied.get(&*machine.name).into_iter().flatten() {
            impact.add(
                Stops,
                format!("VM `{vm}`"),
                "its card is in this machine, so it cannot move",
            );
        }
        let short = self.indispensable.iter().filter(|(_, nodes)| nodes.contains(&node));
        let short: Vec<_> = short.map(|(resource, _)| *resource).collect();
        if self.movable > 0 {
            let subject = "VMs that run on it";
            match short.iter().find(|resource| **resource != Resource::Storage) {
                _ if !has_api => {
                    impact.add(Stops, subject, "nothing restarts them without the API");
                }
                Some(resource) => {
                    let reason =
                        format!("the other nodes lack the {} for them all", resource.noun());
                    impact.add(MayStop, subject, reason);
                }
                None => impact.add(Survives, subject, "they restart on the other nodes"),
            }
        }
        if let Some(members) = &self.members {
            platform::lose_share_of_vms(members, nodes, impact);
        }
        if !self.fragile_tenants.is_empty() {
            let subject = format!("the API of {}", listed(&self.fragile_tenants));
            impact.add(MayStop, subject, "a quorum can be on this node, and waits for a restart");
        }
        let can_rebuild = has_api && !short.contains(&Resource::Storage);
        for volumes in self.volumes.iter().filter(|v| v.nodes.binary_search(&node).is_ok()) {
            volumes.lose_a_node(can_rebuild, impact);
        }
    }

    pub(super) fn lose_all(&self, impact: &mut Impact) {
        impact.add(Stops, API, "no node is left");
        if let Some(members) = &self.members {
            platform::lose_all_vms(members, impact);
        }
        for tenant in &self.lab.tenants {
            impact.add(Stops, format!("tenant `{}`", tenant.name), "all of its nodes are VMs");
        }
        let claims = Claims::of(self.lab);
        let servers: HashMap<_, _> = claims.servers.iter().map(|s| (*s.address, s.what)).collect();
        let duty = |vm: &Vm| vm.nics.iter().find_map(|nic| servers.get(&*nic.address?));
        for vm in self.harvester.vms.iter().filter(|vm| *vm.running) {
            let reason = duty(vm).map_or("it runs on Harvester".to_owned(), |what| {
                format!("it runs on Harvester, and is {what} of this lab")
            });
            impact.add(Stops, format!("VM `{}`", vm.name), reason);
        }
        if !self.volumes.is_empty() {
            let reason = match &self.lab.backup {
                Some(backup) => format!("if the disks are lost, restore from {}", backup.nfs),
                None => {
                    "if the disks are lost so is the data, since the lab has no `backup`".into()
                }
            };
            impact.add(Stops, "every volume", reason);
        }
    }
}

impl Volumes {
    fn lose_a_node(&self, can_rebuild: bool, impact: &mut Impact) {
        let (outcome, reason) = match (self.replicas, self.nodes.len()) {
            (_, 1) => (Stops, "the only replica is on this node".to_owned()),
            (..=1, _) => (MayStop, "the only replica can be on this node".to_owned()),
            (replicas, nodes) => {
                let then = match nodes > replicas {
                    true if can_rebuild => "Longhorn rebuilds the lost one",
                    true => "the other nodes cannot rebuild them all",
                    false => "no other node can take the lost one",
                };
                let left = counted(replicas.min(nodes) - 1, "replica");
                (Survives, format!("they keep {left} of {replicas}; {then}"))
            }
        };
        impact.add(outcome, &self.subject, reason);
    }
}

fn volumes(harvester: &Harvester, guests: &[capacity::Guest]) -> Vec<Volumes> {
    let mut named = HashMap::<&Name, Vec<String>>::new();
    for vm in &harvester.vms {
        for disk in &vm.disks {
            if let Some(class) = &disk.class {
                named.entry(&class.name).or_default().push(format!("{}-{}", vm.name, disk.name));
            }
        }
    }
    let disks = guests.iter().flat_map(|guest| &guest.disks);
    let classes: HashSet<_> = disks.map(|(_, class)| class.map(|class| &*class.name)).collect();
    let mut volumes = Vec::from_iter(classes.contains(&None).then(|| Volumes {
        subject: "volumes of the default class".to_owned(),
        replicas: harvester.replicas(None) as usize,
        nodes: (0..harvester.nodes.len()).collect(),
    }));
    let mut tags = Tags::of(harvester);
    for class in &harvester.storage_classes {
        volumes.extend(named.get(&*class.name).map(|names| Volumes {
            subject: format!("volumes of `{}` ({})", class.name, listed(names)),
            replicas: harvester.replicas(Some(class)) as usize,
            nodes: tags.nodes_for(class).to_vec(),
        }));
    }
    volumes
}
