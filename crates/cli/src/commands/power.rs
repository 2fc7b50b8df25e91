//! `seedbed power`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_model::{Item, Machine};
use seedbed_steps::{PowerOrder, Powered, Site};
use serde_json::json;

use super::{WrongUsage, block_on};
use crate::Global;
use crate::output::{self, ATTENTION, Format};
use crate::project::{self, Project};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    action: Action,
    /// A name from `machines`
    machine: String,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Action {
    /// Say whether it is on
    Status,
    /// Switch it on
    On,
    /// Cut its power, without asking the running system
    Off,
    /// Cut its power and switch it on again
    Cycle,
    /// Start or restart it, from the network this once
    Netboot,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.open()?;
    let site = Site::new(lab, folder, global.settings()?)?;
    let machine = site.lab.machines.named(&arguments.machine).ok_or_else(|| {
        let names: Vec<_> = site.lab.machines.iter().map(|it| it.name.as_str()).collect();
        WrongUsage::unknown("machine", &arguments.machine, &names)
    })?;
    let order = match arguments.action {
        Action::Status => PowerOrder::Status,
        Action::On => PowerOrder::On,
        Action::Off => PowerOrder::Off,
        Action::Cycle => PowerOrder::Cycle,
        Action::Netboot => PowerOrder::Netboot,
    };
    let take_lab = || project::take(&site.folder, "power");
    let (name, method) = (machine.name.as_str(), machine.power.to_string());
    match block_on(async { Ok(site.power(machine, order, take_lab).await) })? {
        Ok(powered) if global.format == Format::Json => {
            let power = powered.state.map_or("unknown".to_owned(), |state| state.to_string());
            output::json(&json!({
                "machine": name,
                "method": method,
                "power": power,
                "changed": powered.acted,
                "ask": powered.ask,
                "pinned": powered.pinned,
            }));
        }
        Ok(powered) => print(machine, order, &powered),
        Err(failure) => {
            if global.format == Format::Json {
                let (cause, next) = (failure.to_string(), &failure.next);
                output::json(
                    &json!({ "machine": name, "method": method, "cause": cause, "next": next }),
                );
            }
            output::error(&failure.cause.context(name.to_owned()));
            if let Some(next) = failure.next {
                output::note(format_args!("  next:  {next}"));
            }
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print(machine: &Item<Machine>, order: PowerOrder, powered: &Powered) {
    let name = &machine.name;
    if let Some(hash) = &powered.pinned {
        output::note(format_args!("Pinned the BMC's certificate in lab.lock: SHA-256 {hash}"));
    }
    output::result(match (&powered.ask, powered.state, order) {
        (Some(ask), ..) => format!("{ATTENTION}{ask}.{ATTENTION:#}"),
        (None, Some(_), PowerOrder::Netboot) => format!("{name} is booting from the network"),
        (None, Some(state), _) => format!("{name} is {state}"),
        (None, None, PowerOrder::Status) => format!("{name} has no BMC, so its power is unknown"),
        (None, None, _) => format!("{name} was sent Wake-on-LAN, which nothing acknowledges"),
    });
}
