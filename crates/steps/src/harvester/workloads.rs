//! Gets the repository's manifests onto Harvester: through Argo CD, or directly if there is none.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{condition, name, parse};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, ImageFacts};
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;
use seedbed_render::harvester::{FOLDER, NAMESPACE};
use serde_json::Value;

use crate::apply::{applied, apply_all};
use crate::argocd::{self, Goal};
use crate::{Site, health};

const IMPORT_DEADLINE: Duration = Duration::from_hours(1);
const START_DEADLINE: Duration = Duration::from_mins(20);

/// Waits for each image, and records the class that a disk needs in order to be its clone.
pub(crate) struct Images<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

impl Images<'_> {
    fn judge(&self, live: &[Value]) -> Result<Seen<BTreeMap<String, ImageFacts>>, Failure> {
        let ours = || {
            self.harvester.images.iter().filter_map(|image| health::find(live, image.name.as_str()))
        };
        if let Some(image) = ours().find(|image| condition(image, "RetryLimitExceeded").is_some()) {
            return Err(Failure::new(
                format!(
                    "Harvester gave up on image {}{}",
                    name(image),
                    health::message(image, "RetryLimitExceeded")
                ),
                "check its `url`, which Harvester's nodes must be able to reach, and delete the failed image from Harvester",
            ));
        }
        if let Seen::NotYet(seen) = health::images(self.harvester, live) {
            return Ok(Seen::NotYet(seen));
        }
        let facts = ours().filter_map(|image| {
            let status = &image["status"];
            let storage_class = status["storageClassName"].as_str()?.to_owned();
            let virtual_size =
                status["virtualSize"].as_u64().max(status["size"].as_u64()).unwrap_or(0);
            Some((name(image).to_owned(), ImageFacts { storage_class, virtual_size }))
        });
        Ok(Seen::Holds(facts.collect()))
    }
}

#[async_trait(?Send)]
impl Step for Images<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        // On a first boot the nodes are Ready before Harvester's own kinds exist.
        let live = self
            .site
            .reach(Cluster::Harvester)
            .await?
            .list(health::IMAGES)
            .await
            .unwrap_or_default();
        Ok(match self.judge(&live)? {
            Seen::Holds(facts) => Seen::unless(
                (self.site.lock().harvester.images != facts)
                    .then_some("lab.lock lacks their classes"),
            ),
            Seen::NotYet(seen) => Seen::NotYet(seen),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        deliver(self.site, progress).await?;
        let images = (&self.site.reach(Cluster::Harvester).await?, health::IMAGES);
        let facts =
            health::watch(progress, "the images to import", IMPORT_DEADLINE, images, |live| {
                self.judge(live)
            })
            .await?;
        Ok(self.site.record(|lock| lock.harvester.images = facts)?)
    }

    fn advice(&self) -> String {
        "see Images in Harvester's web interface".to_owned()
    }
}

/// Ends when Harvester has every manifest, and every VM does what its manifest says.
pub(crate) struct Sync<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for Sync<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        let delivered = match self.site.lab.platform {
            Some(_) => argocd::observe(self.site, HARVESTER, Goal::Healthy).await?,
            None => applied(&cluster, &manifests(self.site)?, NAMESPACE).await,
        };
        Ok(match delivered {
            Seen::Holds(()) => health::vms(self.harvester, &cluster.list(health::VMS).await?),
            not_yet @ Seen::NotYet(_) => not_yet,
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        deliver(self.site, progress).await?;
        let vms = (&self.site.reach(Cluster::Harvester).await?, health::VMS);
        health::watch(progress, "the VMs", START_DEADLINE, vms, |live| {
            Ok(health::vms(self.harvester, live))
        })
        .await?;
        if self.site.lab.platform.is_some() {
            argocd::synced(self.site, HARVESTER, Goal::Healthy, progress).await?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "see that VM's events in Harvester's web interface".to_owned()
    }
}

async fn deliver(site: &Site, progress: &Progress<'_>) -> Result<(), Failure> {
    match site.lab.platform {
        Some(_) => argocd::synced(site, HARVESTER, Goal::Synced, progress).await,
        None => {
            apply_all(
                &site.reach(Cluster::Harvester).await?,
                &manifests(site)?,
                NAMESPACE,
                progress,
            )
            .await
        }
    }
}

/// The folder's manifests, the user's own among them, in the order that Argo CD would take.
fn manifests(site: &Site) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for path in site.folder.files()?.iter().map(std::path::Path::new) {
        if path.starts_with(FOLDER)
            && path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
        {
            let read = || parse(&std::fs::read_to_string(site.folder.root().join(path))?);
            objects.extend(read().with_context(|| format!("cannot read {}", path.display()))?);
        }
    }
    objects.sort_by_key(|object| {
        let wave = object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].as_str();
        (wave.and_then(|wave| wave.parse::<i32>().ok()).unwrap_or(0), object["kind"] != "Namespace")
    });
    Ok(objects)
}
