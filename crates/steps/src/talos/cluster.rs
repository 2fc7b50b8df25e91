//! From installed nodes to a Kubernetes API that answers.

use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use seedbed_drivers::kubernetes::Kubernetes;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Item, Platform, PlatformNode};
use seedbed_plan::Cluster;

use crate::Site;

/// A node pulls each of its images from the internet before it can answer.
pub(super) const DEADLINE: Duration = Duration::from_mins(15);

/// One etcd bootstrap, ever, on one node.
pub(crate) struct Bootstrap<'a> {
    pub(crate) site: &'a Site,
    pub(crate) platform: &'a Platform,
    pub(crate) founder: &'a Item<PlatformNode>,
}

impl Site {
    pub(crate) fn is_bootstrapped(&self) -> bool {
        self.lock().bootstraps.contains_key(&Cluster::Platform.to_string())
    }
}

impl Bootstrap<'_> {
    fn record(&self, node: &Item<PlatformNode>) -> anyhow::Result<()> {
        self.site.record(|lock| {
            _ = lock.bootstraps.insert(Cluster::Platform.to_string(), node.name.to_string());
        })
    }
}

#[async_trait(?Send)]
impl Step for Bootstrap<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        if self.site.is_bootstrapped() {
            return Ok(Seen::Holds(()));
        }
        // The founder refuses a second bootstrap by itself, but cannot know of one elsewhere.
        let others = self.platform.control_plane().filter(|node| *node.name != *self.founder.name);
        let members = others.map(async |node| {
            let members =
                self.site.talos_node(*node.address).await.ok()?.etcd_members().await.ok()?;
            (!members.is_empty()).then_some(node)
        });
        match join_all(members).await.into_iter().flatten().next() {
            Some(member) => Ok(Seen::Holds(self.record(member)?)),
            None => Ok(Seen::NotYet("no bootstrap is on record".to_owned())),
        }
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let node = self.site.talos_node(*self.founder.address).await?;
        let awaits = format!("{} to accept the bootstrap", self.founder.name);
        progress.poll(&awaits, DEADLINE, async || Ok(node.bootstrap().await.into())).await?;
        self.record(self.founder)?;
        progress
            .poll("etcd to start", DEADLINE, async || {
                Ok(node.etcd_members().await.map(drop).into())
            })
            .await
    }

    fn advice(&self) -> String {
        format!(
            "Talos starts etcd only once its clock is set: check that {} can reach the `ntp` servers of network `{}`",
            self.founder.name, self.platform.network.name
        )
    }
}

pub(crate) struct Kubeconfig<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Kubeconfig<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(self.site.has_access(Cluster::Platform).await.into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let issue = async || Ok(self.site.issue_kubeconfig(Cluster::Platform).await.into());
        let kubeconfig = progress.poll("a kubeconfig from Talos", DEADLINE, issue).await?;
        let answers = async || Ok(Kubernetes::connect(&kubeconfig).await.into());
        progress.poll("the Kubernetes API", DEADLINE, answers).await?;
        Ok(self.site.keep_kubeconfig(Cluster::Platform, &kubeconfig)?)
    }

    fn advice(&self) -> String {
        "see what the nodes are waiting for: `talosctl --talosconfig .seedbed/credentials/talosconfig -n NODE dashboard`".to_owned()
    }
}
