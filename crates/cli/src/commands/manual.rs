//! `seedbed completions` and `seedbed man`, both made from the commands' own help.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell to write it for
    shell: clap_complete::Shell,
}

#[derive(clap::Args)]
pub(crate) struct Man {
    /// The folder to write every page into [default: print the main page]
    #[arg(value_name = "DIR")]
    destination: Option<PathBuf>,
}

pub(crate) fn completions(arguments: &Completions) -> ExitCode {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut crate::grammar(), "seedbed", &mut script);
    output::result(String::from_utf8_lossy(&script).trim_end());
    ExitCode::SUCCESS
}

pub(crate) fn man(arguments: &Man) -> Result<ExitCode> {
    if let Some(folder) = &arguments.destination {
        anyhow::ensure!(
            crate::grammar().find_subcommand(folder).is_none(),
            "`man` takes a folder to write to; for that command, run `seedbed help {}`",
            folder.display()
        );
        std::fs::create_dir_all(folder)
            .and_then(|()| clap_mangen::generate_to(crate::grammar(), folder))
            .with_context(|| format!("cannot write to {}", folder.display()))?;
    } else {
        let mut page = Vec::new();
        clap_mangen::Man::new(crate::grammar()).render(&mut page)?;
        output::result(String::from_utf8_lossy(&page).trim_end());
    }
    Ok(ExitCode::SUCCESS)
}
