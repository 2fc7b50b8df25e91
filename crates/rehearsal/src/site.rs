//! What exists before Seedbed runs: machines, cables, the user's router and their git host.

use std::net::Ipv4Addr;

use anyhow::{Result, bail, ensure};
use ipnet::Ipv4Net;
use seedbed_model::{DhcpMode, ImageSource, Item, Lab, Mac, System};

use crate::machine::bmc::Control;
use crate::router::Home;

pub(crate) struct Site {
    pub networks: Vec<Network>,
    pub boot: Network,
    pub workstation: Ipv4Addr,
    /// What the router hands out on the boot network. Empty when the boot server does that.
    pub leases: Vec<Ipv4Addr>,
    /// Beyond the uplink, if the lab has a router of its own.
    pub home: Option<Home>,
    pub machines: Vec<Hardware>,
    pub git: Option<GitHost>,
    /// The image files that the lab folder holds.
    pub images: Vec<String>,
    /// The environment and the folder that the user has made in Infisical.
    pub infisical: Option<(String, String)>,
}

#[derive(Clone)]
pub(crate) struct Network {
    pub name: String,
    pub vlan: Option<u16>,
    pub subnet: Ipv4Net,
    pub gateway: Ipv4Addr,
    pub dns: Vec<Ipv4Addr>,
    pub ntp: Vec<String>,
    /// What its router hands out, where the lab file says.
    pub pool: Vec<Ipv4Addr>,
}

#[derive(Clone, Default)]
pub(crate) struct Hardware {
    pub name: String,
    pub cpu: u32,
    pub memory: u64,
    pub disks: Vec<Drive>,
    /// The `vendor:device` of each function of each PCI card.
    pub cards: Vec<Vec<String>>,
    pub nics: Vec<Nic>,
    pub power: Control,
    /// The heading under which the report counts a bootstrap on this machine.
    pub cluster: Option<&'static str>,
}

#[derive(Clone)]
pub(crate) struct Drive {
    /// The kernel's name for it, such as `/dev/sda`.
    pub device: String,
    /// A stable name under `/dev/disk`, where the lab file gives one.
    pub symlink: Option<String>,
    pub size: u64,
}

#[derive(Clone)]
pub(crate) struct Nic {
    pub name: String,
    pub mac: [u8; 6],
    pub megabits: Option<u64>,
    pub boots: bool,
    /// For a VM's NIC: the one network that its host's bridge hands it, untagged.
    pub network: Option<String>,
}

pub(crate) struct GitHost {
    pub url: String,
    pub is_ssh: bool,
    pub is_public: bool,
}

impl Site {
    pub(crate) fn new(lab: &Lab) -> Result<Self> {
        for node in lab.physical_nodes() {
            let host = Control::new(&node.machine.power).bmc().map(|bmc| bmc.host.parse());
            ensure!(
                host != Some(Ok(node.address)),
                "a rehearsal cannot play AMT on the address of its host, {}",
                node.address
            );
        }
        let images = lab.harvester.iter().flat_map(|harvester| harvester.images.iter());
        Ok(Self {
            networks: lab.networks.iter().map(|network| Network::new(network)).collect(),
            boot: Network::new(&lab.boot.network),
            workstation: *lab.boot.address,
            leases: if *lab.boot.dhcp == DhcpMode::Proxy { leases(lab) } else { Vec::new() },
            home: lab.router.as_deref().map(Home::new),
            machines: lab.machines.iter().map(|machine| Hardware::new(lab, machine)).collect(),
            git: lab.git.as_ref().map(|git| GitHost {
                url: git.url.as_str().to_owned(),
                is_ssh: git.url.is_ssh(),
                is_public: *git.public,
            }),
            infisical: (lab.secrets.as_ref().map(|source| &source.infisical))
                .map(|folder| (folder.environment.to_string(), folder.path.to_string())),
            images: images
                .filter_map(|image| match &image.source {
                    ImageSource::File(path) => Some(path.value.clone()),
                    ImageSource::Url(_) => None,
                })
                .collect(),
        })
    }

    /// The networks on a NIC's switch port, each with the tag that reaches it.
    pub(crate) fn networks_on(&self, nic: &Nic) -> impl Iterator<Item = (Option<u16>, &str)> {
        let home = self.home.as_ref().filter(|home| home.uplink == nic.mac);
        let networks = home.map_or(&self.networks[..], |home| std::slice::from_ref(&home.network));
        networks.iter().filter_map(move |network| {
            if let Some(only) = &nic.network {
                return (*only == network.name).then_some((None, network.name.as_str()));
            }
            let is_native = home.is_some() || (nic.boots && network.name == self.boot.name);
            let tag = if is_native { None } else { Some(network.vlan?) };
            Some((tag, network.name.as_str()))
        })
    }
}

