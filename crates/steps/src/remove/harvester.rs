//! Takes a node out of Harvester, in the order that its makers give: its replicas, its VMs, its
//! RKE2, and last its Node, with which it leaves etcd.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Kubernetes, name};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use serde_json::{Value, json};

use super::{DEADLINE, Obstacle, answers};
use crate::Site;
use crate::harvester::volumes::{self, Volume};
use crate::harvester::{disks, hosts};
use crate::health::{self, NODES, until};

const DRAIN: &str = "harvesterhci.io/drain-requested";
const DRAINED: &str = "harvesterhci.io/maintain-status";
/// Terabytes may have to be copied.
const COPY_DEADLINE: Duration = Duration::from_hours(24);
/// On the host's own timer, since the script stops the pod that starts it.
const UNINSTALL: [&str; 5] = [
    "systemd-run",
    "--on-active=5s",
    "sh",
    "-c",
    "/opt/rke2/bin/rke2-uninstall.sh && systemctl poweroff",
];

pub(crate) struct Leave<'a> {
    pub(super) site: &'a Site,
    pub(super) name: String,
    pub(super) makes_room: bool,
}

/// `coming` counts the nodes that join first. It is nothing if this one is to come back.
pub(crate) async fn obstacle(
    cluster: &Kubernetes,
    node: &str,
    coming: Option<usize>,
) -> Result<Obstacle> {
    let nodes = cluster.list(NODES).await?;
    // Somebody may have deleted its Node, and Longhorn still has its replicas.
    let gone = json!({ "metadata": { "name": node } });
    let own = health::find(&nodes, node).unwrap_or(&gone);
    let pinned = volumes::pinned_vms(cluster).await?.into_iter().find(|(_, host)| host == node);
    let fault = judge(own, &nodes, &volumes::read(cluster).await?, pinned.map(|it| it.0), coming);
    Ok(fault.map(|(what, way)| (what, way.to_owned())))
}

fn judge(
    own: &Value,
    nodes: &[Value],
    volumes: &[Volume],
    pinned: Option<String>,
    coming: Option<usize>,
) -> Option<(String, &'static str)> {
    let (node, is_alive) = (name(own), health::node(own).is_none());
    let others = || nodes.iter().filter(|it| name(it) != node);
    if health::is_control_plane(own) {
        let (fellows, workers): (Vec<_>, Vec<_>) =
            others().partition(|it| health::is_control_plane(it));
        if fellows.len() < 2 {
            let what = "Harvester's etcd cannot do without it".to_owned();
            return Some((
                what,
                "add nodes until there are four: Harvester then has three in its control plane, and one to spare",
            ));
        }
        if let Some(down) = fellows.iter().find(|it| health::node(it).is_some()) {
            return Some((
                format!("Harvester's etcd would lose its quorum, since {} is down", name(down)),
                "replace or remove that node first",
            ));
        }
        if is_alive && coming.is_some_and(|coming| coming + workers.len() == 0) {
            let what = "two control-plane nodes would be left, and the loss of either would stop Harvester";
            return Some((what.to_owned(), "add the node that takes its place to lab.yaml"));
        }
    }
    if is_alive {
        let way = "first give the VM `running: false`, and run `seedbed up`";
        return pinned.map(|vm| (format!("VM {vm} cannot migrate from it"), way));
    }
    let only = volumes
        .iter()
        .filter(|volume| volume.has_data_on(node) && volume.whole_elsewhere(node, nodes) == 0);
    let only: Vec<_> = only.map(|volume| volume.name.as_str()).collect();
    (!only.is_empty()).then(|| {
        let way = "bring the node back; or remove those disks from lab.yaml and Harvester, and restore their VMs from backup";
        (format!("it is down, and holds the last replica of {}", only.join(", ")), way)
    })
}

