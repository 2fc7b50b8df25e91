//! The steps that turn machines into the platform cluster.

mod cluster;
pub(crate) mod etcd;
mod install;
mod join;
mod newcomer;

use anyhow::{Context, Result};
pub(crate) use cluster::{Bootstrap, Configure, Kubeconfig};
pub(crate) use install::{Install, in_maintenance};
pub(crate) use join::Join;
pub(crate) use newcomer::Newcomer;
use secrecy::SecretString;
use seedbed_model::{Item, PlatformNode, Role};

use crate::Site;

/// A node's config, from the very patches that are in the repository.
pub(crate) async fn machine_config(site: &Site, node: &Item<PlatformNode>) -> Result<SecretString> {
    let platform = site.lab.platform.as_ref().context("the lab has no platform")?;
    let patches = seedbed_render::talos::patches(platform, node).into_iter();
    let patches: Vec<_> = patches.map(|path| site.folder.root().join(path)).collect();
    site.talos_blueprint().await?.machine_config(*node.role == Role::ControlPlane, &patches).await
}
