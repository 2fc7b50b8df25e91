//! Waits for Argo CD to bring Cluster API, its providers, and what they must know of the lab.

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_render::tenants::APPLICATION;

use crate::Site;
use crate::argocd::{self, Goal};

pub(crate) struct Providers<'a> {
    pub(crate) site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Providers<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(argocd::observe(self.site, APPLICATION, Goal::Healthy)
            .await
            .unwrap_or_else(|error| Err(error).into()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        argocd::synced(self.site, APPLICATION, Goal::Healthy, progress).await
    }

    fn advice(&self) -> String {
        "check the platform with `seedbed status`".to_owned()
    }
}
