//! iPXE's release archive. iPXE is under the GPL, so it is downloaded and never bundled.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};
use flate2::read::GzDecoder;

pub const ARCHIVE: &str = "https://github.com/ipxe/ipxe/releases/download/v2.0.0/ipxeboot.tar.gz";
pub const SHA256: &str = "01a526d4cc791fc30362259c609d6c506cc64a7bdff51b9a5eb788354e17eee1";

/// One build from the archive, named as `x86_64/snponly.efi`.
pub fn build(archive: &Path, name: &str) -> Result<Vec<u8>> {
    let search = || {
        let mut members = tar::Archive::new(GzDecoder::new(std::fs::File::open(archive)?));
        for member in members.entries()? {
            let mut member = member?;
            if member.path()?.ends_with(name) {
                let mut build = Vec::new();
                member.read_to_end(&mut build)?;
                return Ok(build);
            }
        }
        bail!("it is not there")
    };
    search().with_context(|| format!("cannot take {name} from {}", archive.display()))
}
