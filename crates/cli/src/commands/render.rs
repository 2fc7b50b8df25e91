//! `seedbed render`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_folder::{Change, ChangeKind, LOCK_FILE};
use serde_json::json;

use super::exit_status;
use crate::Global;
use crate::output::{self, Format, count};
use crate::project::{self, Project};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Write nothing, and fail if anything is out of date
    #[arg(long)]
    check: bool,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    // A running `up` would lose what it records. None can be running where none has ever run.
    let _exclusive = (!arguments.check && folder.state().exists())
        .then(|| project::take(&folder, "render"))
        .transpose()?;
    let stored = folder.read_lock()?;
    let mut lock = stored.clone();
    lock.allocate(&lab)?;
    let repository = seedbed_render::render(&lab, &lock);

    let mut changes = folder.compare(&repository)?;
    if lock != stored {
        changes.insert(0, Change { path: LOCK_FILE.to_owned(), kind: ChangeKind::Update });
    }
    let blocked = changes.iter().any(|change| change.conflict().is_some());
    let writes = !arguments.check && !blocked;
    if writes {
        folder.write_lock(&lock)?;
        folder.apply(&repository)?;
    }

    if global.format == Format::Json {
        output::json(
            &json!({ "written": writes, "changes": changes, "deferred": repository.deferred }),
        );
    } else {
        for change in changes.iter().filter(|_| !blocked || arguments.check) {
            output::result(format_args!("{:<8} {}", verb(change.kind, writes), change.path));
        }
        for file in &repository.deferred {
            output::result(format_args!(
                "{:<8} {} (`up` learns {})",
                "waiting", file.path, file.awaits
            ));
        }
        if changes.is_empty() {
            output::result(format_args!("{} up to date", count(repository.files.len(), "file")));
        }
    }
    for conflict in changes.iter().filter_map(Change::conflict) {
        output::error(&anyhow::anyhow!(conflict));
    }
    if !writes && !changes.is_empty() {
        output::note(if blocked {
            "Nothing was written."
        } else {
            "The repository is stale; run `seedbed render`."
        });
    }
    Ok(exit_status(writes || changes.is_empty()))
}

fn verb(kind: ChangeKind, done: bool) -> &'static str {
    match (kind, done) {
        (ChangeKind::Create, true) => "created",
        (ChangeKind::Create, false) => "missing",
        (ChangeKind::Update, true) => "updated",
        (ChangeKind::Update, false) => "stale",
        (ChangeKind::Remove, true) => "removed",
        (ChangeKind::Remove, false) => "unused",
        (ChangeKind::Edited, _) => "edited",
        (ChangeKind::InTheWay, _) => "yours",
    }
}
