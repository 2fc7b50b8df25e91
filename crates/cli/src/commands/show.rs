//! `seedbed show`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_check::{Capacity, Usage};
use seedbed_render::Table;
use seedbed_render::wiring::{AddressPlan, Sheet};
use serde_json::json;

use crate::Global;
use crate::output::{self, Format, QUIET};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_enum)]
    table: Subject,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Subject {
    /// The networks, and every fixed address with its holder
    Addresses,
    /// What each port of the switch carries
    Wiring,
    /// What each machine has, and how full each Harvester node is
    Capacity,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let plan = || {
        let mut lock = folder.read_lock()?;
        lock.allocate(&lab)?;
        anyhow::Ok(AddressPlan::of(&lab, &lock))
    };
    match (arguments.table, global.format) {
        (Subject::Addresses, Format::Json) => output::json(&json!(plan()?)),
        (Subject::Wiring, Format::Json) => output::json(&json!(Sheet::of(&lab))),
        (Subject::Capacity, Format::Json) => output::json(&json!(seedbed_check::capacity(&lab))),
        (Subject::Addresses, Format::Text) => addresses(&plan()?),
        (Subject::Wiring, Format::Text) => wiring(&Sheet::of(&lab)),
        (Subject::Capacity, Format::Text) => capacity(seedbed_check::capacity(&lab)),
    }
    Ok(ExitCode::SUCCESS)
}

fn addresses(plan: &AddressPlan) {
    print(plan.network_table());
    output::result("");
    print(plan.address_table());
}

fn wiring(sheet: &Sheet) {
    print(sheet.table());
    output::result("");
    sheet.notes.iter().for_each(output::result);
}

fn capacity(Capacity { machines, nodes, guests }: Capacity) {
    let rows = machines.into_iter();
    let rows = rows.map(|it| [it.name, it.cpu.to_string(), it.memory, it.disks.join(", ")]);
    print(Table { head: ["Machine", "CPU", "Memory", "Disks"], rows: rows.collect() });
    if !guests.is_empty() {
        let rows = guests.into_iter().map(|it| {
            let what = if it.running { it.what } else { it.what + ", halted" };
            [what, it.count.to_string(), it.cpu.to_string(), it.memory, it.disks.join(", ")]
        });
        output::result("");
        print(Table { head: ["Guest", "Count", "CPU", "Memory", "Disks"], rows: rows.collect() });
    }
    if !nodes.is_empty() {
        let cell = |Usage { percent, text, .. }| format!("{text} ({percent}%)");
        let rows = nodes.into_iter().map(|it| {
            let spared = if it.dispensable { "yes" } else { "no" };
            [it.name, cell(it.cpu), cell(it.memory), cell(it.storage), spared.to_owned()]
        });
        let head = ["Harvester node", "CPU", "Memory", "Storage", "Room without it"];
        output::result("");
        print(Table { head, rows: rows.collect() });
        output::result(
            "\nRequests after overcommit, in one placement that Harvester could choose.",
        );
    }
}

fn print<const COLUMNS: usize>(Table { head, rows }: Table<COLUMNS>) {
    let head = head.map(|title| format!("{QUIET}{title}{QUIET:#}"));
    let rows = rows.into_iter().map(|row| row.map(|cell| cell.replace('`', "")));
    output::table(&std::iter::once(head).chain(rows).collect::<Vec<_>>());
}
