//! `cargo xtask lint`: the linters of the languages other than Rust.

use std::process::Command;

use crate::debian;
use crate::shell::{self, output, repository};

/// Each linter, its arguments, and the files that it is given.
const LINTERS: [(&str, &[&str], &[&str]); 2] = [
    ("shellcheck", &["--external-sources", "--source-path=SCRIPTDIR"], &["*.sh", ".ci/run"]),
    ("luacheck", &["--quiet"], &["*.lua"]),
];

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
    if output(Command::new("npm").arg("--version")).is_err() {
        return Err("the web page's linters need Node.js 20.19 or later, with npm".to_owned());
    }
    let npm = |arguments: &[&str]| {
        shell::run(Command::new("npm").args(arguments).current_dir(repository().join("crates/ui")))
    };
    npm(&["ci", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund"])?;
    npm(&["run", "--silent", "lint"])
}
