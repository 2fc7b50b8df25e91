//! Reaches the clusters that a survey asks.

use std::time::Duration;

use anyhow::{Context, Result};
use seedbed_drivers::kubernetes::Kubernetes;
use seedbed_plan::Cluster;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::{Depth, Orders};
use crate::{Site, built, health};

const CONNECT_WITHIN: Duration = Duration::from_secs(20);
/// Talos holds a VIP by a lease in etcd, which outlives its holder by up to a minute.
const VIP_MOVES_WITHIN: Duration = Duration::from_secs(90);

/// A cluster that answers.
pub(super) struct Live {
    pub(super) api: Kubernetes,
    pub(super) nodes: Vec<Value>,
}

/// Nothing for a cluster that there is no call to ask.
pub(super) async fn ask(
    site: &Site,
    cluster: Cluster,
    orders: &Orders,
    depth: Depth,
) -> Result<Option<Live>> {
    let has_begun = cluster == Cluster::Harvester || site.is_bootstrapped();
    let exists = !site.members(cluster).is_empty() && !built::nodes(&site.lab, cluster).is_empty();
    if depth == Depth::Recorded || !has_begun || !exists {
        return Ok(None);
    }
    // Silence refuses an order, and the node that the order names may just have taken the VIP away.
    let is_patient =
        cluster == Cluster::Platform && !(orders.reinstall.is_empty() && orders.remove.is_empty());
    let give_up = Instant::now() + VIP_MOVES_WITHIN;
    loop {
        match timeout(CONNECT_WITHIN, connect(site, cluster)).await.context("no answer").flatten() {
            Err(_) if is_patient && Instant::now() < give_up && vip_can_move(site).await => {
                sleep(Duration::from_secs(1)).await;
            }
            answer => return answer.map(Some).context(cluster.title()),
        }
    }
}

async fn connect(site: &Site, cluster: Cluster) -> Result<Live> {
    let api = match cluster {
        Cluster::Platform => site.connect_platform().await?,
        Cluster::Harvester => site.connect(cluster).await?,
    };
    Ok(Live { nodes: api.list(health::NODES).await?, api })
}

/// Only an etcd with its quorum elects a new holder.
async fn vip_can_move(site: &Site) -> bool {
    site.platform().is_ok_and(|platform| platform.vip.is_some())
        && site.any_control_plane(async |node| node.etcd_members().await).await.is_ok()
}
