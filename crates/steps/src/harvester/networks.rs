//! Uplinks, and the network that volumes replicate over.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition};
use seedbed_drivers::rancher::setting_hash;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, MANAGEMENT_UPLINK};
use seedbed_plan::Cluster;
use seedbed_render::harvester::{NAMESPACE, Wave};
use serde_json::Value;

use super::{SETTINGS, delivery};
use crate::apply::{applied, apply_all};
use crate::{Site, argocd, health};

pub(super) const STORAGE: &str = "storage-network";
pub(super) const UPLINKS: Collection<'_> = Collection {
    api_version: "network.harvesterhci.io/v1beta1",
    plural: "vlanstatuses",
    namespace: None,
};
const TAKEN_UP: &str = "storage-network.settings.harvesterhci.io/hash";
const UPLINK_DEADLINE: Duration = Duration::from_mins(5);
/// Longhorn restarts its instance managers on every node.
const STORAGE_DEADLINE: Duration = Duration::from_mins(20);

pub(super) struct StorageNetwork<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for StorageNetwork<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(observe_storage(self.site, &self.site.reach(Cluster::Harvester).await?).await?)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        let cluster = site.reach(Cluster::Harvester).await?;
        // Argo CD compares by a dry run, which Harvester refuses for this setting until its uplink
        // is up. An Application that cannot be compared is never synced, so the uplinks are ours.
        let applier = match site.lab.platform {
            Some(_) => cluster.clone().on_behalf_of(argocd::FIELD_MANAGER),
            None => cluster.clone(),
        };
        let first = delivery::manifests_through(site, Wave::Uplink)?;
        apply_all(&applier, &first, NAMESPACE, progress).await?;
        let judge = |live: &[Value]| Ok(uplinks(self.harvester, live));
        health::watch(progress, "the uplinks", UPLINK_DEADLINE, (&cluster, UPLINKS), judge)
            .await
            .advise("each NIC under `uplinks` must exist on every node, and serve one uplink only")?;
        delivery::through(site, Wave::StorageNetwork, progress).await?;
        await_storage(&cluster, progress).await
    }

    fn advice(&self) -> String {
        "Harvester takes a storage network only while no VM runs: give each `running: false` first; \
         see the setting storage-network in its web interface"
            .to_owned()
    }
}

/// Holds if the repository's storage network is the one in use.
pub(super) async fn observe_storage(site: &Site, cluster: &Kubernetes) -> Result<Seen> {
    let manifests = delivery::manifests(site)?;
    let setting = health::find(&manifests, STORAGE);
    Ok(match applied(cluster, setting, NAMESPACE).await {
        Seen::Holds(()) => storage(&cluster.list(SETTINGS).await?),
        differs @ Seen::NotYet(_) => differs,
    })
}

pub(super) async fn await_storage(
    cluster: &Kubernetes,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let awaits = "Longhorn to move to the storage network";
    health::watch(progress, awaits, STORAGE_DEADLINE, (cluster, SETTINGS), |live| Ok(storage(live)))
        .await
}

fn storage(settings: &[Value]) -> Seen {
    health::each(settings, [STORAGE], |setting| {
        // Just after a change, the condition still speaks of the value before.
        let hash = setting_hash(setting["value"].as_str().unwrap_or_default());
        if setting["metadata"]["annotations"][TAKEN_UP] != hash {
            return Some("has not been taken up".to_owned());
        }
        let is_done = condition(setting, "configured").is_some();
        (!is_done).then(|| format!("is not configured{}", health::message(setting, "configured")))
    })
}

/// Holds if every node has brought up every uplink but the installer's own.
pub(super) fn uplinks(harvester: &Harvester, statuses: &[Value]) -> Seen {
    let names = harvester.uplinks.iter().map(|uplink| uplink.name.as_str());
    let pairs = names.filter(|name| *name != MANAGEMENT_UPLINK).flat_map(|uplink| {
        harvester.nodes.iter().map(move |node| (uplink, node.machine.name.as_str()))
    });
    let mut faults = pairs.filter_map(|(uplink, node)| {
        let found = statuses
            .iter()
            .find(|it| it["status"]["clusterNetwork"] == uplink && it["status"]["node"] == node);
        let found = found.unwrap_or(&Value::Null);
        let reason = health::message(found, "ready");
        condition(found, "ready").is_none().then(|| format!("{uplink} is down on {node}{reason}"))
    });
    Seen::unless(faults.next())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_condition_of_an_earlier_value_does_not_count() {
        let setting = |value| {
            // The SHA-1 of "abc", from FIPS 180.
            let noted = json!({ TAKEN_UP: "a9993e364706816aba3e25717850c26c9cd0d89d" });
            json!({
                "metadata": { "name": STORAGE, "annotations": noted },
                "value": value,
                "status": { "conditions": [{ "type": "configured", "status": "True" }] },
            })
        };
        assert_eq!(storage(&[setting("abc")]), Seen::Holds(()));
        assert_ne!(storage(&[setting("abd")]), Seen::Holds(()));
    }
}
