//! Small files in place of kernels and images. Each says what it is, so that a machine boots
//! whatever it was really handed.

use serde::{Deserialize, Serialize};

const HEADING: &[u8] = b"A placeholder from a Seedbed rehearsal: ";
/// Several TFTP blocks, and whole disk sectors.
const SIZE: usize = 16 << 10;

/// Each holds its release, but iPXE its path in the release's archive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Placeholder {
    Ipxe(String),
    /// By the name of its file.
    TinkerbellIpxe(String),
    HookKernel(String),
    HookInitramfs(String),
    AlpineKernel(String),
    AlpineInitramfs(String),
    AlpineModloop(String),
    /// No placeholder, but a real initramfs: the names of its programs.
    Overlay(Vec<String>),
    TalosKernel(String),
    TalosInitramfs(String),
    TalosIso {
        version: String,
        arguments: Vec<String>,
    },
    /// A disk image for `metal`, compressed.
    TalosMetalXz(String),
    HarvesterKernel(String),
    HarvesterInitrd(String),
    HarvesterRootfs(String),
    HarvesterIso(String),
    VyosKernel(String),
    VyosInitrd(String),
    VyosRootfs(String),
    DiskImage,
}

impl Placeholder {
    pub(crate) fn bytes(&self) -> Vec<u8> {
        let mut bytes = [HEADING, serde_json::json!(self).to_string().as_bytes()].concat();
        bytes.resize(SIZE, b'\n');
        bytes
    }

    /// `None` for anything else, a placeholder that was cut short included.
    pub(crate) fn read(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes.strip_prefix(HEADING).filter(|_| bytes.len() == SIZE)?).ok()
    }

    pub(crate) fn is_x64_uefi(ipxe: &str) -> bool {
        ipxe.starts_with("x86_64") && ipxe.rsplit('.').next() == Some("efi")
    }
}
