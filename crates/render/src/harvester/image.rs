//! Disk images: the user's, and those of Talos.

use seedbed_model::{Harvester, ImageFacts, ImageSource, Lab, Lock};
use serde_json::json;

use super::{API_VERSION, FOLDER, NAMESPACE, Wave};
use crate::manifest::Manifest;
use crate::{Repository, talos};

pub(super) fn render(lab: &Lab, harvester: &Harvester, repository: &mut Repository) {
    let mut add = |name: &str, about, url: Option<String>, checksum: Option<&str>| {
        let manifest = Manifest::new(API_VERSION, "VirtualMachineImage", name)
            .namespace(NAMESPACE)
            .wave(Wave::Parts as i8)
            .protected()
            .spec(json!({
                "displayName": name,
                "sourceType": if url.is_some() { "download" } else { "upload" },
                "url": url,
                // Longhorn compares it as text with a hash in lower case.
                "checksum": checksum.map(str::to_ascii_lowercase),
            }));
        repository.add_yaml(format!("{FOLDER}/config/images/{name}.yaml"), about, [manifest]);
    };
    for image in &harvester.images {
        let (about, url) = match &image.source {
            ImageSource::Url(url) => ("An image that Harvester downloads.", Some(url.to_string())),
            ImageSource::File(_) => ("An image that stays empty until its file is uploaded.", None),
        };
        add(image.name.as_str(), about, url, image.sha512.as_ref().map(|hash| hash.as_str()));
    }
    for image in talos::Image::all(lab) {
        add(
            &image.name(),
            "Talos from the Image Factory, for VMs to clone.",
            Some(image.url()),
            None,
        );
    }
}

/// The names of the images that Harvester fetches by itself: the user's, then those of Talos.
pub fn downloaded_images(lab: &Lab, harvester: &Harvester) -> Vec<String> {
    let own = harvester.images.iter().filter(|image| matches!(image.source, ImageSource::Url(_)));
    let talos = talos::Image::all(lab).into_iter().map(|image| image.name());
    own.map(|image| image.name.to_string()).chain(talos).collect()
}

/// What Harvester said about an image, or what a file that needs it waits for.
pub(crate) fn image_facts<'a>(lock: &'a Lock, image: &str) -> Result<&'a ImageFacts, String> {
    lock.harvester.images.get(image).ok_or_else(|| format!("the storage class of image {image}"))
}
