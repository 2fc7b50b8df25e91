//! Takes back the nodes that were silent during a restore. Among themselves they may have a quorum
//! of the old etcd, so each is emptied, upon which it joins the restored one.

use std::net::Ipv4Addr;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use seedbed_drivers::talos::EtcdState;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;

use super::DEADLINE;
use crate::Site;
use crate::health::until;
use crate::remove::{answers, platform::through_another};

pub(crate) struct Rejoin<'a> {
    pub(crate) site: &'a Site,
}

impl Rejoin<'_> {
    async fn back(&self) -> Vec<(String, Ipv4Addr)> {
        let (built, mut back) = (self.site.built(Cluster::Platform), Vec::new());
        for (name, member) in
            built.nodes.into_iter().filter(|(name, _)| built.behind.contains(name))
        {
            if answers(Cluster::Platform, member.address).await {
                back.push((name, member.address));
            }
        }
        back
    }

    /// One round. It succeeds once the node votes in the restored etcd. `wiped` has the boot in
    /// which it was told to wipe itself.
    async fn rejoin(
        &self,
        name: &str,
        address: Ipv4Addr,
        wiped: &mut Option<String>,
    ) -> Result<()> {
        let node = self.site.talos_node(address).await?;
        let boot = node.boot_id().await?;
        ensure!(
            wiped.as_ref() != Some(&boot),
            "{name} has no vote in the restored etcd, and restarts"
        );
        // Asked first: a node that has just joined is listed before its etcd starts.
        let state = node.etcd_state().await?;
        let (_, members) = through_another(self.site, name).await?;
        match members.iter().find(|member| member.address == Some(address)) {
            Some(member) if !member.learner => return Ok(()),
            // If it has restarted since, it may vote by now, and a wipe would cost the quorum.
            None if state == EtcdState::Started && node.boot_id().await? == boot => {
                node.wipe_data().await?;
                *wiped = Some(boot);
            }
            _ => {}
        }
        bail!("{name} has no vote in the restored etcd")
    }
}

#[async_trait(?Send)]
impl Step for Rejoin<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::unless(self.back().await.first().map(|(name, _)| format!("{name} is back"))))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let back = self.back().await;
        let mut wiped = vec![None; back.len()];
        let rejoined = async || {
            let rounds = back
                .iter()
                .zip(&mut wiped)
                .map(|((name, address), wiped)| self.rejoin(name, *address, wiped));
            futures::future::join_all(rounds).await.into_iter().collect::<Result<()>>()
        };
        until(progress, "them to join the restored etcd", DEADLINE, rejoined).await?;
        Ok(self.site.record_built(Cluster::Platform, |built| {
            built.behind.retain(|name| back.iter().all(|(rejoined, _)| rejoined != name));
        })?)
    }

    fn advice(&self) -> String {
        "switch that node off, so that it cannot serve the old etcd, and replace it".to_owned()
    }
}
