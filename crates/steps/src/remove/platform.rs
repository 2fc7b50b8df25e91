//! Takes a node out of the platform: off with its pods, out of etcd, and only then wiped.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use anyhow::{Result, bail};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name, namespace};
use seedbed_drivers::talos::{EtcdMember, Node};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use serde_json::Value;

use super::{DEADLINE, Obstacle, answers};
use crate::health::{self, CLAIMS, NODES, PODS, until};
use crate::talos::etcd;
use crate::{Site, drain};

pub(crate) struct Leave<'a> {
    pub(super) site: &'a Site,
    pub(super) name: String,
}

/// The claims whose only copy is on a node's disk, as `NAMESPACE/NAME`.
pub(crate) async fn local_claims(cluster: &Kubernetes, node: &str) -> Result<Vec<String>> {
    let volumes = cluster.list(Collection { plural: "persistentvolumes", ..PODS }).await?;
    let is_local = |claim: &&Value| {
        // A volume on a server is also made for the node that first used it, but is not bound to it.
        let volume = claim["spec"]["volumeName"].as_str().and_then(|it| health::find(&volumes, it));
        health::annotation(claim, "volume.kubernetes.io/selected-node") == Some(node)
            && volume.is_none_or(|volume| !volume["spec"]["nodeAffinity"].is_null())
    };
    let claims = cluster.list(CLAIMS).await?;
    Ok(claims.iter().filter(is_local).map(|it| format!("{}/{}", namespace(it), name(it))).collect())
}

pub(crate) async fn delete_claim(cluster: &Kubernetes, claim: &str) -> Result<()> {
    let (space, claim) = claim.split_once('/').unwrap_or_default();
    cluster.delete(Collection { namespace: Some(space), ..CLAIMS }, claim).await?;
    // A claim stays while a pod has it, and a disruption budget would keep a database's for ever.
    let pods = Collection { namespace: Some(space), ..PODS };
    for pod in cluster.list(pods).await? {
        if health::items(&pod["spec"]["volumes"])
            .any(|it| it["persistentVolumeClaim"]["claimName"] == claim)
        {
            cluster.delete(pods, name(&pod)).await?;
        }
    }
    Ok(())
}

pub(crate) async fn obstacle(
    site: &Site,
    cluster: &Kubernetes,
    node: &str,
    given_up: &BTreeSet<String>,
) -> Result<Obstacle> {
    let (_, members) = through_another(site, node).await?;
    if members.iter().any(|member| member.hostname == node && !member.learner)
        && let Some(what) = quorum_fault(&etcd::other_voters(site, &members, node).await)
    {
        return Ok(Some((
            what,
            "bring those nodes back, or remove the dead ones first".to_owned(),
        )));
    }
    let mut claims = local_claims(cluster, node).await?;
    claims.retain(|claim| !given_up.contains(claim));
    let flags: Vec<_> = claims.iter().map(|claim| format!("--remove volume/{claim}")).collect();
    Ok((!claims.is_empty()).then(|| {
        (
            format!("its disk holds the only copy of {}", claims.join(", ")),
            format!("back up or move the data, and then add `{}`", flags.join(" ")),
        )
    }))
}

/// Takes each voter that would stay, and whether it answers.
fn quorum_fault(others: &[(&str, bool)]) -> Option<String> {
    let silent: Vec<_> = others.iter().filter(|(_, answers)| !answers).map(|it| it.0).collect();
    (2 * (others.len() - silent.len()) <= others.len())
        .then(|| format!("etcd would lose its quorum, with no answer from {}", silent.join(", ")))
}

/// A member of etcd other than `leaver` that answers, and the members that it lists.
pub(crate) async fn through_another(site: &Site, leaver: &str) -> Result<(Node, Vec<EtcdMember>)> {
    let mut members = site.members(Cluster::Platform);
    let behind = site.built(Cluster::Platform).behind;
    members.retain(|name, member| name != leaver && !member.worker && !behind.contains(name));
    for member in members.into_values() {
        if let Ok(listed) = etcd::members_at(site, member.address).await {
            return Ok((site.talos_node(member.address).await?, listed));
        }
    }
    bail!("no other member of etcd answers, and the platform would be left with none")
}

