//! The steps that install Harvester and put the lab's networks, images and VMs on it.

mod backups;
mod cards;
mod delivery;
mod devices;
mod disks;
mod images;
mod install;
mod login;
mod networks;
mod schematics;
pub(crate) mod status;
pub(crate) mod terraform;
mod upload;
mod workloads;

pub(crate) use images::Images;
pub(crate) use install::{FAILED, Install, REPORTS, SUCCEEDED};
pub(crate) use login::Login;
pub(crate) use schematics::Schematics;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::Step;
use seedbed_model::{Harvester, ImageSource};
use seedbed_plan::Setup;
pub(crate) use workloads::Sync;

use crate::Site;

const API_VERSION: &str = "harvesterhci.io/v1beta1";
const SETTINGS: Collection<'_> =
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
