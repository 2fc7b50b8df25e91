//! How each tenant differs from its `TenantCluster`.

use anyhow::Result;
use seedbed_model::Version;
use seedbed_plan::{Cluster, Removable, Upkeep};
use serde_json::Value;

use super::{Change, Kind, Surveyor};
use crate::tenants::{self, TENANT_CLUSTERS};
use crate::{health, remove};

const FIXED: [&str; 5] = ["/provider", "/network/name", "/vip", "/podSubnet", "/serviceSubnet"];
const LOCAL_VOLUMES: &str = "the local volumes of each node that goes";

impl Surveyor<'_> {
    /// Says whether any is to be upgraded.
    pub(super) async fn tenants(&mut self) -> Result<bool> {
        let site = self.site;
        let Some((platform, live)) = site.lab.platform.as_ref().zip(self.live(Cluster::Platform))
        else {
            return Ok(false);
        };
        let (running, mut upgrades) = (live.api.list_if_served(TENANT_CLUSTERS).await?, false);
        for tenant in &site.lab.tenants {
            let subject = Removable::Tenant.named(tenant.name.as_str()).to_string();
            let Some(running) = health::find(&running, tenant.name.as_str()) else {
                self.add(Change::new(Kind::Add, subject, "Cluster API makes it"));
                continue;
            };
            let wanted = seedbed_render::tenants::spec(&site.lock(), platform, tenant);
            let changes = differences(&subject, &running["spec"], &wanted);
            if changes.iter().any(|change| change.kind == Kind::Upgrade) {
                upgrades = true;
                // One that has never worked may be mended by another release.
                let has_worked = running["status"]["waitingFor"] == "";
                if let Some(fault) =
                    tenants::check(&live.api, running).await.err().filter(|_| has_worked)
                {
                    let what =
                        format!("only a healthy cluster is upgraded, and it is not: {fault:#}");
                    self.add(Change::refused(&subject, what, "see `seedbed status`"));
                }
            }
            self.found.changes.extend(changes);
        }
        for leftover in remove::tenant::leftovers(site, &live.api, &running).await? {
            let removal = leftover.removal.clone();
            if self.leftover(leftover) {
                self.found.due.push(Upkeep::Remove(removal));
            }
        }
        Ok(upgrades)
    }
}

fn differences(subject: &str, running: &Value, wanted: &Value) -> Vec<Change> {
    let pair = |pointer: &str| {
        let text = |spec: &Value| match spec.pointer(pointer) {
            Some(Value::String(text)) => Some(text.clone()),
            other => other.map(Value::to_string),
        };
        text(running).zip(text(wanted)).filter(|(was, now)| was != now)
    };
    let mut changes = Vec::new();
    for (key, (was, now)) in FIXED.iter().filter_map(|key| Some((key, pair(key)?))) {
        let what = format!(
            "it was made with {} {was}, which cannot change to {now}",
            key.split('/').nth(1).unwrap_or(key)
        );
        changes.push(Change::refused(
            subject,
            what,
            "write it as it was, or make a tenant of another name and move to that",
        ));
    }
    for (product, key) in [("Talos", "/talos"), ("Kubernetes", "/kubernetes")] {
        let Some((was, now)) = pair(key) else { continue };
        let minor = |text: &str| text.parse::<Version>().map_or(0, |it| it.minor);
        changes.push(if product == "Kubernetes" && minor(&was).abs_diff(minor(&now)) > 1 {
            let what =
                format!("Kubernetes moves one minor release at a time, so not from {was} to {now}");
            Change::refused(
                subject,
                what,
                "go through each release in between, with an `up` for each",
            )
        } else {
            let change = Change::new(Kind::Upgrade, subject, format!("{product} {was} to {now}"));
            change.restarts("each node is replaced in turn").erases(LOCAL_VOLUMES)
        });
    }
    for pool in ["controlPlane", "workers"] {
        let [was, now] = [running, wanted].map(|spec| spec[pool]["count"].as_u64().unwrap_or(0));
        if was != now {
            let change =
                Change::new(Kind::Change, subject, format!("{pool} from {was} to {now} nodes"));
            changes.push(if now < was { change.erases(LOCAL_VOLUMES) } else { change });
        }
        for key in ["cpu", "memory", "disk"] {
            if let Some((was, now)) = pair(&format!("/{pool}/{key}")) {
                let change = Change::new(
                    Kind::Change,
                    subject,
                    format!("{key} of {pool} from {was} to {now}"),
                );
                changes.push(
                    change
                        .restarts("each of those nodes is replaced in turn")
                        .erases(LOCAL_VOLUMES),
                );
            }
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_replaces_or_drops_a_node_is_marked() {
        let running = json!({ "kubernetes": "1.33.1", "vip": "10.0.0.1", "workers": { "count": 2, "cpu": 2 } });
        let judge = |pointer: &str, value: Value| {
            let mut wanted = running.clone();
            *wanted.pointer_mut(pointer).unwrap() = value;
            let [change] = &differences("tenant/a", &running, &wanted)[..] else {
                panic!("{pointer}")
            };
            (change.kind, change.restarts.is_some(), change.erases.is_some())
        };
        assert_eq!(differences("tenant/a", &running, &running), []);
        assert_eq!(judge("/workers/count", json!(3)), (Kind::Change, false, false));
        assert_eq!(judge("/workers", Value::Null), (Kind::Change, false, true));
        assert_eq!(judge("/workers/cpu", json!(4)), (Kind::Change, true, true));
        assert_eq!(judge("/kubernetes", json!("1.34.0")), (Kind::Upgrade, true, true));
        assert_eq!(judge("/kubernetes", json!("1.35.0")).0, Kind::Refused);
        assert_eq!(judge("/vip", json!("10.0.0.2")).0, Kind::Refused);
    }
}
