//! Shows a run's events: live on a terminal, as plain lines elsewhere, or as JSON.

mod lines;
mod live;

use std::cell::RefCell;
use std::fs::File;
use std::io::{IsTerminal, Write};

use seedbed_engine::Event;

use self::lines::Lines;
use self::live::Live;
use crate::output::{self, Format};

pub(crate) struct Reporter {
    log: File,
    view: RefCell<View>,
}

enum View {
    Json,
    Plain(Lines),
    Terminal(Lines, Live),
}

impl Reporter {
    /// Every event also goes to `log`, as JSON.
    pub(crate) fn new(format: Format, log: File) -> Self {
        let view = match format {
            Format::Json => View::Json,
            Format::Text if std::io::stderr().is_terminal() && !console::is_dumb() => {
                View::Terminal(Lines::default(), Live::default())
            }
            Format::Text => View::Plain(Lines::default()),
        };
        Self { log, view: RefCell::new(view) }
    }

    pub(crate) fn report(&self, event: &Event) {
        let json = serde_json::to_string(event).expect("an event holds only text and numbers");
        // One write for each line, so that a reader never sees half of one.
        let _ = (&self.log).write_all(format!("{json}\n").as_bytes());
        match &mut *self.view.borrow_mut() {
            View::Json => output::result(json),
            View::Plain(lines) => {
                if let Some(line) =
                    lines.lasting(&event.what).or_else(|| lines::passing(&event.what))
                {
                    output::note(line);
                }
            }
            View::Terminal(lines, live) => live.show(&event.what, lines.lasting(&event.what)),
        }
    }
}
