//! Shows a run's events: live on a terminal, as plain lines elsewhere, or as JSON.

mod lines;
mod live;

use std::cell::RefCell;
use std::fs::File;
use std::io::{IsTerminal, Write};

use seedbed_engine::Event;
use seedbed_folder::{EVENT_LOG, Folder};

use self::lines::Lines;
use self::live::Live;
use crate::output::{self, Format, Level};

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
    pub(crate) fn new(format: Format, folder: &Folder) -> anyhow::Result<Self> {
        let log = folder.state().append(EVENT_LOG)?;
        let view = match format {
            Format::Json => View::Json,
            Format::Text if output::level() != Level::Usual => View::Plain(Lines::default()),
            Format::Text if std::io::stderr().is_terminal() && !console::is_dumb() => {
                View::Terminal(Lines::default(), Live::default())
            }
            Format::Text => View::Plain(Lines::default()),
        };
        Ok(Self { log, view: RefCell::new(view) })
    }

    pub(crate) fn report(&self, event: &Event) {
        let json = serde_json::to_string(event).expect("an event holds only text and numbers");
        // One write for each line, so that a reader never sees half of one.
        let _ = (&self.log).write_all(format!("{json}\n").as_bytes());
        match &mut *self.view.borrow_mut() {
            View::Json => output::result(json),
            View::Plain(lines) => {
                let line = lines.lasting(&event.what).or_else(|| lines::passing(&event.what));
                let line = match output::level() {
                    Level::Quiet => line.filter(|_| lines::needs_a_person(&event.what)),
                    Level::Usual => line,
                    Level::Verbose => line.or_else(|| lines::minor(&event.what)),
                };
                line.into_iter().for_each(output::note);
            }
            View::Terminal(lines, live) => live.show(&event.what, lines.lasting(&event.what)),
        }
    }
}
