//! `seedbed impact`.

use std::process::ExitCode;

use anyhow::Result;

use crate::Global;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) fn run(_global: &Global, _arguments: &Arguments) -> Result<ExitCode> {
    anyhow::bail!("this command is not built yet")
}
