//! Gives Cluster API the token of its own account on Harvester.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::kubernetes::Kubernetes;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;
use seedbed_render::harvester;
use seedbed_render::tenants::{CREDENTIAL, NAMESPACE, TOKEN_SECRET};
use serde_json::{Value, json};

use super::{field, secrets};
use crate::apply::apply_all;
use crate::argocd::{self, Goal};
use crate::harvester::terraform::account_kubeconfig;
use crate::{Site, health};

const DEADLINE: Duration = Duration::from_mins(2);

pub(crate) struct Credential<'a> {
    pub(crate) site: &'a Site,
    pub(crate) harvester: &'a Harvester,
}

#[async_trait(?Send)]
impl Step for Credential<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(works(&self.site.reach(Cluster::Platform).await?).await.into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (harvester, tokens) =
            (self.site.reach(Cluster::Harvester).await?, secrets(harvester::NAMESPACE));
        if health::find(&harvester.list(tokens).await?, TOKEN_SECRET).is_none() {
            argocd::synced(self.site, HARVESTER, Goal::Synced, progress).await?;
        }
        let issued =
            |live: &[Value]| Ok(account_kubeconfig(self.harvester, live, TOKEN_SECRET).into());
        let kubeconfig =
            health::watch(progress, "its token", DEADLINE, (&harvester, tokens), issued).await?;
        let accepted = async || Ok(prove(&kubeconfig).await.into());
        progress.poll("Harvester to accept the token", DEADLINE, accepted).await?;

        let objects = [
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": NAMESPACE } }),
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": { "name": CREDENTIAL },
                "data": { "kubeconfig": BASE64_STANDARD.encode(kubeconfig.expose_secret()) },
            }),
        ];
        apply_all(&self.site.reach(Cluster::Platform).await?, &objects, NAMESPACE, progress).await
    }

    fn advice(&self) -> String {
        format!(
            "delete the Secret {}/{TOKEN_SECRET} on Harvester, and `up` makes another",
            harvester::NAMESPACE
        )
    }
}

/// Succeeds if the kubeconfig that the platform holds lets Cluster API at Harvester's VMs.
pub(super) async fn works(platform: &Kubernetes) -> Result<()> {
    let live = platform.list(secrets(NAMESPACE)).await?;
    prove(&field(&live, CREDENTIAL, "kubeconfig")?.into()).await
}

async fn prove(kubeconfig: &SecretString) -> Result<()> {
    let listed = async { Kubernetes::open(kubeconfig).await?.list(health::VMS).await };
    listed.await.map(drop).context("Cluster API's kubeconfig for Harvester does not work")
}
