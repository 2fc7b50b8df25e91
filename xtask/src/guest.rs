//! The Linux kernel that tests boot in QEMU: Debian's, unpacked and never installed.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::debian::update_package_lists;
use crate::shell::{output, run};

/// It depends on whichever kernel package is current.
const METAPACKAGE: &str = "linux-image-cloud-amd64";

/// Leaves the kernel package's files in `folder`, which exists only once it is whole.
pub(crate) fn unpack(folder: &Path) -> Result<(), String> {
    if folder.exists() {
        return Ok(());
    }
    let scratch = folder.with_extension("partial");
    let in_scratch = |error: io::Error| format!("{}: {error}", scratch.display());
    if scratch.exists() {
        fs::remove_dir_all(&scratch).map_err(in_scratch)?;
    }
    fs::create_dir_all(&scratch).map_err(in_scratch)?;
    // Debian drops a superseded kernel, so old package lists name one that is gone.
    download(&scratch).or_else(|_| {
        update_package_lists();
        download(&scratch)
    })?;
    let files = scratch.join("files");
    for package in fs::read_dir(&scratch).map_err(in_scratch)?.flatten().collect::<Vec<_>>() {
        run(Command::new("dpkg-deb").arg("--extract").arg(package.path()).arg(&files))?;
    }
    fs::rename(files, folder).and_then(|()| fs::remove_dir_all(&scratch)).map_err(in_scratch)
}

fn download(folder: &Path) -> Result<(), String> {
    let depends = output(Command::new("apt-cache").args(["depends", METAPACKAGE]))?;
    let package = depends
        .split_whitespace()
        .find(|word| word.starts_with("linux-image-") && *word != METAPACKAGE)
        .ok_or(format!("{METAPACKAGE} depends on no kernel"))?;
    eprintln!("xtask: downloading {package}");
    output(Command::new("apt-get").args(["download", package]).current_dir(folder)).map(drop)
}
