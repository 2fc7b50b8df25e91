//! The builds of iPXE that the boot server hands out, unpacked beside their archive.

use std::path::PathBuf;

use anyhow::Result;
use seedbed_drivers::ipxe;
use seedbed_folder::{Access, write};
use seedbed_netboot::Loader;

use super::{File, OnTransfer};
use crate::Site;

/// Where each build is once it is unpacked.
pub(crate) fn loaders(site: &Site) -> impl Iterator<Item = (Loader, PathBuf)> {
    let folder = site.downloads().path(ipxe::ARCHIVE).with_added_extension("unpacked");
    Loader::ALL.into_iter().map(move |loader| (loader, folder.join(loader.file_name())))
}

/// Downloads and unpacks iPXE, and returns the archive's hash.
pub(crate) async fn fetch_loaders(site: &Site, on_transfer: OnTransfer<'_>) -> Result<String> {
    let sha256 = site.download(&File::pinned(ipxe::ARCHIVE, ipxe::SHA256), on_transfer).await?;
    unpack(site).map(|()| sha256)
}

/// Makes each build the same as in the archive, whose hash has just been checked.
pub(super) fn unpack(site: &Site) -> Result<()> {
    let archive = site.downloads().path(ipxe::ARCHIVE);
    for (loader, path) in loaders(site) {
        let build = ipxe::build(&archive, member(loader))?;
        if !std::fs::read(&path).is_ok_and(|present| present == build) {
            write(&path, &build, Access::Shared)?;
        }
    }
    Ok(())
}

fn member(loader: Loader) -> &'static str {
    match loader {
        Loader::Undionly => "x86_64/undionly.kpxe",
        Loader::Snponly => "x86_64/snponly.efi",
        Loader::Ipxe => "x86_64/ipxe.efi",
        Loader::SnponlyArm64 => "arm64/snponly.efi",
        Loader::IpxeArm64 => "arm64/ipxe.efi",
    }
}
