//! `cargo xtask lint`: the linters of the languages other than Rust.

use std::path::PathBuf;
use std::process::Command;

use crate::debian;
use crate::shell::{self, output, repository, target};

/// Each linter, its arguments, and the files that it is given.
const LINTERS: [(&str, &[&str], &[&str]); 2] = [
    ("shellcheck", &["--external-sources", "--source-path=SCRIPTDIR"], &["*.sh", ".ci/run"]),
    ("luacheck", &["--quiet"], &["*.lua"]),
];
const OLDEST_NODE: [u32; 2] = [20, 19];

pub(crate) fn run() -> Result<(), String> {
    debian::install(&["lua-check", "shellcheck"])?;
    for (linter, arguments, patterns) in LINTERS {
        let files =
            output(Command::new("git").arg("ls-files").args(patterns).current_dir(repository()))?;
        shell::run(
            Command::new(linter).args(arguments).args(files.lines()).current_dir(repository()),
        )?;
    }
    page()
}

/// The web page's linter, type checker and formatter, at the versions of its lock file.
fn page() -> Result<(), String> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let folders = node()?.into_iter().chain(std::env::split_paths(&inherited));
    let path = std::env::join_paths(folders).map_err(|error| error.to_string())?;
    let npm = |arguments: &[&str]| {
        let mut npm = Command::new("npm");
        shell::run(
            npm.args(arguments).env("PATH", &path).current_dir(repository().join("crates/ui")),
        )
    };
    npm(&[
        "ci",
        "--prefer-offline",
        "--ignore-scripts",
        "--no-audit",
        "--no-fund",
        "--loglevel=error",
    ])?;
    npm(&["run", "--silent", "lint"])
}

/// The folder of a Node.js of our own, unless the host's will do. Debian's is too old.
fn node() -> Result<Option<PathBuf>, String> {
    let version = output(Command::new("node").arg("--version")).unwrap_or_default();
    let numbers = version.trim().split(['v', '.']).filter_map(|number| number.parse::<u32>().ok());
    if numbers.ge(OLDEST_NODE) && output(Command::new("npm").arg("--version")).is_ok() {
        return Ok(None);
    }
    let prefix = target().join("node");
    if !prefix.join("bin/npm").exists() {
        let create =
            ["create", "--yes", "--quiet", "--channel=conda-forge", "nodejs=22", "--prefix"];
        shell::run(Command::new("micromamba").args(create).arg(&prefix))?;
    }
    Ok(Some(prefix.join("bin")))
}
