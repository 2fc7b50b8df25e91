//! The step that waits for every node of a cluster to be Ready.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Lab;
use seedbed_plan::Cluster;
use serde_json::Value;

use crate::talos::etcd;
use crate::{Site, built, health};

/// A Harvester node needs most of this to unpack its images and join.
const DEADLINE: Duration = Duration::from_mins(45);

pub(crate) struct Ready<'a> {
    pub(crate) site: &'a Site,
    pub(crate) cluster: Cluster,
}

/// The nodes that a cluster should have.
pub(crate) fn names(lab: &Lab, cluster: Cluster) -> Vec<&str> {
    built::nodes(lab, cluster).iter().map(|node| node.name).collect()
}

impl Ready<'_> {
    fn judge(&self, nodes: &[Value]) -> Seen {
        // A VM comes later, and its own step waits for it.
        let physical = self.site.lab.physical_nodes();
        let mut names = names(&self.site.lab, self.cluster);
        names.retain(|name| physical.iter().any(|node| node.name.as_str() == *name));
        health::each(nodes, names, health::node)
    }

    /// A node is Ready as soon as its kubelet is, which may be long before etcd has let it in.
    async fn all_vote(&self) -> anyhow::Result<()> {
        let platform = self.site.lab.platform.iter().filter(|_| self.cluster == Cluster::Platform);
        let nodes = platform.flat_map(|platform| platform.control_plane());
        let machines: Vec<_> = nodes.filter(|node| node.host.machine().is_some()).collect();
        if machines.len() > 1 {
            try_join_all(machines.into_iter().map(|node| etcd::votes(self.site, node))).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Step for Ready<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        match self.judge(&self.site.reach(self.cluster).await?.list(health::NODES).await?) {
            Seen::Holds(()) => Ok(self.all_vote().await.into()),
            not_yet @ Seen::NotYet(_) => Ok(not_yet),
        }
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let nodes = (&self.site.reach(self.cluster).await?, health::NODES);
        health::watch(progress, "every node to be Ready", DEADLINE, nodes, |nodes| {
            Ok(self.judge(nodes))
        })
        .await?;
        health::until(progress, "every member of etcd", DEADLINE, async || self.all_vote().await)
            .await
    }

    fn advice(&self) -> String {
        "look at the console of each node named; it must be on, and able to reach the others"
            .to_owned()
    }
}
