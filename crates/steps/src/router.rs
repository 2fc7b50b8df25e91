//! The lab's own router: installed over the network or by hand, and then kept through its API.

mod adopt;
mod backup;
mod checks;
mod config;
mod install;
mod script;

use std::net::Ipv4Addr;
use std::time::Duration;

pub(crate) use adopt::Adopt;
use anyhow::{Context, Result};
pub(crate) use backup::{Restore, export};
pub(crate) use checks::{bgp, changes, configured};
pub(crate) use config::Configure;
pub(crate) use install::Install;
use secrecy::ExposeSecret;
use seedbed_drivers::vyos::{Identity, Vyos};
use seedbed_engine::{Failure, Progress, Seen};
use seedbed_render::router::{Config, Credentials, LiveConfig};

use crate::Site;
use crate::install::listens;
use crate::secrets::Secret;

pub(crate) const API_PORT: u16 = 443;

impl Site {
    /// Whether this lab's router answers at `address`. Any other host lacks its certificate.
    pub(crate) async fn router_answers(&self, address: Ipv4Addr) -> bool {
        listens(address, API_PORT).await && self.router_is_up(address).await.is_ok()
    }

    async fn router_is_up(&self, address: Ipv4Addr) -> Result<()> {
        self.router_in_use(address).await?.running().await.map(drop)
    }

    async fn await_router(
        &self,
        deadline: Duration,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let address = *self.lab.boot.network.gateway;
        let look = async || Ok(Seen::from(self.router_is_up(address).await));
        progress.poll("the router to answer", deadline, look).await
    }

    async fn router_api(&self, address: Ipv4Addr) -> Result<Vyos> {
        let key = self.secrets.get(&Secret::RouterApiKey).await?;
        Vyos::new(address, &self.router_identity().await?, key)
    }

    /// The API with the secrets from before a rotation, if one is under way.
    async fn former_router_api(&self, address: Ipv4Addr) -> Result<Option<Vyos>> {
        let key = self.secrets.former(&Secret::RouterApiKey).await?;
        let identity = self.secrets.former(&Secret::RouterCertificate).await?;
        if key.is_none() && identity.is_none() {
            return Ok(None);
        }
        let key = key.unwrap_or(self.secrets.get(&Secret::RouterApiKey).await?);
        let identity = identity.unwrap_or(self.secrets.get(&Secret::RouterCertificate).await?);
        Vyos::new(address, &Identity::parse(&identity)?, key).map(Some)
    }

    /// The API with whichever secrets the router has now.
    pub(crate) async fn router_in_use(&self, address: Ipv4Addr) -> Result<Vyos> {
        match self.former_router_api(address).await? {
            Some(former) if former.running().await.is_ok() => Ok(former),
            _ => self.router_api(address).await,
        }
    }

    async fn router_identity(&self) -> Result<Identity> {
        Identity::parse(&self.secrets.get(&Secret::RouterCertificate).await?)
    }

    /// Where the API listens now. The lab file may have moved the gateway since.
    pub(crate) fn router_address(&self) -> Ipv4Addr {
        self.lock().router.as_ref().map_or(*self.lab.boot.network.gateway, |facts| facts.address)
    }

    async fn router_config(&self) -> Result<LiveConfig> {
        let router = self.lab.router.as_deref().context("the lab has no `router`")?;
        let api_key = self.secrets.get(&Secret::RouterApiKey).await?;
        let password = self.secrets.get(&Secret::RouterPassword).await?;
        let identity = self.router_identity().await?;
        Ok(Config::new(&self.lab, &self.lock(), router).live(&Credentials {
            api_key: api_key.expose_secret(),
            password: password.expose_secret(),
            certificate: &identity.certificate,
            private_key: identity.key.expose_secret(),
        })?)
    }

    /// VyOS quotes the lines that it refuses.
    async fn without_router_secrets(&self, text: &str) -> Result<String> {
        let secrets = [
            self.router_identity().await?.key,
            self.secrets.get(&Secret::RouterApiKey).await?,
            self.secrets.get(&Secret::RouterPassword).await?,
        ];
        let hide = |text: String, secret: &secrecy::SecretString| {
            text.replace(secret.expose_secret(), "(secret)")
        };
        Ok(secrets.iter().fold(text.to_owned(), hide))
    }
}

/// The text as one word of a shell command.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
