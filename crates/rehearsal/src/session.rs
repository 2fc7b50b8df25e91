//! One rehearsal from inside the sandbox: set the stage, run the commands, say what happened.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use crate::record::Record;
use crate::site::Site;
use crate::supplies::Supplies;
use crate::workstation::Workstation;
use crate::world::World;
use crate::{Options, folder, summary};

/// `up` would wait as long as real machines take. Played ones that are silent for this long have
/// nothing more to say.
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// How long a command has to end by itself once it is asked to.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) fn run<Watcher>(
    site: Site,
    supplies: Supplies,
    options: &Options,
    scratch: &Path,
    watch: impl FnOnce(&Path) -> Result<Watcher>,
) -> Result<u8> {
    let lab = options.keep.clone().unwrap_or_else(|| scratch.join("lab"));
    folder::copy(&options.folder, &lab, &site.images)?;
    let _watcher = watch(&lab)?;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
    let status = runtime.block_on(async {
        let world =
            World::build(site, supplies, scratch).await.context("cannot build the practice lab")?;
        let secrets = world.rack(&lab).await?;
        let workstation = Workstation::new(&world, lab).await?;
        workstation.store_secrets(&secrets).await?;

        let status = perform(&workstation, &world.record, options).await?;
        let status = status.max(world.record.has_faults().into());

        if let Some(report) = &options.report {
            fs::write(report, format!("{:#}\n", world.record.report()))
                .with_context(|| format!("cannot write {}", report.display()))?;
        }
        if options.keep.is_some() {
            leave_evidence(&workstation, &world.record).context("cannot finish the kept copy")?;
        }
        summary::print(&world, options, status);
        Ok(status)
    });
    runtime.shutdown_background();
    status
}

async fn perform(workstation: &Workstation, record: &Record, options: &Options) -> Result<u8> {
    if let Some((program, arguments)) = options.command.split_first() {
        let status = supervise(workstation.command(program).args(arguments), None).await;
        return status.with_context(|| format!("cannot run {}", program.display()));
    }
    let format: &[_] = if options.json { &["--format", "json"] } else { &[] };
    match supervise(workstation.seedbed(&["up", "--yes"]).args(format), Some(record)).await? {
        0 => supervise(workstation.seedbed(&["status"]).args(format), None).await,
        failed => Ok(failed),
    }
}

/// Runs a command until it ends, we are told to stop, or the `watched` consoles fall silent.
async fn supervise(command: &mut Command, watched: Option<&Record>) -> Result<u8> {
    let mut interrupt = unix::signal(SignalKind::interrupt())?;
    let mut terminate = unix::signal(SignalKind::terminate())?;
    let mut hangup = unix::signal(SignalKind::hangup())?;
    let silence = async {
        while watched.is_none_or(|record| record.silence() < LONGEST_SILENCE) {
            sleep(Duration::from_secs(1)).await;
        }
        let seconds = LONGEST_SILENCE.as_secs();
        let _ = writeln!(io::stderr(), "rehearsal: nothing has happened for {seconds} s; stopping");
    };
    let mut child = command.spawn()?;
    let stopped_by = |signal| (signal, 128 + signal as u8);
    let (signal, status) = tokio::select! {
        biased;
        _ = interrupt.recv() => stopped_by(Signal::SIGINT),
        _ = terminate.recv() => stopped_by(Signal::SIGTERM),
        _ = hangup.recv() => stopped_by(Signal::SIGHUP),
        () = silence => (Signal::SIGINT, 1),
        ended = child.wait() => {
            let ended = ended?;
            let code = ended.code().or(ended.signal().map(|signal| 128 + signal));
            return Ok(u8::try_from(code.unwrap_or(1))?);
        }
    };
    if let Some(id) = child.id() {
        kill(Pid::from_raw(id.cast_signed()), signal)?;
    }
    let _ = timeout(GRACE, child.wait()).await;
    Ok(status)
}

/// Adds to a kept copy what would otherwise go with the sandbox.
fn leave_evidence(workstation: &Workstation, record: &Record) -> Result<()> {
    let folder = workstation.lab.join(".seedbed/rehearsal");
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let lines: Vec<_> = record.lines().iter().map(|line| format!("{line}\n")).collect();
    fs::write(folder.join("consoles.log"), lines.concat())?;
    fs::set_permissions(folder.join("consoles.log"), fs::Permissions::from_mode(0o600))?;
    if workstation.age_key.exists() {
        fs::copy(&workstation.age_key, folder.join("age.key"))?;
    }
    Ok(())
}
