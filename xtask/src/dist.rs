//! The archive of a release: the program, its manual and its completions.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::shell::{self, cargo, target};

const COPIED: [&str; 6] =
    ["LICENSE", "README.md", "ARCHITECTURE.md", "CONTRIBUTING.md", "docs", "examples"];
const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "seedbed.bash"), ("fish", "seedbed.fish"), ("zsh", "_seedbed")];

/// Builds a checkout, and gives the archive's path.
pub(crate) fn run(checkout: &Path) -> Result<PathBuf, String> {
    let changed = shell::output(
        Command::new("git")
            .args(["status", "--porcelain", "--untracked-files=no"])
            .current_dir(checkout),
    )?;
    if !changed.trim().is_empty() {
        return Err("commit first: the archive's manual is that of the last commit".to_owned());
    }
    let mut build =
        cargo(&["build", "--release", "--locked", "--package", "seedbed", "--target-dir"]);
    shell::run(build.arg(target()).current_dir(checkout))?;
    let host = shell::output(Command::new("rustc").args(["--print", "host-tuple"]))?;
    let name = format!("seedbed-{}-{}", env!("CARGO_PKG_VERSION"), host.trim());
    let (dist, seedbed) = (target().join("dist"), target().join("release/seedbed"));
    let root = dist.join(&name);
    let _ = fs::remove_dir_all(&root);
    fs::create_dir_all(root.join("completions")).map_err(|error| error.to_string())?;

    // From git, so that nothing which a rehearsal or an `up` left in an example comes along.
    let sources = root.join("sources.tar");
    shell::run(
        Command::new("git")
            .args(["archive", "--output"])
            .arg(&sources)
            .arg("HEAD")
            .args(COPIED)
            .current_dir(checkout),
    )?;
    shell::run(Command::new("tar").args(["-xf", "sources.tar"]).current_dir(&root))?;
    fs::remove_file(sources)
        .and_then(|()| fs::copy(&seedbed, root.join("seedbed")))
        .map_err(|error| error.to_string())?;
    shell::run(Command::new(&seedbed).arg("man").arg(root.join("man/man1")))?;
    for (shell, file) in COMPLETIONS {
        let script = shell::output(Command::new(&seedbed).args(["completions", shell]))?;
        fs::write(root.join("completions").join(file), script)
            .map_err(|error| error.to_string())?;
    }

    let archive = format!("{name}.tar.gz");
    shell::run(
        Command::new("tar")
            .args(["--owner=0", "--group=0", "-czf", &archive, &name])
            .current_dir(&dist),
    )?;
    let sum = shell::output(Command::new("sha256sum").arg(&archive).current_dir(&dist))?;
    fs::write(dist.join(format!("{archive}.sha256")), sum).map_err(|error| error.to_string())?;
    Ok(dist.join(archive))
}
