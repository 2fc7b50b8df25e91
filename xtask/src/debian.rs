//! Installs Debian packages, or unpacks them where installing would change the host too much.

use std::path::Path;
use std::process::Command;
use std::{fs, io};

use crate::shell::{output, run};

/// Nothing that the host has is ever removed to make room.
const GENTLY: [&str; 3] = ["--yes", "--no-remove", "--no-install-recommends"];

/// Installs those that are missing.
pub(crate) fn install(packages: &[&str]) -> Result<(), String> {
    let is_installed = |package: &&str| {
        output(Command::new("dpkg-query").args(["--show", "-f=${db:Status-Status}", package]))
            .is_ok_and(|status| status == "installed")
    };
    let missing: Vec<_> = packages.iter().copied().filter(|one| !is_installed(one)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    eprintln!("xtask: installing {}", missing.join(" "));
    update_package_lists();
    run(apt_get().arg("install").args(GENTLY).args(&missing))
        .map_err(|why| format!("cannot install {}: {why}", missing.join(" ")))
}

/// Leaves the packages' files in `folder`, which exists only once it is whole, and installs the
/// shared libraries that they need.
pub(crate) fn unpack(packages: &[&str], folder: &Path) -> Result<(), String> {
    let scratch = folder.with_extension("partial");
    let in_scratch = |error: io::Error| format!("{}: {error}", scratch.display());
    if scratch.exists() {
        fs::remove_dir_all(&scratch).map_err(in_scratch)?;
    }
    fs::create_dir_all(&scratch).map_err(in_scratch)?;
    eprintln!("xtask: unpacking {}", packages.join(" "));
    output(Command::new("apt-get").arg("download").args(packages).current_dir(&scratch))?;
    let (files, mut libraries) = (scratch.join("files"), Vec::new());
    for package in fs::read_dir(&scratch).map_err(in_scratch)?.flatten().collect::<Vec<_>>() {
        run(Command::new("dpkg-deb").arg("--extract").arg(package.path()).arg(&files))?;
        let depends =
            output(Command::new("dpkg-deb").arg("--field").arg(package.path()).arg("Depends"))?;
        let needs = depends.split(',').map(str::trim).filter(|need| need.starts_with("lib"));
        libraries.extend(needs.map(str::to_owned));
    }
    if !libraries.is_empty() {
        run(apt_get().arg("satisfy").args(GENTLY).args(libraries))?;
    }
    fs::rename(files, folder).and_then(|()| fs::remove_dir_all(&scratch)).map_err(in_scratch)
}

/// A failure is only reported, since the old lists may still do.
pub(crate) fn update_package_lists() {
    if let Err(why) = run(apt_get().arg("update")) {
        eprintln!("xtask: cannot update the package lists: {why}");
    }
}

/// Runs its arguments as root, through `sudo` for anyone else.
pub(crate) fn as_root() -> Command {
    let is_root = output(Command::new("id").arg("-u")).is_ok_and(|user| user.trim() == "0");
    Command::new(if is_root { "env" } else { "sudo" })
}

fn apt_get() -> Command {
    let mut command = as_root();
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
