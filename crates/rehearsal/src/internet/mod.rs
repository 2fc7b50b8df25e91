//! What lies beyond the lab: downloads, the Talos Image Factory and the git host.

pub(crate) mod charts;
pub(crate) mod factory;
pub(crate) mod git;
pub(crate) mod infisical;
pub(crate) mod mirror;
pub(crate) mod placeholder;

use std::io::Write;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::machine::Machine;
use crate::net::{http, services};

/// A machine's download: from the internet if it can reach that, or by plain HTTP within the lab.
pub(crate) async fn fetch(machine: &Machine, url: &str) -> Result<Vec<u8>> {
    let Some(path) = url.strip_prefix("https://") else { return http::download(url).await };
    services::reach(path.split('/').next().unwrap_or_default(), &machine.ports.dns()).await?;
    mirror::file(&machine.world, path)?.with_context(|| format!("{url}: 404 Not Found"))
}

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
