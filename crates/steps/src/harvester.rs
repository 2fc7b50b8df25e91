//! The steps that install Harvester and put the lab's networks, images and VMs on it.

pub(crate) mod backups;
mod cards;
pub(crate) mod delivery;
mod devices;
pub(crate) mod disks;
pub(crate) mod hosts;
mod images;
mod install;
pub(crate) mod inventory;
mod login;
mod networks;
pub(crate) mod pause;
mod restart;
mod schematics;
pub(crate) mod status;
pub(crate) mod terraform;
mod upload;
pub(crate) mod volumes;
mod workloads;

pub(crate) use images::Images;
pub(crate) use install::{FAILED, Install, REPORTS, SUCCEEDED};
pub(crate) use login::Login;
pub(crate) use restart::{Restart, needs_restart};
pub(crate) use schematics::Schematics;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::Step;
use seedbed_model::{Harvester, ImageSource};
use seedbed_plan::Setup;
pub(crate) use workloads::Sync;

use crate::Site;

pub(crate) const API_VERSION: &str = "harvesterhci.io/v1beta1";
/// Where Harvester keeps its own things.
pub(crate) const SYSTEM: &str = "harvester-system";
pub(crate) const ATTACHMENTS: Collection<'_> = Collection {
    api_version: "k8s.cni.cncf.io/v1",
    plural: "network-attachment-definitions",
    namespace: Some(seedbed_render::harvester::NAMESPACE),
};
/// Tenants' VMs and the user's own, beside the lab's.
pub(crate) const ALL_VMS: Collection<'_> = Collection { namespace: None, ..crate::health::VMS };
pub(crate) const INSTANCES: Collection<'_> =
    Collection { plural: "virtualmachineinstances", ..ALL_VMS };
pub(crate) const SETTINGS: Collection<'_> =
    Collection { api_version: API_VERSION, plural: "settings", namespace: None };

pub(crate) fn setup<'a>(
    site: &'a Site,
    harvester: &'a Harvester,
    setup: &Setup,
) -> Option<Box<dyn Step + 'a>> {
    Some(match setup {
        Setup::StorageNetwork => Box::new(networks::StorageNetwork { site, harvester }),
        Setup::Disks => Box::new(disks::Disks { site, harvester }),
        Setup::Devices => Box::new(devices::Devices { site, harvester }),
        Setup::Upload(name) => {
            let image = harvester.images.named(name.as_str())?;
            let ImageSource::File(file) = &image.source else { return None };
            Box::new(upload::Upload { site, harvester, name: image.name.as_str(), file })
        }
        Setup::Terraform => Box::new(terraform::Terraform { site, harvester }),
    })
}
