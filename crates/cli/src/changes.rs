//! The orders that `plan` and `up` both take, and the words for a change.

use seedbed_plan::Removal;
use seedbed_steps::{Change, Kind, Orders, Survey};

use crate::output::{self, ATTENTION, BAD, GOOD, QUIET};

#[derive(clap::Args)]
pub(crate) struct OrderArguments {
    /// Erase this machine and install it again, whatever is on it; a node first leaves its cluster
    #[arg(long, value_name = "MACHINE")]
    pub(crate) reinstall: Vec<String>,
    /// Delete something that has left lab.yaml, by the name that `plan` gives it, such as vm/web
    #[arg(long, value_name = "KIND/NAME")]
    remove: Vec<Removal>,
}

impl OrderArguments {
    pub(crate) fn orders(&self) -> Orders {
        Orders {
            reinstall: self.reinstall.iter().cloned().collect(),
            remove: self.remove.iter().cloned().collect(),
        }
    }
}

pub(crate) fn lines(change: &Change) -> String {
    let Change { kind, subject, what, restarts, erases, way } = change;
    let style = match kind {
        Kind::Refused => BAD,
        Kind::Drift | Kind::Remove => ATTENTION,
        Kind::Left => QUIET,
        Kind::Upgrade | Kind::Add | Kind::Change => GOOD,
    };
    let mut text =
        format!("{style}{:<8}{style:#} {subject}: {what}", format!("{kind:?}").to_lowercase());
    for (label, style, words) in
        [("restarts", ATTENTION, restarts), ("erases", BAD, erases), ("way", QUIET, way)]
    {
        text.extend(
            words.iter().map(|words| format!("\n           {style}{label}:{style:#} {words}")),
        );
    }
    text
}

/// Says which of the names after `--remove` fit nothing. They may have gone in an earlier run.
pub(crate) fn note_unmatched(orders: &Orders, survey: &Survey) {
    let left = survey.changes.iter().filter(|change| change.kind == Kind::Left);
    let left: Vec<_> = left.map(|change| change.subject.as_str()).collect();
    for name in orders.remove.iter().map(Removal::to_string) {
        if survey.changes.iter().all(|change| change.subject != name) {
            let hint = if left.is_empty() {
                String::new()
            } else {
                format!("; {}", seedbed_source::suggest(&name, &left))
            };
            output::note(format_args!("There is no {name} to remove{hint}"));
        }
    }
}
