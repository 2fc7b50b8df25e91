//! Changes what a step waits for after it has been added.

use std::collections::{HashMap, HashSet};

use crate::build::Graph;
use crate::{Action, Step};

impl Graph {
    /// What a step waits for.
    pub(crate) fn before(&self, action: &Action) -> Vec<Action> {
        let step = self.steps.iter().find(|step| step.action == *action);
        step.map(|step| step.after.clone()).unwrap_or_default()
    }

    /// Has `later` wait for `earlier` as well.
    pub(crate) fn order(&mut self, earlier: &Action, later: &Action) {
        self.set_before(later, [self.before(later), vec![earlier.clone()]].concat());
    }

    pub(crate) fn set_before(&mut self, action: &Action, before: Vec<Action>) {
        if let Some(step) = self.steps.iter_mut().find(|step| step.action == *action) {
            step.after = before;
        }
    }

    /// The steps as they were added, but each after all that it waits for.
    pub(crate) fn sorted(&self) -> Vec<Step> {
        let steps: HashMap<_, _> = self.steps.iter().map(|step| (&step.action, step)).collect();
        let (mut sorted, mut met) = (Vec::new(), HashSet::new());
        // A step is on the stack twice: to be met, and under what it waits for, to be placed.
        let mut stack: Vec<_> = self.steps.iter().rev().map(|step| (step, false)).collect();
        while let Some((step, is_due)) = stack.pop() {
            if is_due {
                sorted.push(step.clone());
            } else if met.insert(&step.action) {
                stack.push((step, true));
                let earlier = step.after.iter().rev().filter_map(|action| steps.get(action));
                stack.extend(earlier.map(|step| (*step, false)));
            }
        }
        sorted
    }
}
