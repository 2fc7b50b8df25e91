//! iPXE's release archive. iPXE is under the GPL, so it is downloaded and never bundled.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::read::GzDecoder;

use crate::archive::read_member;

pub const ARCHIVE: &str = "https://github.com/ipxe/ipxe/releases/download/v2.0.0/ipxeboot.tar.gz";
pub const SHA256: &str = "01a526d4cc791fc30362259c609d6c506cc64a7bdff51b9a5eb788354e17eee1";

/// One build from the archive, named as `x86_64/snponly.efi`.
pub fn build(archive: &Path, name: &str) -> Result<Vec<u8>> {
    let read = || read_member(tar::Archive::new(GzDecoder::new(File::open(archive)?)), name);
    read().with_context(|| format!("cannot unpack {}", archive.display()))
}
