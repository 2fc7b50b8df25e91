//! Has Harvester upgrade itself, through its `Upgrade` resource.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition, name};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::{Cluster, Product};
use serde_json::{Value, json};

use super::{preflight, release_of};
use crate::Site;
use crate::harvester::{API_VERSION, SYSTEM, hosts, pause};
use crate::health::{self, until};

const UPGRADES: Collection<'_> =
    Collection { api_version: API_VERSION, plural: "upgrades", namespace: Some(SYSTEM) };
const SHORT_DEADLINE: Duration = Duration::from_mins(10);
/// It downloads an ISO, loads its images onto every node, and then takes about an hour for each.
const DEADLINE: Duration = Duration::from_hours(24);

pub(super) struct Upgrade<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for Upgrade<'_> {
    /// Only asked while the lock has another release.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("lab.lock records another Harvester".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        super::begin(self.site, Product::Harvester)?;
        // Its API is away for a while in the middle.
        let look = async || {
            let cluster = self.site.connect(Cluster::Harvester).await?;
            Ok((cluster.list(UPGRADES).await?, cluster.list(health::NODES).await?, cluster))
        };
        let (tries, nodes, cluster) =
            until(progress, "Harvester's API", Duration::from_hours(1), look).await?;
        let upgraded = async {
            self.upgrade(&cluster, tries, &nodes, progress).await?;
            // Before the schedules: Harvester asks the backup target, which may be one of them.
            let resume = async || pause::resume_vms(&cluster).await;
            until(progress, "the VMs to run again", SHORT_DEADLINE, resume).await
        };
        let upgraded = upgraded.await;
        let resume = async || pause::suspend_schedules(&cluster, false).await;
        upgraded
            .and(until(progress, "the backup schedules to resume", SHORT_DEADLINE, resume).await)?;
        Ok(self.site.record_releases(Cluster::Harvester, &["version"])?)
    }

    fn advice(&self) -> String {
        format!("see `kubectl -n {SYSTEM} describe upgrades`, and the logs of its jobs there")
    }
}

impl Upgrade<'_> {
    fn version(&self) -> String {
        format!("v{}", self.harvester.version)
    }

    async fn upgrade(
        &self,
        cluster: &Kubernetes,
        mut tries: Vec<Value>,
        nodes: &[Value],
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        tries.retain(|upgrade| upgrade["spec"]["version"] == self.version());
        let is_old =
            |node: &Value| release_of(node, Product::Harvester) != Some(*self.harvester.version);
        let running =
            tries.iter().find(|upgrade| !matches!(state(upgrade), "Succeeded" | "Failed"));
        let title = match running {
            Some(upgrade) => name(upgrade).to_owned(),
            None if !nodes.iter().any(is_old) => return Ok(()),
            None => {
                // From then on, Harvester's makers say not to start over.
                if let Some(failed) =
                    tries.iter().find(|it| condition(it, "SystemServicesUpgraded").is_some())
                {
                    return Err(Failure::new(
                        format!(
                            "upgrade {} stopped part way: {}",
                            name(failed),
                            progress_of(failed)
                        ),
                        "finish it by Harvester's guide to troubleshooting upgrades; `up` goes on once every node has the release",
                    ));
                }
                let free = (1..)
                    .map(|count| format!("seedbed-{}-{count}", self.version().replace('.', "-")));
                let title = free
                    .take(tries.len() + 1)
                    .find(|it| health::find(&tries, it).is_none())
                    .unwrap_or_default();
                self.begin(cluster, &title, nodes, progress).await?;
                title
            }
        };
        let judge = |live: &[Value]| match health::find(live, &title) {
            Some(upgrade) if state(upgrade) == "Succeeded" => Ok(Seen::Holds(())),
            Some(upgrade) if state(upgrade) != "Failed" => Ok(Seen::NotYet(progress_of(upgrade))),
            Some(upgrade) => {
                Err(anyhow::anyhow!("the upgrade failed: {}", progress_of(upgrade)).into())
            }
            None => Err(anyhow::anyhow!("somebody deleted upgrade {title}").into()),
        };
        health::watch(progress, "Harvester to upgrade itself", DEADLINE, (cluster, UPGRADES), judge)
            .await
    }

    async fn begin(
        &self,
        cluster: &Kubernetes,
        title: &str,
        nodes: &[Value],
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        if let Some(fault) =
            preflight::of(self.site, Cluster::Harvester, cluster).await?.into_iter().next()
        {
            return Err(fault.into_failure());
        }
        let (url, checksum) =
            self.site.harvester_iso().await.advise("check `harvester.version`")?;

        let servers: Vec<_> =
            nodes.iter().filter(|it| health::is_control_plane(it)).cloned().collect();
        let save = ["/opt/rke2/bin/rke2", "etcd-snapshot", "save", "--name", title];
        hosts::order(cluster, "snapshot", &servers, &save).await?;
        let saved = async || hosts::done(cluster, "snapshot").await;
        until(progress, "a snapshot of Harvester's etcd", SHORT_DEADLINE, saved).await?;
        hosts::withdraw(cluster, "snapshot").await?;

        // A lone node stops its VMs, and leaves them so.
        if nodes.len() == 1 {
            pause::note_running(cluster).await?;
        }
        pause::suspend_schedules(cluster, true).await?;
        let version = json!({
            "apiVersion": API_VERSION,
            "kind": "Version",
            "metadata": { "name": self.version() },
            "spec": { "isoURL": url, "isoChecksum": checksum },
        });
        let upgrade = json!({
            "apiVersion": API_VERSION,
            "kind": "Upgrade",
            // The preflight has refused any such volume that is in use.
            "metadata": { "name": title, "annotations": { "harvesterhci.io/skipSingleReplicaDetachedVol": "true" } },
            "spec": { "version": self.version(), "logEnabled": false },
        });
        // Its webhook reads from a cache, and Harvester deletes versions that it does not offer.
        let accepted = async || -> Result<()> {
            cluster.apply(&version, SYSTEM).await?;
            cluster.apply(&upgrade, SYSTEM).await
        };
        until(progress, "Harvester to accept the upgrade", Duration::from_mins(2), accepted)
            .await
            .advise("mend what Harvester names; nothing was upgraded")
    }
}

fn state(upgrade: &Value) -> &str {
    upgrade["metadata"]["labels"]["harvesterhci.io/upgradeState"].as_str().unwrap_or("New")
}

/// Its state, each node's, and any complaint.
fn progress_of(upgrade: &Value) -> String {
    let words = |entry: &Value, keys: &[&str]| {
        let texts = keys.iter().filter_map(|key| entry[key].as_str()).filter(|it| !it.is_empty());
        texts.collect::<Vec<_>>().join(" ")
    };
    let nodes = upgrade["status"]["nodeStatuses"].as_object().into_iter().flatten();
    let nodes = nodes
        .map(|(node, status)| format!("{node} {}", words(status, &["state", "reason", "message"])));
    let failed =
        health::items(&upgrade["status"]["conditions"]).filter(|it| it["status"] == "False");
    let complaints = failed
        .map(|it| words(it, &["reason", "message"]))
        .filter(|it| !it.is_empty() && !it.starts_with("Disabled"));
    [state(upgrade).to_owned()]
        .into_iter()
        .chain(nodes)
        .chain(complaints)
        .collect::<Vec<_>>()
        .join("; ")
}
