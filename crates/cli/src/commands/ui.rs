//! `seedbed ui`, and the `--ui` of other commands.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_folder::Folder;
use seedbed_ui::{Holder, Listener, Page, Reading, Workbench};
use serde_json::json;

use crate::Global;
use crate::output::{self, Format};
use crate::project::{self, Project};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The port on 127.0.0.1; 0 takes any [default: 7333, or any if that is taken]
    #[arg(long)]
    port: Option<u16>,
}

// The page beside another command.
#[derive(clap::Args)]
pub(crate) struct Beside {
    /// Serve the page of `seedbed ui` meanwhile
    #[arg(long, value_name = "PORT", require_equals = true)]
    #[expect(
        clippy::option_option,
        reason = "this is how clap spells a flag with an optional value"
    )]
    ui: Option<Option<u16>>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let folder = project::find(global)?;
    let listener = Listener::bind(arguments.port)?;
    match global.format {
        Format::Json => output::result(json!({ "url": listener.url() })),
        Format::Text => output::result(listener.url()),
    }
    output::note("The page follows lab.yaml and any run in this folder. Ctrl-C stops it.");
    serve(listener, folder, None)?.wait()?;
    Ok(ExitCode::SUCCESS)
}

impl Beside {
    pub(crate) fn listen(&self) -> Result<Option<Listener>> {
        let Some(port) = self.ui else { return Ok(None) };
        let listener = Listener::bind(port)?;
        output::note(format_args!("The page is at {}", listener.url()));
        Ok(Some(listener))
    }

    /// The page lasts until the result is dropped.
    pub(crate) fn serve(&self, folder: &Folder) -> Result<Option<Page>> {
        self.listen()?.map(|listener| serve(listener, folder.clone(), None)).transpose()
    }
}

pub(crate) fn serve(
    listener: Listener,
    folder: Folder,
    label: Option<&'static str>,
) -> Result<Page> {
    listener.serve(Workbench {
        folder,
        label,
        read: |folder| {
            let Project { lab, sources, diagnostics, .. } =
                Project::at(folder.clone(), Format::Text)?.check()?;
            Ok(Reading { lab, sources, diagnostics })
        },
        holder: |folder| project::holder(folder).map(|(command, since)| Holder { command, since }),
    })
}
