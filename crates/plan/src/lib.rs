//! A lab as a graph of steps: data that can be printed and checked before anything runs.

mod action;
mod build;
mod guests;
mod limits;
mod order;
mod requirements;
mod seed;
mod services;
mod setup;
mod tinkerbell;
mod upkeep;

use std::collections::HashMap;

pub use action::{Action, Chart, Cluster, Download, Ground};
pub use guests::Tenancy;
pub use limits::unsupported;
pub use requirements::{Requirements, requirements, routed_networks};
pub use seed::{SEED_DISK, Seed, SeedDisk};
use seedbed_model::Lab;
pub use services::Stage;
pub use setup::Setup;
pub use tinkerbell::Tinkerbell;
pub use upkeep::{Leaver, Product, Removable, Removal, Upkeep};

/// The steps that bring a lab up. Each comes after all that it waits for.
#[derive(Clone, Debug)]
pub struct Plan {
    steps: Vec<Step>,
}

/// One outcome to bring about.
#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    /// The steps that must hold first.
    pub after: Vec<Action>,
    /// The disks that it erases, unless its machine is already installed.
    pub erases: Vec<Erasure>,
}

/// A disk that is about to lose everything on it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Erasure {
    pub machine: String,
    pub disk: String,
    pub size: String,
}

impl Plan {
    pub fn of(lab: &Lab) -> Self {
        Self { steps: build::steps(lab) }
    }

    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Only the steps that need the internet and not the lab. They wait for nothing.
    pub fn downloads(&self) -> Self {
        let fills = |step: &&Step| {
            matches!(step.action, Action::Programs | Action::Download(_) | Action::Schematics)
        };
        let at_once = |step: &Step| Step { after: Vec::new(), ..step.clone() };
        Self { steps: self.steps.iter().filter(fills).map(at_once).collect() }
    }

    /// Only the step with this id and those that it needs, if there is such a step.
    pub fn until(&self, id: &str) -> Option<Self> {
        let last = self.steps.iter().find(|step| step.action.id() == id)?;
        let mut needed = std::collections::HashSet::from([&last.action]);
        for step in self.steps.iter().rev() {
            if needed.contains(&step.action) {
                needed.extend(&step.after);
            }
        }
        Some(Self {
            steps: self
                .steps
                .iter()
                .filter(|step| needed.contains(&step.action))
                .cloned()
                .collect(),
        })
    }

    /// The chain of steps that decides how long the whole takes, given each one's minutes.
    pub fn longest_path(&self, minutes: impl Fn(&Step) -> u32) -> Vec<&Step> {
        // For each step: when it ends at the earliest, and the step that it waited for longest.
        let mut ends = HashMap::<&Action, (u32, &Step, Option<&Action>)>::new();
        for step in &self.steps {
            let before = step.after.iter().filter_map(|action| Some((ends.get(action)?.0, action)));
            let (start, previous) = before.max_by_key(|(end, _)| *end).unzip();
            ends.insert(&step.action, (start.unwrap_or(0) + minutes(step), step, previous));
        }
        let last = self.steps.iter().map(|step| &ends[&step.action]).max_by_key(|(end, ..)| *end);
        let chain = std::iter::successors(last, |(.., previous)| ends.get(previous.as_ref()?));
        let mut path: Vec<_> = chain.map(|(_, step, _)| *step).collect();
        path.reverse();
        path
    }
}
