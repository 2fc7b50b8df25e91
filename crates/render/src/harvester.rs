//! Harvester's install configs, and the manifests that run on it.

mod backup;
mod cloud_init;
mod device;
mod guest;
mod image;
mod install;
mod network;
mod node;
mod storage;
mod vm;

pub(crate) use guest::memory;
pub use image::downloaded_images;
pub(crate) use image::image_facts;
pub use install::{InstallSecrets, Webhook, creates_cluster, install_config, release_file};
pub use network::attached;
pub use node::config_secret;
use seedbed_model::{Harvester, Lab, Lock};

use crate::Repository;

/// The folder of manifests for Harvester.
pub const FOLDER: &str = "clusters/harvester";
/// The namespace of the lab's networks, images and VMs.
pub const NAMESPACE: &str = "default";

const API_VERSION: &str = "harvesterhci.io/v1beta1";

/// The order in which Harvester's webhooks will admit things.
#[derive(Clone, Copy)]
pub enum Wave {
    ClusterNetwork = -5,
    Uplink,
    /// What needs only the nodes and their uplinks: networks, storage classes, disk tags.
    Foundation,
    /// It is refused once a VM runs, and it restarts whatever is importing an image.
    StorageNetwork,
    /// What VMs are given: images and cards.
    Parts,
    /// Whatever may stay unwell for long without that being anyone else's trouble: a halted VM, or
    /// a backup target that is switched off. It is also the wave of a file that names none.
    Last,
}

pub(crate) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    install::render(lab, lock, harvester, repository);
    network::render(lab, harvester, repository);
    storage::render(lab, lock, harvester, repository);
    image::render(lab, harvester, repository);
    device::render(lock, harvester, repository);
    vm::render(lab, lock, harvester, repository);
    if let Some(platform) = &lab.platform {
        node::render(lab, lock, platform, repository);
    }
    if let Some(backup) = &lab.backup {
        backup::render(backup, repository);
    }
}
