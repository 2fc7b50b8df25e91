//! Switches the lab off, each part before the one that it runs on.
//!
//! The platform goes first, so that nothing is left to restart a VM or replace a silent node.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures::future::join_all;
use seedbed_engine::{Advise, Event, Failure, Outcome, Progress, Seen, Step};
use seedbed_plan::Cluster;

use crate::harvester::{hosts, pause};
use crate::health::{self, until};
use crate::install::listens;
use crate::remove::answers;
use crate::{Site, Stage, power, run_in_turn};

const DEADLINE: Duration = Duration::from_mins(20);
/// The name of the order that Harvester's hosts are given.
pub(crate) const ORDER: &str = "shutdown";
/// Late enough for every host to have heard, since the API goes with the first of them.
const POWER_OFF: [&str; 4] = ["systemd-run", "--on-active=30s", "systemctl", "poweroff"];

#[derive(Clone, Copy)]
enum Layer {
    /// Notes which VMs run, before the platform's stop by themselves.
    Notes,
    Platform,
    Vms,
    Harvester,
    Router,
}

struct Stop<'a> {
    site: &'a Site,
    layer: Layer,
}

/// The caller holds the lab's lock.
pub async fn shutdown(site: &Site, keeps_router: bool, report: &dyn Fn(Event)) -> Outcome {
    let lab = &site.lab;
    let has_harvester = lab.harvester.is_some();
    let layers = [
        (has_harvester, "shutdown/notes", "Note which VMs run", Layer::Notes),
        (lab.platform.is_some(), "shutdown/platform", "Shut the platform down", Layer::Platform),
        (has_harvester, "shutdown/vms", "Shut every VM down", Layer::Vms),
        (has_harvester, "shutdown/harvester", "Switch Harvester's nodes off", Layer::Harvester),
        (
            lab.router.is_some() && !keeps_router,
            "shutdown/router",
            "Switch the router off",
            Layer::Router,
        ),
    ];
    let stages = layers.into_iter().filter(|(exists, ..)| *exists);
    let stages = stages
        .map(|(_, id, title, layer)| -> Stage<'_> { (id, title, Box::new(Stop { site, layer })) });
    run_in_turn(stages.collect(), report).await
}

impl Stop<'_> {
    /// A cluster's nodes that answer, or whose BMC says that they are on.
    async fn awake(
        &self,
        cluster: Cluster,
        asks_bmc: bool,
    ) -> Vec<(String, seedbed_model::Member)> {
        let site = self.site;
        let asked = join_all(site.members(cluster).into_iter().map(async |(name, member)| {
            let machine = member.machine.as_ref().and_then(|it| site.lab.machines.named(it));
            let is_on = answers(cluster, member.address).await
                || match machine.filter(|_| asks_bmc) {
                    Some(machine) => power::is_on(site, machine).await,
                    None => false,
                };
            is_on.then_some((name, member))
        }));
        asked.await.into_iter().flatten().collect()
    }

    /// Succeeds once the machines are off. A VM that starts again is stopped with the others.
    async fn is_off(&self, cluster: Cluster) -> Result<()> {
        let awake =
            self.awake(cluster, true).await.into_iter().filter(|(_, it)| it.machine.is_some());
        let names: Vec<_> = awake.map(|(name, _)| name).collect();
        if names.is_empty() { Ok(()) } else { bail!("{} still on", names.join(", ")) }
    }

    /// Whether its hosts have their order, after which its API may be gone.
    async fn is_harvester_going(&self) -> Result<bool> {
        let site = self.site;
        Ok(site.folder.state().read(ORDER)?.is_some()
            && site.connect(Cluster::Harvester).await.is_err())
    }
}

#[async_trait(?Send)]
impl Step for Stop<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let is_on = match self.layer {
            Layer::Platform => !self.awake(Cluster::Platform, true).await.is_empty(),
            Layer::Notes | Layer::Vms => {
                !self.awake(Cluster::Harvester, false).await.is_empty()
                    && !self.is_harvester_going().await?
            }
            Layer::Harvester => !self.awake(Cluster::Harvester, true).await.is_empty(),
            Layer::Router => listens(self.site.router_address(), crate::router::API_PORT).await,
        };
        Ok(Seen::unless(is_on.then_some("it is on")))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        match self.layer {
            Layer::Notes => Ok(pause::note_running(&site.reach(Cluster::Harvester).await?).await?),
            Layer::Platform => {
                // All at once and without a drain: there is nowhere for a pod to go.
                let awake = self.awake(Cluster::Platform, false).await;
                let orders = awake
                    .iter()
                    .map(async |(_, it)| site.talos_node(it.address).await?.shut_down().await);
                // One that is already on its way down may hang up, and the wait shows any other.
                let refusal = join_all(orders).await.into_iter().find_map(Result::err);
                let off = async || self.is_off(Cluster::Platform).await;
                let cure =
                    refusal.map_or_else(|| self.advice(), |cause| format!("mend this: {cause:#}"));
                until(progress, "the platform's machines to be off", DEADLINE, off)
                    .await
                    .advise(cure)
            }
            Layer::Vms => {
                let cluster = site.reach(Cluster::Harvester).await?;
                until(progress, "every VM to stop", DEADLINE, async || {
                    pause::halt_vms(&cluster).await
                })
                .await
            }
            Layer::Harvester => {
                if let Ok(cluster) = site.connect(Cluster::Harvester).await {
                    site.folder.state().write(ORDER, "")?;
                    hosts::order(&cluster, ORDER, &cluster.list(health::NODES).await?, &POWER_OFF)
                        .await?;
                }
                let off = async || self.is_off(Cluster::Harvester).await;
                until(progress, "Harvester's machines to be off", DEADLINE, off).await?;
                Ok(site.folder.state().remove(ORDER)?)
            }
            Layer::Router => {
                let address = site.router_address();
                // It may go before it has answered.
                let said = site.router_in_use(address).await?.power_off().await;
                let off = async || match (listens(address, crate::router::API_PORT).await, &said) {
                    (false, _) => Ok(()),
                    (true, Err(cause)) => bail!("{cause:#}"),
                    (true, Ok(())) => bail!("it still answers"),
                };
                until(progress, "the router to be off", Duration::from_mins(3), off).await
            }
        }
    }

    fn advice(&self) -> String {
        "shut that down by hand, and run this again: nothing that it runs on has been stopped"
            .to_owned()
    }
}
