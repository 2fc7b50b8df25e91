//! Upgrades: a backup first, then one node at a time, and no further than the first that is unwell.

mod harvester;
mod kubernetes;
pub(crate) mod paths;
pub(crate) mod preflight;
mod talos;

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Item, Lab, Platform, PlatformNode, Role, Version};
use seedbed_plan::{Cluster, Product};
use serde_json::Value;

pub(crate) use self::talos::has_extensions;
use crate::health::{self, until};
use crate::{Part, Site};

/// For one node to drain, restart, pull its images and be Ready.
const NODE_DEADLINE: Duration = Duration::from_mins(30);

pub(crate) fn step(site: &Site, product: Product) -> Option<Box<dyn Step + '_>> {
    let platform = site.lab.platform.as_deref();
    Some(match product {
        Product::Harvester => {
            Box::new(harvester::Upgrade { site, harvester: site.lab.harvester.as_deref()? })
        }
        Product::Talos => Box::new(talos::Upgrade { site, platform: platform? }),
        Product::Kubernetes => Box::new(kubernetes::Upgrade { site, platform: platform? }),
    })
}

/// The section and key of the lab file that name a product's release.
pub(crate) fn place(product: Product) -> (Cluster, &'static str) {
    match product {
        Product::Harvester => (Cluster::Harvester, "version"),
        Product::Talos => (Cluster::Platform, "talos"),
        Product::Kubernetes => (Cluster::Platform, "kubernetes"),
    }
}

/// What a Node says that it runs: `Harvester v1.8.2`, `Talos (v1.12.6)` or `v1.34.3`.
pub(crate) fn release_of(node: &Value, product: Product) -> Option<Version> {
    let field = if product == Product::Kubernetes { "kubeletVersion" } else { "osImage" };
    health::node_info(node, field).rsplit(' ').next()?.trim_matches(['(', ')']).parse().ok()
}

/// Every release that the lab file asks for.
pub(crate) fn goal(lab: &Lab) -> String {
    let clusters = crate::built::CLUSTERS.into_iter().flat_map(|cluster| {
        let releases = crate::built::releases(lab, cluster).into_iter();
        releases.map(move |(key, release)| format!("{cluster}.{key} {release}"))
    });
    let tenants = lab.tenants.iter().flat_map(|tenant| {
        let own = [tenant.talos, tenant.kubernetes].into_iter().flatten();
        own.map(|release| format!("{} {release}", tenant.name))
    });
    clusters.chain(tenants).collect::<Vec<_>>().join("; ")
}

/// From here an upgrade is due until it ends, whatever the lab file says later.
fn begin(site: &Site, product: Product) -> Result<()> {
    let (cluster, key) = place(product);
    site.record_built(cluster, |built| _ = built.upgrading.insert(key.to_owned()))
}

/// The backup of an upgrade that was given up is too old for the next try.
pub(crate) fn forget_abandoned(site: &Site) -> Result<()> {
    if site.lock().upgrade.as_ref().is_some_and(|it| *it != goal(&site.lab)) {
        site.record(|lock| lock.upgrade = None)?;
    }
    Ok(())
}

/// The control plane first, since no kubelet may be newer than an API server.
fn in_turn(platform: &Platform) -> impl Iterator<Item = &Item<PlatformNode>> {
    let workers =
        platform.nodes.iter().map(|node| &**node).filter(|node| *node.role == Role::Worker);
    platform.control_plane().chain(workers)
}

/// Gives the platform's Nodes once all of them, and etcd, are well.
async fn gate(site: &Site, progress: &Progress<'_>) -> Result<Vec<Value>, Failure> {
    let whole = async || {
        let nodes = crate::talos::whole(site).await?;
        for name in site.members(Cluster::Platform).keys() {
            ensure!(health::find(&nodes, name).is_some(), "{name} has not joined");
        }
        Ok(nodes)
    };
    until(progress, "every node of the platform to be well", NODE_DEADLINE, whole).await
}

/// The backup from before an upgrade. One that is resumed makes no second, of a lab half upgraded.
pub(crate) struct Snapshot<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Snapshot<'_> {
    /// Only asked before an upgrade that has not begun.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("no backup was made for this upgrade".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        let back_up = async {
            let backup = site.write_backup(&crate::Settings::backups(site.folder.root())?).await?;
            // The router answers only on the boot network, and is not upgraded.
            for (part, saved) in backup.parts.into_iter().filter(|(part, _)| *part != Part::Router)
            {
                saved.map_err(|cause| cause.context(format!("cannot back up {part}")))?;
            }
            progress.saw(backup.file.map(|file| file.display().to_string()).unwrap_or_default());
            Ok(())
        };
        if !site.parts().is_empty() {
            progress.wait("the backup", Duration::from_hours(1), back_up).await?;
        }
        Ok(site.record(|lock| lock.upgrade = Some(goal(&site.lab)))?)
    }

    fn advice(&self) -> String {
        "mend that until `seedbed backup` succeeds; nothing was upgraded".to_owned()
    }
}
