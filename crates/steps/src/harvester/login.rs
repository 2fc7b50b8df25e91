//! Sets Harvester's admin password and gets its kubeconfig.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::kubernetes::Kubernetes;
use seedbed_drivers::rancher::FIRST_PASSWORD;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::Cluster;

use crate::Site;
use crate::secrets::Secret;

/// The first boot starts Kubernetes, Rancher and every chart of Harvester.
const FIRST_BOOT_DEADLINE: Duration = Duration::from_hours(1);
/// Rancher answers a little before it has made its admin user.
const LOGIN_DEADLINE: Duration = Duration::from_mins(5);

pub(crate) struct Login<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

impl Login<'_> {
    /// Ours is tried first, so a kill after the change of password costs nothing.
    async fn kubeconfig(&self) -> Result<SecretString> {
        let password = self.site.secrets.get(&Secret::HarvesterAdminPassword).await?;
        let rancher = self.site.rancher(self.harvester).await?;
        if rancher.login(password.expose_secret()).await?.is_none()
            && let Some(first) = rancher.login(FIRST_PASSWORD).await?
        {
            first.change_password(FIRST_PASSWORD, password.expose_secret()).await?;
        }
        self.site.issue_kubeconfig(Cluster::Harvester).await
    }
}

#[async_trait(?Send)]
impl Step for Login<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(self.site.has_access(Cluster::Harvester).await.into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let awaits = format!("Harvester at https://{}", self.harvester.vip);
        let ours = async || Ok(self.site.rancher(self.harvester).await.into());
        progress.poll(&awaits, FIRST_BOOT_DEADLINE, ours).await?;
        let kubeconfig = progress
            .poll("the admin's login", LOGIN_DEADLINE, async || Ok(self.kubeconfig().await.into()))
            .await?;
        let answers = async || Ok(Kubernetes::connect(&kubeconfig).await.into());
        progress.poll("the Kubernetes API", LOGIN_DEADLINE, answers).await?;
        Ok(self.site.keep_kubeconfig(Cluster::Harvester, &kubeconfig)?)
    }

    fn advice(&self) -> String {
        "the first node's console shows how far it has come; if somebody changed the admin's password, \
         store it with `seedbed secrets set harvesterAdminPassword`"
            .to_owned()
    }
}
