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
    Ok(())
}
