//! `seedbed status`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use seedbed_steps::{Check, Site, status};
use serde_json::json;

use super::{block_on, exit_status};
use crate::Global;
use crate::output::{self, BAD, Format, GOOD};
use crate::project::Project;

const WATCH_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Keep checking, and report again whenever a result changes
    #[arg(long)]
    watch: bool,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    block_on(async {
        site.is_built().await.context("there is no built lab to check here; run `seedbed up`")?;
        let mut shown = Vec::new();
        loop {
            let checks = status(&site).await;
            let healthy = checks.iter().all(|check| check.ok);
            if checks != shown {
                print(global.format, arguments.watch, healthy, &checks);
                shown = checks;
            }
            if !arguments.watch {
                return Ok(exit_status(healthy));
            }
            tokio::time::sleep(WATCH_PAUSE).await;
        }
    })
}

fn print(format: Format, watching: bool, healthy: bool, checks: &[Check]) {
    let report = json!({ "healthy": healthy, "checks": checks });
    match (format, watching) {
        (Format::Json, false) => return output::json(&report),
        (Format::Json, true) => return output::result(report),
        (Format::Text, false) => {}
        (Format::Text, true) => {
            output::result(format_args!("\n{}", jiff::Zoned::now().strftime("%T")));
        }
    }
    let rows = checks.iter().map(|Check { id, ok, detail }| {
        let verdict = if *ok { format!("{GOOD}ok{GOOD:#}") } else { format!("{BAD}FAILED{BAD:#}") };
        [verdict, (*id).to_owned(), detail.clone()]
    });
    output::table(&rows.collect::<Vec<_>>());
}
