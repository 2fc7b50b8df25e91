//! What a run reports. The terminal, the JSON output and the log all read this one stream.

use jiff::Timestamp;
use serde::Serialize;

/// Something that happened, and when. It never holds a secret.
#[derive(Clone, Debug, Serialize)]
pub struct Event {
    #[serde(flatten)]
    pub what: Happening,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum Happening {
    /// A step began to observe.
    Started {
        step: String,
        title: String,
    },
    /// A step's outcome does not hold, so it acts.
    Acting {
        step: String,
        because: String,
    },
    /// A step awaits a condition. Sent again whenever what it sees changes.
    Waiting {
        step: String,
        awaits: String,
        seen: Option<String>,
        seconds: f64,
    },
    /// A step needs a person to do `request` to `subject`.
    Ask {
        step: String,
        request: &'static str,
        subject: String,
        message: String,
    },
    /// `subject` passed a stage on the way to a step's outcome.
    Reached {
        step: String,
        subject: String,
        stage: &'static str,
        message: String,
    },
    /// `subject` has stopped making progress. The step waits on, since a person may yet mend it.
    Stalled {
        step: String,
        subject: String,
        message: String,
    },
    /// A step's outcome holds. `changed` says whether it had to act.
    Finished {
        step: String,
        changed: bool,
        seconds: f64,
    },
    Failed {
        step: String,
        cause: String,
        next: String,
        seconds: f64,
    },
    /// A step did not start, because one that it needs failed.
    Blocked {
        step: String,
        by: String,
    },
    /// The run is over.
    Done {
        #[serde(flatten)]
        outcome: Outcome,
        seconds: f64,
    },
}

/// How many steps ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Outcome {
    pub changed: usize,
    pub unchanged: usize,
    pub failed: usize,
    pub blocked: usize,
}

impl From<Happening> for Event {
    fn from(what: Happening) -> Self {
        Self { what, time: Timestamp::now() }
    }
}
