//! What the probe found. It came over the network, so all of its text is short, printable ASCII.

mod nic_name;
mod parse;

pub use parse::BadReport;
use seedbed_model::{DiskPath, Mac, Size};
use serde::Serialize;

/// One machine's hardware. Text that the machine does not give is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Report {
    pub vendor: String,
    pub product: String,
    pub serial: String,
    /// From SMBIOS. Cheap boards share one.
    pub uuid: String,
    pub firmware: Firmware,
    pub processor: String,
    /// Logical processors.
    pub cpu: u32,
    /// The bytes that the firmware leaves to the system.
    pub memory: u64,
    pub nics: Vec<Nic>,
    pub disks: Vec<Disk>,
    pub pci: Vec<Device>,
}

/// How the machine booted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Firmware {
    Bios,
    Uefi,
}

/// A wired network port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Nic {
    /// What udev is expected to call it.
    pub name: String,
    pub mac: Mac,
    /// The speed of its link, if it has one.
    pub megabits: Option<u32>,
    /// The address of its PCI device.
    pub pci: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Disk {
    /// Such as `/dev/sda`, for this boot only.
    pub device: String,
    /// The names under `/dev/disk` that udev gives it alone, the best first.
    pub links: Vec<String>,
    pub bytes: u64,
    pub model: String,
    pub removable: bool,
    /// Whether it and each of its partitions could be read. If not, missing labels prove nothing.
    pub readable: bool,
    /// The address of its controller.
    pub pci: Option<String>,
    /// The label of an ext4 file system that takes the whole disk.
    pub label: String,
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Partition {
    pub number: u32,
    /// Its name in the GPT.
    pub name: String,
    /// The label of its file system, if that is ext4.
    pub label: String,
}

/// One function of a PCI device.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Device {
    /// Such as `0000:41:00.0`.
    pub address: String,
    /// As `vendor:device`, in lower case.
    pub id: String,
    /// Six hexadecimal digits: class, subclass and interface.
    pub class: String,
    /// Nothing if the IOMMU is off.
    pub iommu_group: Option<u32>,
}

impl Report {
    /// The disk that a path in the lab file leads to.
    pub fn disk(&self, path: &DiskPath) -> Option<&Disk> {
        self.disks.iter().find(|disk| disk.names().any(|name| name == path.as_str()))
    }
}

impl Disk {
    /// The name to put in a lab file.
    pub fn path(&self) -> &str {
        self.links.first().unwrap_or(&self.device)
    }

    /// As on its label: in whole gigabytes, unless it is smaller than one.
    pub fn size(&self) -> Size {
        const GIGABYTE: u64 = 1_000_000_000;
        let whole = self.bytes / GIGABYTE * GIGABYTE;
        Size::from_bytes(if whole == 0 { self.bytes } else { whole })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        self.links.iter().chain([&self.device])
    }
}

/// Such as `/dev/sda of 500GB (/dev/disk/by-id/ata-X)`.
impl std::fmt::Display for Disk {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} of {}", self.device, self.size())?;
        self.links.first().map_or(Ok(()), |link| write!(formatter, " ({link})"))
    }
}
