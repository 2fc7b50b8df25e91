//! What the server is told when it starts.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use seedbed_model::Mac;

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
    /// Where each build of iPXE is on disk. Any may be missing.
    pub loaders: BTreeMap<Loader, PathBuf>,
    /// A folder served at the TFTP root and under `/files/`.
    ///
    /// A file in it with a loader's [name](Loader::file_name) replaces that loader. A machine with
    /// no boot order runs `<machine>.ipxe` from it, or else `boot.ipxe`.
    pub files: Option<PathBuf>,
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
    /// Its reservation, without which it gets no answer in [`Mode::Server`].
    pub address: Option<Ipv4Addr>,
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
