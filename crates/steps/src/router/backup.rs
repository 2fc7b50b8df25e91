//! The router's running config, to a backup and back.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_render::router::LiveConfig;

use super::checks::UNREACHED;
use super::config::change;
use crate::Site;
use crate::secrets::Secret;

/// A whole `config.boot`, with whatever was changed by hand.
pub(crate) async fn export(site: &Site) -> Result<SecretString> {
    let exported = site.router_in_use(site.router_address()).await?.export().await;
    let exported = exported.context(UNREACHED)?;
    ensure!(exported.expose_secret().contains("interfaces {"), "what it gave is not a config");
    // Without the comments that date a config, VyOS would migrate it from its oldest syntax.
    let ours = site.router_config().await?.text;
    let dates: Vec<_> = ours.lines().filter(|line| line.starts_with("//")).collect();
    Ok(format!("{}\n\n{}\n", exported.expose_secret().trim_end(), dates.join("\n")).into())
}

pub(crate) struct Restore<'a> {
    pub(crate) site: &'a Site,
    pub(crate) config: String,
}

#[async_trait(?Send)]
impl Step for Restore<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        // Even if it runs this very config, a kill may have left that unconfirmed or unsaved.
        Ok(Seen::NotYet("the backup holds its config".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let key = self.site.secrets.get(&Secret::RouterApiKey).await?;
        let certificate = self.site.router_identity().await?.certificate;
        if ![key.expose_secret(), &certificate].iter().all(|it| self.config.contains(it)) {
            return Err(Failure::new(
                "the router's secrets were rotated after this backup, and its config would lock Seedbed out",
                "leave the router out with `--only`; `seedbed up` gives it the lab file's config",
            ));
        }
        let words = self.config.split(|it: char| it.is_whitespace() || it == '"');
        let mut stamps =
            words.filter(|word| word.strip_prefix("seedbed-").is_some_and(|it| it.len() == 24));
        let stamp = stamps.next().unwrap_or_default().to_owned();
        change(self.site, LiveConfig { text: self.config.clone(), stamp }, progress).await.map(drop)
    }

    fn advice(&self) -> String {
        "look at the router's console; a router that is lost needs `seedbed up --reinstall` first"
            .to_owned()
    }
}
