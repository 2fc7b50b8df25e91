//! Takes one file out of a tar archive.

use std::io::Read;

use anyhow::{Result, bail};

/// The first member whose path ends with `name`.
pub(crate) fn read_member(mut archive: tar::Archive<impl Read>, name: &str) -> Result<Vec<u8>> {
    for member in archive.entries()? {
        let mut member = member?;
        if member.path()?.ends_with(name) {
            let mut contents = Vec::new();
            member.read_to_end(&mut contents)?;
            return Ok(contents);
        }
    }
    bail!("the archive holds no {name}")
}
