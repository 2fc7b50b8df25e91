//! A machine, of which each source knows a part.

use std::net::Ipv4Addr;

use secrecy::SecretString;
use seedbed_model::{DiskPath, Install, Mac, Name, Size, System};
use serde_json::{Map, Value, json};

use crate::yaml::{compact, open, or_open};

/// For a NIC that is known only by its MAC. It is what Seedbed calls a Talos node's.
const UNNAMED_NIC: &str = "net0";

#[derive(Clone)]
pub(crate) struct Machine {
    pub(crate) name: Name,
    pub(crate) cpu: Option<u32>,
    pub(crate) memory: Option<Size>,
    pub(crate) disk: Option<DiskPath>,
    pub(crate) disk_tags: Vec<Value>,
    pub(crate) nics: Vec<Nic>,
    /// A MAC that is one of its NICs', where it is not known which.
    pub(crate) bond_mac: Option<Mac>,
    pub(crate) cards: Map<String, Value>,
    pub(crate) power: Option<Value>,
    pub(crate) bmc_login: Option<SecretString>,
    /// The address that a hardware.csv gives it.
    pub(crate) listed_address: Option<Ipv4Addr>,
    pub(crate) role: Option<Role>,
}

#[derive(Clone, Default)]
pub(crate) struct Nic {
    pub(crate) name: Option<Name>,
    pub(crate) mac: Option<Mac>,
    pub(crate) boots: bool,
}

/// What runs on a machine.
#[derive(Clone)]
pub(crate) struct Role {
    pub(crate) system: System,
    pub(crate) version: Option<seedbed_model::Version>,
    pub(crate) address: Option<Ipv4Addr>,
}

impl Machine {
    pub(crate) fn named(name: Name) -> Self {
        Self {
            name,
            cpu: None,
            memory: None,
            disk: None,
            disk_tags: Vec::new(),
            nics: Vec::new(),
            bond_mac: None,
            cards: Map::new(),
            power: None,
            bmc_login: None,
            listed_address: None,
            role: None,
        }
    }

    pub(crate) fn has(&self, mac: Mac) -> bool {
        self.nics.iter().any(|nic| nic.mac == Some(mac))
    }

    /// Adds a NIC, or what is new about one that is known.
    pub(crate) fn add_nic(&mut self, new: Nic) {
        let is_same = |nic: &Nic| match (nic.mac, new.mac) {
            (Some(one), Some(other)) => one == other,
            _ if nic.name.is_some() && new.name.is_some() => nic.name == new.name,
            _ => nic.boots && new.boots,
        };
        if let Some(nic) = self.nics.iter_mut().find(|nic| is_same(nic)) {
            nic.name = nic.name.take().or(new.name);
            nic.mac = nic.mac.or(new.mac);
            nic.boots |= new.boots;
        } else {
            self.nics.push(new);
        }
    }

    /// Nothing without a MAC, by which the lock knows a machine.
    pub(crate) fn install(&self) -> Option<Install> {
        let role = self.role.as_ref()?;
        let boot_mac = self.boot_nic().and_then(|index| self.nics[index].mac);
        Some(Install {
            system: role.system,
            version: role.version.map_or("unknown".to_owned(), |version| version.to_string()),
            mac: boot_mac.or(self.bond_mac).or(self.nics.iter().find_map(|nic| nic.mac))?,
            disk: self.disk.as_ref().map(ToString::to_string),
        })
    }

    pub(crate) fn entry(&self) -> Value {
        let cpu = || open("logical processors, as `nproc` counts them", 1);
        let path = "the disk that holds the system, such as /dev/nvme0n1";
        let disk = compact(json!({
            "path": or_open(self.disk.as_ref(), path, "/dev/sda"),
            "size": open("the size on the disk's label, such as 500GB", "1TB"),
            "tags": self.disk_tags,
        }));
        compact(json!({
            "cpu": self.cpu.map_or_else(cpu, Value::from),
            "memory": or_open(self.memory, "installed memory, such as 32Gi", "1Gi"),
            "disks": { "system": disk },
            "nics": self.nic_entries(),
            "pci": self.cards,
            "power": self.power,
        }))
    }

    /// The sources are read in rising order of authority, so the last word counts.
    fn boot_nic(&self) -> Option<usize> {
        self.nics.iter().rposition(|nic| nic.boots)
    }

    fn nic_entries(&self) -> Map<String, Value> {
        let unknown = [Nic::default()];
        let nics = if self.nics.is_empty() { &unknown[..] } else { &self.nics };
        let mut entries = Map::new();
        for (index, nic) in nics.iter().enumerate() {
            let boot = match self.boot_nic() {
                _ if nics.len() == 1 => Value::Null,
                Some(boot_nic) => (boot_nic == index).then_some(true).into(),
                None => open("true for the one NIC that the machine boots from", index == 0),
            };
            let hint = "the NIC's own MAC address, which in a bond is its permanent one";
            let mac = or_open(nic.mac, hint, "02:00:00:00:00:00");
            let mut name = nic.name.as_ref().map_or(UNNAMED_NIC, Name::as_str).to_owned();
            if entries.contains_key(&name) {
                name = format!("{name}-{index}");
            }
            entries.insert(name, compact(json!({ "mac": mac, "boot": boot })));
        }
        entries
    }
}
