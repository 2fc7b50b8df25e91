//! `seedbed serve`. It arms no installer, so by itself it erases nothing.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use seedbed_netboot::{Event, Events, Loader, Server, Stage, What, Who};
use seedbed_steps::Site;
use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};

use super::block_on;
use crate::Global;
use crate::output::{self, ATTENTION, Format};
use crate::project::{self, Project};

/// After a write, events gather for this long. Waking to write each one would cost more than answering it.
const BATCH: Duration = Duration::from_millis(20);
/// So that a flood cannot keep one batch growing.
const LONGEST_BATCH: usize = 8192;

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
        let server = site.start_boot_server(arguments.files.clone())?;
        let mut events = server.events();
        let boot = &site.lab.boot;
        output::note(format_args!(
            "Serving on {}: DHCP ({}), TFTP, and HTTP on port {}.",
            boot.address,
            site.dhcp_mode(),
            boot.port
        ));
        // Beside the serving, which a download that hangs must not hold up.
        let fetch = async {
            if arguments.files.as_deref().is_some_and(needs_ipxe)
                && let Err(error) = site.fetch_ipxe().await
            {
                output::note(format_args!("Serving without iPXE: {error:#}"));
            }
            std::future::pending::<()>().await;
        };
        let tell = async {
            while let Some(first) = events.next().await {
                show(global.format, Some(first), &mut events);
                tokio::time::sleep(BATCH).await;
            }
        };
        tokio::select! {
            () = fetch => {}
            () = tell => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        server.stop();
        show(global.format, None, &mut events);
        if global.format == Format::Text {
            show_timelines(&site, &server);
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// Shows `first` and whatever else is waiting, in one write.
fn show(format: Format, first: Option<Event>, events: &mut Events) {
    let batch =
        first.into_iter().chain(std::iter::from_fn(|| events.try_next())).take(LONGEST_BATCH);
    let now = jiff::Zoned::now();
    let clock = now.strftime("%T").to_string();
    let line = |event: Event| match (format, &event.what) {
        (Format::Json, _) => as_json(&event, now.timestamp()).to_string(),
        (Format::Text, What::Stalled(_)) => format!("{clock} {ATTENTION}{event}{ATTENTION:#}"),
        (Format::Text, _) => format!("{clock} {event}"),
    };
    let lines = batch.map(line).collect::<Vec<_>>().join("\n");
    match format {
        _ if lines.is_empty() => {}
        Format::Json => output::result(lines),
        Format::Text => output::note(lines),
    }
}

fn as_json(event: &Event, time: jiff::Timestamp) -> Value {
    let machine = if let Who::Machine(name) = &event.who { Some(name) } else { None };
    let mut line = json!({ "time": time, "machine": machine, "message": event.to_string() });
    if let Some(stage) = event.stage {
        line["stage"] = stage.name().into();
    }
    if let What::Stalled(stall) = &event.what {
        line["stall"] = json!({
            "after": stall.after.map(Stage::name),
            "awaits": stall.awaited.map(Stage::name),
            "seconds": stall.lasted.as_secs(),
            "restarts": stall.restarts,
            "causes": stall.causes,
        });
    }
    line
}

/// The latest boot of each machine that was heard from.
fn show_timelines(site: &Site, server: &Server) {
    for machine in &site.lab.machines {
        let Some(timeline) = server.timeline(machine.name.as_str()) else { continue };
        let line =
            |(stage, after): (Stage, Duration)| format!("{:>8.1} s  {stage}", after.as_secs_f64());
        let lines: Vec<_> = timeline.reached().map(line).collect();
        if !lines.is_empty() {
            output::note(format_args!("\n{}: {timeline}\n{}", machine.name, lines.join("\n")));
        }
    }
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
