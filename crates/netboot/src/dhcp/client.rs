//! Which stage of a boot sent a request, and which loader suits it.

use std::fmt;

use super::packet::{Request, find_option, option};
use crate::{Drivers, Loader};

// Features that iPXE lists in its own option (`include/ipxe/features.h`).
const HTTP: u8 = 0x13;
const BZIMAGE: u8 = 0x18;
const EFI: u8 = 0x24;

/// What sent a DHCP request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// Firmware that fetches its loader by TFTP.
    Pxe(Architecture),
    /// Firmware that fetches its loader by HTTP.
    HttpBoot(Architecture),
    /// An iPXE in a NIC's ROM that cannot run our script, and so needs our loader too.
    LesserIpxe(Architecture),
    Ipxe,
    /// An installer or an installed system, which wants only an address.
    System,
}

/// The kind of firmware, as DHCP option 93 gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    Bios,
    X64,
    Arm64,
    Other(u16),
}

impl Client {
    pub(super) fn of(request: &Request<'_>) -> Self {
        let class = request.option(option::CLASS).unwrap_or_default();
        let architecture = Architecture::of(request, class);
        // iPXE leaves out the length byte of RFC 3004.
        if matches!(request.option(option::USER_CLASS), Some(b"iPXE" | b"\x04iPXE")) {
            let kernels = if architecture == Architecture::Bios { BZIMAGE } else { EFI };
            let lacks = |feature| {
                request.option(option::IPXE).is_some_and(|all| find_option(all, feature).is_none())
            };
            if lacks(HTTP) || lacks(kernels) { Self::LesserIpxe(architecture) } else { Self::Ipxe }
        } else if class.starts_with(b"PXEClient") {
            Self::Pxe(architecture)
        } else if class.starts_with(b"HTTPClient") {
            Self::HttpBoot(architecture)
        } else {
            Self::System
        }
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pxe(Architecture::Bios) => "BIOS firmware",
            Self::Pxe(Architecture::X64) => "x64 UEFI firmware",
            Self::Pxe(Architecture::Arm64) => "arm64 UEFI firmware",
            Self::HttpBoot(Architecture::X64) => "x64 UEFI firmware, by HTTP",
            Self::HttpBoot(Architecture::Arm64) => "arm64 UEFI firmware, by HTTP",
            Self::Pxe(_) | Self::HttpBoot(_) => "other firmware",
            Self::LesserIpxe(_) => "an iPXE that lacks HTTP or cannot start Linux",
            Self::Ipxe => "iPXE",
            Self::System => "an operating system",
        })
    }
}

impl Architecture {
    fn of(request: &Request<'_>, class: &[u8]) -> Self {
        let listed = request.option(option::ARCHITECTURE).and_then(<[u8]>::first_chunk);
        // The class repeats it, as in `PXEClient:Arch:00007:UNDI:003016`.
        let in_class = || str::from_utf8(class).ok()?.split(':').nth(2)?.parse().ok();
        match listed.map(|bytes| u16::from_be_bytes(*bytes)).or_else(in_class).unwrap_or(0) {
            0 => Self::Bios,
            // RFC 4578 and IANA's registry disagree about 7 and 9, and firmware uses both.
            7 | 9 | 16 => Self::X64,
            11 | 19 => Self::Arm64,
            other => Self::Other(other),
        }
    }

    pub(super) fn loader(self, drivers: Drivers) -> Result<Loader, String> {
        match (self, drivers) {
            (Self::Bios, _) => Ok(Loader::Undionly),
            (Self::X64, Drivers::Firmware) => Ok(Loader::Snponly),
            (Self::X64, Drivers::Ipxe) => Ok(Loader::Ipxe),
            (Self::Arm64, Drivers::Firmware) => Ok(Loader::SnponlyArm64),
            (Self::Arm64, Drivers::Ipxe) => Ok(Loader::IpxeArm64),
            (Self::Other(number), _) => Err(format!(
                "its firmware is of PXE architecture {number}, not BIOS, x64 UEFI or arm64 UEFI"
            )),
        }
    }
}
