//! Replaces a secret that the lab is using.
//!
//! The old value is kept beside the new one until the lab has taken that, so no kill can lock us out.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_trait::async_trait;
use secrecy::ExposeSecret;
use seedbed_drivers::{keys, vyos};
use seedbed_engine::{Failure, Progress, Seen, Step};

use super::{Secret, needed};
use crate::Site;

impl Secret {
    /// Whether Seedbed can make a new one and put it to use.
    pub fn rotates(&self) -> bool {
        matches!(
            self,
            Self::HarvesterAdminPassword
                | Self::RouterApiKey
                | Self::RouterPassword
                | Self::RouterCertificate
        )
    }

    fn why_it_stays(&self) -> String {
        match self {
            _ if self.is_users() => {
                return format!(
                    "it is yours: change it at its source, then `seedbed secrets set {}`",
                    self.name()
                );
            }
            Self::SshKey => {
                "installed nodes and VMs know only its public half, and backups are encrypted to it"
            }
            Self::Talos => {
                "every node trusts these authorities; `talosctl rotate-ca` replaces two of them"
            }
            Self::HarvesterToken => "Harvester cannot change it",
            Self::HarvesterNodePassword => "each node has it from its install",
            Self::Service(secret) if secret.encrypts() => "the service's data is encrypted with it",
            _ => "the service reads it only at its first start; change it there",
        }
        .to_owned()
    }
}

impl Site {
    /// Stores a new value of each. The next `up` puts them to use.
    pub async fn rotate(&self, secrets: &[Secret]) -> Result<()> {
        if let Some(secret) = secrets.iter().find(|secret| !secret.rotates()) {
            bail!("`{}` cannot be rotated: {}", secret.name(), secret.why_it_stays());
        }
        // With two rotations under way, the router might hold one new value and one old.
        for other in self.rotating().await? {
            let name = other.name();
            ensure!(secrets.contains(&other), "`{name}` is being rotated; run `seedbed up` first");
        }
        for secret in secrets {
            let now = self.secrets.get(secret).await?;
            match self.secrets.former(secret).await? {
                Some(former) if former.expose_secret() != now.expose_secret() => continue,
                _ => self.secrets.set(&secret.former(), now).await?,
            }
            let new = match secret {
                Secret::RouterCertificate => vyos::Identity::generate()?,
                _ => keys::token().into(),
            };
            self.secrets.set(secret, new).await?;
        }
        Ok(())
    }

    /// Those whose new value the lab may not have yet.
    pub(crate) async fn rotating(&self) -> Result<Vec<Secret>> {
        let (stored, mut secrets) = (self.secrets.names().await?, needed(&self.lab));
        secrets.retain(|secret| stored.contains(&secret.former().name()));
        Ok(secrets)
    }
}

/// Comes after the router's step, which has by then given it its new secrets.
pub(crate) struct FinishRotation<'a> {
    pub(crate) site: &'a Site,
}

impl FinishRotation<'_> {
    async fn change_harvesters_password(&self) -> Result<()> {
        let (site, secret) = (self.site, Secret::HarvesterAdminPassword);
        let former = site.secrets.former(&secret).await?;
        let Some((harvester, former)) = site.lab.harvester.as_ref().zip(former) else {
            return Ok(());
        };
        let (rancher, new) = (site.rancher(harvester).await?, site.secrets.get(&secret).await?);
        if rancher.login(new.expose_secret()).await?.is_none() {
            let session = site.harvester_session(&rancher).await?;
            session.change_password(former.expose_secret(), new.expose_secret()).await?;
        }
        Ok(())
    }
}

#[async_trait(?Send)]
impl Step for FinishRotation<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let first = self.site.rotating().await?.into_iter().next();
        Ok(Seen::unless(first.map(|secret| format!("the old `{}` is still kept", secret.name()))))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let finish = async {
            self.change_harvesters_password().await?;
            for secret in self.site.rotating().await? {
                self.site.secrets.remove(&secret.former()).await?;
            }
            Ok(())
        };
        progress.wait("the old values to be retired", Duration::from_mins(5), finish).await
    }

    fn advice(&self) -> String {
        "if somebody changed the admin's password in Harvester, store it with `seedbed secrets set harvesterAdminPassword`".to_owned()
    }
}
