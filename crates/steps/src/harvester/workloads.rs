//! The step that brings Harvester in line with the whole repository.

use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;
use seedbed_render::harvester::NAMESPACE;

use super::delivery;
use crate::apply::applied;
use crate::argocd::{self, Goal};
use crate::{Site, health};

const START_DEADLINE: Duration = Duration::from_mins(20);

/// Ends when Harvester has every manifest, and every VM does what its manifest says.
pub(crate) struct Sync<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for Sync<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        let delivered = match self.site.lab.platform {
            Some(_) => argocd::observe(self.site, HARVESTER, Goal::Healthy).await?,
            None => applied(&cluster, &delivery::manifests(self.site)?, NAMESPACE).await,
        };
        Ok(match delivered {
            Seen::Holds(()) => health::vms(self.harvester, &cluster.list(health::VMS).await?),
            not_yet @ Seen::NotYet(_) => not_yet,
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        delivery::everything(self.site, progress).await?;
        let vms = (&self.site.reach(Cluster::Harvester).await?, health::VMS);
        health::watch(progress, "the VMs", START_DEADLINE, vms, |live| {
            Ok(health::vms(self.harvester, live))
        })
        .await?;
        if self.site.lab.platform.is_some() {
            argocd::synced(self.site, HARVESTER, Goal::Healthy, progress).await?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "see that VM's events in Harvester's web interface".to_owned()
    }
}