impl Leave<'_> {
    /// One round. It succeeds once the node is in no etcd, and is off or was never there.
    async fn leave(&self, address: Option<Ipv4Addr>) -> Result<()> {
        let (other, members) = through_another(self.site, &self.name).await?;
        let is_it = |it: &&EtcdMember| {
            it.hostname == self.name || (it.hostname.is_empty() && it.address == address)
        };
        let own = self.own(address).await;
        // One that restarts joins again, so its membership is looked at before every wipe.
        match (members.iter().find(is_it), own) {
            (Some(member), Some(own)) if !member.learner && own.etcd_members().await.is_ok() => {
                own.forfeit_leadership().await?;
                own.leave_etcd().await?;
            }
            (Some(member), _) => other.remove_member(member).await?,
            (None, Some(own)) => {
                // Its disk holds the cluster's keys.
                own.wipe_and_switch_off().await?;
                bail!("it is wiping its disk");
            }
            (None, None) => return Ok(()),
        }
        bail!("it is leaving etcd")
    }

    /// The node, if it answers to the lab's keys.
    async fn own(&self, address: Option<Ipv4Addr>) -> Option<Node> {
        let node = self.site.talos_node(address?).await.ok()?;
        (answers(Cluster::Platform, node.address).await && node.answers().await.is_ok())
            .then_some(node)
    }
}

#[async_trait(?Send)]
impl Step for Leave<'_> {
    /// Only asked of a node that the lock or the cluster still has.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("it is a member".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, name) = (self.site, self.name.as_str());
        let cluster =
            until(progress, "the platform's API", DEADLINE, async || site.connect_platform().await)
                .await?;
        if let Some((what, way)) = obstacle(site, &cluster, name, &site.given_up).await? {
            return Err(Failure::new(what, way));
        }
        site.record_built(Cluster::Platform, |built| built.joins = true)?;
        let nodes = cluster.list(NODES).await?;
        let live = health::find(&nodes, name);
        let recorded = site.members(Cluster::Platform).remove(name).map(|member| member.address);
        let address = live.and_then(health::node_address).or(recorded);

        if live.is_some() {
            drain::cordon(&cluster, name).await?;
        }
        for claim in
            local_claims(&cluster, name).await?.iter().filter(|it| site.given_up.contains(*it))
        {
            delete_claim(&cluster, claim).await?;
        }
        // Only a kubelet that runs can say that a pod has stopped.
        if live.is_some_and(|node| health::node(node).is_none())
            && self.own(address).await.is_some()
        {
            let drained = async || drain::evict_all(&cluster, name).await;
            until(progress, &format!("the pods to leave {name}"), DEADLINE, drained).await.advise(format!(
                "make room for that pod elsewhere; or `kubectl uncordon {name}` keeps the node, which is still whole"
            ))?;
        }
        let left = async || self.leave(address).await;
        until(progress, &format!("{name} to leave etcd and switch off"), DEADLINE, left).await?;
        let deleted = async || site.connect_platform().await?.delete(NODES, name).await;
        until(progress, &format!("the API to forget {name}"), DEADLINE, deleted).await?;
        Ok(site.forget_member(Cluster::Platform, name)?)
    }

    fn advice(&self) -> String {
        "keep the platform's other nodes running, and see `seedbed status`".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn those_that_stay_must_be_a_quorum_by_themselves() {
        assert_eq!(quorum_fault(&[("b", true)]), None);
        assert_eq!(quorum_fault(&[("b", true), ("c", true)]), None);
        assert!(quorum_fault(&[("b", true), ("c", false)]).unwrap().ends_with("from c"));
        assert_eq!(quorum_fault(&[("b", true), ("c", true), ("d", false)]), None);
        assert!(quorum_fault(&[]).is_some());
    }
}
