//! What lies beyond the lab: downloads, the Talos Image Factory and the git host.

pub(crate) mod charts;
pub(crate) mod factory;
pub(crate) mod git;
pub(crate) mod infisical;
pub(crate) mod mirror;
pub(crate) mod placeholder;

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;

/// One member of an archive.
pub(crate) enum Member {
    File(Vec<u8>),
    Link(String),
}

pub(crate) fn tar_gz(
    members: impl IntoIterator<Item = (String, Member)>,
) -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, member) in members {
        let mut header = tar::Header::new_gnu();
        header.set_mode(0o644);
        header.set_size(0);
        match member {
            Member::File(content) => {
                header.set_size(content.len() as u64);
                archive.append_data(&mut header, path, content.as_slice())?;
            }
            Member::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                archive.append_link(&mut header, path, target)?;
            }
        }
    }
    let mut packed = GzEncoder::new(Vec::new(), Compression::none());
    packed.write_all(&archive.into_inner()?)?;
    packed.finish()
}

/// The numbers of a release such as `v1.12.6`.
pub(crate) fn release(tag: &str) -> Option<[u32; 3]> {
    let numbers = tag.strip_prefix('v')?.split('.').map(|number| number.parse().ok());
    numbers.collect::<Option<Vec<_>>>()?.try_into().ok()
}
