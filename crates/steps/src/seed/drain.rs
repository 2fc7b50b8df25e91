//! Moves the seed's workloads to the physical nodes.

use async_trait::async_trait;
use seedbed_drivers::kubernetes::name;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::metal::SEED;

use super::{DEADLINE, tinkerbell};
use crate::argocd::APPLICATIONS;
use crate::drain::{evict_all, movable};
use crate::{Site, health};

pub(super) struct Drain<'a> {
    pub(super) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Drain<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let cluster = self.site.reach(Cluster::Platform).await?;
        if cluster.list(APPLICATIONS).await?.iter().any(tinkerbell::is_seeds) {
            return Ok(Seen::NotYet("its Tinkerbell still runs".to_owned()));
        }
        let nodes = cluster.list(health::NODES).await?;
        Ok(Seen::unless(match health::find(&nodes, SEED) {
            None => None,
            Some(node) if node["spec"]["unschedulable"] != true => Some("it takes pods".to_owned()),
            Some(_) => movable(&cluster, SEED)
                .await?
                .first()
                .map(|pod| format!("{} runs on it", name(pod))),
        }))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        // Its pods can run nowhere else.
        tinkerbell::remove(self.site, progress).await?;
        let cluster = self.site.reach(Cluster::Platform).await?;
        let drained = async || evict_all(&cluster, SEED).await;
        health::until(progress, "the seed's pods to leave", DEADLINE, drained).await
    }

    fn advice(&self) -> String {
        format!(
            "see `kubectl get pods -A --field-selector spec.nodeName={SEED}` with `seedbed kubeconfig platform`"
        )
    }
}
