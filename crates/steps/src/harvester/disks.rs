//! The step that learns Longhorn's name for each disk that gets tags.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, condition, name};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, Item, Machine};
use seedbed_plan::Cluster;
use serde_json::Value;

use crate::{Site, health};

pub(crate) const NODES: Collection<'_> = Collection {
    api_version: "longhorn.io/v1beta2",
    plural: "nodes",
    namespace: Some("longhorn-system"),
};
/// Where the installer mounts the disk for volumes, whether or not it is the system's.
const MOUNT: &str = "/var/lib/harvester/defaultdisk";
const DEADLINE: Duration = Duration::from_mins(20);

pub(super) struct Disks<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
}

impl Disks<'_> {
    fn judge(&self, live: &[Value]) -> Seen<BTreeMap<String, String>> {
        let mut keys = BTreeMap::new();
        for machine in self.harvester.nodes.iter().map(|node| &*node.machine) {
            if !machine.volume_disk().tags.is_empty() {
                let name = machine.name.as_str();
                match health::find(live, name).and_then(volume_disk) {
                    Some((key, _)) => keys.insert(name.to_owned(), key.clone()),
                    None => return Seen::NotYet(format!("Longhorn has no disk on {name}")),
                };
            }
        }
        Seen::Holds(keys)
    }
}

#[async_trait(?Send)]
impl Step for Disks<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let live = self.site.reach(Cluster::Harvester).await?.list(NODES).await.unwrap_or_default();
        Ok(match self.judge(&live) {
            Seen::Holds(keys) => Seen::unless(
                (self.site.lock().harvester.disks != keys).then_some("lab.lock lacks their names"),
            ),
            Seen::NotYet(seen) => Seen::NotYet(seen),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let nodes = (&self.site.reach(Cluster::Harvester).await?, NODES);
        let judge = |live: &[Value]| Ok(self.judge(live));
        let keys = health::watch(progress, "Longhorn's disks", DEADLINE, nodes, judge).await?;
        Ok(self.site.record(|lock| lock.harvester.disks = keys)?)
    }

    fn advice(&self) -> String {
        format!("see that host's storage in Harvester's web interface; it should have {MOUNT}")
    }
}

/// Holds if Longhorn can use each node's disk, and the disk has its tags.
pub(crate) fn storage(harvester: &Harvester, live: &[Value]) -> Seen {
    let machines = || harvester.nodes.iter().map(|node| &*node.machine);
    health::each(live, machines().map(|machine| machine.name.as_str()), |node| {
        fault(node, machines().find(|machine| machine.name.as_str() == name(node))?)
    })
}

fn fault(node: &Value, machine: &Item<Machine>) -> Option<String> {
    if condition(node, "Ready").is_none() {
        return Some(format!("is not ready in Longhorn{}", health::message(node, "Ready")));
    }
    let Some((key, disk)) = volume_disk(node) else {
        return Some(format!("has no disk at {MOUNT}"));
    };
    let reported = serde_json::json!({ "status": node["status"]["diskStatus"][key] });
    if let Some(kind) =
        ["Ready", "Schedulable"].iter().find(|it| condition(&reported, it).is_none())
    {
        return Some(format!("has a disk that is not {kind}{}", health::message(&reported, kind)));
    }
    let has = |tag: &str| disk["tags"].as_array().is_some_and(|all| all.iter().any(|it| it == tag));
    let lacking = machine.volume_disk().tags.iter().find(|tag| !has(tag.as_str()))?;
    Some(format!("has a disk without the tag {lacking}"))
}

fn volume_disk(node: &Value) -> Option<(&String, &Value)> {
    let is_it =
        |disk: &Value| disk["path"].as_str().map(|it| it.trim_end_matches('/')) == Some(MOUNT);
    node["spec"]["disks"].as_object()?.iter().find(|(_, disk)| is_it(disk))
}
