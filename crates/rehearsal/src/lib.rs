//! A practice lab: the user's own lab file, run against stand-ins in private network namespaces.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

/// What to rehearse, and what to leave behind.
#[derive(Debug, Clone)]
pub struct Options {
    /// The lab folder. It is only read.
    pub folder: PathBuf,
    /// Where to leave the copy of the lab folder. It must be missing or empty.
    pub keep: Option<PathBuf>,
    /// Where to write what the far side saw, as JSON.
    pub report: Option<PathBuf>,
    /// What to run in the copy. Empty means `seedbed up --yes`, then `seedbed status`.
    pub command: Vec<OsString>,
    /// Whether results are JSON.
    pub json: bool,
}

/// Runs a rehearsal. The caller must still have a single thread.
pub fn rehearse(_lab: &seedbed_model::Lab, _options: &Options) -> anyhow::Result<ExitCode> {
    anyhow::bail!("the practice lab is not built yet")
}
