//! The step that writes Terraform's kubeconfig, once Harvester has accepted it.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::kubernetes::{Collection, Kubernetes, TokenAccess};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Harvester;
use seedbed_plan::Cluster;
use seedbed_render::harvester::NAMESPACE;
use seedbed_render::terraform::{KUBECONFIG, TOKEN_SECRET};
use serde_json::Value;

use super::SETTINGS;
use crate::{Site, health};

const SECRETS: Collection<'_> =
    Collection { api_version: "v1", plural: "secrets", namespace: Some(NAMESPACE) };
const DEADLINE: Duration = Duration::from_mins(2);

pub(super) struct Terraform<'a> {
    pub(super) site: &'a Site,
    pub(super) harvester: &'a Harvester,
}

impl Terraform<'_> {
    /// Tries the kept kubeconfig or, where none is kept, the one that `up` would write.
    pub(super) async fn check(&self, cluster: &Kubernetes) -> Result<()> {
        match self.kept()? {
            Some(kept) => prove(&kept).await,
            None => prove(&self.kubeconfig(&cluster.list(SECRETS).await?)?).await,
        }
    }

    fn kept(&self) -> Result<Option<SecretString>> {
        Ok(self.site.folder.state().read(KUBECONFIG)?.map(SecretString::from))
    }

    fn kubeconfig(&self, secrets: &[Value]) -> Result<SecretString> {
        account_kubeconfig(self.harvester, secrets, TOKEN_SECRET)
    }
}

#[async_trait(?Send)]
impl Step for Terraform<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let Some(kept) = self.kept()? else {
            return Ok(Seen::NotYet("this workstation has no kubeconfig for it".to_owned()));
        };
        // The API server goes on accepting a revoked token for some seconds.
        let secrets = self.site.reach(Cluster::Harvester).await?.list(SECRETS).await?;
        let issued = self.kubeconfig(&secrets);
        if !issued.is_ok_and(|issued| issued.expose_secret() == kept.expose_secret()) {
            return Ok(Seen::NotYet("its token has been replaced".to_owned()));
        }
        Ok(prove(&kept).await.into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let secrets = (&self.site.reach(Cluster::Harvester).await?, SECRETS);
        let issued = |live: &[Value]| Ok(self.kubeconfig(live).into());
        let kubeconfig = health::watch(progress, "its token", DEADLINE, secrets, issued).await?;
        let accepted = async || Ok(prove(&kubeconfig).await.into());
        progress.poll("Harvester to accept the token", DEADLINE, accepted).await?;
        self.site.folder.state().write(KUBECONFIG, kubeconfig.expose_secret())?;
        Ok(())
    }

    fn advice(&self) -> String {
        format!("delete the Secret {NAMESPACE}/{TOKEN_SECRET} on Harvester, and `up` makes another")
    }
}

/// The kubeconfig of the service account whose token is in the Secret of this name.
pub(crate) fn account_kubeconfig(
    harvester: &Harvester,
    secrets: &[Value],
    name: &str,
) -> Result<SecretString> {
    let read = || {
        let data = &health::find(secrets, name)?["data"];
        let token = BASE64_STANDARD.decode(data["token"].as_str()?).ok()?;
        Some(TokenAccess {
            // The API server itself: the Secret has its authority, not Rancher's.
            server: format!("https://{}:6443", harvester.vip),
            authority: Some(data["ca.crt"].as_str()?.to_owned()),
            token: String::from_utf8(token).ok()?.into(),
        })
    };
    Ok(read().with_context(|| format!("Secret {name} holds no token"))?.to_kubeconfig())
}

/// Reads something through each of the account's two roles.
async fn prove(kubeconfig: &SecretString) -> Result<()> {
    let cluster = Kubernetes::open(kubeconfig).await?;
    let read = tokio::try_join!(cluster.list(health::IMAGES), cluster.list(SETTINGS));
    read.map(drop).context("Terraform's kubeconfig does not work")
}
