//! Whether a cluster can afford to have each of its nodes taken down in turn.

use anyhow::Result;
use seedbed_drivers::kubernetes::{Kubernetes, name};
use seedbed_plan::Cluster;

use crate::changes::Change;
use crate::harvester::volumes::{self, Volume};
use crate::services::expiry;
use crate::{Site, built, health, talos};

const MEND_FIRST: &str =
    "see `seedbed status`, and mend that first with the old release in lab.yaml";
const STOP_FIRST: &str =
    "first give the VM `running: false`, and run `seedbed up` with the old release";

/// Every reason not to start.
pub(crate) async fn of(site: &Site, cluster: Cluster, api: &Kubernetes) -> Result<Vec<Change>> {
    let (nodes, wanted) = (api.list(health::NODES).await?, built::nodes(&site.lab, cluster));
    let mut faults = Vec::new();
    for node in nodes.iter().map(name).filter(|node| wanted.iter().all(|it| it.name != *node)) {
        faults.push((
            format!("{node} has left lab.yaml, and would be left behind"),
            "remove it first, with the old release in lab.yaml",
        ));
    }
    let (health, certificates) = match cluster {
        Cluster::Platform => (talos::whole(site).await.map(drop), expiry::of_platform(site).await),
        Cluster::Harvester => (health::in_service(&nodes), expiry::of_harvester(site).await),
    };
    faults.extend(health.err().map(|fault| (format!("{fault:#}"), MEND_FIRST)));
    faults
        .extend(certificates.err().map(|fault| (format!("a certificate: {fault:#}"), MEND_FIRST)));
    if cluster == Cluster::Platform
        && nodes.iter().filter(|it| health::is_control_plane(it)).count() == 2
    {
        let what = "its etcd has two members, and stops while either is down";
        faults.push((what.to_owned(), "add a third control-plane node first"));
    }
    // A lone node stops every VM anyway.
    if cluster == Cluster::Harvester && nodes.len() > 1 {
        faults.extend(volumes::read(api).await?.iter().filter_map(|it| at_risk(it, nodes.len())));
        for (vm, node) in volumes::pinned_vms(api).await? {
            faults.push((format!("VM {vm} cannot migrate from {node}"), STOP_FIRST));
        }
    }
    let refuse =
        |(what, way)| Change::refused(cluster, format!("it cannot be upgraded now: {what}"), way);
    Ok(faults.into_iter().map(refuse).collect())
}

fn at_risk(volume: &Volume, nodes: usize) -> Option<(String, &'static str)> {
    let Volume { name, wanted, .. } = volume;
    // With two nodes, a volume that wants three replicas is as well as it can be.
    if volume.is_degraded && (nodes > 2 || *wanted <= nodes) {
        return Some((format!("volume {name} is degraded"), "wait until Longhorn has rebuilt it"));
    }
    (*wanted == 1 && volume.is_attached)
        .then(|| (format!("volume {name} is in use, and has one replica"), STOP_FIRST))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_volume_is_at_risk_if_one_node_going_down_would_take_it() {
        let is_at_risk = |wanted, is_attached, is_degraded, nodes| {
            let volume = Volume {
                name: "a".into(),
                wanted,
                is_attached,
                is_degraded,
                has_data: true,
                replicas: Vec::new(),
            };
            at_risk(&volume, nodes).is_some()
        };
        assert!(!is_at_risk(3, true, false, 3));
        assert!(is_at_risk(3, true, true, 3) && is_at_risk(2, true, true, 2));
        assert!(!is_at_risk(3, true, true, 2));
        assert!(is_at_risk(1, true, false, 3) && !is_at_risk(1, false, false, 3));
    }
}
