//! Keeps two boot servers from ever answering one machine.
//!
//! Tinkerbell answers every machine that it knows, if only to refuse it, and Argo CD starts it in
//! its own time. So the lock names the machines that we boot, and they are rendered so that
//! Tinkerbell is not told of them. We answer a machine only once Tinkerbell is seen not to know
//! it, and fall silent before the lock lets it go. A kill in between leaves it with no server.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Custody, Item, Machine, PhysicalNode, Service, System};
use seedbed_plan::Cluster;
use seedbed_render::metal;
use serde_json::Value;

use super::{ADVICE, DEADLINE, HARDWARE, interfaces};
use crate::argocd::{self, Goal};
use crate::install::listens;
use crate::repository::Update;
use crate::{Cleared, Gate, Site, Standing, health, power};

const COMPOSITES: Collection<'_> =
    Collection { api_version: metal::API_VERSION, plural: "hardware", namespace: None };

/// Takes custody of every machine that is yet to be installed, before anything is rendered.
pub(crate) struct Hold<'a> {
    pub(crate) site: &'a Site,
}

impl Hold<'_> {
    fn changes(&self) -> Result<BTreeMap<String, Custody>> {
        let (site, mut changes) = (self.site, BTreeMap::new());
        for node in site.lab.physical_nodes() {
            let (name, now) = (node.machine.name.as_str(), site.custody(node.machine));
            let standing = (!site.replaced.contains(name)).then(|| site.recorded_standing(&node));
            let wanted = match (standing.transpose()?, site.is_for_tinkerbell(&node)) {
                (Some(Standing::Installed), _) => continue,
                // The probe cleared one disk, and the lab file may have named another since.
                (Some(Standing::Blank), true)
                    if now == Some(Custody::Tinkerbell) && !site.has_begun(node.machine)? =>
                {
                    Custody::Probe
                }
                (Some(Standing::Blank), true) => now.unwrap_or(Custody::Probe),
                (Some(Standing::Finishing), true) => now.unwrap_or(Custody::Workstation),
                _ => Custody::Workstation,
            };
            changes.extend((now != Some(wanted)).then(|| (name.to_owned(), wanted)));
        }
        Ok(changes)
    }
}

#[async_trait(?Send)]
impl Step for Hold<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let names: Vec<_> = self.changes()?.into_keys().collect();
        Ok(Seen::unless((!names.is_empty()).then(|| format!("{} not held", names.join(", ")))))
    }

    async fn act(&self, _: &Progress<'_>) -> Result<(), Failure> {
        let changes = self.changes()?;
        Ok(self.site.record(|lock| lock.custody.extend(changes))?)
    }

    fn advice(&self) -> String {
        "mend that until `seedbed render` succeeds".to_owned()
    }
}

/// Lets go of every machine, once all are installed. The next commit tells Tinkerbell of them.
pub(crate) struct Handover<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Handover<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let held = self.site.lock().custody.len();
        Ok(Seen::unless((held > 0).then(|| format!("lab.lock has {held} machines in custody"))))
    }

    async fn act(&self, _: &Progress<'_>) -> Result<(), Failure> {
        for node in self.site.lab.physical_nodes() {
            self.site.delegate_boot(node.machine.name.as_str());
        }
        Ok(self.site.record(|lock| lock.custody.clear())?)
    }

    fn advice(&self) -> String {
        "mend that until `seedbed render` succeeds".to_owned()
    }
}

/// A machine that is Tinkerbell's to install.
pub(crate) struct Passed<'a> {
    site: &'a Site,
    machine: &'a Item<Machine>,
    /// Set if it was probed in this run, and so is waiting for our word.
    in_probe: Option<Box<Cleared<'a>>>,
}

impl Passed<'_> {
    /// Has it boot from the network.
    pub(crate) async fn start(self, progress: &Progress<'_>) -> Result<(), Failure> {
        match self.in_probe {
            Some(cleared) => cleared.restart(progress).await,
            None => power::network_boot(self.site, self.machine, progress).await,
        }
    }
}

impl Site {
    fn custody(&self, machine: &Item<Machine>) -> Option<Custody> {
        self.lock().custody.get(machine.name.as_str()).copied()
    }

    pub(crate) fn give_custody(&self, machine: &Item<Machine>, custody: Custody) -> Result<()> {
        self.record(|lock| _ = lock.custody.insert(machine.name.to_string(), custody))
    }

