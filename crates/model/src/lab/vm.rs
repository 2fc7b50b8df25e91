//! Virtual machines on Harvester.

use std::net::Ipv4Addr;

use seedbed_source::Node;
use serde_json::{Value, json};

use crate::read::{Read, Reader, choice, section};
use crate::{At, Free, Image, Mac, Machine, Named, Network, PciId, Ref, Size, Span, StorageClass};

section! {
    /// A virtual machine.
    pub struct Vm {
        /// The guest's operating system. Linux is set up by cloud-init.
        os as "os": At<GuestOs> = GuestOs::Linux,
        /// What it boots with. By default `bios` for Linux and `uefi` for Windows.
        firmware as "firmware": Option<At<Firmware>>,
        /// Whether it should run.
        running as "running": At<bool> = true,
        /// Virtual processors.
        cpu as "cpu": At<u32>,
        /// Memory.
        memory as "memory": At<Size>,
        /// The disks, by name, in boot order.
        disks as "disks": Named<VmDisk>,
        /// The network ports.
        nics as "nics": Vec<At<VmNic>>,
        /// Cards to pass through, each as `machine/card`.
        devices as "devices": Vec<Device>,
        /// Your own cloud-config for Linux. Its lists extend Seedbed's, and other keys replace them.
        cloud_init as "cloudInit": Option<At<Free>>,
        /// Whether it is backed up daily, if the lab has a `backup`.
        backup as "backup": At<bool> = true,
    }
}

impl Vm {
    /// What it boots with.
    pub fn firmware(&self) -> Firmware {
        let default = match *self.os {
            GuestOs::Linux => Firmware::Bios,
            GuestOs::Windows => Firmware::Uefi,
        };
        self.firmware.map_or(default, |firmware| firmware.value)
    }
}

choice! {
    /// What a VM boots with.
    pub enum Firmware {
        Bios = "bios",
        Uefi = "uefi",
    }
}

choice! {
    /// What a VM runs.
    pub enum GuestOs {
        Linux = "linux",
        Windows = "windows",
    }
}

section! {
    /// A disk of a VM.
    pub struct VmDisk {
        /// The image that it starts as a copy of. Without one it is blank.
        image as "image": Option<Ref<Image>>,
        /// Its size. Only a CD-ROM may leave it out.
        size as "size": Option<At<Size>>,
        /// The storage class of a blank disk.
        class as "class": Option<Ref<StorageClass>>,
        /// Whether the guest sees it as a CD-ROM.
        cdrom as "cdrom": At<bool> = false,
    }
}

section! {
    /// A network port of a VM.
    pub struct VmNic {
        /// The network that it is on.
        network as "network": Ref<Network>,
        /// A fixed address, set by cloud-init. Without one the guest uses DHCP.
        address as "address": Option<At<Ipv4Addr>>,
        /// Its MAC address. By default one is allocated and kept in `lab.lock`.
        mac as "mac": Option<At<Mac>>,
    }
}

/// A card of one machine, passed through to a VM.
#[derive(Debug)]
pub struct Device {
    pub machine: Ref<Machine>,
    pub card: Ref<Vec<At<PciId>>>,
}

impl Read for Device {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        let parts = node.text().and_then(|text| text.trim().split_once('/'));
        let Some((machine, Ok(card))) = parts.map(|(machine, card)| (machine, card.parse())) else {
            let help = "name a machine and an entry of its `pci`, such as `server/gpu`";
            return reader.unexpected(node, "`machine/card`", help);
        };
        let machine = reader.resolve::<Machine>(machine, node.span)?;
        let card = At::new(card, node.span);
        let card = reader.resolve_part(&machine.name, "PCI card", &machine.pci, &card)?;
        Some(Self { machine, card })
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "`machine/card`" })
    }
}
