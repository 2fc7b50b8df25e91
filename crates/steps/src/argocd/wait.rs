//! Waits for Argo CD to reach the pushed commit.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use seedbed_drivers::kubernetes::{self, Collection, Kubernetes};
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_plan::Cluster;
use seedbed_render::argocd::{HARVESTER, ROOT};
use serde_json::Value;
use tokio::time::{Instant, timeout};

use super::APPLICATIONS;
use super::application::{Goal, Lag, Trouble, follows, judge};
use crate::{Site, health};

const SETS: Collection<'_> = Collection { plural: "applicationsets", ..APPLICATIONS };
const REFRESH: &str = "argocd.argoproj.io/refresh";
const REFRESH_SET: &str = "argocd.argoproj.io/application-set-refresh";
/// Left alone, Argo CD looks at git every three minutes.
const REFRESH_EVERY: Duration = Duration::from_secs(20);
const DEADLINE: Duration = Duration::from_mins(30);

/// Whether an Application has reached its goal. The root stands for all but Harvester's.
pub(crate) async fn observe(site: &Site, name: &str, goal: Goal) -> Result<Seen> {
    let applications = site.connect(Cluster::Platform).await?.list(APPLICATIONS).await?;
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
    let platform = site.connect(Cluster::Platform).await?;
    let waiting = async {
        let mut snapshots = pin!(platform.watch(APPLICATIONS));
        let (mut applications, mut commit) = (Vec::new(), String::new());
        let mut refreshed = None::<Instant>;
        let mut troubled = None::<(Trouble, Instant)>;
        loop {
            if refreshed.is_none_or(|at| at.elapsed() > REFRESH_EVERY) {
                commit = site.published().await.advise("run `git push` in the lab folder")?;
                refresh(&platform, name).await;
                refreshed = Some(Instant::now());
            }
            match timeout(Duration::from_secs(1), snapshots.next()).await {
                Ok(Some(Ok(snapshot))) => applications = snapshot,
                Ok(Some(Err(error))) => progress.saw(format!("{error:#}")),
                Ok(None) | Err(_) => {}
            }
            let Some((laggard, lag)) = worst_lag(site, &applications, name, &commit, goal) else {
                // A set that has just read git may have made an Application since the snapshot.
                if name != ROOT
                    || (sets_have_looked(&platform).await
                        && matches!(observe(site, name, goal).await, Ok(Seen::Holds(()))))
                {
                    return Ok(());
                }
                progress.saw("an ApplicationSet has not read git yet".to_owned());
                continue;
            };
            troubled = lag.trouble.map(|now| {
                troubled.filter(|(was, _)| *was == now).unwrap_or((now, Instant::now()))
            });
            // Until a refresh is through, the error may be one that has just been mended.
            let fresh = applications
                .iter()
                .all(|application| application["metadata"]["annotations"][REFRESH].is_null());
            if let Some((trouble, _)) =
                troubled.filter(|(trouble, since)| fresh && since.elapsed() > trouble.patience())
            {
                return Err(Failure::new(
                    format!("Application {laggard} {}", lag.seen),
                    trouble.cure(laggard),
                ));
            }
            progress.saw(format!("{laggard} {}", lag.seen));
        }
    };
    progress
        .wait(&format!("Argo CD to sync {name}"), DEADLINE, Box::pin(waiting))
        .await
        .advise(Trouble::Other.cure(name))
}

/// A failure only leaves Argo CD to look in its own time.
async fn refresh(platform: &Kubernetes, name: &str) {
    for (collection, key, value) in [(APPLICATIONS, REFRESH, "normal"), (SETS, REFRESH_SET, "true")]
    {
        for object in platform.list(collection).await.unwrap_or_default() {
            // The root always goes too, since it makes the others.
            let found = kubernetes::name(&object);
            if stands_for(name, found) || found == ROOT {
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