/// The router's pool: the stated one, or else the highest addresses that nothing else has.
fn leases(lab: &Lab) -> Vec<Ipv4Addr> {
    let network = &lab.boot.network;
    let mut taken = vec![*lab.boot.address, *network.gateway];
    taken.extend(lab.physical_nodes().iter().map(|node| node.address));
    taken.extend(lab.platform.as_ref().and_then(|platform| platform.vip).map(|vip| *vip));
    taken.extend(lab.harvester.as_ref().map(|harvester| *harvester.vip));
    taken.extend(network.dns.iter().map(|server| **server));
    taken.extend(network.ntp.iter().filter_map(|server| server.address()));
    let bmcs = lab.machines.iter().map(|machine| Control::new(&machine.power));
    taken.extend(bmcs.filter_map(|control| control.bmc()?.host.parse::<Ipv4Addr>().ok()));
    let is_free = |address: &Ipv4Addr| {
        !taken.contains(address) && network.dhcp.is_none_or(|pool| pool.contains(*address))
    };
    network.subnet.hosts().rev().filter(is_free).take(4 * lab.machines.len() + 64).collect()
}

impl Network {
    fn new(network: &Item<seedbed_model::Network>) -> Self {
        Self {
            name: network.name.as_str().to_owned(),
            vlan: network.vlan.map(|vlan| vlan.id()),
            subnet: *network.subnet,
            gateway: *network.gateway,
            dns: network.dns.iter().map(|server| **server).collect(),
            ntp: network.ntp.iter().map(|server| server.as_str().to_owned()).collect(),
            pool: network.dhcp.map_or_else(Vec::new, |pool| {
                ipnet::Ipv4AddrRange::new(pool.first(), pool.last()).collect()
            }),
        }
    }

    pub(crate) fn with_prefix(&self, address: Ipv4Addr) -> Ipv4Net {
        Ipv4Net::new_assert(address, self.subnet.prefix_len())
    }
}

impl Hardware {
    fn new(lab: &Lab, machine: &Item<seedbed_model::Machine>) -> Self {
        let name = machine.name.as_str();
        let nodes = lab.physical_nodes();
        let node = nodes.iter().find(|node| node.machine.name.as_str() == name);
        let disks = machine.disks.iter().enumerate().map(|(place, disk)| {
            let (path, size) = (disk.path.as_str().to_owned(), disk.size.bytes());
            if path.starts_with("/dev/disk/") {
                // High numbers, clear of any device that the lab file names outright.
                Drive { device: format!("/dev/nvme{}n1", 20 + place), symlink: Some(path), size }
            } else {
                Drive { device: path, symlink: None, size }
            }
        });
        let nics = machine.nics.iter().map(|nic| Nic {
            name: nic.name.as_str().to_owned(),
            mac: nic.mac.octets(),
            megabits: nic.speed.map(|speed| speed.megabits()),
            boots: *nic.mac == *machine.boot_nic.mac,
            network: None,
        });
        Self {
            name: name.to_owned(),
            cpu: *machine.cpu,
            memory: machine.memory.bytes(),
            disks: disks.collect(),
            cards: (machine.pci.iter())
                .map(|card| card.iter().map(|id| id.as_str().to_owned()).collect())
                .collect(),
            nics: nics.collect(),
            power: Control::new(&machine.power),
            cluster: node.map(|node| match node.system {
                System::Talos => "platform",
                System::Harvester => "harvester",
                System::Vyos => "router",
            }),
        }
    }

    pub(crate) fn boot_nic(&self) -> usize {
        self.nics.iter().position(|nic| nic.boots).unwrap_or_default()
    }

    /// A NIC by its name, or by the alternative name that udev makes from its MAC.
    pub(crate) fn nic_named(&self, name: &str) -> Option<usize> {
        self.nics.iter().position(|nic| nic.name == name || nic.name_by_mac() == name)
    }

    pub(crate) fn nic_with_mac(&self, mac: &str) -> Option<usize> {
        self.nics.iter().position(|nic| nic.mac_text() == mac.to_lowercase().replace('-', ":"))
    }

    pub(crate) fn drive(&self, path: &str) -> Result<&Drive> {
        let is_it = |drive: &&Drive| drive.device == path || drive.symlink.as_deref() == Some(path);
        match self.disks.iter().find(is_it) {
            Some(drive) => Ok(drive),
            None => bail!("lstat {path}: no such file or directory"),
        }
    }
}

impl Nic {
    pub(crate) fn mac_text(&self) -> String {
        Mac::from(self.mac).to_string()
    }

    pub(crate) fn name_by_mac(&self) -> String {
        format!("enx{}", hex::encode(self.mac))
    }
}
