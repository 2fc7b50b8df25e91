//! Debian's programs that tests run, and that are unpacked because installing them does harm.

use std::path::PathBuf;
use std::process::Command;

use crate::debian::{unpack, update_package_lists};
use crate::shell::{output, repository, target};

/// Installed, it would become the host's own. It depends on whichever kernel package is current.
const KERNEL: &str = "linux-image-cloud-amd64";
/// Installed, QEMU conflicts with any other version of its utilities, and chrony takes over the
/// host's clock. QEMU finds its firmware and modules relative to its own path.
const PROGRAMS: [&str; 6] =
    ["chrony", "ipxe-qemu", "qemu-system-common", "qemu-system-data", "qemu-system-x86", "seabios"];

pub(crate) fn kernel() -> Result<(), String> {
    let folder = repository().join("target/guest");
    if folder.exists() {
        return Ok(());
    }
    // Debian drops a superseded package, so old lists name one that is gone.
    update_package_lists();
    let depends = output(Command::new("apt-cache").args(["depends", KERNEL]))?;
    let package = depends
        .split_whitespace()
        .find(|word| word.starts_with("linux-image-") && *word != KERNEL)
        .ok_or(format!("{KERNEL} depends on no kernel"))?;
    unpack(&[package], &folder)
}

pub(crate) fn programs() -> Result<(), String> {
    if root().exists() {
        return Ok(());
    }
    update_package_lists();
    unpack(&PROGRAMS, &root())
}

pub(crate) fn search_path() -> [PathBuf; 2] {
    ["usr/bin", "usr/sbin"].map(|folder| root().join(folder))
}

fn root() -> PathBuf {
    target().join("debian")
}
