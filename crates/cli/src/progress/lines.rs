//! The words for each event.

use std::collections::HashMap;
use std::time::Duration;

use seedbed_engine::{Happening, Outcome};

use crate::output::{ATTENTION, BAD, GOOD, QUIET, count};

/// What later lines need to remember of earlier events.
#[derive(Default)]
pub(super) struct Lines {
    titles: HashMap<String, String>,
    failures: Vec<String>,
}

impl Lines {
    /// The line that an event leaves behind for good, if any.
    pub(super) fn lasting(&mut self, happening: &Happening) -> Option<String> {
        let title = |step: &String| self.titles.get(step).cloned().unwrap_or_default();
        Some(match happening {
            Happening::Started { step, title } => {
                self.titles.insert(step.clone(), title.clone());
                return None;
            }
            Happening::Ask { step, message, .. } => {
                format!("{ATTENTION}{:<9} {step}: {message}{ATTENTION:#}", "YOUR TURN")
            }
            Happening::Reached { step, message, .. } => {
                format!("{QUIET}{:<9} {step}: {message}{QUIET:#}", "boot")
            }
            Happening::Stalled { step, message, .. } => {
                format!("{ATTENTION}{:<9} {step}: {message}{ATTENTION:#}", "STALLED")
            }
            Happening::Finished { step, changed: true, seconds } => {
                format!(
                    "{GOOD}{:<9}{GOOD:#} {step}: {} ({})",
                    "done",
                    title(step),
                    duration(*seconds)
                )
            }
            Happening::Finished { step, changed: false, .. } => {
                format!("{QUIET}{:<9} {step}{QUIET:#}", "unchanged")
            }
            Happening::Failed { step, cause, next, .. } => {
                self.failures.push(format!(
                    "\n{BAD}Step {step} failed{BAD:#} ({})\n  cause: {cause}\n  next:  {next}\n",
                    title(step)
                ));
                format!("{BAD}{:<9}{BAD:#} {step}: {cause}; {next}", "FAILED")
            }
            // Said again at the end, since other steps may have run on for an hour.
            Happening::Done { outcome, seconds } => {
                self.failures.concat() + &summary(*outcome, *seconds)
            }
            Happening::Acting { .. } | Happening::Waiting { .. } | Happening::Blocked { .. } => {
                return None;
            }
        })
    }
}

/// A line for what a terminal would show only while it lasts.
pub(super) fn passing(happening: &Happening) -> Option<String> {
    match happening {
        Happening::Acting { step, because } => Some(format!("{:<9} {step}: {because}", "start")),
        Happening::Waiting { step, awaits, seen, seconds } => Some(format!(
            "{:<9} {step}: {} ({})",
            "waiting",
            waiting(awaits, seen.as_deref()),
            duration(*seconds)
        )),
        _ => None,
    }
}

/// A line for what only `--verbose` shows.
pub(super) fn minor(happening: &Happening) -> Option<String> {
    match happening {
        Happening::Started { step, title } => Some(format!("{:<9} {step}: {title}", "observe")),
        Happening::Blocked { step, by } => Some(format!("{:<9} {step}: by {by}", "blocked")),
        _ => None,
    }
}

/// What even `--quiet` shows.
pub(super) fn needs_a_person(happening: &Happening) -> bool {
    matches!(
        happening,
        Happening::Ask { .. } | Happening::Stalled { .. } | Happening::Failed { .. }
    )
}

pub(super) fn waiting(awaits: &str, seen: Option<&str>) -> String {
    format!("for {awaits}{}", seen.map(|seen| format!("; saw: {seen}")).unwrap_or_default())
}

fn summary(Outcome { changed, unchanged, failed, blocked }: Outcome, seconds: f64) -> String {
    match (failed + blocked, changed) {
        (0, 0) => {
            format!("{GOOD}Nothing to change{GOOD:#}: {} already held.", count(unchanged, "step"))
        }
        (0, _) => format!(
            "{GOOD}Done{GOOD:#} in {}: {} changed, {unchanged} unchanged.",
            duration(seconds),
            count(changed, "step")
        ),
        _ => format!(
            "\n{BAD}Stopped{BAD:#}: {} failed and {blocked} could not start. Run the same command again to resume.",
            count(failed, "step")
        ),
    }
}

fn duration(seconds: f64) -> String {
    let whole = Duration::try_from_secs_f64(seconds.round()).unwrap_or_default();
    format!("{:#}", jiff::SignedDuration::try_from(whole).unwrap_or_default())
}
