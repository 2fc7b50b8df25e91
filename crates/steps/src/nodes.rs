//! The step that waits for every node of a cluster to be Ready.

use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Lab;
use seedbed_plan::Cluster;
use serde_json::Value;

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
}

#[async_trait(?Send)]
impl Step for Ready<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(self.judge(&self.site.reach(self.cluster).await?.list(health::NODES).await?))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let nodes = (&self.site.reach(self.cluster).await?, health::NODES);
        health::watch(progress, "every node to be Ready", DEADLINE, nodes, |nodes| {
            Ok(self.judge(nodes))
        })
        .await
    }

    fn advice(&self) -> String {
        "look at the console of each node named; it must be on, and able to reach the others"
            .to_owned()
    }
}
