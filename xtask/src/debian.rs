//! Installs Debian packages.

use std::process::Command;

use crate::shell::{output, run};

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
    run(apt_get()
        .args(["install", "--yes", "--no-remove", "--no-install-recommends"])
        .args(&missing))
    .map_err(|why| format!("cannot install {}: {why}", missing.join(" ")))
}

/// A failure is only reported, since the old lists may still do.
pub(crate) fn update_package_lists() {
    if let Err(why) = run(apt_get().arg("update")) {
        eprintln!("xtask: cannot update the package lists: {why}");
    }
}

/// `apt-get` as root, through `sudo` for anyone else.
fn apt_get() -> Command {
    let is_root = output(Command::new("id").arg("-u")).is_ok_and(|user| user.trim() == "0");
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}
