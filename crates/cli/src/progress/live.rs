//! One line for each running step: what it awaits, what it last saw and for how long.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use seedbed_engine::Happening;
use seedbed_source::printable;

use super::lines;
use crate::output;

#[derive(Default)]
pub(super) struct Live {
    region: MultiProgress,
    running: HashMap<String, ProgressBar>,
}

impl Live {
    /// Updates the running lines, and prints `lasting` above them.
    pub(super) fn show(&mut self, happening: &Happening, lasting: Option<String>) {
        match happening {
            Happening::Started { step, title } => {
                let style = ProgressStyle::with_template(
                    "{spinner:.cyan} {elapsed:>4}    {prefix:.bold}: {wide_msg}",
                );
                let line = ProgressBar::new_spinner()
                    .with_style(style.expect("the template is well formed"));
                let line =
                    self.region.add(line).with_prefix(step.clone()).with_message(title.clone());
                line.enable_steady_tick(Duration::from_millis(120));
                self.running.insert(step.clone(), line);
            }
            Happening::Waiting { step, awaits, seen, .. } => {
                if let Some(line) = self.running.get(step) {
                    // Each wait begins with nothing seen, and is timed on its own.
                    if seen.is_none() {
                        line.reset_elapsed();
                    }
                    let words = printable(&lines::waiting(awaits, seen.as_deref()));
                    line.set_message(format!("waiting {}", words.replace('\n', " ")));
                }
            }
            Happening::Finished { step, .. } | Happening::Failed { step, .. } => {
                if let Some(line) = self.running.remove(step) {
                    line.finish_and_clear();
                    self.region.remove(&line);
                }
            }
            _ => {}
        }
        if let Some(line) = lasting {
            self.region.suspend(|| output::note(line));
        }
    }
}
