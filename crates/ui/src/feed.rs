//! What one open page is told: `lab` when the folder's files change, and `run` when its log grows.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use futures::{Stream, StreamExt, stream};
use seedbed_folder::{LAB_FILE, LOCK_FILE};
use seedbed_source::{conceal, printable};
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::log::Log;
use crate::{Holder, Workbench, design, findings};

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

type Message = (&'static str, Value);

/// It ends with one more look after `stopping` changes.
pub(crate) fn messages(
    workbench: Workbench,
    stopping: watch::Receiver<bool>,
) -> impl Stream<Item = Message> {
    let log = Log::new(workbench.folder.state().path(seedbed_folder::EVENT_LOG));
    let feed = Feed { workbench, log, stamps: BTreeMap::new(), holder: None };
    let looks = stream::unfold(Some((feed, stopping)), async |state| {
        let (mut feed, mut stopping) = state?;
        if !feed.stamps.is_empty() {
            let _ = tokio::time::timeout(BETWEEN_LOOKS, stopping.changed()).await;
        }
        let is_last = *stopping.borrow();
        let news = [feed.lab().map(|lab| ("lab", lab)), feed.run().map(|run| ("run", run))];
        Some((stream::iter(news.into_iter().flatten()), (!is_last).then_some((feed, stopping))))
    });
    looks.flatten().map(|(name, mut message)| {
        disarm(&mut message);
        (name, message)
    })
}

struct Feed {
    workbench: Workbench,
    log: Log,
    /// The files that the last `lab` came from, as they were then.
    stamps: BTreeMap<PathBuf, Option<(SystemTime, u64)>>,
    holder: Option<Holder>,
}

impl Feed {
    fn lab(&mut self) -> Option<Value> {
        let Workbench { folder, label, read, .. } = &self.workbench;
        let stamp = |path: &PathBuf| {
            let metadata = path.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        if !self.stamps.is_empty() && self.stamps.iter().all(|(path, was)| stamp(path) == *was) {
            return None;
        }
        let stamped = |file: &str| {
            let path = folder.root().join(file);
            let now = stamp(&path);
            (path, now)
        };
        // Before reading, so that an edit made meanwhile is seen by the next look.
        self.stamps = [LAB_FILE, LOCK_FILE].map(stamped).into();
        let mut message =
            json!({ "label": label, "design": null, "findings": [], "problem": null });
        let design = read(folder).and_then(|reading| {
            for found in &reading.diagnostics {
                let (path, now) = stamped(reading.sources.locate(found.span).file);
                self.stamps.entry(path).or_insert(now);
            }
            message["findings"] = findings::of(&reading.sources, &reading.diagnostics);
            let is_sound = !reading.diagnostics.iter().any(seedbed_source::Diagnostic::is_error);
            reading.lab.map(|lab| design::of(&lab, folder.read_lock()?, is_sound)).transpose()
        });
        match design {
            Ok(design) => message["design"] = design.into(),
            Err(error) => message["problem"] = format!("{error:#}").into(),
        }
        Some(message)
    }

    fn run(&mut self) -> Option<Value> {
        // Before the log, so that a run that has just ended is not taken for an interrupted one.
        let holder = (self.workbench.holder)(&self.workbench.folder);
        let news = self.log.read_on();
        if !news.is_fresh && news.events.is_empty() && holder == self.holder {
            return None;
        }
        self.holder = holder;
        Some(json!({
            "fresh": news.is_fresh,
            "events": news.events,
            "holder": self.holder,
            "now": jiff::Timestamp::now(),
        }))
    }
}

/// Takes logins out of every address in a message, and disarms what would reorder text.
fn disarm(message: &mut Value) {
    match message {
        Value::String(text) => *text = printable(&conceal::without_logins(text)),
        Value::Array(items) => items.iter_mut().for_each(disarm),
        Value::Object(fields) => fields.values_mut().for_each(disarm),
        _ => {}
    }
}
