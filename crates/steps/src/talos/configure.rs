//! Keeps a node's config equal to what the lab file gives.

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::talos::Effect;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Item, PlatformNode, Role};
use seedbed_plan::Cluster;
use sha2::{Digest, Sha256};

use super::cluster::DEADLINE;
use super::{etcd, machine_config};
use crate::Site;
use crate::health::until;

pub(crate) struct Configure<'a> {
    pub(crate) site: &'a Site,
    pub(crate) node: &'a Item<PlatformNode>,
}

#[async_trait(?Send)]
impl Step for Configure<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let config = machine_config(self.site, self.node).await?;
        Ok(match self.site.talos_node(*self.node.address).await?.effect_of(&config).await {
            Ok(Effect::Nothing) => Seen::Holds(record(self.site, self.node, &config)?),
            Ok(_) => Seen::NotYet("its config differs from the lab file's".to_owned()),
            Err(error) => Seen::NotYet(format!("{error:#}")),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let config = machine_config(self.site, self.node).await?;
        reconfigure(self.site, self.node, &config, progress).await
    }

    fn advice(&self) -> String {
        let (name, address) = (&self.node.name, self.node.address);
        let replace =
            self.node.host.machine().map(|machine| {
                format!("; if it is dead, `--reinstall {}` replaces it", machine.name)
            });
        format!(
            "check that {name} is switched on and can be reached at {address}{}",
            replace.unwrap_or_default()
        )
    }
}

/// Gives a running node a config, and returns once it is back at work under it.
pub(crate) async fn reconfigure(
    site: &Site,
    entry: &Item<PlatformNode>,
    config: &SecretString,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let (node, name) = (site.talos_node(*entry.address).await?, &entry.name);
    let answers = async || node.effect_of(config).await;
    let effect = until(progress, &format!("{name} to answer"), DEADLINE, answers).await?;
    if effect == Effect::Nothing {
        return Ok(record(site, entry, config)?);
    }
    let votes = *entry.role == Role::ControlPlane && site.is_bootstrapped();
    if votes && effect == Effect::Restart {
        let spared = async || Ok(etcd::can_spare(site, entry).await);
        progress.poll(&format!("etcd to be able to spare {name}"), DEADLINE, spared).await.advise(
            "this change restarts the node: bring the other members back, or replace a dead one first",
        )?;
    }
    node.reconfigure(config).await?;
    let current = async || {
        anyhow::ensure!(node.effect_of(config).await? == Effect::Nothing, "its old config");
        Ok(())
    };
    until(progress, &format!("{name} to run its config"), DEADLINE, current).await?;
    // Its API is back before its etcd is, and the next node's restart could cost the quorum.
    if votes {
        let rejoined = async || node.etcd_members().await;
        until(progress, &format!("etcd on {name}"), DEADLINE, rejoined).await?;
    }
    Ok(record(site, entry, config)?)
}

pub(crate) fn fingerprint(config: &SecretString) -> String {
    hex::encode(Sha256::digest(config.expose_secret()))
}

fn record(site: &Site, node: &Item<PlatformNode>, config: &SecretString) -> anyhow::Result<()> {
    site.record_member(Cluster::Platform, node.name.as_str())?;
    site.record_built(Cluster::Platform, |built| {
        if let Some(member) = built.nodes.get_mut(node.name.as_str()) {
            member.config = Some(fingerprint(config));
        }
    })
}
