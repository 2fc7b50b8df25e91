//! Installing over an earlier install.
//!
//! Nothing is forgotten until the machine has really booted from us, so a reinstall that stops
//! short of that leaves the lab as it was.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use futures::future::join_all;
use seedbed_model::{Built, HarvesterFacts, Item, Machine, Member, PhysicalNode, System};
use seedbed_plan::Cluster;

use crate::Site;
use crate::built::{self, CLUSTERS, cluster_of};

impl Site {
    /// Refuses what no taking out of a node can make safe.
    pub async fn may_reinstall(&self, machine: &str) -> Result<()> {
        let nodes = self.lab.physical_nodes();
        let Some(node) = nodes.iter().find(|node| node.machine.name.as_str() == machine) else {
            return Ok(());
        };
        let is_first = self.lab.first_node().is_some_and(|first| first.address == node.address);
        let founds = self.is_rebuilt(
            Cluster::Platform,
            &self.members(Cluster::Platform),
            &[machine.to_owned()].into(),
        );
        ensure!(
            !(is_first && founds && self.lab.boot.seed.is_some()) || self.seed().is_some(),
            "reinstalling {machine} founds the platform anew, and its seed has left; remove `boot.seed` from lab.yaml first"
        );
        let is_recorded = self.lock().install_on(node.machine).is_some();
        if !is_recorded && !self.runs(node).await {
            return Ok(());
        }
        // Wiping a member would cost the seed its quorum, and the node would found a second etcd.
        ensure!(
            node.system != System::Talos || self.seed().is_none(),
            "{machine} shares etcd with the seed; let `seedbed up` finish `seed/retire` first"
        );
        let others =
            nodes.iter().filter(|it| it.system == node.system && it.address != node.address);
        ensure!(
            is_recorded || !join_all(others.map(|it| self.runs(it))).await.contains(&true),
            "{machine} is in a cluster that lab.lock knows nothing of; run `seedbed up` without --reinstall first"
        );
        Ok(())
    }

    /// Whether installing these machines leaves no node to carry the cluster on.
    pub(crate) fn is_rebuilt(
        &self,
        cluster: Cluster,
        members: &BTreeMap<String, Member>,
        machines: &BTreeSet<String>,
    ) -> bool {
        let wanted = built::nodes(&self.lab, cluster);
        let is_replaced = |name: &str, member: &Member| {
            let next = wanted.iter().find(|node| node.name == name).and_then(|node| node.machine);
            let mut own =
                member.machine.as_deref().into_iter().chain(next.map(|it| it.name.as_str()));
            // A VM goes with the Harvester that it runs on.
            own.any(|machine| machines.contains(machine))
                || (cluster == Cluster::Platform
                    && member.machine.is_none()
                    && self.is_rebuilt(
                        Cluster::Harvester,
                        &self.members(Cluster::Harvester),
                        machines,
                    ))
        };
        // Talos workers hold none of their cluster's state.
        let mut holders = members.iter().filter(|(_, member)| !member.worker).peekable();
        holders.peek().is_some() && holders.all(|(name, member)| is_replaced(name, member))
    }

    /// The disk that holds Talos now, if the lab file has since chosen another. It is wiped too.
    pub fn former_disk(&self, node: &PhysicalNode<'_>) -> Option<String> {
        self.former_talos_disk(node.machine).filter(|_| node.system == System::Talos)
    }

    pub(crate) fn former_talos_disk(&self, machine: &Item<Machine>) -> Option<String> {
        let lock = self.lock();
        let install = lock.install_on(machine).filter(|install| install.system == System::Talos)?;
        install.disk.clone().filter(|disk| disk != machine.system_disk.path.as_str())
    }

    /// Has a machine installed whatever is on it.
    pub fn reinstall(&mut self, machine: &str) {
        self.consent(machine);
        self.replaced.insert(machine.to_owned());
        for cluster in CLUSTERS {
            if self.is_rebuilt(cluster, &self.members(cluster), &self.replaced)
                && let Some(built) = self.lock_mut().clusters.get_mut(&cluster.to_string())
            {
                built.joins = false;
                built.restoring.clear();
            }
        }
    }

    /// Forgets the old install, and all that is lost with it.
    pub(crate) fn forget_install(&self, node: &PhysicalNode<'_>) -> Result<()> {
        let lock = self.lock().clone();
        let old = lock.install_on(node.machine);
        // A node that moves to a new machine leaves an install behind on the old one.
        let Some(system) = old.map(|old| old.system).or_else(|| {
            let members = self.members(cluster_of(node.system)?);
            members.contains_key(node.name.as_str()).then_some(node.system)
        }) else {
            return Ok(());
        };
        let Some(cluster) = cluster_of(system) else {
            return self.record(|lock| {
                lock.installs.retain(|_, install| Some(&*install) != old);
                lock.router = None;
            });
        };
        let is_own = |name: &str, member: &Member| {
            name == node.name.as_str()
                || member.machine.as_deref() == Some(node.machine.name.as_str())
        };
        let mut members = self.members(cluster);
        let ends_cluster = self.replaced.contains(node.machine.name.as_str())
            && !self.built(cluster).joins
            && members.iter().any(|(name, it)| is_own(name, it) && !it.worker);
        // All of the old cluster goes at once, so that a slower machine does not end the new one.
        members.retain(|name, member| !is_own(name, member) && (member.worker || !ends_cluster));
        self.record(|lock| {
            lock.installs.retain(|_, install| Some(&*install) != old);
            let built = lock.clusters.entry(cluster.to_string()).or_default();
            if ends_cluster {
                *built = Built::default();
            }
            built.nodes = members;
            match cluster {
                _ if !ends_cluster => {}
                Cluster::Platform => _ = lock.bootstraps.remove(&cluster.to_string()),
                Cluster::Harvester => lock.harvester = HarvesterFacts::default(),
            }
        })
    }
}
