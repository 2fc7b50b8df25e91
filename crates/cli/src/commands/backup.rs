//! `seedbed backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seedbed_steps::{Backup, Settings};
use serde_json::json;

use super::{block_on, exit_status, take_built};
use crate::Global;
use crate::output::{self, BAD, Format, GOOD};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The folder to write to [default: `SEEDBED_BACKUPS`, or backups/ in the lab folder]
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let backup = block_on(async {
        let (site, _exclusive) = take_built(global, "backup").await?;
        ensure!(
            !site.parts().is_empty(),
            "the lab has no `platform` and no `router`, so git holds all that this would save; for VMs' disks, set `backup`"
        );
        let usual = || Settings::backups(site.folder.root());
        site.back_up(&arguments.to.as_ref().map_or_else(usual, |it| Ok(std::path::absolute(it)?))?)
            .await
    })?;
    let is_whole = backup.parts.iter().all(|(_, saved)| saved.is_ok());
    match global.format {
        Format::Json => print_json(&backup, is_whole),
        Format::Text => print_text(&backup),
    }
    Ok(exit_status(is_whole))
}

fn print_json(Backup { file, parts, removed }: &Backup, is_whole: bool) {
    let parts = parts.iter().map(|(part, saved)| {
        let cause = saved.as_ref().err().map(|cause| format!("{cause:#}"));
        json!({ "name": part.to_string(), "bytes": saved.as_ref().ok(), "cause": cause })
    });
    let text = |path: &PathBuf| path.display().to_string();
    output::json(&json!({
        "whole": is_whole,
        "file": file.as_ref().map(text),
        "parts": parts.collect::<Vec<_>>(),
        "removed": removed.iter().map(text).collect::<Vec<_>>(),
    }));
}

fn print_text(Backup { file, parts, removed }: &Backup) {
    let rows = parts.iter().map(|(part, saved)| match saved {
        Ok(bytes) => [
            format!("{GOOD}saved{GOOD:#}"),
            part.to_string(),
            format!("{} KiB", bytes.div_ceil(1024)),
        ],
        Err(cause) => [format!("{BAD}MISSING{BAD:#}"), part.to_string(), format!("{cause:#}")],
    });
    output::table(&rows.collect::<Vec<_>>());
    match file {
        Some(file) => output::result(format_args!("Wrote {}, and read it back.", file.display())),
        None => output::result("Nothing was written."),
    }
    for old in removed {
        output::result(format_args!("Deleted {}.", old.display()));
    }
}
