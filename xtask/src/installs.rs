//! Shows that each way of installing gives a program that needs nothing of its checkout.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use crate::dist;
use crate::shell::{self, cargo, repository, target};

/// It works on a clone, so only what is committed counts.
pub(crate) fn run() -> Result<(), String> {
    let scratch = env::temp_dir().join(format!("seedbed-installs-{}", std::process::id()));
    let outcome = install_and_try(&scratch);
    let _ = fs::remove_dir_all(scratch);
    outcome
}

fn install_and_try(scratch: &Path) -> Result<(), String> {
    let checkout = scratch.join("checkout");
    shell::run(Command::new("git").args(["clone", "--quiet"]).arg(repository()).arg(&checkout))?;

    let (archive, unpacked) = (dist::run(&checkout)?, scratch.join("archive/bin"));
    fs::create_dir_all(&unpacked).map_err(|error| error.to_string())?;
    shell::run(
        Command::new("tar")
            .arg("-xf")
            .arg(archive)
            .arg("--strip-components=1")
            .current_dir(unpacked),
    )?;
    let (path, url) = (checkout.join("crates/cli"), format!("file://{}", checkout.display()));
    for (way, source) in [("path", path.as_os_str()), ("git", url.as_ref())] {
        let mut install = cargo(&["install", "--locked", &format!("--{way}")]);
        install.arg(source).arg("--target-dir").arg(target()).arg("--root").arg(scratch.join(way));
        shell::run(install.args((way == "git").then_some("seedbed")))?;
    }
    fs::remove_dir_all(checkout).map_err(|error| error.to_string())?;

    for way in ["archive", "path", "git"] {
        for arguments in [&["init", "--template=minimal", "lab"][..], &["-C", "lab", "rehearse"]] {
            let folder = scratch.join(way);
            shell::output(
                Command::new(folder.join("bin/seedbed")).args(arguments).current_dir(folder),
            )?;
        }
        eprintln!("xtask: the program from the {way} ran `init` and `rehearse`");
    }
    Ok(())
}
