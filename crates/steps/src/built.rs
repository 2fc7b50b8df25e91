//! Keeps the lock's record of each cluster: its nodes, its releases and what is fixed for good.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use anyhow::Result;
use seedbed_model::{Built, Item, Lab, Machine, Member, Role, System};
use seedbed_plan::Cluster;

use crate::Site;

pub(crate) const CLUSTERS: [Cluster; 2] = [Cluster::Platform, Cluster::Harvester];

/// A node as the lab file has it.
pub(crate) struct Wanted<'a> {
    pub(crate) name: &'a str,
    pub(crate) address: Ipv4Addr,
    pub(crate) machine: Option<&'a Item<Machine>>,
    pub(crate) worker: bool,
}

impl Wanted<'_> {
    pub(crate) fn member(&self) -> Member {
        let machine = self.machine.map(|machine| machine.name.to_string());
        Member { address: self.address, machine, worker: self.worker, config: None }
    }
}

pub(crate) fn nodes(lab: &Lab, cluster: Cluster) -> Vec<Wanted<'_>> {
    match cluster {
        Cluster::Platform => (lab.platform.iter().flat_map(|platform| &platform.nodes))
            .map(|node| Wanted {
                name: node.name.as_str(),
                address: *node.address,
                machine: node.host.machine().map(|machine| &**machine),
                worker: *node.role == Role::Worker,
            })
            .collect(),
        Cluster::Harvester => (lab.harvester.iter().flat_map(|harvester| harvester.nodes.iter()))
            .map(|node| Wanted {
                name: node.machine.name.as_str(),
                address: *node.address,
                machine: Some(&node.machine),
                worker: false,
            })
            .collect(),
    }
}

pub(crate) fn cluster_of(system: System) -> Option<Cluster> {
    match system {
        System::Talos => Some(Cluster::Platform),
        System::Harvester => Some(Cluster::Harvester),
        System::Vyos => None,
    }
}

/// What only an upgrade changes, by its key in the cluster's section.
pub(crate) fn releases(lab: &Lab, cluster: Cluster) -> Vec<(&'static str, String)> {
    match (cluster, &lab.platform, &lab.harvester) {
        (Cluster::Platform, Some(platform), _) => {
            let names: BTreeSet<_> = platform.extensions.iter().map(|it| it.as_str()).collect();
            let names = if names.is_empty() { vec!["none"] } else { Vec::from_iter(names) };
            vec![
                ("talos", platform.talos.to_string()),
                ("extensions", names.join(", ")),
                ("kubernetes", platform.kubernetes.to_string()),
            ]
        }
        (Cluster::Harvester, _, Some(harvester)) => {
            vec![("version", harvester.version.to_string())]
        }
        _ => Vec::new(),
    }
}

/// What no running cluster can change, by its key in the cluster's section.
pub(crate) fn fixed(lab: &Lab, cluster: Cluster) -> Vec<(&'static str, String)> {
    match (cluster, &lab.platform, &lab.harvester) {
        (Cluster::Platform, Some(platform), _) => vec![
            ("podSubnet", platform.pod_subnet.to_string()),
            ("serviceSubnet", platform.service_subnet.to_string()),
        ],
        (Cluster::Harvester, _, Some(harvester)) => {
            let network = &harvester.network;
            let tag = lab.tag(network).map_or("untagged".to_owned(), |id| format!("on VLAN {id}"));
            vec![
                ("network", format!("{} by {}, {tag}", network.subnet, network.gateway)),
                ("vip", harvester.vip.to_string()),
                ("podSubnet", harvester.pod_subnet.to_string()),
                ("serviceSubnet", harvester.service_subnet.to_string()),
            ]
        }
        _ => Vec::new(),
    }
}

impl Site {
    pub(crate) fn built(&self, cluster: Cluster) -> Built {
        self.lock().clusters.get(&cluster.to_string()).cloned().unwrap_or_default()
    }

    /// The nodes on record. A lock from before there was such a record has only its installs.
    pub(crate) fn members(&self, cluster: Cluster) -> BTreeMap<String, Member> {
        let lock = self.lock();
        if let Some(built) = lock.clusters.get(&cluster.to_string()) {
            return built.nodes.clone();
        }
        let exists = |node: &&Wanted<'_>| match node.machine {
            Some(machine) => {
                lock.install_on(machine).is_some_and(|it| cluster_of(it.system) == Some(cluster))
            }
            // No VM is made before Harvester has the images.
            None => !lock.harvester.images.is_empty(),
        };
        let nodes = nodes(&self.lab, cluster);
        nodes.iter().filter(exists).map(|node| (node.name.to_owned(), node.member())).collect()
    }

    pub(crate) fn record_built(
        &self,
        cluster: Cluster,
        change: impl FnOnce(&mut Built),
    ) -> Result<()> {
        let begun = Built { nodes: self.members(cluster), ..Built::default() };
        self.record(|lock| change(lock.clusters.entry(cluster.to_string()).or_insert(begun)))
    }

    /// Notes a node that runs. The first one also settles what its cluster is.
    pub(crate) fn record_member(&self, cluster: Cluster, name: &str) -> Result<()> {
        let nodes = nodes(&self.lab, cluster);
        let Some(node) = nodes.iter().find(|node| node.name == name) else { return Ok(()) };
        self.record_built(cluster, |built| {
            let config = built.nodes.remove(name).and_then(|member| member.config);
            built.nodes.insert(name.to_owned(), Member { config, ..node.member() });
            for (settled, now) in [
                (&mut built.releases, releases(&self.lab, cluster)),
                (&mut built.fixed, fixed(&self.lab, cluster)),
            ] {
                for (key, value) in now {
                    settled.entry(key.to_owned()).or_insert(value);
                }
            }
        })
    }

    /// Notes that the cluster now runs what the lab file gives for these keys.
    pub(crate) fn record_releases(&self, cluster: Cluster, keys: &[&str]) -> Result<()> {
        let reached =
            releases(&self.lab, cluster).into_iter().filter(|(key, _)| keys.contains(key));
        self.record_built(cluster, |built| {
            built.releases.extend(reached.map(|(key, value)| (key.to_owned(), value)));
            built.upgrading.retain(|key| !keys.contains(&key.as_str()));
        })
    }

    /// Forgets a node that has left. A machine that is about to be reinstalled stays on record
    /// until it has booted from us.
    pub(crate) fn forget_member(&self, cluster: Cluster, name: &str) -> Result<()> {
        let machine = self.members(cluster).remove(name).and_then(|member| member.machine);
        let machine = machine.unwrap_or_else(|| name.to_owned());
        self.record(|lock| {
            let is_its = |it: &seedbed_model::Install| cluster_of(it.system) == Some(cluster);
            if lock.installs.get(&machine).is_some_and(is_its) && !self.replaced.contains(&machine)
            {
                lock.installs.remove(&machine);
            }
            // Longhorn's name for its disk, and its cards' objects, go with it.
            let is_another = |key: &str| key.split('/').next() != Some(&machine);
            lock.harvester.disks.retain(|key, _| is_another(key));
            lock.harvester.cards.retain(|key, _| is_another(key));
        })?;
        self.record_built(cluster, |built| {
            built.nodes.remove(name);
            built.behind.remove(name);
        })
    }
}
