//! What the server is told when it starts.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use seedbed_model::Mac;

use crate::urls::is_plain_name;

/// Everything that the server knows before any machine is armed.
#[derive(Clone, Debug)]
pub struct Config {
    /// This host's address. The server answers only on the interface that holds it.
    pub address: Ipv4Addr,
    pub http_port: u16,
    pub mode: Mode,
    /// The subnet of `address`, and any from which a relay forwards requests.
    pub subnets: Vec<Subnet>,
    pub machines: Vec<Machine>,
    /// Where each build of iPXE is on disk. Any may be missing, or arrive later.
    pub loaders: BTreeMap<Loader, PathBuf>,
    /// A folder served at the TFTP root and under `/files/`.
    ///
    /// A file in it with a loader's [name](Loader::file_name) replaces that loader. A machine with
    /// no boot order runs `<machine>.ipxe` from it, or else `boot.ipxe`.
    pub files: Option<PathBuf>,
}

impl Config {
    /// Names the first setting with which the server would give a wrong answer.
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.http_port == 0 {
            return Err("the HTTP port is 0".into());
        }
        let (mut names, mut macs, mut addresses) = (HashSet::new(), HashMap::new(), HashMap::new());
        for Machine { name, mac, addresses: own, .. } in &self.machines {
            // It becomes a host name, and part of a URL that must fit DHCP's 128-byte file field.
            if !is_plain_name(name, 63) {
                return Err(format!(
                    "the name {name:?} is not up to 63 letters, digits, `.`, `-` and `_`"
                ));
            }
            if !names.insert(name) {
                return Err(format!("two machines are named {name}"));
            }
            if let Some(other) = macs.insert(mac, name) {
                return Err(format!("{other} and {name} both have the MAC {mac}"));
            }
            for address in own {
                if *address == self.address {
                    return Err(format!("{name} is given this host's own address {address}"));
                }
                if let Some(other) = addresses.insert(address, name) {
                    return Err(format!("{other} and {name} are both given {address}"));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}:{}{path}", self.address, self.http_port)
    }

    pub(crate) fn subnet_of(&self, address: Ipv4Addr) -> Option<&Subnet> {
        self.subnets.iter().find(|subnet| subnet.cidr.contains(&address))
    }
}

/// Who hands out addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// This server, from each machine's reservation.
    Server,
    /// Another DHCP server. This one adds only what to boot.
    Proxy,
}

/// A network, and what a lease on it says.
#[derive(Clone, Debug)]
pub struct Subnet {
    pub cidr: Ipv4Net,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
    pub ntp: Vec<Ipv4Addr>,
    pub mtu: u16,
    pub domain: Option<String>,
}

/// A machine that gets answers.
#[derive(Clone, Debug)]
pub struct Machine {
    pub name: String,
    /// The MAC of its boot port, which is its whole identity.
    pub mac: Mac,
    /// They get no answer, but explain a machine that boots from the wrong one.
    pub other_ports: Vec<Mac>,
    /// Its reservations. In [`Mode::Server`] it is answered only on a subnet that holds one.
    pub addresses: Vec<Ipv4Addr>,
    pub drivers: Drivers,
}

/// Whose network driver iPXE uses under UEFI.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Drivers {
    /// The firmware's (`snponly.efi`), which has just proved that it works.
    #[default]
    Firmware,
    /// iPXE's own (`ipxe.efi`), which hang some NICs.
    Ipxe,
}

/// A build of iPXE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Loader {
    Undionly,
    Snponly,
    Ipxe,
    SnponlyArm64,
    IpxeArm64,
}

impl Loader {
    pub const ALL: [Self; 5] =
        [Self::Undionly, Self::Snponly, Self::Ipxe, Self::SnponlyArm64, Self::IpxeArm64];

    /// The name under which it is served.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Undionly => "undionly.kpxe",
            Self::Snponly => "snponly.efi",
            Self::Ipxe => "ipxe.efi",
            Self::SnponlyArm64 => "snponly-arm64.efi",
            Self::IpxeArm64 => "ipxe-arm64.efi",
        }
    }
}
