//! Moves the seed's workloads to the physical nodes, as `kubectl drain` would.

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::metal::SEED;
use serde_json::{Value, json};

use super::{DEADLINE, tinkerbell};
use crate::argocd::APPLICATIONS;
use crate::{Site, health};

const PODS: Collection<'_> = Collection { api_version: "v1", plural: "pods", namespace: None };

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
            Some(_) => {
                movable(&cluster).await?.first().map(|pod| format!("{} runs on it", name(pod)))
            }
        }))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        // Its pods can run nowhere else.
        tinkerbell::remove(self.site, progress).await?;
        let cluster = self.site.reach(Cluster::Platform).await?;
        let evict_all = async || {
            let cordon = json!({ "spec": { "unschedulable": true } });
            cluster.merge(health::NODES, SEED, &cordon).await?;
            let mut left = None;
            for pod in movable(&cluster).await? {
                // A disruption budget refuses until the pod's fellows are ready elsewhere.
                let refusal = cluster.evict(&pod).await.err().map(|error| format!(": {error:#}"));
                left = Some(format!("{} runs on it{}", name(&pod), refusal.unwrap_or_default()));
            }
            anyhow::Ok(Seen::unless(left))
        };
        let drained = async || Ok(evict_all().await.unwrap_or_else(|error| Err(error).into()));
        progress.poll("the seed's pods to leave", DEADLINE, drained).await
    }

    fn advice(&self) -> String {
        format!(
            "see `kubectl get pods -A --field-selector spec.nodeName={SEED}` with `seedbed kubeconfig platform`"
        )
    }
}

async fn movable(cluster: &Kubernetes) -> Result<Vec<Value>> {
    Ok(cluster.list(PODS).await?.into_iter().filter(is_movable).collect())
}

/// A DaemonSet's pod and a static pod, which its Node owns, belong to the node and end with it.
fn is_movable(pod: &Value) -> bool {
    let mut owners = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
    pod["spec"]["nodeName"] == SEED
        && !owners.any(|owner| owner["kind"] == "DaemonSet" || owner["kind"] == "Node")
}
