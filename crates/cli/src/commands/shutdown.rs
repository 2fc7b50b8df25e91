//! `seedbed shutdown`.

use std::process::ExitCode;

use anyhow::Result;

use super::{block_on, follow, take_built};
use crate::Global;
use crate::consent::Consent;
use crate::output;

const STOPPING: Consent = Consent {
    command: "shutdown",
    deed: "switching the lab off",
    purpose: "switch the whole lab off",
    spared: "nothing was touched",
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Leave the router on
    #[arg(long)]
    keep_router: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    block_on(async {
        let (site, _exclusive) = take_built(global, "shutdown").await?;
        if !arguments.yes {
            STOPPING.ask(site.lab.name.as_str())?;
        }
        let stop = async |report: &dyn Fn(_)| {
            Ok(seedbed_steps::shutdown(&site, arguments.keep_router, report).await)
        };
        let ending = follow(global, &site, stop).await?;
        if ending == ExitCode::SUCCESS {
            output::note(
                "No node answers this workstation. A machine without a BMC may need a minute more to switch off.",
            );
        }
        Ok(ending)
    })
}
