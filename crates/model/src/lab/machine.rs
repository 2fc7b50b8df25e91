//! Physical machines.

use std::sync::Arc;

use seedbed_source::{Kind, Node, suggest};
use serde_json::{Value, json};

use crate::read::{Declared, Read, Reader, choice, resolved, section};
use crate::{At, DiskPath, Endpoint, Item, Mac, Name, Named, PciId, Size, Span, Speed, WebAddress};

/// A physical machine.
#[derive(Debug)]
pub struct Machine {
    pub cpu: At<u32>,
    pub memory: At<Size>,
    pub disks: Named<Disk>,
    /// The one of `disks` that an install erases.
    pub system_disk: Arc<Item<Disk>>,
    pub nics: Named<Nic>,
    /// The one of `nics` on the boot network.
    pub boot_nic: Arc<Item<Nic>>,
    /// Each entry is one card, with an id for each of its functions.
    pub pci: Named<Vec<At<PciId>>>,
    pub power: At<Power>,
    pub loader: At<Loader>,
}

impl Machine {
    /// The disk named `data`, which Harvester erases too and keeps volumes on.
    pub fn data_disk(&self) -> Option<&Item<Disk>> {
        self.disks.named("data").map(|disk| &**disk)
    }

    /// The disk that Harvester keeps volumes on.
    pub fn volume_disk(&self) -> &Item<Disk> {
        self.data_disk().unwrap_or(&self.system_disk)
    }
}

section! {
    struct WrittenMachine {
        /// Logical processors, as `nproc` counts them.
        cpu as "cpu": At<u32>,
        /// Installed memory.
        memory as "memory": At<Size>,
        /// The disks, by name. An install erases `system`; Harvester also erases and uses `data`.
        disks as "disks": Named<Disk>,
        /// The network ports, by the names that Linux gives them.
        nics as "nics": Named<Nic>,
        /// Cards that VMs can be given, by name: the id of each function of the card.
        pci as "pci": Named<Vec<At<PciId>>>,
        /// How the machine is switched on: `manual`, `wake-on-lan`, or one of `redfish`, `ipmi` and `amt`.
        power as "power": At<Power> = Power::Manual,
        /// The iPXE build for UEFI: `snponly` uses the firmware's NIC driver, `ipxe` its own.
        loader as "loader": At<Loader> = Loader::Snponly,
    }
}

resolved!(Machine from WrittenMachine, |written, owner, reader| {
    let WrittenMachine { cpu, memory, disks, nics, pci, power, loader } = written;
    let system_disk = disks.named("system").cloned().or_else(|| {
        let help = "name the disk to install on: `disks: { system: { path: ..., size: ... } }`";
        reader.missing(owner, "this machine has no disk named `system`", help)
    });
    let boot_nic = boot_nic(&nics, owner, reader);
    let (system_disk, boot_nic) = (system_disk?, boot_nic?);
    Some(Machine { cpu, memory, disks, system_disk, nics, boot_nic, pci, power, loader })
});

fn boot_nic(nics: &Named<Nic>, owner: Span, reader: &mut Reader) -> Option<Arc<Item<Nic>>> {
    let marked: Vec<_> = nics.iter().filter(|nic| *nic.boot).collect();
    match (marked.as_slice(), &nics[..]) {
        (&[nic], _) | ([], [nic]) => Some(nic.clone()),
        ([], []) => {
            reader.missing(owner, "this machine has no NIC", "add `nics: { eth0: { mac: ... } }`")
        }
        ([], _) => reader.missing(
            owner,
            "this machine has several NICs and none is marked to boot from",
            "add `boot: true` to the one on the boot network",
        ),
        ([first, second, ..], _) => {
            reader.exclusive(first.boot.span, second.boot.span, "two NICs are marked to boot from")
        }
    }
}

impl Declared for Machine {
    const NOUN: &'static str = "machine";
    const PLACE: &'static str = "machines";
}

section! {
    /// A physical disk.
    pub struct Disk {
        /// The device. With several disks, use a path under `/dev/disk/by-id`, which cannot change.
        path as "path": At<DiskPath>,
        /// Its capacity, as on its label.
        size as "size": At<Size>,
        /// Tags that Harvester's storage classes can select.
        tags as "tags": Vec<At<Name>>,
    }
}

section! {
    /// A physical network port.
    pub struct Nic {
        /// Its MAC address, by which Seedbed knows the machine.
        mac as "mac": At<Mac>,
        /// Its link speed.
        speed as "speed": Option<At<Speed>>,
        /// Whether the machine boots from it. Needed only with several NICs.
        boot as "boot": At<bool> = false,
    }
}

choice! {
    /// Which build of iPXE a UEFI machine is given.
    pub enum Loader {
        Snponly = "snponly",
        Ipxe = "ipxe",
    }
}

/// How a machine is switched on.
#[derive(Clone, Debug)]
pub enum Power {
    /// A person presses the button.
    Manual,
    WakeOnLan,
    Redfish(At<WebAddress>),
    Ipmi(At<Endpoint>),
    Amt(At<Endpoint>),
}

impl Power {
    const WORDS: [&str; 2] = ["manual", "wake-on-lan"];

    /// Whether it goes through a controller that asks for a login.
    pub fn has_login(&self) -> bool {
        !matches!(self, Self::Manual | Self::WakeOnLan)
    }
}

impl std::fmt::Display for Power {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Manual => "manual",
            Self::WakeOnLan => "wake-on-lan",
            Self::Redfish(_) => "redfish",
            Self::Ipmi(_) => "ipmi",
            Self::Amt(_) => "amt",
        })
    }
}

section! {
    struct Controller {
        /// The BMC's address, such as `https://10.0.0.9`. Add the system's path if it manages several.
        redfish as "redfish": Option<At<WebAddress>>,
        /// The BMC's address.
        ipmi as "ipmi": Option<At<Endpoint>>,
        /// The address of Intel AMT.
        amt as "amt": Option<At<Endpoint>>,
    }
}

impl Read for Power {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        if let Kind::Scalar { text, .. } = &node.kind {
            let expected = "a way to switch the machine on";
            return match text.trim().to_ascii_lowercase().as_str() {
                "manual" => Some(Self::Manual),
                "wake-on-lan" => Some(Self::WakeOnLan),
                word @ ("redfish" | "ipmi" | "amt") => {
                    reader.unexpected(node, expected, &format!("write `{{ {word}: ADDRESS }}`"))
                }
                word => reader.unexpected(node, expected, &suggest(word, &Self::WORDS)),
            };
        }
        let Controller { redfish, ipmi, amt } = Controller::read(node, owner, reader)?;
        let mut given = [
            redfish.map(|address| (address.span, Self::Redfish(address))),
            ipmi.map(|address| (address.span, Self::Ipmi(address))),
            amt.map(|address| (address.span, Self::Amt(address))),
        ]
        .into_iter()
        .flatten();
        match (given.next(), given.next()) {
            (Some((_, power)), None) => Some(power),
            (Some((first, _)), Some((second, _))) => {
                reader.exclusive(first, second, "a machine is powered in one way")
            }
            (None, _) => reader.missing(
                owner,
                "`power` names no controller",
                "add `redfish`, `ipmi` or `amt`",
            ),
        }
    }

    fn schema() -> Value {
        json!({ "anyOf": [{ "enum": Self::WORDS }, Controller::schema()] })
    }
}
