//! `seedbed start`.

use std::process::ExitCode;

use anyhow::Result;

use super::{block_on, follow, take_built};
use crate::Global;

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    block_on(async {
        let (site, _exclusive) = take_built(global, "start").await?;
        follow(global, &site, async |report| Ok(seedbed_steps::start(&site, report).await)).await
    })
}
