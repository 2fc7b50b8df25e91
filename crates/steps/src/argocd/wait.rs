//! Waits for Argo CD to reach the pushed commit.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use seedbed_drivers::kubernetes::{self, Collection, Kubernetes};
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_plan::Cluster;
use seedbed_render::argocd::{HARVESTER, ROOT};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::APPLICATIONS;
use super::application::{Goal, Lag, Trouble, follows, is_at, judge, waits_at_old_commit};
use crate::services::composed::{Composed, has_composites};
use crate::{Site, health};

const SETS: Collection<'_> = Collection { plural: "applicationsets", ..APPLICATIONS };
const REFRESH: &str = "argocd.argoproj.io/refresh";
const REFRESH_SET: &str = "argocd.argoproj.io/application-set-refresh";
/// Left alone, Argo CD looks at git every three minutes.
const REFRESH_EVERY: Duration = Duration::from_secs(20);
/// For what is asked rather than watched.
const LOOK_EVERY: Duration = Duration::from_secs(2);
const PUSH_TAKES: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_mins(30);

/// Whether an Application has reached its goal. The root stands for all but Harvester's.
pub(crate) async fn observe(site: &Site, name: &str, goal: Goal) -> Result<Seen> {
    let applications = site.reach(Cluster::Platform).await?.list(APPLICATIONS).await?;
    let commit = site.published().await?;
    let lag = worst_lag(site, &applications, name, &commit, goal);
    Ok(Seen::unless(lag.map(|(name, lag)| format!("{name} {}", lag.seen))))
}

/// Waits for what [`observe`] looks for. An error that persists ends the wait long before its deadline.
pub(crate) async fn synced(
    site: &Site,
    name: &str,
    goal: Goal,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let mut wait = Wait {
        site,
        platform: site.reach(Cluster::Platform).await?,
        name,
        goal,
        commit: String::new(),
        refreshed: None,
        composed: None,
    };
    progress
        .wait(&format!("Argo CD to sync {name}"), DEADLINE, Box::pin(wait.run(progress)))
        .await
        .advise(Trouble::Other.cure(name))
}

struct Wait<'a> {
    site: &'a Site,
    platform: Kubernetes,
    name: &'a str,
    goal: Goal,
    /// The pushed commit, as of the last refresh.
    commit: String,
    refreshed: Option<Instant>,
    composed: Option<(Instant, Composed)>,
}

impl Wait<'_> {
    async fn run(&mut self, progress: &Progress<'_>) -> Result<(), Failure> {
        let mut snapshots =
            pin!(self.platform.watch(APPLICATIONS).ready_chunks(usize::from(u8::MAX)));
        let mut applications = Vec::new();
        let mut troubled = None::<(Trouble, Instant)>;
        loop {
            if self.is_refresh_due(&applications) {
                self.commit = pushed(self.site).await.advise("run `git push` in the lab folder")?;
                refresh(&self.platform, self.name).await;
                self.refreshed = Some(Instant::now());
            }
            let arrived = timeout(Duration::from_secs(1), snapshots.next()).await;
            match arrived.ok().flatten().and_then(|mut several| several.pop()) {
                Some(Ok(snapshot)) => applications = snapshot,
                // What was wrong before an outage may be mended by its end.
                Some(Err(error)) => {
                    progress.saw(format!("{error:#}"));
                    troubled = None;
                    continue;
                }
                None => {}
            }
            self.end_old_syncs(&applications).await;
            let found = worst_lag(self.site, &applications, self.name, &self.commit, self.goal);
            let Some((laggard, mut lag)) = found else {
                // A set that has just read git may have made an Application since the snapshot.
                if self.name != ROOT
                    || (sets_have_looked(&self.platform).await
                        && matches!(observe(self.site, ROOT, self.goal).await, Ok(Seen::Holds(()))))
                {
                    return Ok(());
                }
                progress.saw("an ApplicationSet has not read git yet".to_owned());
                continue;
            };
            self.explain(health::find(&applications, laggard), &mut lag).await;
            troubled = lag.trouble.map(|now| {
                troubled.filter(|(was, _)| *was == now).unwrap_or((now, Instant::now()))
            });
            // Until a refresh is through, the error may be one that has just been mended.
            if let Some((trouble, since)) = troubled
                && !applications.iter().any(is_refreshing)
                && since.elapsed() > trouble.patience()
            {
                let cause = format!("Application {laggard} {}", lag.seen);
                return Err(Failure::new(cause, trouble.cure(laggard)));
            }
            progress.saw(format!("{laggard} {}", lag.seen));
        }
    }

    /// Sooner if an Application has settled on another commit: another step may have pushed one.
    fn is_refresh_due(&self, applications: &[Value]) -> bool {
        let is_elsewhere = |it: &Value| {
            stands_for(self.name, kubernetes::name(it))
                && follows(it, &self.site.lab)
                && !is_at(it, &self.commit)
        };
        let is_quiet = !applications.iter().any(is_refreshing);
        let every = if is_quiet && applications.iter().any(is_elsewhere) {
            LOOK_EVERY
        } else {
            REFRESH_EVERY
        };
        self.refreshed.is_none_or(|at| at.elapsed() > every)
    }

    /// As `argocd app terminate-op` does. Argo CD then starts again from the newest commit.
    async fn end_old_syncs(&self, applications: &[Value]) {
        let ours = applications.iter().filter(|it| follows(it, &self.site.lab));
        for application in ours.filter(|it| waits_at_old_commit(it)) {
            let change = json!({ "status": { "operationState": { "phase": "Terminating" } } });
            // If it has changed meanwhile, the next snapshot says how.
            let _ = self.platform.amend(APPLICATIONS, application, change).await;
        }
    }

    /// Puts Crossplane's reason in place of Argo CD's "waiting".
    async fn explain(&mut self, application: Option<&Value>, lag: &mut Lag) {
        let is_vague = matches!(lag.trouble, None | Some(Trouble::Degraded));
        let Some(application) = application.filter(|it| is_vague && has_composites(it)) else {
            return;
        };
        if self.composed.as_ref().is_none_or(|(at, _)| at.elapsed() > LOOK_EVERY) {
            self.composed =
                Composed::read(&self.platform).await.ok().map(|it| (Instant::now(), it));
        }
        if let Some(fault) = self.composed.as_ref().and_then(|(_, it)| it.fault_in(application)) {
            lag.seen = format!("is held up: {}", fault.seen);
            lag.trouble = fault.is_lasting.then_some(Trouble::Composed).or(lag.trouble);
        }
    }
}

