//! The engine, on steps that only take time.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Advise, Failure, Happening, Outcome, Progress, Seen, Step, Task, run};
use tokio::time::{Instant, sleep};

/// Takes some seconds, unless it holds already. With no seconds it fails.
struct Work {
    holds: Cell<bool>,
    seconds: u64,
}

#[async_trait(?Send)]
impl Step for Work {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::unless((!self.holds.get()).then_some("not done")))
    }

    async fn act(&self, _: &Progress<'_>) -> Result<(), Failure> {
        if self.seconds == 0 {
            return Err(anyhow::anyhow!("inner").context("outer").into());
        }
        sleep(Duration::from_secs(self.seconds)).await;
        self.holds.set(true);
        Ok(())
    }

    fn advice(&self) -> String {
        "mend it".to_owned()
    }
}

fn task(id: &str, seconds: u64, after: &[&str]) -> Task<'static> {
    let after = after.iter().map(|id| (*id).to_owned()).collect();
    Task {
        id: id.to_owned(),
        title: String::new(),
        after,
        step: Box::new(Work { holds: Cell::new(false), seconds }),
    }
}

async fn record(tasks: &[Task<'_>]) -> (Outcome, Vec<Happening>) {
    let events = RefCell::new(Vec::new());
    let outcome = run(tasks, &|event| events.borrow_mut().push(event.what)).await;
    (outcome, events.into_inner())
}

#[tokio::test(start_paused = true)]
async fn the_run_takes_as_long_as_its_longest_path_and_a_second_takes_nothing() {
    let tasks =
        [task("a", 10, &[]), task("b", 60, &[]), task("c", 10, &["a"]), task("d", 5, &["b", "c"])];
    let start = Instant::now();
    assert_eq!(record(&tasks).await.0, Outcome { changed: 4, ..Outcome::default() });
    assert_eq!(record(&tasks).await.0, Outcome { unchanged: 4, ..Outcome::default() });
    assert_eq!(start.elapsed().as_secs(), 65);
}

#[tokio::test(start_paused = true)]
async fn a_failure_blocks_only_what_needs_it() {
    let tasks = [
        task("bad", 0, &[]),
        task("child", 1, &["bad"]),
        task("other", 9, &[]),
        task("last", 1, &["other", "child"]),
    ];
    let (outcome, events) = record(&tasks).await;
    assert_eq!(outcome, Outcome { changed: 1, unchanged: 0, failed: 1, blocked: 2 });
    assert!(events.contains(&Happening::Failed {
        step: "bad".into(),
        cause: "outer: inner".into(),
        next: "mend it".into(),
        seconds: 0.0
    }));
    assert!(events.contains(&Happening::Blocked { step: "last".into(), by: "bad".into() }));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_blocks_and_does_not_hang() {
    assert_eq!(record(&[task("a", 1, &["b"]), task("b", 1, &["a"])]).await.0.blocked, 2);
}

#[tokio::test(start_paused = true)]
async fn a_wait_reports_each_change_once_and_its_deadline_says_what_was_last_seen() {
    let events = RefCell::new(Vec::new());
    let report = |event| events.borrow_mut().push(serde_json::to_value(event).unwrap());
    let start = Instant::now();
    let look = async || {
        Ok(Seen::<()>::NotYet(
            if start.elapsed().as_secs() < 30 { "off" } else { "booting" }.into(),
        ))
    };
    let failure = Progress::new("step", &report)
        .poll("the node", Duration::from_secs(90), look)
        .await
        .unwrap_err();
    assert_eq!(failure.to_string(), "waited 1m 30s for the node; last saw: booting");
    let shown = events
        .into_inner()
        .into_iter()
        .map(|event| serde_json::json!([event["event"], event["seen"], event["seconds"]]));
    assert_eq!(
        shown.collect::<serde_json::Value>(),
        serde_json::json!([
            ["waiting", null, 0.0],
            ["waiting", "off", 0.0],
            ["waiting", "booting", 30.0]
        ])
    );
}

#[test]
fn the_cure_nearest_the_cause_is_kept() {
    let failed: Result<(), _> = Err(anyhow::anyhow!("cause"));
    assert_eq!(failed.advise("near").advise("far").unwrap_err().next.unwrap(), "near");
}
