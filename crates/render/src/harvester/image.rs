//! Disk images.

use seedbed_model::{Harvester, ImageSource};
use serde_json::json;

use super::{FOLDER, NAMESPACE, Wave};
use crate::Repository;
use crate::manifest::Manifest;

pub(super) fn render(harvester: &Harvester, repository: &mut Repository) {
    for image in &harvester.images {
        let (source_type, url) = match &image.source {
            ImageSource::Url(url) => ("download", Some(url.to_string())),
            ImageSource::File(_) => ("upload", None),
        };
        let manifest =
            Manifest::new("harvesterhci.io/v1beta1", "VirtualMachineImage", image.name.as_str())
                .namespace(NAMESPACE)
                .wave(Wave::Image as i8)
                .protected()
                .spec(json!({
                    "displayName": image.name.as_str(),
                    "sourceType": source_type,
                    "url": url,
                    "checksum": image.sha512.as_deref(),
                }));
        let path = format!("{FOLDER}/config/images/{}.yaml", image.name);
        repository.add_yaml(path, "An image that VMs' disks are cloned from.", [manifest]);
    }
}
