//! Starts every step as soon as those before it hold.

use std::collections::HashMap;

use async_trait::async_trait;
use futures::future::{FutureExt, LocalBoxFuture, Shared, join_all};
use tokio::time::Instant;

use crate::progress::seconds;
use crate::{Event, Failure, Happening, Outcome, Progress, Seen};

/// One outcome, and how to bring it about. Steps share one thread, so they must not block it.
#[async_trait(?Send)]
pub trait Step {
    /// Asks the real system whether the outcome holds. It changes nothing there.
    async fn observe(&self) -> Result<Seen, Failure>;

    /// Brings the outcome about and waits until it holds. It must be safe to kill at any point.
    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure>;

    /// What to do next when a failure has no cure of its own.
    fn advice(&self) -> String;
}

/// A step and its place in the graph.
pub struct Task<'a> {
    pub id: String,
    pub title: String,
    /// Ids of earlier tasks.
    pub after: Vec<String>,
    pub step: Box<dyn Step + 'a>,
}

#[derive(Clone)]
enum Ending<'a> {
    Unchanged,
    Changed,
    Failed,
    Blocked { by: &'a str },
}

/// Runs the graph to its end. A failure stops only the steps that need the one that failed.
pub async fn run(tasks: &[Task<'_>], report: &dyn Fn(Event)) -> Outcome {
    let started = Instant::now();
    let mut endings = HashMap::<&str, Shared<LocalBoxFuture<'_, Ending<'_>>>>::new();
    let mut in_order = Vec::new();
    for task in tasks {
        // Only earlier tasks can be found here, so a cycle blocks its steps and cannot hang.
        let before: Vec<_> =
            task.after.iter().map(|id| (id.as_str(), endings.get(id.as_str()).cloned())).collect();
        let ending = async move {
            for (id, ending) in before {
                let by = match futures::future::OptionFuture::from(ending).await {
                    Some(Ending::Unchanged | Ending::Changed) => continue,
                    Some(Ending::Blocked { by }) => by,
                    Some(Ending::Failed) | None => id,
                };
                report(Happening::Blocked { step: task.id.clone(), by: by.to_owned() }.into());
                return Ending::Blocked { by };
            }
            run_one(task, report).await
        };
        let ending = ending.boxed_local().shared();
        endings.insert(&task.id, ending.clone());
        in_order.push(ending);
    }

    let mut outcome = Outcome::default();
    for ending in join_all(in_order).await {
        *match ending {
            Ending::Unchanged => &mut outcome.unchanged,
            Ending::Changed => &mut outcome.changed,
            Ending::Failed => &mut outcome.failed,
            Ending::Blocked { .. } => &mut outcome.blocked,
        } += 1;
    }
    report(Happening::Done { outcome, seconds: seconds(started) }.into());
    outcome
}

async fn run_one<'a>(task: &Task<'_>, report: &dyn Fn(Event)) -> Ending<'a> {
    let started = Instant::now();
    let step = || task.id.clone();
    report(Happening::Started { step: step(), title: task.title.clone() }.into());
    let result = async {
        let Seen::NotYet(because) = task.step.observe().await? else { return Ok(false) };
        report(Happening::Acting { step: step(), because }.into());
        task.step.act(&Progress::new(&task.id, report)).await.map(|()| true)
    };
    match result.await {
        Ok(changed) => {
            report(Happening::Finished { step: step(), changed, seconds: seconds(started) }.into());
            if changed { Ending::Changed } else { Ending::Unchanged }
        }
        Err(failure) => {
            let cause = failure.to_string();
            // Any step can meet a full disk, also through another program, and none expects it.
            let next = if cause.contains("No space left on device") {
                "free some space on that disk".to_owned()
            } else {
                failure.next.unwrap_or_else(|| task.step.advice())
            };
            report(
                Happening::Failed { step: step(), cause, next, seconds: seconds(started) }.into(),
            );
            Ending::Failed
        }
    }
}
