//! `seedbed rehearse`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use seedbed_folder::Folder;
use seedbed_rehearsal::{Options, rehearse_watched};

use super::ui;
use crate::Global;
use crate::output::Format;
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Leave the copy of the lab folder here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Write the installs and bootstraps that the far side saw, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    page: ui::Beside,
    /// Run this in the copy, with the machines still blank [default: up --yes, then status]
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let options = Options {
        folder: folder.root().to_owned(),
        keep: arguments.keep.clone(),
        report: arguments.report.clone(),
        command: arguments.command.clone(),
        json: global.format == Format::Json,
    };
    // Bound here, it stays on the user's own loopback.
    let listener = arguments.page.listen()?;
    rehearse_watched(&lab, &global.settings()?, &options, |copy| {
        listener
            .map(|listener| ui::serve(listener, Folder::at(copy)?, Some("Rehearsal")))
            .transpose()
    })
}
