//! The parts of a lab file that no step carries out.

use seedbed_model::{ImageSource, Lab};

/// What `up` cannot build for this lab. It refuses to start, so that no lab is left half made.
pub fn unsupported(lab: &Lab) -> Vec<&'static str> {
    let (platform, harvester) = (lab.platform.as_deref(), lab.harvester.as_deref());
    let mut images = harvester.iter().flat_map(|harvester| &harvester.images);
    let mut vms = harvester.iter().flat_map(|harvester| &harvester.vms);
    let mut classes = harvester.iter().flat_map(|harvester| &harvester.storage_classes);
    let mut platform_nodes = platform.iter().flat_map(|platform| &platform.nodes);
    [
        (lab.boot.seed.is_some(), "a seed cluster (`boot.seed`)"),
        (lab.secrets.is_some(), "secrets from Infisical (`secrets`)"),
        (
            platform_nodes.any(|node| {
                node.host.vm().is_some_and(|vm| *vm.install == seedbed_model::VmInstall::Netboot)
            }),
            "platform VMs that boot from the network (`install: netboot`)",
        ),
        (
            platform.is_some_and(|platform| platform.runs(seedbed_model::Service::Tinkerbell)),
            "Tinkerbell (`services`)",
        ),
        (
            harvester.is_some_and(|harvester| harvester.storage_network.is_some()),
            "a storage network (`storageNetwork`)",
        ),
        (
            harvester.is_some_and(|harvester| *harvester.terraform),
            "a kubeconfig for Terraform (`terraform`)",
        ),
        (classes.any(|class| !class.disk_tags.is_empty()), "disk tags (`diskTags`)"),
        (
            images.any(|image| matches!(image.source, ImageSource::File(_))),
            "uploaded images (`file`)",
        ),
        (vms.any(|vm| !vm.devices.is_empty()), "PCI passthrough (`devices`)"),
        (!lab.tenants.is_empty(), "tenant clusters (`tenants`)"),
    ]
    .into_iter()
    .filter_map(|(used, part)| used.then_some(part))
    .collect()
}
