//! `seedbed impact`.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use super::WrongUsage;
use crate::Global;
use crate::output::{self, Format};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A machine, or `harvester` for the whole cluster [default: each in turn]
    #[arg(value_name = "MACHINE|harvester")]
    part: Option<String>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, _) = Project::read(global)?.check()?.open()?;
    let impacts = seedbed_check::impact(&lab, arguments.part.as_deref())
        .map_err(|unknown| WrongUsage(unknown.to_string()))?;
    match global.format {
        Format::Json => output::json(&json!({ "impacts": impacts })),
        Format::Text => {
            output::result(
                impacts.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"),
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