impl Leave<'_> {
    /// One round. It succeeds once Harvester has moved every VM away.
    async fn drain(&self, cluster: &Kubernetes) -> Result<()> {
        let nodes = cluster.list(NODES).await?;
        let own = health::find(&nodes, &self.name).context("its Node is gone")?;
        match (health::annotation(own, DRAINED), health::annotation(own, DRAIN)) {
            (Some("completed"), _) => return Ok(()),
            // It refuses by taking the request away, and says why only in its log.
            (None, None) => cluster.annotate(NODES, &self.name, DRAIN, "true").await?,
            _ => {}
        }
        bail!("it is not in maintenance mode yet")
    }

    /// Succeeds once each volume has as many whole replicas elsewhere as it wants, or can have.
    async fn copied(&self, cluster: &Kubernetes) -> Result<()> {
        let (nodes, node) = (cluster.list(NODES).await?, self.name.as_str());
        let room = nodes.iter().filter(|it| name(it) != node && health::node(it).is_none()).count();
        for volume in volumes::read(cluster).await?.iter().filter(|volume| volume.has_data_on(node))
        {
            let (has, needs) =
                (volume.whole_elsewhere(node, &nodes), volume.wanted.min(room).max(1));
            ensure!(has >= needs, "{} has {has} of {needs} replicas elsewhere", volume.name);
        }
        Ok(())
    }

    async fn empty(
        &self,
        cluster: &Kubernetes,
        own: &Value,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let name = self.name.as_str();
        let evict = json!({ "spec": { "allowScheduling": false, "evictionRequested": true } });
        cluster.merge(disks::NODES, name, &evict).await?;
        let copied = async || self.copied(cluster).await;
        until(progress, &format!("the replicas to leave {name}"), COPY_DEADLINE, copied)
            .await
            .advise("the other nodes need room for that volume, on disks with its tags")?;
        let drained = async || self.drain(cluster).await;
        until(progress, &format!("the VMs to leave {name}"), Duration::from_hours(2), drained)
            .await
            .advise("enable maintenance mode on it in Harvester's web interface, which says what stops that")?;
        hosts::order(cluster, "uninstall", std::slice::from_ref(own), &UNINSTALL).await?;
        Ok(())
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
        let cluster = site.reach(Cluster::Harvester).await?;
        if let Some((what, way)) = obstacle(&cluster, name, (!self.makes_room).then_some(0)).await?
        {
            return Err(Failure::new(what, way));
        }
        site.record_built(Cluster::Harvester, |built| built.joins = true)?;
        let nodes = cluster.list(NODES).await?;
        if let Some(own) = health::find(&nodes, name) {
            let is_up = async || match health::node_address(own) {
                Some(address) => answers(Cluster::Harvester, address).await,
                None => false,
            };
            if health::node(own).is_none() && is_up().await {
                self.empty(&cluster, own, progress).await?;
            }
            // Its Node is Ready for a while yet, and only then are its last replicas looked for.
            let stopped = async || {
                let nodes = cluster.list(NODES).await?;
                let is_ready =
                    health::find(&nodes, name).is_some_and(|it| health::node(it).is_none());
                ensure!(!is_ready && !is_up().await, "its kubelet still answers");
                Ok(())
            };
            until(progress, &format!("{name} to stop"), DEADLINE, stopped)
                .await
                .advise(format!("switch {name} off"))?;
            if let Some((what, way)) = obstacle(&cluster, name, None).await? {
                return Err(Failure::new(what, way));
            }
        }
        let deleted = async || {
            hosts::withdraw(&cluster, "uninstall").await?;
            cluster.delete(NODES, name).await?;
            // A node of the same name would otherwise be given the record of this one's disk.
            if health::find(&cluster.list(disks::NODES).await?, name).is_some() {
                cluster
                    .merge(disks::NODES, name, &json!({ "spec": { "allowScheduling": false } }))
                    .await?;
                volumes::delete_replicas(&cluster, name).await?;
                cluster.delete(disks::NODES, name).await?;
            }
            ensure!(
                health::find(&cluster.list(NODES).await?, name).is_none(),
                "its Node is still there"
            );
            Ok(())
        };
        until(progress, &format!("Harvester to forget {name}"), DEADLINE, deleted).await?;
        Ok(site.forget_member(Cluster::Harvester, name)?)
    }

    fn advice(&self) -> String {
        "see that host in Harvester's web interface".to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In upper case if it is in the control plane, and with a `!` if it is down.
    fn nodes(names: &str) -> Vec<Value> {
        let node = |word: &str| {
            let name = word.trim_end_matches('!');
            let role = name.chars().all(char::is_uppercase).then_some("true");
            let ready =
                json!({ "type": "Ready", "status": if name == word { "True" } else { "Unknown" } });
            json!({ "metadata": { "name": name, "labels": { health::CONTROL_PLANE: role } }, "status": { "conditions": [ready] } })
        };
        names.split(' ').map(node).collect()
    }

    #[test]
    fn the_first_node_leaves_only_if_quorum_and_data_outlast_it() {
        let volume = |replicas: &[(&str, bool)]| Volume {
            name: "data".into(),
            wanted: replicas.len(),
            is_attached: true,
            is_degraded: false,
            has_data: true,
            replicas: replicas.iter().map(|(node, is_whole)| ((*node).into(), *is_whole)).collect(),
        };
        let cases = [
            ("A b", Some(0), vec![], "cannot do without"),
            ("A B C", Some(0), vec![], "two control-plane nodes"),
            ("A B C", Some(1), vec![], ""),
            ("A B C d", Some(0), vec![], ""),
            ("A B C", None, vec![], ""),
            ("A! B C", Some(0), vec![], ""),
            ("A B! C d", None, vec![], "since B is down"),
            ("a B", Some(0), vec![volume(&[("a", true)])], ""),
            ("a! B", None, vec![volume(&[("a", false), ("B", true)])], ""),
            ("a! B c!", None, vec![volume(&[("a", true), ("c", true)])], "last replica of data"),
            ("a! B", None, vec![Volume { has_data: false, ..volume(&[("a", false)]) }], ""),
            ("a! B", None, vec![volume(&[("a", false), ("B", false)])], "last replica of data"),
        ];
        for (names, coming, volumes, refusal) in cases {
            let nodes = nodes(names);
            let found = judge(&nodes[0], &nodes, &volumes, None, coming).unwrap_or_default().0;
            assert!(
                found.contains(refusal) && found.is_empty() == refusal.is_empty(),
                "{names}: {found}"
            );
        }
    }
}
