//! `lab.lock`: what was allocated, downloaded, installed and learned.

mod allocate;
mod built;
mod custody;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

pub use built::{Built, Member};
pub use custody::Custody;
use serde::{Deserialize, Serialize};

use crate::{At, Item, Mac, Machine, PciId};

const FORMAT_VERSION: u32 = 2;
/// A lock that holds nothing newer is written as this, so that earlier releases still read it.
const FIRST_VERSION: u32 = 1;
const HEADER: &str = "\
# Written by Seedbed. Commit it: it keeps addresses stable and installed machines from being erased.
";

/// What the lab file leaves open, once it has been settled.
///
/// Unknown keys are refused, because writing the file back would lose them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Lock {
    version: u32,
    /// Addresses by owner. See [`Lock::allocate`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    addresses: BTreeMap<String, Ipv4Addr>,
    /// MAC addresses by owner.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    macs: BTreeMap<String, Mac>,
    /// Each VM's place in the day's queue of backups, counted from 0.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    backup_slots: BTreeMap<String, u32>,
    /// The public half of the lab's own SSH key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssh_key: Option<String>,
    /// The SHA-256 hash of each download, by its address.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub downloads: BTreeMap<String, String>,
    /// The SHA-256 hash of each BMC's certificate when it was first seen, by machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bmc_certificates: BTreeMap<String, String>,
    /// Installs that were begun and are not known to have finished, by boot NIC.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installing: BTreeMap<Mac, Installing>,
    /// Finished installs, by machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub installs: BTreeMap<String, Install>,
    /// The node that each cluster's etcd was bootstrapped on, by cluster.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bootstraps: BTreeMap<String, String>,
    /// The config that the router last confirmed and saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub router: Option<RouterFacts>,
    /// The ids of the schematics that the Talos Image Factory has been sent.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub schematics: BTreeSet<String>,
    /// The PCI addresses that move with a card, by `machine/card`. None of them serves its host.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub iommu_groups: BTreeMap<String, BTreeSet<String>>,
    /// Who boots each machine whose install is not yet Tinkerbell's affair, by machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub custody: BTreeMap<String, Custody>,
    /// Whether the seed has left the platform, never to be needed again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub seed_retired: bool,
    /// What only a live Harvester can say.
    #[serde(default, skip_serializing_if = "HarvesterFacts::is_empty")]
    pub harvester: HarvesterFacts,
    /// What each cluster was built as, by cluster. Since version 2.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub clusters: BTreeMap<String, Built>,
    /// The releases that the last upgrade set out for, once it had its backup. Since version 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upgrade: Option<String>,
}

/// What of an install under way must outlast the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Installing {
    /// The system disk that the user agreed to erase.
    pub disk: String,
    /// Whether the machine has all that it needs to finish alone.
    pub handed_over: bool,
    /// When that last changed, in seconds since 1970.
    pub since: u64,
}

/// A finished install.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Install {
    pub system: System,
    pub version: String,
    /// The boot NIC, by which the machine is still known if the lab file renames it.
    pub mac: Mac,
    /// The system disk, as the lab file then gave it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk: Option<String>,
}

/// An operating system that Seedbed installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Talos,
    Harvester,
    Vyos,
}

impl std::fmt::Display for System {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Talos => "Talos",
            Self::Harvester => "Harvester",
            Self::Vyos => "VyOS",
        })
    }
}

/// A config that the router has confirmed and saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouterFacts {
    /// Where its API listens, until the next change is made.
    pub address: Ipv4Addr,
    /// The stamp of the config that it was sent.
    pub stamp: String,
    /// The SHA-256 hash of what VyOS made of it, which shows any change by hand.
    pub running: String,
}

/// Facts learned from the live Harvester cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarvesterFacts {
    /// Imported images, by name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, ImageFacts>,
    /// Longhorn's key, under its Node's `spec.disks`, of the disk that holds volumes, by machine.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub disks: BTreeMap<String, String>,
    /// Every device in the IOMMU groups of a card's functions, by `machine/card`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cards: BTreeMap<String, Vec<PciFacts>>,
}

