//! `seedbed check`.

use std::process::ExitCode;

use anyhow::Result;

use super::exit_status;
use crate::output::{self, Format};
use crate::project::Project;
use crate::{Global, diagnostics};

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    let project = Project::read(global)?.check()?;
    project.folder.read_lock()?;
    diagnostics::print(global, project.folder.root(), &project.sources, &project.diagnostics);
    if global.format == Format::Text {
        output::result(diagnostics::tally(&project.diagnostics));
    }
    Ok(exit_status(!project.has_errors()))
}