    /// With a seed, Tinkerbell installs the first node and Harvester.
    fn is_for_tinkerbell(&self, node: &PhysicalNode<'_>) -> bool {
        let is_first = self.lab.first_node().is_some_and(|first| first.address == node.address);
        match node.system {
            System::Harvester => self.lab.boot.seed.is_some(),
            _ => self.seed().is_some() && is_first,
        }
    }

    pub(crate) fn goes_through_tinkerbell(&self, machine: &Item<Machine>) -> bool {
        matches!(self.custody(machine), Some(Custody::Probe | Custody::Tinkerbell))
    }

    /// Those that a Tinkerbell may be answering, so that no server of ours must.
    pub(crate) fn tinkerbells_machines(&self) -> Vec<&str> {
        let mut nodes =
            self.tinkerbell_address().map(|_| self.lab.physical_nodes()).unwrap_or_default();
        nodes.retain(|node| !self.lock().holds(node.machine));
        nodes.iter().map(|node| node.machine.name.as_str()).collect()
    }

    /// Where a Tinkerbell runs, or may start at any moment.
    pub(crate) fn tinkerbell_address(&self) -> Option<Ipv4Addr> {
        let platform = self.lab.platform.as_ref().filter(|_| self.is_bootstrapped())?;
        let own = platform.founder().filter(|_| platform.runs(Service::Tinkerbell));
        self.seed().or(own.map(|node| *node.address))
    }

    /// Returns once we are the only server for a machine that the lock holds.
    pub(crate) async fn take_boot(
        &self,
        machine: &Item<Machine>,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let Some(address) = self.tinkerbell_address().filter(|_| self.lock().holds(machine)) else {
            return Ok(());
        };
        let forgotten = async || -> Result<Seen, Failure> {
            Ok(match self.connect(Cluster::Platform).await {
                Ok(cluster) => self.is_forgotten(&cluster, machine).await.into(),
                // It goes on answering from memory while the API is down.
                Err(error) if listens(address, metal::HTTP_PORT).await => Err(error).into(),
                Err(_) => Seen::Holds(()),
            })
        };
        if forgotten().await? == Seen::Holds(()) {
            return Ok(());
        }
        // It learns that from git, and the step that pushes may not be part of this run.
        let update = Update { site: self };
        update.act(progress).await.advise(update.advice())?;
        progress.poll("Tinkerbell to let go of it", DEADLINE, forgotten).await.advise(ADVICE)
    }

    async fn is_forgotten(&self, cluster: &Kubernetes, machine: &Item<Machine>) -> Result<()> {
        let applications = cluster.list_if_served(argocd::APPLICATIONS).await?;
        // A sync of an earlier commit could still bring the machine in.
        let ours = |it: &&Value| [metal::APPLICATION, metal::SEED].contains(&name(it));
        for application in applications.iter().filter(ours) {
            let composites = cluster.list_if_served(COMPOSITES).await?;
            let composite = health::find(&composites, machine.name.as_str());
            if composite.is_some_and(|it| it["spec"]["held"] == true) {
                continue;
            }
            let commit = self.published().await?;
            if let Some(lag) = argocd::judge(Some(application), Some(&commit), Goal::Synced) {
                if !argocd::is_at(application, &commit) {
                    argocd::refresh(cluster, name(application)).await;
                }
                anyhow::bail!("{} {}", name(application), lag.seen);
            }
        }
        let hardware = cluster.list_if_served(HARDWARE).await?;
        let known = interfaces(&hardware, *machine.boot_nic.mac).next().is_some();
        ensure!(!known, "a Hardware has its MAC, {}", machine.boot_nic.mac);
        Ok(())
    }

    /// Probes a machine, unless an earlier run has, and tells `application`'s Tinkerbell of it.
    ///
    /// `None` if the probe finds it installed.
    pub(crate) async fn pass_on<'a>(
        &'a self,
        node: &PhysicalNode<'a>,
        application: &str,
        progress: &Progress<'_>,
    ) -> Result<Option<Passed<'a>>, Failure> {
        let machine = node.machine;
        let in_probe = if self.custody(machine) == Some(Custody::Probe) {
            match self.gate(machine, node.system, progress).await? {
                Gate::Cleared(cleared) => Some(cleared),
                Gate::Installed => return Ok(None),
            }
        } else {
            None
        };
        self.delegate_boot(machine.name.as_str());
        self.give_custody(machine, Custody::Tinkerbell)?;
        let update = Update { site: self };
        update.act(progress).await.advise(update.advice())?;
        let cluster = self.reach(Cluster::Platform).await.context("cannot tell Argo CD")?;
        argocd::refresh(&cluster, application).await;
        Ok(Some(Passed { site: self, machine, in_probe }))
    }
}
