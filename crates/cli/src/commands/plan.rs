//! `seedbed plan`. Its steps go by the lab file, the lock and the log of earlier runs. A lab that is
//! built is also asked how it differs, if it can be.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::ExitCode;

use anyhow::Result;
use jiff::Timestamp;
use seedbed_folder::{Folder, LAB_FILE};
use seedbed_model::{Lab, Lock};
use seedbed_plan::{
    Action, Erasure, Plan, Requirements, Seed, Step, Upkeep, requirements, unsupported,
};
use seedbed_steps::{Depth, Orders, Site, Survey};
use serde_json::{Value, json};

use crate::Global;
use crate::changes::{self, OrderArguments};
use crate::output::{self, ATTENTION, Format, QUIET};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    orders: OrderArguments,
    /// Go by lab.lock alone, and ask the lab nothing
    #[arg(long)]
    recorded: bool,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let (lock, finished) = (folder.read_lock()?, finished(&folder)?);
    let (plan, orders) = (Plan::of(&lab), arguments.orders.orders());
    super::up::check_machines(&plan, &orders)?;
    let (lab, survey) = if lock.installs.is_empty() {
        (lab, None)
    } else {
        let site = Site::new(lab, folder, global.settings()?)?;
        let depth = if arguments.recorded { Depth::Recorded } else { Depth::Full };
        let survey = super::block_on(async { Ok(site.survey(&orders, depth).await) })?;
        changes::note_unmatched(&orders, &survey);
        (site.lab, Some(survey))
    };
    let plan = plan.with(survey.as_ref().map_or(&[], |survey| &survey.due));
    let report = Report { lab, lock, plan, finished, orders, survey };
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
    finished: BTreeSet<String>,
    orders: Orders,
    /// Nothing for a lab that has no machine installed.
    survey: Option<Survey>,
}

/// The steps whose last event is that they finished, since the lab file was last changed.
fn finished(folder: &Folder) -> Result<BTreeSet<String>> {
    let changed = Timestamp::try_from(folder.root().join(LAB_FILE).metadata()?.modified()?)?;
    let path = folder.state().path(seedbed_folder::EVENT_LOG);
    let mut finished = BTreeSet::new();
    // The log may be missing, and a kill or a full disk may have cut a line of it.
    let lines = File::open(path).into_iter().flat_map(|log| BufReader::new(log).split(b'\n'));
    for line in lines.map_while(Result::ok) {
        let event: Value = serde_json::from_slice(&line).unwrap_or_default();
        let time = event["time"].as_str().and_then(|time| time.parse::<Timestamp>().ok());
        match event["step"].as_str().filter(|_| time > Some(changed)) {
            Some(step) if event["event"] == "finished" => _ = finished.insert(step.to_owned()),
            Some(step) => _ = finished.remove(step),
            None => {}
        }
    }
    Ok(finished)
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
            "changes": self.survey.as_ref().map_or(&[][..], |survey| &survey.changes),
            "unasked": self.survey.as_ref().map_or(&[][..], |survey| &survey.unasked),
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
        let unless =
            if self.orders.reinstall.is_empty() { ", unless found to be installed" } else { "" };
        section(&format!("{ATTENTION}Erased{ATTENTION:#}{unless}"), erased);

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
        // Its minutes are those of a first build.
        let is_built = !self.lock.clusters.is_empty()
            && self.plan.steps().iter().all(|it| self.erases(it).is_empty());
        let path = (minutes > 0 && !is_built).then(|| path.join(" > "));
        section(&format!("The longest path, an estimated {minutes} minutes"), path);

        // Last, so that it is what stays on the screen.
        let Some(Survey { changes, unasked, .. }) = &self.survey else { return };
        section(
            &format!("{ATTENTION}Not asked{ATTENTION:#}, so there may be more"),
            unasked.clone(),
        );
        section("How the lab differs from lab.yaml", changes.iter().map(changes::lines));
        if changes.is_empty() {
            output::result(
                "\nNo difference was found between the lab and lab.yaml. `seedbed render --check` compares the repository.",
            );
        }
    }

    fn longest_path(&self) -> (Vec<String>, u32) {
        let minutes = |step: &Step| if self.is_done(step) { 0 } else { step.action.minutes() };
        let path = self.plan.longest_path(minutes);
        (path.iter().map(|step| step.action.id()).collect(), path.into_iter().map(minutes).sum())
    }

    fn erases<'a>(&self, step: &'a Step) -> &'a [Erasure] {
        if self.is_done(step) { &[] } else { &step.erases }
    }

    /// What happens once is done only if the lock says so, since an erasure depends on it.
    fn is_done(&self, step: &Step) -> bool {
        match &step.action {
            Action::Install { machine, .. } if self.orders.reinstall.contains(machine.as_str()) => {
                false
            }
            Action::Upkeep(step) if *step != Upkeep::Restart => false,
            Action::Install { machine, .. } => self
                .lab
                .machines
                .named(machine.as_str())
                .is_some_and(|machine| self.lock.install_on(machine).is_some()),
            Action::BootstrapEtcd | Action::Seed(Seed::Vm | Seed::Etcd) => {
                !self.lock.bootstraps.is_empty()
            }
            Action::Seed(_) if self.lock.seed_retired => true,
            action => self.finished.contains(&action.id()),
        }
    }
}

fn section(heading: &str, lines: impl IntoIterator<Item = String>) {
    let body: String = lines.into_iter().flat_map(|line| ["\n  ".to_owned(), line]).collect();
    if !body.is_empty() {
        output::result(format_args!("\n{heading}:{body}"));
    }
}
