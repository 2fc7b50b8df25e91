//! Images that Harvester downloads, and the class that a disk needs in order to be one's clone.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Kubernetes, condition, name};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Harvester, ImageFacts, Lab};
use seedbed_plan::Cluster;
use seedbed_render::harvester::{Wave, downloaded_images};
use serde_json::Value;

use super::delivery;
use crate::{Site, health};

const IMPORT_DEADLINE: Duration = Duration::from_hours(1);
const REMOVAL_DEADLINE: Duration = Duration::from_mins(5);
const GIVEN_UP: &str = "RetryLimitExceeded";

pub(crate) struct Images<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for Images<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let (site, names) = (self.site, downloaded_images(&self.site.lab, self.harvester));
        let wanted = all(&site.lab, self.harvester);
        if let Some(gone) = site.lock().harvester.images.keys().find(|it| !wanted.contains(*it)) {
            return Ok(Seen::NotYet(format!("{gone} has left the lab")));
        }
        Ok(observe(site, &site.reach(Cluster::Harvester).await?, &names).await)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, names) = (self.site, downloaded_images(&self.site.lab, self.harvester));
        // A later image of the same name would have another class.
        let wanted = all(&site.lab, self.harvester);
        site.record(|lock| lock.harvester.images.retain(|name, _| wanted.contains(name)))?;
        let cluster = site.reach(Cluster::Harvester).await?;
        let live = cluster.list(health::IMAGES).await.unwrap_or_default();
        for image in names.iter().filter_map(|name| health::find(&live, name)) {
            if condition(image, GIVEN_UP).is_some() {
                discard(&cluster, image, progress).await?;
            }
        }
        delivery::through(site, Wave::Parts, progress).await?;
        import(site, &cluster, &names, progress).await
    }

    fn advice(&self) -> String {
        "check the image's `url`, which Harvester's nodes must be able to reach, and its `sha512`; \
         the next run starts a failed image afresh"
            .to_owned()
    }
}

/// The names of the lab's images, downloaded or uploaded.
pub(super) fn all(lab: &Lab, harvester: &Harvester) -> Vec<String> {
    let own = harvester.images.iter().map(|image| image.name.to_string());
    own.chain(downloaded_images(lab, harvester)).collect::<BTreeSet<_>>().into_iter().collect()
}

/// Holds if these images are imported, and the lock has what Harvester says of them.
pub(super) async fn observe(site: &Site, cluster: &Kubernetes, names: &[String]) -> Seen {
    // On a first boot the nodes are Ready before Harvester's own kinds exist.
    let live = cluster.list(health::IMAGES).await.unwrap_or_default();
    health::each(&live, names.iter().map(String::as_str), |image| {
        let is_recorded = site.lock().harvester.images.get(name(image)) == facts(image).as_ref();
        fault(image).or((!is_recorded).then(|| "has a class that lab.lock lacks".to_owned()))
    })
}

/// Waits for these images, and records them.
pub(super) async fn import(
    site: &Site,
    cluster: &Kubernetes,
    names: &[String],
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let judge = |live: &[Value]| {
        let ours = || names.iter().filter_map(|name| health::find(live, name));
        if let Some(image) = ours().find(|image| condition(image, GIVEN_UP).is_some()) {
            let (name, reason) = (name(image), health::message(image, GIVEN_UP));
            return Err(anyhow::anyhow!("Harvester gave up on image {name}{reason}").into());
        }
        let learned = ours().filter_map(|image| Some((name(image).to_owned(), facts(image)?)));
        Ok(match health::each(live, names.iter().map(String::as_str), fault) {
            Seen::Holds(()) => Seen::Holds(learned.collect::<Vec<_>>()),
            Seen::NotYet(seen) => Seen::NotYet(seen),
        })
    };
    let images = (cluster, health::IMAGES);
    let learned = health::watch(progress, "the import", IMPORT_DEADLINE, images, judge).await?;
    Ok(site.record(|lock| lock.harvester.images.extend(learned))?)
}

/// Deletes an image that was never imported, and that so no disk can come from.
pub(super) async fn discard(
    cluster: &Kubernetes,
    image: &Value,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let uid = &image["metadata"]["uid"];
    let gone = async || {
        let live = cluster.list(health::IMAGES).await?;
        let Some(image) = live.iter().find(|it| it["metadata"]["uid"] == *uid) else {
            return Ok(Seen::Holds(()));
        };
        if facts(image).is_some() {
            return Err(Failure::new("it was imported after all", "run `seedbed up` again"));
        }
        Ok(Seen::NotYet(match cluster.delete_unchanged(health::IMAGES, image).await {
            Ok(()) => "it is being deleted".to_owned(),
            Err(error) => format!("{error:#}"),
        }))
    };
    progress.poll(&format!("the failed image {} to go", name(image)), REMOVAL_DEADLINE, gone).await
}

/// Nothing until it is imported.
pub(super) fn facts(image: &Value) -> Option<ImageFacts> {
    let status = condition(image, "Imported").map(|_| &image["status"])?;
    Some(ImageFacts {
        storage_class: status["storageClassName"].as_str()?.to_owned(),
        virtual_size: status["virtualSize"].as_u64().max(status["size"].as_u64()).unwrap_or(0),
    })
}

fn fault(image: &Value) -> Option<String> {
    let percent = image["status"]["progress"].as_u64().unwrap_or(0);
    // Between its tries, Harvester keeps the reason under the other condition.
    let reasons = ["Imported", GIVEN_UP].map(|kind| health::message(image, kind));
    let reason = reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default();
    facts(image).is_none().then(|| format!("is {percent}% imported{reason}"))
}
