//! Installing over an earlier install.
//!
//! Nothing is forgotten until the machine has really booted from us, so a reinstall that stops
//! short of that leaves the lab as it was.

use anyhow::{Result, ensure};
use futures::future::join_all;
use seedbed_model::{HarvesterFacts, Item, Machine, PhysicalNode, Role, System};
use seedbed_plan::Cluster;

use crate::Site;

impl Site {
    /// Refuses a machine that shares a cluster with others. It would have to be drained and taken
    /// out first, and if all were reinstalled, the first could join the last one's old cluster.
    pub async fn may_reinstall(&self, machine: &str) -> Result<()> {
        let first = self.lab.boot.seed.as_ref().and_then(|_| self.lab.first_node());
        ensure!(
            first.is_none_or(|first| first.machine.name.as_str() != machine)
                || self.seed().is_some(),
            "reinstalling {machine} founds the platform anew, and its seed has left; remove `boot.seed` from lab.yaml first"
        );
        let nodes = self.lab.physical_nodes();
        let memberships = join_all(nodes.iter().map(async |node| {
            let recorded = self.lock().install_on(node.machine).map(|install| install.system);
            let system = match recorded {
                Some(system) => system,
                None => self.runs(node).await.then_some(node.system)?,
            };
            (!self.is_worker(node)).then_some((node.machine.name.as_str(), system))
        }));
        let members: Vec<_> = memberships.await.into_iter().flatten().collect();
        let own = members.iter().find(|(name, _)| *name == machine).map(|(_, system)| *system);
        let fellows =
            members.iter().filter(|(name, system)| *name != machine && Some(*system) == own);
        let mut fellows: Vec<_> = fellows.map(|(name, _)| *name).collect();
        // These are members of the platform's etcd, and live on Harvester.
        if matches!(own, Some(System::Talos | System::Harvester)) {
            fellows.extend(self.control_plane_vms());
        }
        // Wiping a member would cost the seed its quorum, and the node would found a second etcd.
        ensure!(
            own != Some(System::Talos) || self.seed().is_none(),
            "{machine} shares etcd with the seed; let `seedbed up` finish `seed/retire` first"
        );
        ensure!(
            fellows.is_empty(),
            "{machine} is in a cluster with {}, and Seedbed cannot take a node out of a cluster; remove \
             the node by hand, switch it off, and delete it from `installs` in lab.lock",
            fellows.join(", ")
        );
        Ok(())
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
    }

    /// Forgets the old install, and all that is lost with it.
    pub(crate) fn forget_install(&self, node: &PhysicalNode<'_>) -> Result<()> {
        let Some(old) = self.lock().install_on(node.machine).cloned() else { return Ok(()) };
        self.record(|lock| {
            lock.installs.retain(|_, install| *install != old);
            match old.system {
                System::Talos if self.is_worker(node) => {}
                System::Talos => _ = lock.bootstraps.remove(&Cluster::Platform.to_string()),
                System::Vyos => lock.router = None,
                System::Harvester => lock.harvester = HarvesterFacts::default(),
            }
        })
    }

    /// None before Harvester has the images that they are made from.
    fn control_plane_vms(&self) -> impl Iterator<Item = &str> {
        let may_exist = !self.lock().harvester.images.is_empty();
        let nodes = self.lab.platform.iter().flat_map(|platform| platform.nodes.iter());
        let vms = nodes.filter(move |node| may_exist && node.host.machine().is_none());
        vms.filter(|node| *node.role != Role::Worker).map(|node| node.name.as_str())
    }

    /// Talos workers hold none of their cluster's state.
    fn is_worker(&self, node: &PhysicalNode<'_>) -> bool {
        let entry = self
            .lab
            .platform
            .as_ref()
            .and_then(|platform| platform.nodes.named(node.name.as_str()));
        node.system == System::Talos && entry.is_some_and(|entry| *entry.role == Role::Worker)
    }
}
