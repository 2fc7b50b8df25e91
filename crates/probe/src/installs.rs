//! Tells an install by the labels that its installer leaves.

use seedbed_model::System;

use crate::{Disk, Report};

/// Partition names, from Talos's `constants.go`.
const TALOS: [&str; 2] = ["META", "EPHEMERAL"];
/// File system labels, from elemental-toolkit's `constants.go`.
const HARVESTER: [&str; 3] = ["COS_OEM", "COS_STATE", "COS_PERSISTENT"];
/// The label that `harv-install` gives the disk or partition that holds volumes.
const HARVESTER_VOLUMES: &str = "HARV_LH_DEFAULT";
/// The partition and label of VyOS's `image_installer.py`.
const VYOS: (u32, &str) = (3, "persistence");

/// An install, or a part of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Found<'a> {
    pub(crate) system: System,
    pub(crate) disk: &'a Disk,
    /// Only Harvester's volumes are on this disk, and nothing that boots.
    pub(crate) only_volumes: bool,
}

impl Report {
    /// Whether any disk has an install of `system`, or a part of one.
    pub fn holds(&self, system: System) -> bool {
        self.disks.iter().filter_map(Disk::install).any(|found| found.system == system)
    }
}

impl Disk {
    pub(crate) fn install(&self) -> Option<Found<'_>> {
        let parts = || self.partitions.iter();
        let labels = || parts().map(|part| part.label.as_str()).chain([self.label.as_str()]);
        let (system, only_volumes) = if parts().any(|part| TALOS.contains(&part.name.as_str())) {
            (System::Talos, false)
        } else if labels().any(|label| HARVESTER.contains(&label)) {
            (System::Harvester, false)
        } else if parts().any(|part| (part.number, part.label.as_str()) == VYOS) {
            (System::Vyos, false)
        } else if labels().any(|label| label == HARVESTER_VOLUMES) {
            (System::Harvester, true)
        } else {
            return None;
        };
        Some(Found { system, disk: self, only_volumes })
    }
}

/// Such as `Talos on /dev/sda`.
impl std::fmt::Display for Found<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let part = if self.only_volumes { "'s volumes" } else { "" };
        write!(formatter, "{}{part} on {}", self.system, self.disk.device)
    }
}
