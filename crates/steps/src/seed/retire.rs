//! Takes the seed out of etcd, and only then switches it off: two members need both.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use seedbed_drivers::talos::{API_PORT, EtcdMember};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::Platform;
use seedbed_plan::Cluster;
use seedbed_render::metal::SEED;

use super::DEADLINE;
use crate::install::listens;
use crate::{Site, health};

pub(super) struct Retire<'a> {
    pub(super) site: &'a Site,
    pub(super) platform: &'a Platform,
    pub(super) address: Ipv4Addr,
}

#[async_trait(?Send)]
impl Step for Retire<'_> {
    /// Only asked while the lock still counts on the seed.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("lab.lock does not record that it has left".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        // Left behind by a kill, a dead Node would keep Cilium's step, and so this one, from ending.
        site.reach(Cluster::Platform).await?.delete(health::NODES, SEED).await?;
        let seed = site.talos_node(self.address).await?;
        // A seed that restarts joins again, so its membership is looked at before every wipe.
        let retire = async || {
            if self.is_member().await? {
                seed.forfeit_leadership().await?;
                seed.leave_etcd().await?;
                return Ok(Seen::NotYet("it is leaving etcd".to_owned()));
            }
            if !listens(self.address, API_PORT).await || seed.maintenance_links().await.is_ok() {
                return Ok(Seen::Holds(()));
            }
            // Its disk holds the cluster's keys.
            seed.wipe_and_switch_off().await?;
            anyhow::Ok(Seen::NotYet("it has left etcd, and is wiping its disk".to_owned()))
        };
        let gone = async || Ok(retire().await.unwrap_or_else(|error| Err(error).into()));
        progress.poll("the seed to leave etcd and switch off", DEADLINE, gone).await?;

        // Its kubelet may have made it again.
        let deleted = async || {
            let delete =
                async { site.connect(Cluster::Platform).await?.delete(health::NODES, SEED).await };
            Ok(delete.await.into())
        };
        progress
            .poll("the API to move to the other nodes", DEADLINE, deleted)
            .await
            .advise("the platform's `vip` must now be held by one of its physical nodes")?;
        site.record(|lock| lock.seed_retired = true)?;
        progress.ask(
            "delete-vm",
            SEED,
            "The seed has left and is off. Delete its VM from the NAS".to_owned(),
        );
        Ok(())
    }

    fn advice(&self) -> String {
        "keep the seed's VM and every platform node running: until the seed has left, etcd needs it"
            .to_owned()
    }
}

impl Retire<'_> {
    /// Asked of the first node, which must be able to carry on.
    async fn is_member(&self) -> Result<bool> {
        let first = self.platform.founder().context("the platform has no first node")?;
        let members = self.site.talos_node(*first.address).await?.etcd_members().await?;
        let physical = self.platform.control_plane().filter(|node| node.host.machine().is_some());
        may_leave(&members, physical.map(|node| node.name.as_str()))?;
        Ok(members.iter().any(|member| member.hostname == SEED))
    }
}

/// A learner has not yet copied the data, and cannot vote.
fn may_leave<'a>(members: &[EtcdMember], heirs: impl Iterator<Item = &'a str>) -> Result<()> {
    for heir in heirs {
        let votes = members.iter().any(|member| member.hostname == heir && !member.learner);
        ensure!(votes, "{heir} has no vote in etcd yet");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_seed_stays_until_every_heir_votes() {
        let member = |name: &str, learner| EtcdMember {
            hostname: name.into(),
            learner,
            id: String::new(),
            address: None,
        };
        let may = |members: &[_]| may_leave(members, ["cp-1"].into_iter()).is_ok();
        assert!(!may(&[member(SEED, false)]));
        assert!(!may(&[member(SEED, false), member("cp-1", true)]));
        assert!(may(&[member(SEED, false), member("cp-1", false)]));
    }
}
