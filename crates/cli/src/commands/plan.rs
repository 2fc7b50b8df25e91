//! `seedbed plan`. It goes by the lab file and the lock, and asks no machine.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_model::{Lab, Lock};
use seedbed_plan::{Action, Erasure, Plan, Requirements, Step, requirements, unsupported};
use serde_json::json;

use crate::Global;
use crate::output::{self, ATTENTION, Format, QUIET};
use crate::project::Project;

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let report = Report { plan: Plan::of(&lab), lock: folder.read_lock()?, lab };
    match global.format {
        Format::Json => report.print_json(),
        Format::Text => report.print_text(),
    }
    Ok(ExitCode::SUCCESS)
}

struct Report {
    lab: Lab,
    lock: Lock,
    plan: Plan,
}

impl Report {
    fn print_json(&self) {
        let steps = self.plan.steps().iter().map(|step| {
            json!({
                "id": step.action.id(),
                "title": step.action.title(),
                "after": step.after.iter().map(Action::id).collect::<Vec<_>>(),
                "minutes": step.action.minutes(),
                "done": self.is_done(step),
                "erases": self.erases(step),
            })
        });
        let (path, minutes) = self.longest_path();
        output::json(&json!({
            "steps": steps.collect::<Vec<_>>(),
            "longestPath": path,
            "minutes": minutes,
            "requirements": requirements(&self.lab),
            "unsupported": unsupported(&self.lab),
        }));
    }

    fn print_text(&self) {
        let rows = self.plan.steps().iter().map(|step| {
            let minutes = if self.is_done(step) {
                "done".to_owned()
            } else {
                step.action.minutes().to_string()
            };
            let after = step.after.iter().map(Action::id).collect::<Vec<_>>().join(", ");
            [step.action.id(), minutes, step.action.title(), format!("{QUIET}{after}{QUIET:#}")]
        });
        let header = ["STEP", "MINUTES", "WHAT", "AFTER"].map(str::to_owned);
        output::table(&std::iter::once(header).chain(rows).collect::<Vec<_>>());

        let erased = self.plan.steps().iter().flat_map(|step| self.erases(step));
        let erased =
            erased.map(|Erasure { machine, disk, size }| format!("{disk} ({size}) of {machine}"));
        section(&format!("{ATTENTION}Erased{ATTENTION:#}, unless found to be installed"), erased);

        let Requirements { address, routes, router } = requirements(&self.lab);
        let routes = routes.iter().map(|route| format!("ip route add {route}"));
        section(
            "This workstation needs",
            [format!("the address {address}")].into_iter().chain(routes),
        );
        section("Your router must, on each network", router);
        let parts = unsupported(&self.lab).into_iter().map(str::to_owned);
        section(
            &format!("{ATTENTION}`up` refuses this lab{ATTENTION:#}, because no step builds"),
            parts,
        );

        let (path, minutes) = self.longest_path();
        section(&format!("The longest path, an estimated {minutes} minutes"), [path.join(" > ")]);
    }

    fn longest_path(&self) -> (Vec<String>, u32) {
        let minutes = |step: &Step| if self.is_done(step) { 0 } else { step.action.minutes() };
        let path = self.plan.longest_path(minutes);
        (path.iter().map(|step| step.action.id()).collect(), path.into_iter().map(minutes).sum())
    }

    fn erases<'a>(&self, step: &'a Step) -> &'a [Erasure] {
        if self.is_done(step) { &[] } else { &step.erases }
    }

    /// Only for the steps that happen once, which the lock records.
    fn is_done(&self, step: &Step) -> bool {
        match &step.action {
            Action::Install { machine, .. } => self
                .lab
                .machines
                .named(machine.as_str())
                .is_some_and(|machine| self.lock.install_on(machine).is_some()),
            Action::BootstrapEtcd => !self.lock.bootstraps.is_empty(),
            _ => false,
        }
    }
}

fn section(heading: &str, lines: impl IntoIterator<Item = String>) {
    let body: String = lines.into_iter().flat_map(|line| ["\n  ".to_owned(), line]).collect();
    if !body.is_empty() {
        output::result(format_args!("\n{heading}:{body}"));
    }
}
