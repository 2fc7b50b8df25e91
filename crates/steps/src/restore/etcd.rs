//! Founds the platform's etcd anew from a snapshot, by Talos's procedure for a lost quorum: empty
//! every control-plane node that answers, bootstrap one, and let the others join.
//!
//! After a kill it starts over: data that a node has got since may be that of the old etcd.

use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use seedbed_drivers::talos::{EtcdState, Node};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;

use super::DEADLINE;
use crate::Site;
use crate::health::{NODES, until};
use crate::remove::{answers, platform};

pub(super) struct Restore<'a> {
    pub(super) site: &'a Site,
    pub(super) file: PathBuf,
}

impl Restore<'_> {
    /// The nodes that take part. The first gets the snapshot.
    async fn begin(&self) -> Result<Vec<(String, Ipv4Addr)>, Failure> {
        let (site, begun) = (self.site, &self.site.built(Cluster::Platform).restoring);
        let mut members = Vec::from_iter(site.members(Cluster::Platform));
        members.retain(|(_, member)| !member.worker);
        // A machine outlives Harvester, so it is the one to hold the only copy.
        members.sort_by_key(|(_, member)| member.machine.is_none());
        let asked = join_all(members.iter().map(async |(name, member)| {
            let node = site.talos_node(member.address).await.ok()?;
            // One that was told to empty itself may be restarting.
            let takes_part = begun.contains(name)
                || (answers(Cluster::Platform, member.address).await
                    && node.answers().await.is_ok());
            takes_part.then(|| (name.clone(), member.address))
        }));
        let nodes: Vec<_> = asked.await.into_iter().flatten().collect();
        if nodes.is_empty() {
            return Err(Failure::new(
                "no control-plane node of the platform answers",
                "switch one on; or build an empty platform with `seedbed up --reinstall`, and restore onto that",
            ));
        }
        // Silent nodes are on record before any other is wiped, since they hold the etcd that must lose.
        site.record_built(Cluster::Platform, |built| {
            (built.restoring, built.behind) = (members.into_iter().map(|(name, _)| name))
                .partition(|name| nodes.iter().any(|(answering, _)| answering == name));
        })?;
        Ok(nodes)
    }

    /// Kubernetes would wait for ever for nodes that the snapshot has, and for volumes on them.
    async fn forget_silent_nodes(&self) -> Result<()> {
        let cluster = self.site.connect_platform().await?;
        for node in &self.site.built(Cluster::Platform).behind {
            cluster.delete(NODES, node).await?;
            for claim in platform::local_claims(&cluster, node).await? {
                platform::delete_claim(&cluster, &claim).await?;
            }
        }
        Ok(())
    }
}

/// One round. `wiped` has the boot in which each node was last told to wipe itself.
async fn empty(nodes: &[Node], wiped: &mut [Option<String>]) -> Result<()> {
    let rounds = nodes.iter().zip(wiped).map(async |(node, wiped)| {
        let boot = node.boot_id().await?;
        ensure!(wiped.as_ref() != Some(&boot), "{} has not restarted", node.address);
        // A node with data also says that it is preparing, for a moment after it starts.
        match (wiped.is_some(), node.etcd_state().await) {
            (true, Ok(EtcdState::Preparing)) => return Ok(()),
            (true, Ok(EtcdState::Between) | Err(_)) => {}
            _ => {
                node.wipe_data().await?;
                *wiped = Some(boot);
            }
        }
        bail!("{} is being emptied", node.address)
    });
    join_all(rounds).await.into_iter().collect()
}

#[async_trait(?Send)]
impl Step for Restore<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("the backup holds its data".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, members) = (self.site, self.begin().await?);
        let nodes = try_join_all(members.iter().map(|(_, it)| site.talos_node(*it))).await?;
        let (first, (name, _)) =
            nodes.first().zip(members.into_iter().next()).context("no node takes part")?;

        let mut wiped = vec![None; nodes.len()];
        until(progress, "the nodes to be emptied", DEADLINE, async || empty(&nodes, &mut wiped).await)
            .await
            .advise("if that node is gone for good, delete it from `restoring` in lab.lock and restore again")?;
        let recover = async { Ok(first.recover(&self.file).await?) };
        progress
            .wait(&format!("{name} to take the snapshot"), DEADLINE, recover)
            .await
            .advise("restore again, which empties it once more")?;
        site.record(|lock| _ = lock.bootstraps.insert(Cluster::Platform.to_string(), name))?;

        let joined = async || {
            let voters =
                first.etcd_members().await?.iter().filter(|member| !member.learner).count();
            ensure!(voters >= nodes.len(), "{voters} of {} members vote", nodes.len());
            Ok(())
        };
        until(progress, "etcd to form", DEADLINE, joined).await?;
        until(progress, "the Kubernetes API", DEADLINE, async || self.forget_silent_nodes().await)
            .await?;
        for node in &site.built(Cluster::Platform).behind {
            let message = format!(
                "{node} was silent, and may still hold the old etcd. Run `seedbed up` as soon as it is back, or replace it"
            );
            progress.ask("run-up", node, message);
        }
        Ok(site.record_built(Cluster::Platform, |built| built.restoring.clear())?)
    }

    fn advice(&self) -> String {
        "see `talosctl --talosconfig .seedbed/credentials/talosconfig -n NODE service etcd`"
            .to_owned()
    }
}
