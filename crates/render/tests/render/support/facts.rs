//! Facts such as `up` would learn from a live lab.

use seedbed_model::{ImageFacts, Item, Lab, Lock, Machine, PciFacts};

pub(crate) fn learn(lab: &Lab, lock: &mut Lock) {
    lock.ssh_key = Some(format!(
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI{} seedbed@{}",
        "A".repeat(43),
        lab.name
    ));
    // As on a live Harvester, only an image that was rendered gets a class.
    let rendered = seedbed_render::render(lab, lock);
    for ((_, text), number) in rendered.under("clusters/harvester/config/images").zip(1..) {
        let image = serde_saphyr::from_str::<serde_json::Value>(text).expect("it is YAML");
        lock.harvester.images.insert(
            image["metadata"]["name"].as_str().expect("an image has a name").to_owned(),
            ImageFacts {
                storage_class: format!("lh-{}", uid(number)),
                virtual_size: 2_361_393_152,
            },
        );
    }
    for (node, number) in lab.harvester.iter().flat_map(|its| its.nodes.iter()).zip(1_u32..) {
        let key = format!("default-disk-{number:016x}");
        lock.harvester.disks.insert(node.machine.name.to_string(), key);
        learn_cards(&node.machine, lock);
    }
}

/// Each card is alone on its bus and in its IOMMU group.
fn learn_cards(machine: &Item<Machine>, lock: &mut Lock) {
    for (card, bus) in machine.pci.iter().zip(0x41_u32..) {
        let functions = card.iter().zip(0..).map(|(id, function)| PciFacts {
            name: format!("{}-0000{bus:02x}00{function}", machine.name),
            uid: uid(bus * 8 + function),
            id: id.to_string(),
            address: format!("0000:{bus:02x}:00.{function}"),
            resource_name: format!("example.com/{}", id.as_str().replace(':', "_")),
            iommu_group: bus.to_string(),
        });
        lock.harvester.cards.insert(format!("{}/{}", machine.name, card.name), functions.collect());
    }
}

fn uid(number: u32) -> String {
    format!("00000000-0000-4000-8000-{number:012}")
}
