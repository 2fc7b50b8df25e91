//! A practice lab: the user's own lab file, run against stand-ins in private network namespaces.
//!
//! [`site`] is the only module that reads the lab, and takes from it only what a visitor to the
//! room could see. Every stand-in acts on what reaches it over the wire, as upstream's source says
//! the real thing does, and shares no code with the clients that it answers.

mod addons;
mod argocd;
mod faults;
mod folder;
mod harvester;
mod internet;
mod json;
mod kubernetes;
mod machine;
mod net;
mod pki;
mod record;
mod router;
mod sandbox;
mod session;
mod site;
mod summary;
mod supplies;
mod talos;
#[cfg(test)]
mod tests;
mod vyos;
mod workstation;
mod world;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;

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
pub fn rehearse(
    lab: &seedbed_model::Lab,
    settings: &seedbed_drivers::Settings,
    options: &Options,
) -> anyhow::Result<ExitCode> {
    rehearse_watched(lab, settings, options, |_| Ok(()))
}

/// As [`rehearse`], and calls `watch` with the copy of the lab folder before anything runs in it.
///
/// It is called inside the namespaces, where it may start threads. A socket that the caller has
/// opened still belongs to the network outside. What it returns is dropped at the end.
pub fn rehearse_watched<Watcher>(
    lab: &seedbed_model::Lab,
    settings: &seedbed_drivers::Settings,
    options: &Options,
    watch: impl FnOnce(&Path) -> anyhow::Result<Watcher>,
) -> anyhow::Result<ExitCode> {
    let site = site::Site::new(lab)?;
    let options = Options {
        folder: options.folder.canonicalize().context("cannot open the lab folder")?,
        report: options.report.as_deref().map(folder::check_report).transpose()?,
        keep: options.keep.as_deref().map(folder::claim).transpose()?,
        ..options.clone()
    };
    let supplies = supplies::Supplies::gather(settings)?;

    let mut visible = supplies.paths();
    visible.extend([&options.keep, &options.report].into_iter().flatten().cloned());
    visible.push(options.folder.clone());
    let status =
        sandbox::run(&visible, |scratch| session::run(site, supplies, &options, scratch, watch))?;
    Ok(status.into())
}
