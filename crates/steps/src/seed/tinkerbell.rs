//! The seed's Tinkerbell, which exists to get the first node into Talos's maintenance mode.

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, name, parse};
use seedbed_drivers::talos::Node;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::PhysicalNode;
use seedbed_plan::Cluster;
use seedbed_render::argocd::NAMESPACE;
use seedbed_render::metal::{SEED, SEED_APPLICATION};
use serde_json::Value;

use crate::apply::{applied, apply_all};
use crate::argocd::{self, APPLICATIONS, Goal};
use crate::install::{BOOT_DEADLINE, boot_advice};
use crate::talos::in_maintenance;
use crate::tinkerbell::{ADVICE, DEADLINE, would_boot};
use crate::{Site, Standing, health};

const PROJECTS: Collection<'_> = Collection { plural: "appprojects", ..APPLICATIONS };

pub(super) struct Start<'a> {
    pub(super) site: &'a Site,
}

impl Start<'_> {
    fn objects(&self) -> Result<Vec<Value>> {
        parse(&self.site.render().files.get(SEED_APPLICATION).context("the lab has no `git`")?.text)
    }
}

#[async_trait(?Send)]
impl Step for Start<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let site = self.site;
        let first = site.lab.first_node().context("the platform has no first node")?;
        if site.standing(&first).await? != Standing::Blank {
            return Ok(Seen::Holds(()));
        }
        let cluster = site.reach(Cluster::Platform).await?;
        if cluster.list(APPLICATIONS).await?.iter().any(|it| is_seeds(it) && is_going(it)) {
            return Ok(Seen::NotYet("it is being removed".to_owned()));
        }
        Ok(match applied(&cluster, &self.objects()?, NAMESPACE).await {
            Seen::Holds(()) => argocd::observe(site, SEED, Goal::Healthy).await?,
            not_yet @ Seen::NotYet(_) => not_yet,
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let cluster = self.site.reach(Cluster::Platform).await?;
        // What is applied to an Application that is being deleted goes with it.
        if cluster.list(APPLICATIONS).await?.iter().any(|it| is_seeds(it) && is_going(it)) {
            remove(self.site, progress).await?;
        }
        apply_all(&cluster, &self.objects()?, NAMESPACE, progress).await?;
        argocd::synced(self.site, SEED, Goal::Healthy, progress).await
    }

    fn advice(&self) -> String {
        ADVICE.to_owned()
    }
}

/// Returns whether the node now waits in maintenance mode. If not, the probe found it installed.
pub(crate) async fn boot_first_node(
    site: &Site,
    node: &PhysicalNode<'_>,
    waiting: &Node,
    progress: &Progress<'_>,
) -> Result<bool, Failure> {
    site.has_consent(node.machine)?;
    if site.lock().holds(node.machine) || !in_maintenance(waiting).await {
        let Some(passed) = site.pass_on(node, SEED, progress).await? else { return Ok(false) };
        let seed = site.seed().context("the lab has no seed")?;
        would_boot(site, (seed, *node.machine.boot_nic.mac), progress).await?;
        passed.start(progress).await?;
        let booted =
            async || Ok(Seen::unless((!in_maintenance(waiting).await).then_some("no answer")));
        let awaits = format!("Talos's maintenance mode at {}", waiting.address);
        progress.poll(&awaits, BOOT_DEADLINE, booted).await.advise(boot_advice(node))?;
    }
    // Firmware that prefers the network would be led away from the finished install.
    remove(site, progress).await?;
    Ok(true)
}

/// Returns once the seed's Applications are gone, and with them all that they made.
pub(super) async fn remove(site: &Site, progress: &Progress<'_>) -> Result<(), Failure> {
    let cluster = site.reach(Cluster::Platform).await?;
    cluster.delete(APPLICATIONS, SEED).await?;
    let gone = |applications: &[Value]| {
        let left = applications.iter().find(|it| is_seeds(it));
        Ok(Seen::unless(left.map(|it| format!("Application {} is still there", name(it)))))
    };
    let awaits = "Argo CD to remove the seed's Tinkerbell";
    health::watch(progress, awaits, DEADLINE, (&cluster, APPLICATIONS), gone)
        .await
        .advise(ADVICE)?;
    // Last, since Argo CD deletes nothing for an Application that has no project.
    Ok(cluster.delete(PROJECTS, SEED).await?)
}

pub(super) fn is_seeds(application: &Value) -> bool {
    application["spec"]["project"] == SEED
}

fn is_going(application: &Value) -> bool {
    application["metadata"]["deletionTimestamp"].is_string()
}
