//! `seedbed serve`. It arms no installer, so by itself it erases nothing.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use seedbed_netboot::{Loader, Who};
use seedbed_steps::Site;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};

use super::block_on;
use crate::Global;
use crate::output::{self, Format};
use crate::project::{self, Project};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also serve this folder, at the TFTP root and under /files/
    #[arg(long, value_name = "DIR")]
    files: Option<PathBuf>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    site.holds_boot_address()?;
    keep_allocations(&site)?;
    block_on(async {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        if arguments.files.as_deref().is_some_and(needs_ipxe)
            && let Err(error) = site.fetch_ipxe().await
        {
            output::note(format_args!("Serving without iPXE: {error:#}"));
        }
        let server = site.start_boot_server(arguments.files.clone())?;
        let mut events = server.events();
        let boot = &site.lab.boot;
        output::note(format_args!(
            "Serving on {}: DHCP ({}), TFTP, and HTTP on port {}.",
            boot.address, boot.dhcp, boot.port
        ));
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                _ = interrupt.recv() => return Ok(ExitCode::SUCCESS),
                _ = terminate.recv() => return Ok(ExitCode::SUCCESS),
            };
            let machine = if let Who::Machine(name) = &event.who { Some(name) } else { None };
            match global.format {
                Format::Json => output::result(
                    json!({ "time": jiff::Timestamp::now(), "machine": machine, "message": event.to_string() }),
                ),
                Format::Text => {
                    output::note(format_args!("{} {event}", jiff::Zoned::now().strftime("%T")));
                }
            }
        }
    })
}

/// An address that has been handed out must not move when a machine is added.
fn keep_allocations(site: &Site) -> Result<()> {
    let _exclusive = project::take(&site.folder, "serve")?;
    let mut lock = site.folder.read_lock()?;
    lock.allocate(&site.lab)?;
    site.folder.write_lock(&lock)
}

/// Whether the folder has a script to run, and no build of iPXE to run it with.
fn needs_ipxe(files: &Path) -> bool {
    let mut entries = std::fs::read_dir(files).into_iter().flatten().flatten();
    entries.any(|entry| entry.path().extension().is_some_and(|end| end == "ipxe"))
        && !Loader::ALL.iter().any(|loader| files.join(loader.file_name()).exists())
}