impl HarvesterFacts {
    /// The devices that move with a card; nothing if the lab file has since given it another id.
    pub fn card(
        &self,
        machine: &Item<Machine>,
        card: &Item<Vec<At<PciId>>>,
    ) -> Option<&[PciFacts]> {
        let devices = self.cards.get(&format!("{}/{}", machine.name, card.name))?;
        let found = |id: &At<PciId>| devices.iter().any(|device| device.id == id.as_str());
        card.iter().all(found).then_some(devices)
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// What Harvester said about an image once it was imported.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ImageFacts {
    /// Harvester names it after the image's UID.
    pub storage_class: String,
    /// The bytes that a disk needs to hold it.
    pub virtual_size: u64,
}

/// What Harvester said about one function of a PCI card.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PciFacts {
    /// The name of its `PCIDevice`, such as `server-000041000`.
    pub name: String,
    /// The UID of that object.
    pub uid: String,
    /// As `vendor:device`, in lower case.
    pub id: String,
    /// Such as `0000:41:00.0`.
    pub address: String,
    /// What a VM asks for it by.
    pub resource_name: String,
    pub iommu_group: String,
}

/// Why `lab.lock` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("lab.lock is damaged; restore it from git: {0}")]
    Damaged(String),
    #[error(
        "lab.lock has version {0}, and this Seedbed reads up to version {FORMAT_VERSION}; install a newer one"
    )]
    Newer(u32),
    #[error(
        "network `{network}` has no free address left for {owner}; widen its subnet or shrink its pools"
    )]
    NoAddress { network: String, owner: String },
}

impl Default for Lock {
    fn default() -> Self {
        Self {
            version: FIRST_VERSION,
            addresses: BTreeMap::new(),
            macs: BTreeMap::new(),
            backup_slots: BTreeMap::new(),
            ssh_key: None,
            downloads: BTreeMap::new(),
            bmc_certificates: BTreeMap::new(),
            installing: BTreeMap::new(),
            installs: BTreeMap::new(),
            bootstraps: BTreeMap::new(),
            router: None,
            schematics: BTreeSet::new(),
            iommu_groups: BTreeMap::new(),
            custody: BTreeMap::new(),
            seed_retired: false,
            harvester: HarvesterFacts::default(),
            clusters: BTreeMap::new(),
            upgrade: None,
        }
    }
}

impl Lock {
    pub fn parse(text: &str) -> Result<Self, LockError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |error: serde_saphyr::Error| LockError::Damaged(error.to_string());
        // With this, a map or list whose last entry was deleted by hand reads as empty.
        let options = serde_saphyr::options! { null_as_string: true };
        match serde_saphyr::from_str::<Versioned>(text).map_err(damaged)?.version {
            ..=FORMAT_VERSION => {
                let lock = serde_saphyr::from_str_with_options(text, options).map_err(damaged)?;
                Ok(Self { version: FIRST_VERSION, ..lock })
            }
            newer => Err(LockError::Newer(newer)),
        }
    }

    pub fn to_text(&self) -> String {
        let unfolded = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
        let is_first = self.clusters.is_empty() && self.upgrade.is_none();
        let version = if is_first { FIRST_VERSION } else { FORMAT_VERSION };
        let body =
            serde_saphyr::to_string_with_options(&Self { version, ..self.clone() }, unfolded)
                .expect("a lock holds only text and numbers");
        format!("{HEADER}{body}")
    }

    /// The same allocations, with nothing that came from a download or a live lab.
    pub fn allocations_only(&self) -> Self {
        Self {
            addresses: self.addresses.clone(),
            macs: self.macs.clone(),
            backup_slots: self.backup_slots.clone(),
            ..Self::default()
        }
    }

    /// The install on a machine, under its present name or any earlier one.
    pub fn install_on(&self, machine: &Item<Machine>) -> Option<&Install> {
        let has = |mac| machine.nics.iter().any(|nic| *nic.mac == mac);
        let by_mac = || self.installs.values().find(|install| has(install.mac));
        self.installs.get(machine.name.as_str()).or_else(by_mac)
    }
}