/// The pushed commit. Another step may be between its commit and its push.
async fn pushed(site: &Site) -> Result<String> {
    let give_up = Instant::now() + PUSH_TAKES;
    loop {
        match site.published().await {
            Err(_) if Instant::now() < give_up => sleep(Duration::from_secs(1)).await,
            result => return result,
        }
    }
}

fn is_refreshing(application: &Value) -> bool {
    !application["metadata"]["annotations"][REFRESH].is_null()
}

/// A failure only leaves Argo CD to look in its own time.
pub(crate) async fn refresh(platform: &Kubernetes, name: &str) {
    for (collection, key, value) in [(APPLICATIONS, REFRESH, "normal"), (SETS, REFRESH_SET, "true")]
    {
        for object in platform.list(collection).await.unwrap_or_default() {
            // The root and the sets always go too, since they make the others.
            let found = kubernetes::name(&object);
            if stands_for(name, found) || found == ROOT || key == REFRESH_SET {
                let _ = platform.annotate(collection, found, key, value).await;
            }
        }
    }
}

async fn sets_have_looked(platform: &Kubernetes) -> bool {
    let has_looked = |set: &Value| set["metadata"]["annotations"][REFRESH_SET].is_null();
    platform.list(SETS).await.is_ok_and(|sets| sets.iter().all(has_looked))
}

fn stands_for(name: &str, other: &str) -> bool {
    name == other || (name == ROOT && other != HARVESTER)
}

/// The lag that is least likely to mend itself, and whose it is.
fn worst_lag<'a>(
    site: &Site,
    applications: &'a [Value],
    name: &'a str,
    commit: &str,
    goal: Goal,
) -> Option<(&'a str, Lag)> {
    if health::find(applications, name).is_none() {
        // The root should have made it, and so may say why it has not.
        let root = health::find(applications, ROOT);
        let lag = match root.and_then(|root| judge(Some(root), Some(commit), Goal::Synced)) {
            Some(lag) => Lag { seen: format!("does not exist, and root {}", lag.seen), ..lag },
            None => judge(None, None, goal)?,
        };
        return Some((name, lag));
    }
    let meant = applications.iter().filter(|it| stands_for(name, kubernetes::name(it)));
    let lags = meant.filter_map(|application| {
        let commit = Some(commit).filter(|_| follows(application, &site.lab));
        Some((kubernetes::name(application), judge(Some(application), commit, goal)?))
    });
    // The root's own lag is mostly an echo of another's.
    lags.min_by_key(|(name, lag)| {
        (lag.trouble.map_or(Duration::MAX, Trouble::patience), *name == ROOT)
    })
}
