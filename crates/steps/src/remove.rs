//! Deletes what has left the lab file. Nothing here runs unless the user has named its subject.

pub(crate) mod harvester;
pub(crate) mod objects;
pub(crate) mod platform;
pub(crate) mod tenant;

use std::net::Ipv4Addr;
use std::time::Duration;

use seedbed_drivers::talos::API_PORT;
use seedbed_engine::Step;
use seedbed_model::Lab;
use seedbed_plan::{Cluster, Leaver, Removable, Removal};

use crate::install::{KUBELET_PORT, listens};
use crate::{Site, built};

const DEADLINE: Duration = Duration::from_mins(20);

/// What stands in the way, and what to do about it.
pub(crate) type Obstacle = Option<(String, String)>;

/// Something in the lab that the lab file no longer has.
pub(crate) struct Leftover {
    pub(crate) removal: Removal,
    /// It ends the sentence "this erases ...".
    pub(crate) lost: String,
    pub(crate) obstacle: Obstacle,
}

impl Site {
    /// Allows something to be lost. Its steps come from the [survey](Self::survey).
    pub fn give_up(&mut self, removal: &Removal) {
        if removal.kind == Removable::Volume {
            self.given_up.insert(removal.name.clone());
        }
    }
}

pub(crate) fn node<'a>(site: &'a Site, leaver: &Leaver) -> Box<dyn Step + 'a> {
    let name = leaver.node.clone();
    match leaver.cluster {
        Cluster::Platform => Box::new(platform::Leave { site, name }),
        Cluster::Harvester => {
            Box::new(harvester::Leave { site, name, makes_room: leaver.makes_room })
        }
    }
}

pub(crate) fn step<'a>(site: &'a Site, removal: &Removal) -> Box<dyn Step + 'a> {
    match removal.kind {
        Removable::Tenant => Box::new(tenant::Delete { site, name: removal.name.clone() }),
        _ => Box::new(objects::Delete { site, removal: removal.clone() }),
    }
}

pub(crate) async fn answers(cluster: Cluster, address: Ipv4Addr) -> bool {
    listens(address, if cluster == Cluster::Platform { API_PORT } else { KUBELET_PORT }).await
}

pub(crate) fn is_in_lab(lab: &Lab, Removal { kind, name }: &Removal) -> bool {
    let harvester =
        |has: &dyn Fn(&seedbed_model::Harvester) -> bool| lab.harvester.as_deref().is_some_and(has);
    match kind {
        Removable::Node => {
            built::CLUSTERS.iter().any(|it| built::nodes(lab, *it).iter().any(|it| it.name == name))
        }
        Removable::Tenant => lab.tenants.named(name).is_some(),
        Removable::Vm => harvester(&|it| it.vms.named(name).is_some()),
        Removable::Image => harvester(&|it| it.images.named(name).is_some()),
        Removable::StorageClass => harvester(&|it| it.storage_classes.named(name).is_some()),
        Removable::Disk => harvester(&|it| {
            it.vms
                .iter()
                .any(|vm| vm.disks.iter().any(|disk| format!("{}-{}", vm.name, disk.name) == *name))
        }),
        Removable::Network => harvester(&|it| {
            seedbed_render::harvester::attached(lab, it)
                .iter()
                .any(|(it, _)| it.name.as_str() == name)
        }),
        Removable::Volume => false,
    }
}
