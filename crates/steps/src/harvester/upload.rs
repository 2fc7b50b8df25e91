//! The step that sends Harvester an image from the lab folder.
//!
//! Longhorn cannot go on from the middle of a file. So an image whose upload was cut off is deleted,
//! made again and sent from the start. One that has arrived is never sent twice.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::Progress as Transfer;
use seedbed_drivers::kubernetes::{Kubernetes, condition};
use seedbed_drivers::rancher::ImageFile;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::Cluster;
use seedbed_render::harvester::{NAMESPACE, Wave};
use serde_json::Value;

use super::{delivery, images};
use crate::{Site, health};

/// Longhorn hashes the whole file after its last byte.
const SETTLE_DEADLINE: Duration = Duration::from_mins(30);
/// A transfer that falls silent fails long before this.
const SEND_DEADLINE: Duration = Duration::from_hours(12);

pub(super) struct Upload<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
    pub(super) name: &'a str,
    pub(super) file: &'a str,
}

/// Where an image rests when nothing is happening to it.
#[derive(Debug, PartialEq)]
enum Rest {
    Empty,
    Spoiled(Value),
    Imported,
}

#[async_trait(?Send)]
impl Step for Upload<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        Ok(images::observe(self.site, &cluster, &[self.name.to_owned()]).await)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        // The first try may meet a killed run's upload that Harvester had not yet marked as failed.
        if let Err(failure) = self.fill(&cluster, progress).await? {
            progress.saw(failure.to_string());
            self.fill(&cluster, progress).await??;
        }
        images::import(self.site, &cluster, &[self.name.to_owned()], progress).await
    }

    fn advice(&self) -> String {
        format!(
            "{} must be raw, qcow2 or ISO, and match its `sha512`; the next run sends it afresh",
            self.file
        )
    }
}

impl Upload<'_> {
    /// The inner result is that of the transfer itself.
    async fn fill(
        &self,
        cluster: &Kubernetes,
        progress: &Progress<'_>,
    ) -> Result<Result<(), Failure>, Failure> {
        let mut rest = self.settle(cluster, progress).await?;
        if let Rest::Spoiled(image) = &rest {
            images::discard(cluster, image, progress).await?;
            rest = self.settle(cluster, progress).await?;
        }
        if rest == Rest::Imported {
            return Ok(Ok(()));
        }
        let file = ImageFile::open(&self.site.folder.root().join(self.file)).await?;
        let send = async { Ok(self.send(file, progress).await?) };
        Ok(progress.wait(&format!("the upload of {}", self.file), SEND_DEADLINE, send).await)
    }

    async fn settle(&self, cluster: &Kubernetes, progress: &Progress<'_>) -> Result<Rest, Failure> {
        let live = cluster.list(health::IMAGES).await.unwrap_or_default();
        if health::find(&live, self.name).is_none() {
            delivery::through(self.site, Wave::Parts, progress).await?;
        }
        let judge = |live: &[Value]| Ok(rest(health::find(live, self.name)));
        let awaits = "Harvester to be ready for the file";
        health::watch(progress, awaits, SETTLE_DEADLINE, (cluster, health::IMAGES), judge).await
    }

    async fn send(&self, file: ImageFile, progress: &Progress<'_>) -> Result<()> {
        let rancher = self.site.rancher(self.harvester).await?;
        let session = self.site.harvester_session(&rancher).await?;
        let on_transfer = |transfer: Transfer| progress.saw(crate::downloads::share(transfer));
        session.upload((NAMESPACE, self.name), file, &on_transfer).await
    }
}

fn rest(image: Option<&Value>) -> Seen<Rest> {
    let Some(image) = image else { return Seen::NotYet("the image does not exist".to_owned()) };
    let status = &image["status"];
    let mut conditions = status["conditions"].as_array().into_iter().flatten();
    let has_failed = status["failed"].as_u64() > Some(0)
        || conditions.any(|it| it["type"] == "Imported" && it["status"] == "False");
    if images::facts(image).is_some() {
        Seen::Holds(Rest::Imported)
    } else if has_failed {
        Seen::Holds(Rest::Spoiled(image.clone()))
    } else if let Some(percent @ 1..) = status["progress"].as_u64() {
        Seen::NotYet(format!("an earlier upload is at {percent}%"))
    } else if condition(image, "Initialized").is_some() {
        Seen::Holds(Rest::Empty)
    } else {
        Seen::NotYet("the image is not initialized".to_owned())
    }
}
