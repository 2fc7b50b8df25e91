//! How a running step waits, and says what it is waiting for.

use std::cell::RefCell;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::{Event, Failure, Happening};

/// What one look at the world found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Seen<T = ()> {
    Holds(T),
    /// What was there instead, in a few words for a person.
    NotYet(String),
}

impl Seen {
    /// Holds if there is nothing to complain of.
    pub fn unless(complaint: Option<impl Into<String>>) -> Self {
        complaint.map_or(Self::Holds(()), |complaint| Self::NotYet(complaint.into()))
    }
}

/// While something is starting, an error is only one more thing seen.
impl<T> From<anyhow::Result<T>> for Seen<T> {
    fn from(result: anyhow::Result<T>) -> Self {
        result.map_or_else(|error| Self::NotYet(format!("{error:#}")), Self::Holds)
    }
}

/// A step's line to whoever is watching.
pub struct Progress<'a> {
    step: &'a str,
    report: &'a dyn Fn(Event),
    wait: RefCell<Option<Wait>>,
}

struct Wait {
    awaits: String,
    seen: Option<String>,
    since: Instant,
}

impl<'a> Progress<'a> {
    pub fn new(step: &'a str, report: &'a dyn Fn(Event)) -> Self {
        Self { step, report, wait: RefCell::new(None) }
    }

    /// Runs `work` under a deadline. `awaits` finishes the sentence "waiting for ...".
    pub async fn wait<T>(
        &self,
        awaits: &str,
        deadline: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        self.wait.replace(Some(Wait {
            awaits: awaits.to_owned(),
            seen: None,
            since: Instant::now(),
        }));
        self.report_wait();
        let result = timeout(deadline, work).await;
        let seen =
            self.wait.take().and_then(|wait| wait.seen).unwrap_or_else(|| "nothing".to_owned());
        result.unwrap_or_else(|_| {
            let waited = jiff::SignedDuration::try_from(deadline).unwrap_or_default();
            Err(anyhow::anyhow!("waited {waited:#} for {awaits}; last saw: {seen}").into())
        })
    }

    /// Waits by looking again and again, for things that cannot be watched.
    pub async fn poll<T>(
        &self,
        awaits: &str,
        deadline: Duration,
        mut look: impl AsyncFnMut() -> Result<Seen<T>, Failure>,
    ) -> Result<T, Failure> {
        const PAUSE: Duration = Duration::from_millis(500);
        let looking = async {
            loop {
                match look().await? {
                    Seen::Holds(found) => return Ok(found),
                    Seen::NotYet(seen) => self.saw(seen),
                }
                sleep(PAUSE).await;
            }
        };
        self.wait(awaits, deadline, looking).await
    }

    /// Notes what the present wait last saw.
    pub fn saw(&self, seen: impl Into<String>) {
        let seen = Some(seen.into());
        let changed = self.wait.borrow_mut().as_mut().is_some_and(|wait| {
            let changed = wait.seen != seen;
            wait.seen = seen;
            changed
        });
        if changed {
            self.report_wait();
        }
    }

    /// Asks a person to do `request` to `subject`. The step then waits for the effect.
    pub fn ask(&self, request: &'static str, subject: &str, message: String) {
        let (step, subject) = (self.step.to_owned(), subject.to_owned());
        (self.report)(Happening::Ask { step, request, subject, message }.into());
    }

    /// Tells that `subject` passed a stage on the way to the step's outcome.
    pub fn reached(&self, subject: &str, stage: &'static str, message: String) {
        let (step, subject) = (self.step.to_owned(), subject.to_owned());
        (self.report)(Happening::Reached { step, subject, stage, message }.into());
    }

    /// Tells where `subject` is stuck and why it may be, without giving up on it.
    pub fn stalled(&self, subject: &str, message: String) {
        let (step, subject) = (self.step.to_owned(), subject.to_owned());
        (self.report)(Happening::Stalled { step, subject, message }.into());
    }

    fn report_wait(&self) {
        if let Some(Wait { awaits, seen, since }) = &*self.wait.borrow() {
            let (step, awaits, seen) = (self.step.to_owned(), awaits.clone(), seen.clone());
            (self.report)(
                Happening::Waiting { step, awaits, seen, seconds: seconds(*since) }.into(),
            );
        }
    }
}

/// To the millisecond, which keeps JSON short.
pub(crate) fn seconds(since: Instant) -> f64 {
    (since.elapsed().as_secs_f64() * 1000.0).round() / 1000.0
}
