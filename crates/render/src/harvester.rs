//! Harvester's install configs, and the manifests that run on it.

mod image;
mod install;
mod network;
mod storage;
mod vm;

pub(crate) use image::image_facts;
pub use install::{InstallSecrets, Webhook, install_config, release_file};
use seedbed_model::{Harvester, Lab, Lock};

use crate::Repository;

/// The folder of manifests for Harvester.
pub const FOLDER: &str = "clusters/harvester";
/// The namespace of the lab's networks, images and VMs.
pub const NAMESPACE: &str = "default";

/// The order in which Harvester's webhooks will admit things.
#[derive(Clone, Copy)]
enum Wave {
    ClusterNetwork = -4,
    Uplink,
    Network,
    Image,
    /// Last, because a halted VM never becomes healthy and would hold up any later wave. It is
    /// also the wave of a hand-written file that names none.
    Vm,
}

pub(crate) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    install::render(lab, lock, harvester, repository);
    network::render(lab, harvester, repository);
    storage::render(harvester, repository);
    image::render(lab, harvester, repository);
    vm::render(lab, lock, harvester, repository);
}
