//! `seedbed up`: everything that can refuse does so before any machine is touched.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use seedbed_model::Lab;
use seedbed_plan::{Action, Erasure, Plan, Seed, unsupported};
use seedbed_steps::{Site, Standing};

use super::{WrongUsage, block_on, exit_status};
use crate::Global;
use crate::consent::Consent;
use crate::output::{self, ATTENTION};
use crate::progress::Reporter;
use crate::project::{self, Project};

const ERASING: Consent = Consent {
    command: "up",
    deed: "erasing a disk",
    purpose: "erase it",
    spared: "nothing was touched",
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Erase the disks of machines that are not installed yet, without asking
    #[arg(long, short)]
    yes: bool,
    /// Run only this step of `plan` and those that it needs
    #[arg(long, value_name = "STEP")]
    until: Option<String>,
    /// Erase this machine and install it again, whatever is on it
    #[arg(long, value_name = "MACHINE")]
    reinstall: Vec<String>,
    /// Go on although this check of `doctor` fails
    #[arg(long, value_name = "CHECK")]
    waive: Vec<String>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let plan = choose_steps(&lab, arguments)?;
    block_on(async {
        // Where nothing has ever run, a refusal leaves not even a lock file behind.
        let early = folder.state().exists().then(|| project::take(&folder, "up")).transpose()?;
        let mut site = Site::new(lab, folder, global.settings()?)?;
        waive(&mut site, &arguments.waive)?;
        let obstacles = obstacles(&site).await?;
        if !obstacles.is_empty() {
            obstacles.iter().for_each(output::error);
            return Ok(ExitCode::FAILURE);
        }
        let _exclusive = early.map_or_else(|| project::take(&site.folder, "up"), Ok)?;
        get_consent(&mut site, &plan, arguments).await?;

        let reporter = Reporter::new(global.format, site.folder.state().append("events.jsonl")?);
        let outcome = seedbed_steps::up(&site, &plan, &|event| reporter.report(&event)).await?;
        Ok(exit_status(outcome.failed + outcome.blocked == 0))
    })
}

fn choose_steps(lab: &Lab, arguments: &Arguments) -> Result<Plan> {
    let mut plan = Plan::of(lab);
    if let Some(last) = &arguments.until {
        let ids: Vec<_> = plan.steps().iter().map(|step| step.action.id()).collect();
        plan = plan.until(last).ok_or_else(|| WrongUsage::unknown("step", last, &ids))?;
    }
    let machines: Vec<_> = installs(&plan).map(|(machine, _)| machine).collect();
    if let Some(unknown) =
        arguments.reinstall.iter().find(|name| !machines.contains(&name.as_str()))
    {
        bail!(WrongUsage::unknown("machine that these steps install", unknown, &machines));
    }
    Ok(plan)
}

fn waive(site: &mut Site, checks: &[String]) -> Result<()> {
    let known = site.examinations();
    for check in checks {
        ensure!(known.contains(check), WrongUsage::unknown("check of `doctor`", check, &known));
        site.waive(check);
    }
    Ok(())
}

/// Every reason not to start, so that one run names them all. No packet is sent to the lab.
async fn obstacles(site: &Site) -> Result<Vec<anyhow::Error>> {
    let mut obstacles = Vec::new();
    if let Err(elsewhere) = site.holds_boot_address() {
        let mut nodes = site.lab.installed_nodes().into_iter();
        let all_installed =
            nodes.all(|node| site.recorded_standing(&node).ok() == Some(Standing::Installed));
        if !all_installed || site.is_built().await.is_err() {
            obstacles.push(elsewhere);
        }
    }
    let parts = unsupported(&site.lab);
    if !parts.is_empty() {
        obstacles.push(anyhow::anyhow!("`up` has no steps yet for {}", parts.join(", ")));
    }
    let missing = site.missing_secrets().await.unwrap_or_else(|unread| {
        obstacles.push(unread);
        Vec::new()
    });
    for secret in missing.iter().filter(|secret| secret.is_users()) {
        let (name, purpose) = (secret.name(), secret.purpose());
        obstacles.push(anyhow::anyhow!(
            "secret `{name}` is missing: {purpose}; run `seedbed secrets set {name}`"
        ));
    }
    Ok(obstacles)
}

/// Names every disk that is about to be erased, and has the user agree to each machine.
async fn get_consent(site: &mut Site, plan: &Plan, arguments: &Arguments) -> Result<()> {
    for machine in &arguments.reinstall {
        site.holds_boot_address()?;
        site.may_reinstall(machine).await?;
    }
    let nodes = site.lab.installed_nodes();
    let surveys = installs(plan).map(async |(machine, disks)| {
        let node = nodes.iter().find(|node| node.machine.name.as_str() == machine);
        let blank = match node.filter(|_| !arguments.reinstall.iter().any(|named| named == machine))
        {
            Some(node) => site.standing(node).await? == Standing::Blank,
            None => true,
        };
        anyhow::Ok(blank.then_some((machine, disks)))
    });
    let mut doomed: Vec<_> =
        join_all(surveys).await.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    if let Some(step) = plan.steps().iter().find(|step| step.action == Action::Seed(Seed::Vm))
        && site.seed_is_blank().await
    {
        doomed.push((seedbed_render::metal::SEED, &step.erases));
    }

    for Erasure { machine, disk, size } in doomed.iter().flat_map(|(_, disks)| *disks) {
        output::note(format_args!(
            "{ATTENTION}This erases {disk} ({size}) of {machine}.{ATTENTION:#}"
        ));
    }
    for node in
        nodes.iter().filter(|node| arguments.reinstall.contains(&node.machine.name.to_string()))
    {
        if let Some(disk) = site.former_disk(node) {
            let machine = &node.machine.name;
            output::note(format_args!(
                "{ATTENTION}This also erases {disk} of {machine}, which holds Talos now.{ATTENTION:#}"
            ));
        }
    }
    for (machine, _) in doomed {
        if !arguments.yes {
            ERASING.ask(machine)?;
        }
        site.consent(machine);
    }
    arguments.reinstall.iter().for_each(|machine| site.reinstall(machine));
    Ok(())
}

fn installs(plan: &Plan) -> impl Iterator<Item = (&str, &[Erasure])> {
    plan.steps().iter().filter_map(|step| match &step.action {
        Action::Install { machine, .. } => Some((machine.as_str(), step.erases.as_slice())),
        _ => None,
    })
}
