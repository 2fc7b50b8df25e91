//! Longhorn storage classes.

use seedbed_model::Harvester;
use serde_json::json;

use super::{FOLDER, Wave};
use crate::Repository;
use crate::manifest::Manifest;

/// The class that the installer makes.
pub(super) const DEFAULT_CLASS: &str = "harvester-longhorn";

pub(super) fn render(harvester: &Harvester, repository: &mut Repository) {
    for class in &harvester.storage_classes {
        let tags: Vec<_> = class.disk_tags.iter().map(|tag| tag.as_str()).collect();
        let parameters = json!({
            "numberOfReplicas": harvester.replicas(Some(class)).to_string(),
            "dataLocality": class.data_locality.to_string(),
            "diskSelector": (!tags.is_empty()).then(|| tags.join(",")),
            "staleReplicaTimeout": "30",
            // Without it, a VM with such a disk cannot move to another node.
            "migratable": "true",
        });
        let manifest = Manifest::new("storage.k8s.io/v1", "StorageClass", class.name.as_str())
            .wave(Wave::Network as i8)
            .field("provisioner", "driver.longhorn.io")
            .field("allowVolumeExpansion", true)
            .field("parameters", parameters);
        let path = format!("{FOLDER}/config/storage/{}.yaml", class.name);
        repository.add_yaml(path, "A storage class for VMs' blank disks.", [manifest]);
    }
}
