//! What the far side saw: each stand-in's console, and the counts that go into the report.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

/// Locks a mutex whether or not a stand-in has panicked with it.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Record {
    started: Instant,
    lines: Mutex<Vec<Line>>,
    installs: Mutex<BTreeMap<String, u32>>,
    bootstraps: Mutex<BTreeMap<String, u32>>,
    has_faults: AtomicBool,
}

#[derive(Clone)]
pub(crate) struct Line {
    at: Duration,
    pub source: String,
    text: String,
}

impl Record {
    pub(crate) fn new<'a>(
        machines: impl Iterator<Item = &'a str>,
        clusters: impl Iterator<Item = &'a str>,
    ) -> Arc<Self> {
        Arc::new(Self {
            started: Instant::now(),
            lines: Mutex::default(),
            has_faults: AtomicBool::new(false),
            installs: Mutex::new(machines.map(|name| (name.to_owned(), 0)).collect()),
            bootstraps: Mutex::new(clusters.map(|name| (name.to_owned(), 0)).collect()),
        })
    }

    pub(crate) fn console(self: &Arc<Self>, source: &str) -> Console {
        Console { record: self.clone(), source: source.to_owned() }
    }

    pub(crate) fn count_install(&self, machine: &str) {
        *locked(&self.installs).entry(machine.to_owned()).or_default() += 1;
    }

    pub(crate) fn count_bootstrap(&self, cluster: &str) {
        *locked(&self.bootstraps).entry(cluster.to_owned()).or_default() += 1;
    }

    /// For what fails a rehearsal however its command ends, since real machines may not forgive it.
    pub(crate) fn count_fault(&self, fault: &str) {
        self.has_faults.store(true, Ordering::Relaxed);
        let _ = writeln!(io::stderr(), "rehearsal: {fault}");
    }

    pub(crate) fn has_faults(&self) -> bool {
        self.has_faults.load(Ordering::Relaxed)
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    /// How long it is since any console showed a new line.
    pub(crate) fn silence(&self) -> Duration {
        let last = locked(&self.lines).last().map(|line| line.at);
        self.elapsed().saturating_sub(last.unwrap_or_default())
    }

    pub(crate) fn lines(&self) -> Vec<Line> {
        locked(&self.lines).clone()
    }

    pub(crate) fn report(&self) -> Value {
        let counts = |counts: &Mutex<BTreeMap<String, u32>>, key: &str| -> Value {
            locked(counts).iter().map(|(name, count)| (name.clone(), json!({key: count}))).collect()
        };
        json!({
            "machines": counts(&self.installs, "installs"),
            "clusters": counts(&self.bootstraps, "bootstraps"),
        })
    }
}

impl Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:6.1}s  {}: {}", self.at.as_secs_f32(), self.source, self.text)
    }
}

/// The screen of one machine, or the log of one service.
#[derive(Clone)]
pub(crate) struct Console {
    record: Arc<Record>,
    source: String,
}

impl Console {
    pub(crate) fn say(&self, text: impl Display) {
        let text = format!("{text:#}").split_whitespace().collect::<Vec<_>>().join(" ");
        let line = Line { at: self.record.elapsed(), source: self.source.clone(), text };
        locked(&self.record.lines).push(line);
    }

    /// For loops, which would fill the screen with one complaint.
    pub(crate) fn say_once(&self, text: impl Display) {
        let text = format!("{text:#}").split_whitespace().collect::<Vec<_>>().join(" ");
        let is_repeat = |line: &Line| line.source == self.source && line.text == text;
        if !locked(&self.record.lines).iter().any(is_repeat) {
            self.say(text);
        }
    }

    /// For a machine that has stopped for good. No protocol carries the cause, so the user is
    /// told at once, as if they stood at its screen.
    pub(crate) fn halt(&self, cause: &anyhow::Error) {
        self.say(format_args!("halted: {cause:#}"));
        let _ = writeln!(io::stderr(), "rehearsal: the console of {} says: {cause:#}", self.source);
    }
}
