//! Facts such as `up` would learn from a live lab.

use seedbed_model::{ImageFacts, Lab, Lock};

pub(crate) fn learn(lab: &Lab, lock: &mut Lock) {
    lock.ssh_key = Some(format!(
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{} seedbed@{}",
        "A".repeat(43),
        lab.name
    ));
    for (image, number) in lab.harvester.iter().flat_map(|harvester| &harvester.images).zip(1..) {
        let storage_class = format!("lh-00000000-0000-4000-8000-{number:012}");
        lock.harvester.images.insert(
            image.name.to_string(),
            ImageFacts { storage_class, virtual_size: 2_361_393_152 },
        );
    }
}
