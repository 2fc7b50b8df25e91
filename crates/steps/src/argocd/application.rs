//! Reads an Application's status, and waits for it to reach the pushed commit.

use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_plan::Cluster;
use seedbed_render::argocd::NAMESPACE;
use serde_json::Value;
use tokio::time::{Instant, timeout};

use crate::apply::is_malformed;
use crate::repository::short;
use crate::{Site, health};

pub(crate) const APPLICATIONS: Collection<'_> = Collection {
    api_version: "argoproj.io/v1alpha1",
    plural: "applications",
    namespace: Some(NAMESPACE),
};
const REFRESH: &str = "argocd.argoproj.io/refresh";
/// Left alone, Argo CD looks at git every three minutes.
const REFRESH_EVERY: Duration = Duration::from_secs(20);
const DEADLINE: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Goal {
    Synced,
    /// Synced, and with nothing still starting.
    Healthy,
}

/// Why an Application is not where it should be.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Lag {
    pub(crate) seen: String,
    /// Set if Argo CD reports an error, rather than work in progress.
    trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Trouble {
    ClusterCredential,
    GitCredential,
    Manifest,
    Other,
}

pub(crate) async fn observe(site: &Site, name: &str, goal: Goal) -> Result<Seen> {
    let applications = site.connect(Cluster::Platform).await?.list(APPLICATIONS).await?;
    let commit = site.published().await?;
    Ok(Seen::unless(
        judge(health::find(&applications, name), Some(&commit), goal).map(|lag| lag.seen),
    ))
}

/// Waits for an Application. An error that persists ends the wait long before its deadline.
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
                // The root goes too, since it makes the others. One that is not there yet needs none.
                for name in [name, seedbed_render::argocd::ROOT] {
                    let _ = platform.annotate(APPLICATIONS, name, REFRESH, "normal").await;
                }
                refreshed = Some(Instant::now());
            }
            match timeout(Duration::from_secs(1), snapshots.next()).await {
                Ok(Some(Ok(snapshot))) => applications = snapshot,
                Ok(Some(Err(error))) => progress.saw(format!("{error:#}")),
                Ok(None) | Err(_) => {}
            }
            let Some(lag) = judge_with_root(&applications, name, &commit, goal) else {
                return Ok(());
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
                    format!("Application {name} {}", lag.seen),
                    trouble.cure(name),
                ));
            }
            progress.saw(lag.seen);
        }
    };
    progress
        .wait(&format!("Argo CD to sync {name}"), DEADLINE, waiting)
        .await
        .advise(Trouble::Other.cure(name))
}

/// An Application that does not exist is explained by the root, which should have made it.
fn judge_with_root(applications: &[Value], name: &str, commit: &str, goal: Goal) -> Option<Lag> {
    let application = health::find(applications, name);
    let root =
        health::find(applications, seedbed_render::argocd::ROOT).filter(|_| application.is_none());
    match root.and_then(|root| judge(Some(root), Some(commit), Goal::Synced)) {
        Some(lag) => Some(Lag { seen: format!("does not exist, and root {}", lag.seen), ..lag }),
        None => judge(application, Some(commit), goal),
    }
}

/// Nothing if the Application has reached the goal, at `commit` if one is given.
pub(crate) fn judge(application: Option<&Value>, commit: Option<&str>, goal: Goal) -> Option<Lag> {
    let lag = |seen: String, trouble| Some(Lag { seen, trouble });
    let Some(application) = application else { return lag("does not exist".to_owned(), None) };
    let text = |pointer| application.pointer(pointer).and_then(Value::as_str).unwrap_or_default();

    let conditions = application["status"]["conditions"].as_array().into_iter().flatten();
    let mut errors = conditions.filter_map(|condition| {
        let kind = condition["type"].as_str().filter(|kind| kind.ends_with("Error"))?;
        Some((kind, condition["message"].as_str()?))
    });
    if let Some((kind, message)) = errors.next() {
        return lag(format!("has a {kind}: {message}"), Some(Trouble::of(message)));
    }

    let (revision, sync) = (text("/status/sync/revision"), text("/status/sync/status"));
    if sync.is_empty() {
        return lag("has not been compared with git yet".to_owned(), None);
    }
    if let Some(commit) = commit.filter(|commit| *commit != revision) {
        return lag(
            format!("is at commit {}, not {}", short(revision), short(commit)),
            Some(Trouble::Other),
        );
    }
    if sync != "Synced" {
        // A sync that is being retried keeps the phase Running, with the failure as its message.
        let operation = &application["status"]["operationState"];
        let failed = operation["phase"] == "Failed"
            || operation["phase"] == "Error"
            || operation["retryCount"].is_u64();
        let message = text("/status/operationState/message");
        if failed && text("/status/operationState/syncResult/revision") == revision {
            // A credential may have been mended since the last try; a manifest at this commit has not.
            let trouble = if is_malformed(message) { Trouble::Manifest } else { Trouble::Other };
            return lag(format!("failed to sync: {message}"), Some(trouble));
        }
        return lag(format!("is {sync}"), None);
    }
    match (goal, text("/status/health/status")) {
        // Argo CD calls a halted VM suspended.
        (Goal::Synced, _) | (Goal::Healthy, "Healthy" | "Suspended") => None,
        (Goal::Healthy, "Degraded") => {
            lag("is Synced but Degraded".to_owned(), Some(Trouble::Other))
        }
        (Goal::Healthy, health) => lag(format!("is Synced and {health}"), None),
    }
}

impl Trouble {
    fn of(message: &str) -> Self {
        let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
        if says(&[
            "authentication required",
            "authorization failed",
            "ssh: handshake failed",
            "repository not found",
        ]) {
            Self::GitCredential
        } else if says(&["provide credentials", "Unauthorized", "must authenticate"]) {
            Self::ClusterCredential
        } else if is_malformed(message) || says(&["app path does not exist", "Failed to unmarshal"])
        {
            Self::Manifest
        } else {
            Self::Other
        }
    }

    /// Much goes wrong for a minute while a cluster starts. A refusal does not mend itself.
    fn patience(self) -> Duration {
        if self == Self::Other { Duration::from_mins(5) } else { Duration::from_secs(5) }
    }

    fn cure(self, name: &str) -> String {
        match self {
            Self::ClusterCredential => "the credential in the cluster Secret is refused; `up` writes a new one, so find out what changed it".to_owned(),
            Self::GitCredential => "store one that can read the remote with `seedbed secrets set gitCredential`, and for SSH check `git.knownHosts`".to_owned(),
            Self::Manifest => "correct that manifest, then commit and push it; `seedbed check` may show its line".to_owned(),
            Self::Other => format!("see `kubectl -n {NAMESPACE} describe application {name}` with `seedbed kubeconfig platform`"),
        }
    }
}
