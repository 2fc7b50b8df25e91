//! One module for each command, and the little that they share.

pub(crate) mod backup;
pub(crate) mod check;
pub(crate) mod diagram;
pub(crate) mod discover;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod fetch;
pub(crate) mod impact;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod kubeconfig;
pub(crate) mod lint;
pub(crate) mod manual;
pub(crate) mod plan;
pub(crate) mod power;
#[cfg(target_os = "linux")]
pub(crate) mod rehearse;
pub(crate) mod render;
pub(crate) mod restore;
pub(crate) mod schema;
pub(crate) mod secrets;
pub(crate) mod serve;
pub(crate) mod show;
pub(crate) mod shutdown;
pub(crate) mod start;
pub(crate) mod status;
pub(crate) mod support_bundle;
pub(crate) mod ui;
pub(crate) mod up;

use std::process::ExitCode;

use anyhow::{Context, Result};
use seedbed_engine::{Event, Outcome};
use seedbed_folder::Exclusive;
use seedbed_steps::Site;

use crate::Global;
use crate::progress::Reporter;
use crate::project::{self, Project};

/// A mistake on the command line that its parser cannot see. It exits with 2.
#[derive(Debug)]
pub(crate) struct WrongUsage(pub(crate) String);

impl WrongUsage {
    /// An argument that names nothing, with the nearest choice.
    pub(crate) fn unknown(noun: &str, name: &str, choices: &[impl AsRef<str>]) -> Self {
        let choices: Vec<_> = choices.iter().map(AsRef::as_ref).collect();
        Self(format!("no {noun} is named `{name}`; {}", seedbed_source::suggest(name, &choices)))
    }
}

impl std::fmt::Display for WrongUsage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

pub(crate) fn exit_status(all_is_well: bool) -> ExitCode {
    if all_is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Only the commands that talk to something pay for a runtime.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}

/// Takes a lab that is built, for a command that works on it. A design that `check` has since
/// come to refuse is no reason to go without a backup.
pub(crate) async fn take_built(global: &Global, command: &str) -> Result<(Site, Exclusive)> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    site.is_built().await.context("the lab is not built yet; run `seedbed up`")?;
    let exclusive = project::take(&site.folder, command)?;
    Ok((site, exclusive))
}

/// Shows and logs the events of a run.
pub(crate) async fn follow(
    global: &Global,
    site: &Site,
    run: impl AsyncFnOnce(&dyn Fn(Event)) -> Result<Outcome>,
) -> Result<ExitCode> {
    let reporter = Reporter::new(global.format, &site.folder)?;
    let outcome = run(&|event| reporter.report(&event)).await?;
    Ok(exit_status(outcome.failed + outcome.blocked == 0))
}
