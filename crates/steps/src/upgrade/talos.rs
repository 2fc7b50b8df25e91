//! Gives each of the platform's nodes the lab file's Talos and extensions.

use anyhow::{Context, ensure};
use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Item, Platform, PlatformNode};
use seedbed_plan::{Cluster, Product};
use seedbed_render::talos::{installer, schematic};
use serde_json::Value;

use super::{NODE_DEADLINE, gate, in_turn, release_of};
use crate::Site;
use crate::health::{self, until};

const SCHEMATIC: &str = "extensions.talos.dev/schematic";

pub(super) struct Upgrade<'a> {
    pub(super) site: &'a Site,
    pub(super) platform: &'a Platform,
}

/// An image that is not from the Factory names no schematic, and has no extensions.
pub(crate) fn has_extensions(platform: &Platform, node: &Item<PlatformNode>, live: &Value) -> bool {
    health::annotation(live, SCHEMATIC)
        .map_or(platform.extensions.is_empty(), |id| id == schematic(platform, node).id())
}

impl Upgrade<'_> {
    /// The Node, unless it is upgraded or has yet to join.
    fn due<'n>(&self, node: &Item<PlatformNode>, nodes: &'n [Value]) -> Option<&'n Value> {
        health::find(nodes, node.name.as_str()).filter(|live| {
            !has_extensions(self.platform, node, live)
                || release_of(live, Product::Talos) != Some(*self.platform.talos)
        })
    }

    async fn restart_into_it(
        &self,
        node: &Item<PlatformNode>,
        boot: &str,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let (site, name) = (self.site, node.name.as_str());
        let start = async {
            Ok(site
                .talos_node(*node.address)
                .await?
                .upgrade(&installer(self.platform, node))
                .await?)
        };
        progress.wait(&format!("{name} to take the upgrade"), NODE_DEADLINE, start).await?;
        let restarted = async || {
            let nodes = site.connect_platform().await?.list(health::NODES).await?;
            let live = health::find(&nodes, name).context("its Node is gone")?;
            ensure!(health::node_info(live, "bootID") != boot, "it has not come back");
            Ok(())
        };
        until(progress, &format!("{name} to restart"), NODE_DEADLINE, restarted).await
    }
}

#[async_trait(?Send)]
impl Step for Upgrade<'_> {
    /// Only asked while the lock has another release.
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("lab.lock records another Talos".to_owned()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        super::begin(self.site, Product::Talos)?;
        let mut nodes = gate(self.site, progress).await?;
        for node in in_turn(self.platform) {
            let Some(live) = self.due(node, &nodes) else { continue };
            self.restart_into_it(node, health::node_info(live, "bootID"), progress).await?;
            nodes = gate(self.site, progress).await?;
            if let Some(live) = self.due(node, &nodes) {
                let (name, old) = (&node.name, health::node_info(live, "osImage"));
                return Err(Failure::new(
                    format!(
                        "{name} came back with {old}, as it was: the upgrade failed, and Talos went back"
                    ),
                    format!(
                        "`talosctl -n {} dmesg` may say why; no later node was touched",
                        node.address
                    ),
                ));
            }
        }
        Ok(self.site.record_releases(Cluster::Platform, &["talos", "extensions"])?)
    }

    fn advice(&self) -> String {
        "look at the console of the node named; no later node was touched, and `up` goes on once it is well".to_owned()
    }
}
