//! The step that learns what Harvester calls each card's PCI devices.
//!
//! Harvester lists no NIC that it uses, and does not say which controller has the system disk. So
//! only a group that the probe has cleared is ever claimed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, PciFacts};
use seedbed_plan::Cluster;
use serde_json::{Value, json};

use super::API_VERSION;
use crate::apply::apply_all;
use crate::{Site, health};

pub(super) const DEVICES: Collection<'_> = Collection {
    api_version: "devices.harvesterhci.io/v1beta1",
    plural: "pcidevices",
    namespace: None,
};
pub(super) const CLAIMS: Collection<'_> = Collection { plural: "pcideviceclaims", ..DEVICES };
const SYSTEM: &str = "harvester-system";
const ADDONS: Collection<'_> =
    Collection { api_version: API_VERSION, plural: "addons", namespace: Some(SYSTEM) };
const ADDON: &str = "pcidevices-controller";
const DEADLINE: Duration = Duration::from_mins(15);

type Cards = BTreeMap<String, Vec<PciFacts>>;

pub(super) struct Devices<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
}

impl Devices<'_> {
    /// Holds if the lock says of each card what Harvester does.
    pub(super) fn recorded(&self, live: &[Value]) -> Result<Seen, Failure> {
        Ok(match self.cards(live)? {
            Seen::Holds(cards) => Seen::unless(
                (self.site.lock().harvester.cards != cards)
                    .then_some("lab.lock lacks the cards' present devices"),
            ),
            Seen::NotYet(seen) => Seen::NotYet(seen),
        })
    }

    fn cards(&self, live: &[Value]) -> Result<Seen<Cards>, Failure> {
        let mut cards = Cards::new();
        for machine in self.harvester.nodes.iter().map(|node| &node.machine) {
            let own = live.iter().filter(|it| it["status"]["nodeName"] == machine.name.as_str());
            let devices: Vec<_> = own.filter_map(facts).collect();
            for card in &machine.pci {
                let key = format!("{}/{}", machine.name, card.name);
                let ids: Vec<_> = card.iter().map(|id| id.as_str()).collect();
                let cleared = self.site.lock().iommu_groups.get(&key).cloned();
                match group(&key, &ids, &devices, cleared.as_ref())? {
                    Seen::Holds(group) => cards.insert(key, group),
                    Seen::NotYet(seen) => return Ok(Seen::NotYet(seen)),
                };
            }
        }
        Ok(Seen::Holds(cards))
    }
}

#[async_trait(?Send)]
impl Step for Devices<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        // The kind comes with the add-on.
        let live = self.site.reach(Cluster::Harvester).await?.list(DEVICES).await;
        self.recorded(&live.unwrap_or_default())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        enable_addon(&cluster, progress).await?;
        let judge = |live: &[Value]| self.cards(live);
        let cards =
            health::watch(progress, "the PCI devices", DEADLINE, (&cluster, DEVICES), judge)
                .await?;
        Ok(self.site.record(|lock| lock.harvester.cards = cards)?)
    }

    fn advice(&self) -> String {
        format!(
            "compare `pci` with `lspci -nn` on that node, and see the add-on {ADDON} in Harvester"
        )
    }
}

/// The installer enables it only for the cards that the lab had at the time.
async fn enable_addon(cluster: &Kubernetes, progress: &Progress<'_>) -> Result<(), Failure> {
    let exists = |live: &[Value]| Ok(health::each(live, [ADDON], |_| None));
    health::watch(progress, "the add-on", DEADLINE, (cluster, ADDONS), exists).await?;
    let enabled = json!({
        "apiVersion": API_VERSION,
        "kind": "Addon",
        "metadata": { "name": ADDON },
        "spec": { "enabled": true },
    });
    if !cluster.has(&enabled, SYSTEM).await.unwrap_or(false) {
        apply_all(cluster, &[enabled], SYSTEM, progress).await?;
    }
    Ok(())
}

pub(super) async fn await_claims(
    cluster: &Kubernetes,
    names: &[&str],
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let judge = |live: &[Value]| Ok(health::each(live, names.iter().copied(), claim));
    health::watch(progress, "the hosts to give up their cards", DEADLINE, (cluster, CLAIMS), judge)
        .await
        .advise(format!("read the log of {ADDON} on that node, in the namespace {SYSTEM}"))
}

pub(super) fn claim(claim: &Value) -> Option<String> {
    (claim["status"]["passthroughEnabled"] != true).then(|| "is still its host's".to_owned())
}

