//! Follows the event log, and keeps to its latest run.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use serde_json::Value;

/// The log only grows. This is many times the longest run.
const LONGEST_READ: u64 = 32 << 20;

pub(crate) struct Log {
    path: PathBuf,
    /// How far it has been read, once it has been looked for.
    offset: Option<u64>,
    /// By which a log that was deleted and begun again is known.
    first_line: Vec<u8>,
    /// The steps of the latest run.
    started: HashSet<String>,
    is_done: bool,
}

#[derive(Default)]
pub(crate) struct News {
    /// Whether the events start another run, so that earlier ones are to be forgotten.
    pub(crate) is_fresh: bool,
    pub(crate) events: Vec<Value>,
}

impl Log {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, offset: None, first_line: Vec::new(), started: HashSet::new(), is_done: false }
    }

    pub(crate) fn read_on(&mut self) -> News {
        let mut news = News { is_fresh: self.offset.is_none(), events: Vec::new() };
        self.offset.get_or_insert(0);
        // Until something runs there is no log.
        let _ = self.read_into(&mut news);
        news
    }

    fn read_into(&mut self, news: &mut News) -> io::Result<()> {
        let mut file = BufReader::new(File::open(&self.path)?);
        let length = file.get_ref().metadata()?.len();
        let mut line = Vec::new();
        file.read_until(b'\n', &mut line)?;
        let mut offset = self.offset.unwrap_or(0);
        if line != self.first_line || length < offset {
            offset = 0;
            self.first_line.clone_from(&line);
            self.begin(news);
        }
        offset = file.seek(SeekFrom::Start(offset.max(length.saturating_sub(LONGEST_READ))))?;
        loop {
            self.offset = Some(offset);
            line.clear();
            offset += file.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                return Ok(());
            }
            // A full disk or a power cut can leave a line that is not an event.
            if let Ok(event @ Value::Object(_)) = serde_json::from_slice(&line) {
                self.add(event, news);
            }
        }
    }

    /// A run that was killed has no `done`, but no run starts a step twice.
    fn add(&mut self, event: Value, news: &mut News) {
        let starts = event["step"].as_str().filter(|_| event["event"] == "started");
        if self.is_done || starts.is_some_and(|step| self.started.contains(step)) {
            self.begin(news);
        }
        self.started.extend(starts.map(str::to_owned));
        self.is_done = event["event"] == "done";
        news.events.push(event);
    }

    fn begin(&mut self, news: &mut News) {
        self.started.clear();
        self.is_done = false;
        *news = News { is_fresh: true, events: Vec::new() };
    }
}
