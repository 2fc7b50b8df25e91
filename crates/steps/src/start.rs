//! Switches the lab on, each part after the one that it runs on: after `shutdown`, or a power cut.
//!
//! The platform comes last, so that it finds its tenants' nodes running and replaces none.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use seedbed_engine::{Event, Failure, Outcome, Progress, Seen, Step};
use seedbed_model::System;
use seedbed_plan::Cluster;

use crate::harvester::{disks, hosts, pause};
use crate::health::{self, until};
use crate::status::found;
use crate::{Site, Stage, nodes, power, run_in_turn, shutdown, talos};

const DEADLINE: Duration = Duration::from_mins(45);
/// After this, Harvester's VMs are started on the nodes that there are.
const STRAGGLERS: Duration = Duration::from_mins(20);

#[derive(Clone, Copy)]
enum Layer {
    Machines(System),
    Vms,
    /// Any of Harvester's machines that the rest did not wait for.
    Stragglers,
}

struct Start<'a> {
    site: &'a Site,
    layer: Layer,
}

/// The caller holds the lab's lock.
pub async fn start(site: &Site, report: &dyn Fn(Event)) -> Outcome {
    let lab = &site.lab;
    let layers = [
        (lab.router.is_some(), "start/router", "Start the router", Layer::Machines(System::Vyos)),
        (
            lab.harvester.is_some(),
            "start/harvester",
            "Start Harvester",
            Layer::Machines(System::Harvester),
        ),
        (lab.harvester.is_some(), "start/vms", "Start the VMs that ran", Layer::Vms),
        (
            lab.platform.is_some(),
            "start/platform",
            "Start the platform",
            Layer::Machines(System::Talos),
        ),
        (lab.harvester.is_some(), "start/whole", "See that Harvester is whole", Layer::Stragglers),
    ];
    let stages = layers.into_iter().filter(|(exists, ..)| *exists);
    let stages = stages
        .map(|(_, id, title, layer)| -> Stage<'_> { (id, title, Box::new(Start { site, layer })) });
    run_in_turn(stages.collect(), report).await
}

impl Start<'_> {
    /// A machine that cannot be switched on keeps no other off.
    async fn switch_on(
        &self,
        system: System,
        deadline: Duration,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let (site, mut switched) = (self.site, Ok(()));
        for node in site.lab.installed_nodes().iter().filter(|node| node.system == system) {
            if !site.runs(node).await {
                switched = switched.and(power::switch_on(site, node.machine, progress).await);
            }
        }
        let is_up = async || self.is_up(system).await;
        let awaits = format!("{system} to be at work");
        let waited = until(progress, &awaits, deadline, is_up);
        // Without the others, Harvester's VMs would start on the first node that is back.
        match (switched, system) {
            (Err(cause), System::Harvester) => waited.await.or(Err(cause)),
            (Err(cause), _) => Err(cause),
            (Ok(()), _) => waited.await,
        }
    }

    /// Succeeds once a system's machines are at work.
    async fn is_up(&self, system: System) -> Result<()> {
        let site = self.site;
        for node in site.lab.installed_nodes().iter().filter(|node| node.system == system) {
            // What Kubernetes says of a node may be from before the power went.
            ensure!(site.runs(node).await, "{} does not answer", node.machine.name);
        }
        match system {
            System::Vyos => Ok(()),
            System::Talos => talos::whole(site).await.map(drop),
            System::Harvester => {
                let (cluster, names) = (
                    site.connect(Cluster::Harvester).await?,
                    nodes::names(&site.lab, Cluster::Harvester),
                );
                found(
                    health::each(&cluster.list(health::NODES).await?, names, health::node),
                    String::new(),
                )?;
                let harvester =
                    site.lab.harvester.as_ref().context("the lab has no `harvester`")?;
                found(disks::storage(harvester, &cluster.list(disks::NODES).await?), String::new())
                    .map(drop)
            }
        }
    }
}

#[async_trait(?Send)]
impl Step for Start<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        match self.layer {
            Layer::Machines(system) => Ok(self.is_up(system).await.into()),
            Layer::Stragglers => Ok(self.is_up(System::Harvester).await.into()),
            Layer::Vms => {
                let cluster = self.site.reach(Cluster::Harvester).await?;
                let noted =
                    pause::noted_vms(&cluster).await?.first().map(|vm| format!("{vm} ran before"));
                let is_ordered = hosts::is_ordered(&cluster, shutdown::ORDER).await?;
                Ok(Seen::unless(
                    noted.or(is_ordered.then(|| "the order to switch off stands".to_owned())),
                ))
            }
        }
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        match self.layer {
            Layer::Machines(System::Harvester) => {
                let Err(partly) = self.switch_on(System::Harvester, STRAGGLERS, progress).await
                else {
                    return Ok(());
                };
                progress.saw(partly.to_string());
                let answers =
                    async || site.connect(Cluster::Harvester).await?.list(health::NODES).await;
                until(progress, "Harvester's API", DEADLINE, answers).await.map(drop)
            }
            Layer::Machines(system) => self.switch_on(system, DEADLINE, progress).await,
            Layer::Stragglers => {
                self.switch_on(System::Harvester, Duration::from_mins(5), progress).await
            }
            Layer::Vms => {
                let cluster = site.reach(Cluster::Harvester).await?;
                hosts::withdraw(&cluster, shutdown::ORDER).await?;
                site.folder.state().remove(shutdown::ORDER)?;
                until(progress, "the VMs to start", DEADLINE, async || {
                    pause::resume_vms(&cluster).await
                })
                .await
            }
        }
    }

    fn advice(&self) -> String {
        "look at the console of the machine named; if it is dead, `seedbed up --reinstall` replaces it".to_owned()
    }
}