/// Nothing until the device's status is written, a moment after it is made.
fn facts(device: &Value) -> Option<PciFacts> {
    let text = |key: &str| device["status"][key].as_str().map(str::to_owned);
    Some(PciFacts {
        name: name(device).to_owned(),
        uid: device["metadata"]["uid"].as_str()?.to_owned(),
        id: format!("{}:{}", text("vendorId")?, text("deviceId")?),
        address: text("address")?,
        resource_name: text("resourceName")?,
        iommu_group: text("iommuGroup").unwrap_or_default(),
    })
}

/// Those of one node's devices that move with a card.
fn group(
    card: &str,
    ids: &[&str],
    devices: &[PciFacts],
    cleared: Option<&BTreeSet<String>>,
) -> Result<Seen<Vec<PciFacts>>, Failure> {
    if let Some(id) = ids.iter().find(|id| devices.iter().all(|device| device.id != **id)) {
        return Ok(Seen::NotYet(format!("Harvester lists no device {id} for {card}")));
    }
    let is_cleared = |device: &PciFacts| cleared.is_some_and(|all| all.contains(&device.address));
    // Of several alike, the ones that were cleared.
    let is_meant = |device: &&PciFacts| {
        let has_twin = devices.iter().any(|other| other.id == device.id && is_cleared(other));
        is_cleared(device) || (ids.contains(&device.id.as_str()) && !has_twin)
    };
    let groups: Vec<_> = devices.iter().filter(is_meant).map(|it| &it.iommu_group).collect();
    if groups.iter().any(|group| group.is_empty()) {
        return Err(Failure::new(
            format!("{card} is in no IOMMU group"),
            "turn on VT-d or AMD-Vi in that machine's firmware",
        ));
    }
    let mut moved = devices.to_vec();
    moved.retain(|device| groups.contains(&&device.iommu_group));
    moved.sort_by(|one, other| one.address.cmp(&other.address));
    if let Some(stranger) = moved.iter().find(|device| !is_cleared(device)) {
        let address = &stranger.address;
        let all: Vec<_> = moved.iter().map(|device| format!("\"{}\"", device.address)).collect();
        return Err(Failure::new(
            format!(
                "{card} would take {address} ({}) from its host, and nothing has shown that the host can spare it",
                stranger.id
            ),
            format!(
                "on that node, compare `ls /sys/bus/pci/devices/{address}/iommu_group/devices` with \
                 `ls -l /sys/block /sys/class/net`; if no disk or NIC in use is in the group, put \
                 `{card}: [{}]` under `iommuGroups` in lab.lock",
                all.join(", ")
            ),
        ));
    }
    let is_listed = |address: &&String| moved.iter().any(|device| device.address == **address);
    Ok(match cleared.into_iter().flatten().find(|address| !is_listed(address)) {
        Some(address) => Seen::NotYet(format!(
            "Harvester does not list {address} of {card}'s IOMMU group; it hides a NIC that it uses"
        )),
        None => Seen::Holds(moved),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The addresses taken for a card `a`, or why not, from devices written as `address id group`.
    fn verdict(devices: &[&str], cleared: &[&str]) -> String {
        let device = |line: &&str| {
            let mut words = line.split(' ').map(str::to_owned);
            let mut word = || words.next().unwrap_or_default();
            let (address, id, iommu_group) = (word(), word(), word());
            PciFacts { address, id, iommu_group, name: word(), uid: word(), resource_name: word() }
        };
        let devices: Vec<_> = devices.iter().map(device).collect();
        let cleared = cleared.iter().map(|address| (*address).to_owned()).collect();
        match group("m/card", &["a"], &devices, Some(&cleared)) {
            Ok(Seen::Holds(moved)) => moved.into_iter().map(|device| device.address).collect(),
            Ok(Seen::NotYet(seen)) => format!("waits: {seen}"),
            Err(failure) => format!("refuses: {failure}"),
        }
    }

    #[test]
    fn exactly_the_cleared_group_is_taken() {
        assert_eq!(verdict(&["2 b 7", "1 a 7", "3 c 8"], &["1", "2"]), "12");
        assert_eq!(verdict(&["1 a 7", "2 a 8"], &["2"]), "2");
        for (devices, cleared, start) in [
            (&["1 b 7"][..], &["1"][..], "waits: Harvester lists no device a"),
            (&["1 a 7"], &["1", "2"], "waits: Harvester does not list 2"),
            (&["1 a 7", "2 b 7"], &["1"], "refuses: m/card would take 2"),
            (&["1 a 7"], &[], "refuses: m/card would take 1"),
            (&["1 b 7", "2 a 8"], &["1"], "refuses: m/card would take 2"),
            (&["1 a"], &["1"], "refuses: m/card is in no IOMMU group"),
        ] {
            let verdict = verdict(devices, cleared);
            assert!(verdict.starts_with(start), "{devices:?}: {verdict}");
        }
    }
}
