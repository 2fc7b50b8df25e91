//! Longhorn: storage classes, the disk tags that they select, and the network that it replicates on.

use ipnet::{Ipv4Net, Ipv4Subnets};
use seedbed_model::{
    AddressRange, Harvester, Item, Lab, Lock, Machine, Network, StorageClass, StorageNetwork, Vlan,
};
use serde_json::json;

use super::{API_VERSION, FOLDER, Wave};
use crate::Repository;
use crate::manifest::{Manifest, tidy};
use crate::repository::json_text;

/// The class that the installer makes.
pub(super) const DEFAULT_CLASS: &str = "harvester-longhorn";
/// The shortest prefix that Harvester takes for the storage network.
const WIDEST: u8 = 16;

pub(super) fn render(lab: &Lab, lock: &Lock, harvester: &Harvester, repository: &mut Repository) {
    for class in &harvester.storage_classes {
        repository.add_yaml(
            format!("{FOLDER}/config/storage/{}.yaml", class.name),
            "A storage class for VMs' blank disks.",
            [storage_class(harvester, class)],
        );
    }
    for node in harvester.nodes.iter() {
        disk_tags(lock, &node.machine, repository);
    }
    let storage = harvester.storage_network.as_ref();
    if let Some(setting) = storage.and_then(|storage| storage_network(lab, harvester, storage)) {
        repository.add_yaml(
            format!("{FOLDER}/config/storage-network.yaml"),
            "The network that volumes replicate over. Harvester takes a change only while no VM runs.",
            [setting],
        );
    }
}

fn storage_class(harvester: &Harvester, class: &Item<StorageClass>) -> Manifest {
    let tags: Vec<_> = class.disk_tags.iter().map(|tag| tag.as_str()).collect();
    let parameters = json!({
        "numberOfReplicas": harvester.replicas(Some(class)).to_string(),
        "dataLocality": class.data_locality.to_string(),
        "diskSelector": (!tags.is_empty()).then(|| tags.join(",")),
        "staleReplicaTimeout": "30",
        // Without it, a VM with such a disk cannot move to another node.
        "migratable": "true",
    });
    Manifest::new("storage.k8s.io/v1", "StorageClass", class.name.as_str())
        .wave(Wave::Foundation as i8)
        .field("provisioner", "driver.longhorn.io")
        .field("allowVolumeExpansion", true)
        .field("parameters", parameters)
}

fn disk_tags(lock: &Lock, machine: &Item<Machine>, repository: &mut Repository) {
    let tags: Vec<_> = machine.volume_disk().tags.iter().map(|tag| tag.as_str()).collect();
    if tags.is_empty() {
        return;
    }
    let path = format!("{FOLDER}/config/storage/disks/{}.yaml", machine.name);
    let Some(key) = lock.harvester.disks.get(machine.name.as_str()) else {
        return repository.defer(path, format!("Longhorn's name for the disk of {}", machine.name));
    };
    repository.add_yaml(
        path,
        "The tags of one node's disk. The rest of this object is Longhorn's: apply it server-side.",
        [Manifest::new("longhorn.io/v1beta2", "Node", machine.name.as_str())
            .namespace("longhorn-system")
            .wave(Wave::Foundation as i8)
            .protected()
            .spec(json!({ "disks": { key: { "tags": tags } } }))],
    );
}

fn storage_network(lab: &Lab, harvester: &Harvester, storage: &StorageNetwork) -> Option<Manifest> {
    let network = &storage.network;
    let (range, exclude) = as_blocks(network, storage.addresses()?)?;
    let value = tidy(json!({
        "clusterNetwork": harvester.carrier(lab, network)?,
        "vlan": lab.tag(network).map(Vlan::id),
        "range": range,
        "exclude": exclude,
    }));
    let setting = Manifest::new(API_VERSION, "Setting", "storage-network");
    Some(setting.wave(Wave::StorageNetwork as i8).protected().field("value", json_text(&value)))
}

/// Harvester takes a block, and the smaller blocks to leave out of it.
fn as_blocks(network: &Network, wanted: AddressRange) -> Option<(Ipv4Net, Vec<Ipv4Net>)> {
    // Of a subnet that is too wide, the part that holds the middle of the range.
    let middle = wanted.first().to_bits().midpoint(wanted.last().to_bits());
    let block = match network.subnet.prefix_len() {
        WIDEST.. => network.subnet.trunc(),
        _ => Ipv4Net::new_assert(middle.into(), WIDEST).trunc(),
    };
    let whole = AddressRange::new(block.network(), block.broadcast())?;
    let gateway = AddressRange::new(*network.gateway, *network.gateway)?;
    let gaps = wanted.without(gateway).fold(vec![whole], |gaps, usable| {
        gaps.into_iter().flat_map(|gap| gap.without(usable)).collect()
    });
    // A block's first and last addresses are never handed out, so alone they need no mention.
    let worth_naming =
        |gap: &AddressRange| gap.last() != block.network() && gap.first() != block.broadcast();
    let gaps = gaps.into_iter().filter(worth_naming);
    Some((block, gaps.flat_map(|gap| Ipv4Subnets::new(gap.first(), gap.last(), 0)).collect()))
}
