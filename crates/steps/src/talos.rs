//! The steps that turn machines into the platform cluster.

mod cluster;
mod configure;
pub(crate) mod etcd;
mod install;
mod join;
mod newcomer;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub(crate) use cluster::{Bootstrap, Kubeconfig};
pub(crate) use configure::{Configure, fingerprint, reconfigure};
pub(crate) use install::{Install, in_maintenance};
pub(crate) use join::Join;
pub(crate) use newcomer::Newcomer;
use secrecy::SecretString;
use seedbed_model::{Item, PlatformNode, Role};
use serde_json::Value;

use crate::{Site, health};

/// A node's config, from the very patches that are in the repository.
pub(crate) async fn machine_config(site: &Site, node: &Item<PlatformNode>) -> Result<SecretString> {
    config_from(site, node, site.folder.root(), None).await
}

/// The same from the patches under another folder, and with one more beneath them all.
pub(crate) async fn config_from(
    site: &Site,
    node: &Item<PlatformNode>,
    root: &Path,
    beneath: Option<PathBuf>,
) -> Result<SecretString> {
    let patches = seedbed_render::talos::patches(site.platform()?, node).into_iter();
    let patches: Vec<_> = beneath.into_iter().chain(patches.map(|path| root.join(path))).collect();
    site.talos_blueprint().await?.machine_config(*node.role == Role::ControlPlane, &patches).await
}

/// The gate before and after any one node is taken down. It gives the Nodes if all is well.
pub(crate) async fn whole(site: &Site) -> Result<Vec<Value>> {
    let nodes = site.connect_platform().await?.list(health::NODES).await?;
    health::in_service(&nodes)?;
    let joined = |node: &&Item<PlatformNode>| health::find(&nodes, node.name.as_str()).is_some();
    etcd::check_on(site, site.platform()?.control_plane().filter(joined)).await?;
    Ok(nodes)
}
