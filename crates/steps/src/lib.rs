//! What each step of a plan observes and does. This is where a lab meets the drivers.

mod access;
mod apply;
mod argocd;
mod attempt;
mod backup;
mod boot;
mod built;
mod changes;
mod chart;
mod discover;
mod doctor;
mod downloads;
mod drain;
mod gate;
mod harvester;
mod health;
pub mod import;
mod install;
mod nodes;
mod power;
mod probe;
mod reinstall;
mod remove;
mod repository;
mod restore;
mod router;
pub mod secrets;
mod seed;
mod services;
mod shutdown;
mod site;
mod start;
mod status;
mod talos;
mod tenants;
mod tinkerbell;
mod upgrade;

use anyhow::{Context, Result};
pub use backup::{Backup, Opened, Part};
pub use changes::{Change, Depth, Kind, Orders, Survey};
pub use discover::Sighting;
pub use doctor::{Finding, Verdict, doctor};
pub use gate::{Cleared, Gate};
pub use install::Standing;
pub use power::{PowerOrder, Powered};
pub use restore::restore;
pub use seedbed_drivers::Settings;
use seedbed_engine::{Event, Outcome, Step, Task};
use seedbed_model::System;
use seedbed_plan::{Action, Cluster, Plan, Upkeep};
pub use shutdown::shutdown;
pub use site::Site;
pub use start::start;
pub use status::{Check, status};

/// Runs a plan to its end. The caller holds the lab's lock, and has any consent to erase disks.
pub async fn up(site: &Site, plan: &Plan, report: &dyn Fn(Event)) -> Result<Outcome> {
    upgrade::forget_abandoned(site)?;
    let tasks = plan.steps().iter().map(|planned| {
        let id = planned.action.id();
        Ok(Task {
            step: step(site, &planned.action)
                .with_context(|| format!("step {id} does not fit this lab"))?,
            title: planned.action.title(),
            after: planned.after.iter().map(Action::id).collect(),
            id,
        })
    });
    Ok(seedbed_engine::run(&tasks.collect::<Result<Vec<_>>>()?, report).await)
}

fn step<'a>(site: &'a Site, action: &Action) -> Option<Box<dyn Step + 'a>> {
    let (platform, harvester) = (site.lab.platform.as_deref(), site.lab.harvester.as_deref());
    Some(match action {
        Action::Programs => Box::new(downloads::FetchPrograms { site }),
        Action::Secrets => Box::new(secrets::MakeSecrets { site }),
        Action::Download(what) => Box::new(downloads::Fetch { site, what: *what }),
        Action::Doctor(ground) => Box::new(doctor::Preflight { site, ground: *ground }),
        Action::Render => Box::new(repository::Render { site }),
        Action::Publish => Box::new(repository::Publish { site }),
        Action::RecordInstalls | Action::RecordImages | Action::Update => {
            Box::new(repository::Update { site })
        }
        Action::Install { machine, system } => {
            let mut nodes = site.lab.installed_nodes().into_iter();
            let node = nodes.find(|node| *node.machine.name == *machine)?;
            match system {
                System::Vyos => {
                    Box::new(router::Install { site, router: site.lab.router.as_ref()?, node })
                }
                System::Talos => Box::new(talos::Install { site, platform: platform?, node }),
                System::Harvester => {
                    let direct = harvester::Install { site, harvester: harvester?, node };
                    Box::new(tinkerbell::InstallHarvester(direct))
                }
            }
        }
        Action::AdoptRouter => {
            let (router, node) = (site.lab.router.as_ref()?, site.lab.router_node()?);
            Box::new(router::Adopt { site, router, node })
        }
        Action::RouterConfig => Box::new(router::Configure { site }),
        Action::Configure { node } => {
            Box::new(talos::Configure { site, node: platform?.nodes.named(node.as_str())? })
        }
        Action::Join { node } => {
            Box::new(talos::Join { site, node: platform?.nodes.named(node.as_str())? })
        }
        Action::Seed(stage) => seed::step(site, *stage)?,
        Action::Tinkerbell(stage) => tinkerbell::step(site, stage)?,
        Action::Tenancy(step) => tenants::step(site, step)?,
        Action::BootstrapEtcd => {
            Box::new(talos::Bootstrap { site, platform: platform?, founder: platform?.founder()? })
        }
        Action::Kubeconfig(Cluster::Platform) => Box::new(talos::Kubeconfig { site }),
        Action::Kubeconfig(Cluster::Harvester) => {
            Box::new(harvester::Login { site, harvester: harvester? })
        }
        Action::Chart(chart) => Box::new(chart::Install::new(site, platform?, *chart)),
        Action::Nodes(cluster) => Box::new(nodes::Ready { site, cluster: *cluster }),
        Action::Register(cluster) => Box::new(argocd::Register { site, cluster: *cluster }),
        Action::Services(stage) => services::step(site, *stage),
        Action::RootApplication => Box::new(argocd::Root { site }),
        Action::Setup(setup) => harvester::setup(site, harvester?, setup)?,
        Action::Schematics => Box::new(harvester::Schematics { site, platform: platform? }),
        Action::Images => Box::new(harvester::Images { site, harvester: harvester? }),
        Action::Sync(Cluster::Platform) => Box::new(argocd::SyncRoot { site }),
        Action::Sync(Cluster::Harvester) => {
            Box::new(harvester::Sync { site, harvester: harvester? })
        }
        Action::Upkeep(step) => upkeep(site, step)?,
    })
}

fn upkeep<'a>(site: &'a Site, step: &Upkeep) -> Option<Box<dyn Step + 'a>> {
    Some(match step {
        Upkeep::Rejoin => Box::new(restore::Rejoin { site }),
        Upkeep::Snapshot => Box::new(upgrade::Snapshot { site }),
        Upkeep::Upgrade(product) => upgrade::step(site, *product)?,
        Upkeep::Rotate => Box::new(secrets::FinishRotation { site }),
        Upkeep::Leave(leaver) => remove::node(site, leaver),
        Upkeep::Restart => Box::new(harvester::Restart { site }),
        Upkeep::Remove(removal) => remove::step(site, removal),
    })
}

/// A step of a command that has no plan: its id, its title and itself.
type Stage<'a> = (&'static str, &'static str, Box<dyn Step + 'a>);

async fn run_in_turn(stages: Vec<Stage<'_>>, report: &dyn Fn(Event)) -> Outcome {
    let mut last = Vec::new();
    let tasks = stages.into_iter().map(|(id, title, step)| {
        let after = std::mem::replace(&mut last, vec![id.to_owned()]);
        Task { id: id.to_owned(), title: title.to_owned(), after, step }
    });
    seedbed_engine::run(&tasks.collect::<Vec<_>>(), report).await
}
