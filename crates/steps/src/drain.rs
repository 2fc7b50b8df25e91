//! Moves the pods off one of the platform's nodes, as `kubectl drain` would.

use anyhow::{Result, bail};
use seedbed_drivers::kubernetes::{Kubernetes, name};
use serde_json::{Value, json};

use crate::health::{self, NODES, PODS, items};

pub(crate) async fn cordon(cluster: &Kubernetes, node: &str) -> Result<()> {
    cluster.merge(NODES, node, &json!({ "spec": { "unschedulable": true } })).await
}

/// One round. It succeeds once the node is cordoned and no pod is left that could move.
pub(crate) async fn evict_all(cluster: &Kubernetes, node: &str) -> Result<()> {
    cordon(cluster, node).await?;
    let mut left = None;
    for pod in movable(cluster, node).await? {
        // A disruption budget refuses until the pod's fellows are ready elsewhere.
        let refusal = cluster.evict(&pod).await.err().map(|error| format!(": {error:#}"));
        left = Some(format!("{} runs on it{}", name(&pod), refusal.unwrap_or_default()));
    }
    left.map_or(Ok(()), |left| bail!(left))
}

/// A DaemonSet's pod and a static pod belong to the node, and end with it.
pub(crate) async fn movable(cluster: &Kubernetes, node: &str) -> Result<Vec<Value>> {
    let mut pods = cluster.list(PODS).await?;
    pods.retain(|pod| {
        pod["spec"]["nodeName"] == node
            && health::annotation(pod, "kubernetes.io/config.mirror").is_none()
            && !items(&pod["metadata"]["ownerReferences"]).any(|it| it["kind"] == "DaemonSet")
    });
    Ok(pods)
}
