//! The steps that hand the lab over to Argo CD.

mod application;
mod register;
mod wait;

use anyhow::{Context, Result};
pub(crate) use application::{Goal, follows, is_at, judge, leftovers};
use async_trait::async_trait;
pub(crate) use register::{Register, registration};
use seedbed_drivers::kubernetes::{Collection, parse};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::argocd::{FIRST_FILES, NAMESPACE, ROOT};
use serde_json::Value;
pub(crate) use wait::{observe, refresh, synced};

use crate::Site;
use crate::apply::{applied, apply_all};

pub(crate) const APPLICATIONS: Collection<'_> = Collection {
    api_version: "argoproj.io/v1alpha1",
    plural: "applications",
    namespace: Some(NAMESPACE),
};
/// The name under which Argo CD applies objects.
pub(crate) const FIELD_MANAGER: &str = "argocd-controller";

/// Applies the one Application from which Argo CD finds all others.
pub(crate) struct Root<'a> {
    pub(crate) site: &'a Site,
}

impl Root<'_> {
    fn objects(&self) -> Result<Vec<Value>> {
        let rendered = self.site.render();
        let files = FIRST_FILES
            .map(|path| parse(&rendered.files.get(path).context("the lab has no `git`")?.text));
        Ok(files.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

#[async_trait(?Send)]
impl Step for Root<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(applied(&self.site.reach(Cluster::Platform).await?, &self.objects()?, NAMESPACE).await)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        apply_all(&self.site.reach(Cluster::Platform).await?, &self.objects()?, NAMESPACE, progress)
            .await
    }

    fn advice(&self) -> String {
        "check the platform with `seedbed status`".to_owned()
    }
}

/// Ends when every Application but Harvester's is healthy at the pushed commit.
pub(crate) struct SyncRoot<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for SyncRoot<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(observe(self.site, ROOT, Goal::Healthy).await?)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        synced(self.site, ROOT, Goal::Healthy, progress).await
    }

    fn advice(&self) -> String {
        "check the platform with `seedbed status`".to_owned()
    }
}
