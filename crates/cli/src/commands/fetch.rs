//! `seedbed fetch`. It sends nothing to the lab, so it runs wherever there is a way out.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_plan::Plan;
use seedbed_steps::Site;

use super::{block_on, exit_status};
use crate::Global;
use crate::progress::Reporter;
use crate::project::{self, Project};

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let _exclusive = project::take(&folder, "fetch")?;
    let plan = Plan::of(&lab).downloads();
    let mut site = Site::new(lab, folder, global.settings()?)?;
    site.fetch_all();
    let reporter = Reporter::new(global.format, &site.folder)?;
    let outcome = block_on(seedbed_steps::up(&site, &plan, &|event| reporter.report(&event)))?;
    Ok(exit_status(outcome.failed == 0))
}
