//! Where Longhorn keeps each volume's data, and what cannot leave its node.

use anyhow::Result;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use serde_json::Value;

use super::{INSTANCES, disks};
use crate::health;

const VOLUMES: Collection<'_> = Collection { plural: "volumes", ..disks::NODES };
const REPLICAS: Collection<'_> = Collection { plural: "replicas", ..disks::NODES };

#[derive(Debug)]
pub(crate) struct Volume {
    /// That of its claim.
    pub(crate) name: String,
    pub(crate) wanted: usize,
    pub(crate) is_attached: bool,
    pub(crate) is_degraded: bool,
    /// One that was never attached has nothing to lose.
    pub(crate) has_data: bool,
    /// The node of each replica, and whether that holds all of the data.
    pub(crate) replicas: Vec<(String, bool)>,
}

impl Volume {
    pub(crate) fn has_data_on(&self, node: &str) -> bool {
        self.has_data && self.replicas.iter().any(|(holder, _)| holder == node)
    }

    /// Longhorn marks no replica of a detached volume as failed, even if its node is gone.
    pub(crate) fn whole_elsewhere(&self, node: &str, nodes: &[Value]) -> usize {
        let is_up =
            |holder| health::find(nodes, holder).is_some_and(|it| health::node(it).is_none());
        let whole = self.replicas.iter().filter(|(holder, is_whole)| holder != node && *is_whole);
        whole.filter(|(holder, _)| is_up(holder)).count()
    }
}

pub(crate) async fn read(cluster: &Kubernetes) -> Result<Vec<Volume>> {
    let (volumes, replicas) = tokio::try_join!(cluster.list(VOLUMES), cluster.list(REPLICAS))?;
    let replica = |replica: &Value| {
        let text = |key| replica["spec"][key].as_str().unwrap_or_default();
        // As Longhorn itself decides whether a node may be drained.
        let is_whole = !text("healthyAt").is_empty() && text("failedAt").is_empty();
        (text("nodeID").to_owned(), is_whole && replica["spec"]["active"] == true)
    };
    let volume = |volume: &Value| {
        let status = &volume["status"];
        let claim = status["kubernetesStatus"]["pvcName"].as_str().filter(|it| !it.is_empty());
        let own = replicas.iter().filter(|it| it["spec"]["volumeName"] == name(volume));
        let wanted = volume["spec"]["numberOfReplicas"].as_u64().unwrap_or(1);
        Volume {
            name: claim.unwrap_or(name(volume)).to_owned(),
            wanted: usize::try_from(wanted).unwrap_or(usize::MAX),
            is_attached: ["creating", "attaching", "attached"]
                .iter()
                .any(|it| status["state"] == *it),
            is_degraded: status["robustness"] == "degraded",
            has_data: own
                .clone()
                .any(|it| it["spec"]["healthyAt"].as_str().is_some_and(|at| !at.is_empty())),
            replicas: own.map(replica).collect(),
        }
    };
    Ok(volumes.iter().map(volume).collect())
}

/// Longhorn keeps the replicas of a node that is gone, and will not forget a node that has one.
pub(crate) async fn delete_replicas(cluster: &Kubernetes, node: &str) -> Result<()> {
    for replica in cluster.list(REPLICAS).await?.iter().filter(|it| it["spec"]["nodeID"] == node) {
        cluster.delete(REPLICAS, name(replica)).await?;
    }
    Ok(())
}

/// Each running VM that cannot migrate, with its node.
pub(crate) async fn pinned_vms(cluster: &Kubernetes) -> Result<Vec<(String, String)>> {
    let is_pinned = |instance: &&Value| {
        let (spec, mut conditions) =
            (&instance["spec"], health::items(&instance["status"]["conditions"]));
        !spec["nodeSelector"].is_null()
            || ["hostDevices", "gpus"].iter().any(|key| !spec["domain"]["devices"][key].is_null())
            || conditions.any(|it| it["type"] == "LiveMigratable" && it["status"] == "False")
    };
    let place = |it: &Value| {
        (name(it).to_owned(), it["status"]["nodeName"].as_str().unwrap_or_default().to_owned())
    };
    Ok(cluster.list(INSTANCES).await?.iter().filter(is_pinned).map(place).collect())
}
