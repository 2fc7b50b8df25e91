//! `seedbed up`: everything that can refuse does so before any machine is touched.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use seedbed_plan::{Action, Erasure, Plan, Seed, unsupported};
use seedbed_steps::{Change, Depth, Kind, Orders, Site, Standing};

use super::{WrongUsage, block_on, follow};
use crate::Global;
use crate::changes::{self, OrderArguments};
use crate::consent::Consent;
use crate::output::{self, ATTENTION};
use crate::project::{self, Project};

const ERASING: Consent = Consent {
    command: "up",
    deed: "erasing a disk",
    purpose: "erase it",
    spared: "nothing was touched",
};

const REMOVING: Consent = Consent { deed: "removing", purpose: "remove it", ..ERASING };

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Do not ask before erasing blank machines, or what --reinstall and --remove name
    #[arg(long, short)]
    yes: bool,
    /// Run only this step of `plan` and those that it needs
    #[arg(long, value_name = "STEP")]
    until: Option<String>,
    #[command(flatten)]
    orders: OrderArguments,
    /// Go on although this check of `doctor` fails
    #[arg(long, value_name = "CHECK")]
    waive: Vec<String>,
    #[command(flatten)]
    page: super::ui::Beside,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let orders = arguments.orders.orders();
    check_machines(&choose_steps(&Plan::of(&lab), arguments, true)?, &orders)?;
    let _page = arguments.page.serve(&folder)?;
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
        for machine in &orders.reinstall {
            site.holds_boot_address()?;
            site.may_reinstall(machine).await?;
        }
        let survey = site.survey(&orders, Depth::Guards).await;
        let those = |kind| survey.changes.iter().filter(move |change| change.kind == kind);
        for Change { subject, what, way, .. } in those(Kind::Refused) {
            output::error(&anyhow::anyhow!(
                "{subject}: {what}; {}",
                way.as_deref().unwrap_or_default()
            ));
        }
        ensure!(those(Kind::Refused).next().is_none(), "nothing was touched");
        let plan = choose_steps(&Plan::of(&site.lab).with(&survey.due), arguments, false)?;
        changes::note_unmatched(&orders, &survey);
        those(Kind::Left).for_each(|change| output::aside(changes::lines(change)));

        for Change { subject, erases, .. } in those(Kind::Remove) {
            let lost = erases.as_deref().unwrap_or_default();
            output::note(format_args!("{ATTENTION}Removing {subject} erases {lost}.{ATTENTION:#}"));
        }
        get_consent(&mut site, &plan, &orders, arguments.yes).await?;
        for change in those(Kind::Remove).filter(|_| !arguments.yes) {
            REMOVING.ask(&change.subject)?;
        }
        orders.remove.iter().for_each(|removal| site.give_up(removal));
        follow(global, &site, async |report| seedbed_steps::up(&site, &plan, report).await).await
    })
}

/// Before the survey, `--until` may name a step that only the survey adds.
fn choose_steps(plan: &Plan, arguments: &Arguments, is_early: bool) -> Result<Plan> {
    let Some(last) = &arguments.until else { return Ok(plan.clone()) };
    let may_come = ["upgrade/", "leave/", "remove/"].iter().any(|start| last.starts_with(start));
    let ids: Vec<_> = plan.steps().iter().map(|step| step.action.id()).collect();
    let chosen = plan.until(last).or_else(|| (is_early && may_come).then(|| plan.clone()));
    Ok(chosen.ok_or_else(|| WrongUsage::unknown("step", last, &ids))?)
}

pub(super) fn check_machines(plan: &Plan, orders: &Orders) -> Result<()> {
    let machines: Vec<_> = installs(plan).map(|(machine, _)| machine).collect();
    match orders.reinstall.iter().find(|name| !machines.contains(&name.as_str())) {
        Some(unknown) => {
            bail!(WrongUsage::unknown("machine that these steps install", unknown, &machines))
        }
        None => Ok(()),
    }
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
async fn get_consent(site: &mut Site, plan: &Plan, orders: &Orders, yes: bool) -> Result<()> {
    let nodes = site.lab.installed_nodes();
    let surveys = installs(plan).map(async |(machine, disks)| {
        let node = nodes.iter().find(|node| node.machine.name.as_str() == machine);
        let blank = match node.filter(|_| !orders.reinstall.contains(machine)) {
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
    for node in nodes.iter().filter(|node| orders.reinstall.contains(node.machine.name.as_str())) {
        if let Some(disk) = site.former_disk(node) {
            let machine = &node.machine.name;
            output::note(format_args!(
                "{ATTENTION}This also erases {disk} of {machine}, which holds Talos now.{ATTENTION:#}"
            ));
        }
    }
    for (machine, _) in doomed {
        if !yes {
            ERASING.ask(machine)?;
        }
        site.consent(machine);
    }
    orders.reinstall.iter().for_each(|machine| site.reinstall(machine));
    Ok(())
}

fn installs(plan: &Plan) -> impl Iterator<Item = (&str, &[Erasure])> {
    plan.steps().iter().filter_map(|step| match &step.action {
        Action::Install { machine, .. } => Some((machine.as_str(), step.erases.as_slice())),
        _ => None,
    })
}
