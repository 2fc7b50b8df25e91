//! What is done to a running Harvester before its VMs can be, and after.

use seedbed_model::{Harvester, ImageSource, Name};

/// A step that only some labs need of Harvester.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Setup {
    StorageNetwork,
    /// Learns Longhorn's names for the disks that get tags.
    Disks,
    /// Learns the PCI devices of each card.
    Devices,
    Upload(Name),
    Terraform,
}

impl Setup {
    /// Those that only read Harvester, and so need nothing but its nodes.
    pub(crate) fn surveys(harvester: &Harvester) -> impl Iterator<Item = Self> {
        let machines = || harvester.nodes.iter().map(|node| &node.machine);
        let tags = machines().any(|machine| !machine.volume_disk().tags.is_empty());
        let cards = machines().any(|machine| !machine.pci.is_empty());
        [tags.then_some(Self::Disks), cards.then_some(Self::Devices)].into_iter().flatten()
    }

    pub(crate) fn uploads(harvester: &Harvester) -> impl Iterator<Item = Self> {
        let files = harvester.images.iter().filter(|it| matches!(it.source, ImageSource::File(_)));
        files.map(|image| Self::Upload(image.name.value.clone()))
    }

    pub(crate) fn id(&self) -> String {
        match self {
            Self::StorageNetwork => "harvester/storage-network".to_owned(),
            Self::Disks => "harvester/disks".to_owned(),
            Self::Devices => "harvester/devices".to_owned(),
            Self::Upload(image) => format!("harvester/upload/{image}"),
            Self::Terraform => "harvester/terraform".to_owned(),
        }
    }

    pub(crate) fn title(&self) -> String {
        match self {
            Self::StorageNetwork => "Move replication to the storage network".to_owned(),
            Self::Disks => "Find the disks to tag".to_owned(),
            Self::Devices => "Find the PCI cards and their IOMMU groups".to_owned(),
            Self::Upload(image) => format!("Upload image {image}"),
            Self::Terraform => "Give Terraform a kubeconfig".to_owned(),
        }
    }

    pub(crate) fn minutes(&self) -> u32 {
        match self {
            Self::Disks | Self::Terraform => 0,
            Self::StorageNetwork | Self::Devices | Self::Upload(_) => 2,
        }
    }
}
