//! Reads an Application's status.

use std::time::Duration;

use seedbed_model::Lab;
use seedbed_render::argocd::NAMESPACE;
use serde_json::Value;

use crate::apply::is_malformed;
use crate::repository::short;
use crate::services::composed::DESCRIBE;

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
    pub(super) trouble: Option<Trouble>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    ClusterCredential,
    GitCredential,
    Manifest,
    /// Crossplane, or one of its providers, refuses what it was given.
    Composed,
    Degraded,
    Other,
}

/// Whether it follows the lab's branch. A chart's version, or a commit elsewhere, is not our commit.
pub(crate) fn follows(application: &Value, lab: &Lab) -> bool {
    let Some(git) = &lab.git else { return false };
    one_or_several(&application["spec"], "source").iter().any(|source| {
        source["repoURL"] == git.url.as_str() && source["targetRevision"] == git.branch.as_str()
    })
}

pub(crate) fn is_at(application: &Value, commit: &str) -> bool {
    one_or_several(&application["status"]["sync"], "revision").iter().any(|it| it == commit)
}

/// Objects whose manifests have left git. Argo CD calls them out of sync until somebody deletes them.
pub(crate) fn leftovers(application: &Value) -> impl Iterator<Item = &Value> {
    resources(application).iter().filter(|resource| resource["requiresPruning"] == true)
}

fn resources(application: &Value) -> &[Value] {
    application["status"]["resources"].as_array().map_or(&[], Vec::as_slice)
}

/// An Application with several sources has a list in place of `source` or `revision`.
fn one_or_several<'a>(parent: &'a Value, key: &str) -> &'a [Value] {
    parent[format!("{key}s")].as_array().map_or(std::slice::from_ref(&parent[key]), Vec::as_slice)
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

    let revisions = one_or_several(&application["status"]["sync"], "revision");
    let sync = text("/status/sync/status");
    if sync.is_empty() {
        return lag("has not been compared with git yet".to_owned(), None);
    }
    if let Some(commit) = commit.filter(|commit| !is_at(application, commit)) {
        let revision = revisions.last().and_then(Value::as_str).unwrap_or_default();
        return lag(
            format!("is at commit {}, not {}", short(revision), short(commit)),
            Some(Trouble::Other),
        );
    }
    if let Some(cause) = degraded(application).filter(|_| goal == Goal::Healthy) {
        return lag(format!("is Degraded: {cause}"), Some(Trouble::Degraded));
    }
    let is_due =
        |resource: &Value| resource["status"] == "OutOfSync" && resource["requiresPruning"] != true;
    let prunes = application["spec"]["syncPolicy"]["automated"]["prune"] == true;
    if sync != "Synced"
        && (sync != "OutOfSync" || prunes || resources(application).iter().any(is_due))
    {
        let message = text("/status/operationState/message");
        // A sync that is being retried keeps the phase Running, with the failure as its message.
        let operation = &application["status"]["operationState"];
        let failed = operation["phase"] == "Failed"
            || operation["phase"] == "Error"
            || (operation["retryCount"].is_u64() && !message.starts_with("waiting for "));
        if failed && one_or_several(&operation["syncResult"], "revision") == revisions {
            // A credential may have been mended since the last try; a manifest at this commit has not.
            let trouble = if is_malformed(message) { Trouble::Manifest } else { Trouble::Other };
            return lag(format!("failed to sync: {message}"), Some(trouble));
        }
        if operation["phase"] == "Running" && !message.is_empty() {
            return lag(format!("is {sync}: {message}"), None);
        }
        return lag(format!("is {sync}"), None);
    }
    match (goal, text("/status/health/status")) {
        // A paused Deployment, say, is suspended on purpose.
        (Goal::Synced, _) | (Goal::Healthy, "Healthy" | "Suspended") => None,
        (Goal::Healthy, health) => lag(format!("is Synced and {health}"), None),
    }
}

/// The first resource that is degraded, with its health check's words.
fn degraded(application: &Value) -> Option<String> {
    if application["status"]["health"]["status"] != "Degraded" {
        return None;
    }
    let found = resources(application).iter().find(|it| it["health"]["status"] == "Degraded");
    let Some(resource) = found else { return Some("it does not say where".to_owned()) };
    let [kind, name] = ["kind", "name"].map(|key| resource[key].as_str().unwrap_or_default());
    let message = resource["health"]["message"].as_str().filter(|it| !it.is_empty());
    Some(format!("{kind} {name}{}", message.map(|it| format!(": {it}")).unwrap_or_default()))
}

/// Whether a sync waits on what an earlier commit made. It keeps to that commit, so it would not
/// apply even the cure for what it waits on.
pub(super) fn waits_at_old_commit(application: &Value) -> bool {
    let (status, operation) = (&application["status"], &application["status"]["operationState"]);
    let latest = one_or_several(&status["sync"], "revision");
    operation["phase"] == "Running"
        && operation["operation"]["initiatedBy"]["automated"] == true
        && operation["message"]
            .as_str()
            .is_some_and(|it| it.starts_with("waiting for healthy state of"))
        && status["sync"]["status"] == "OutOfSync"
        && one_or_several(&operation["syncResult"], "revision") != latest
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
    pub(super) fn patience(self) -> Duration {
        match self {
            Self::Other => Duration::from_mins(5),
            Self::Degraded => Duration::from_mins(1),
            _ => Duration::from_secs(5),
        }
    }

    pub(super) fn cure(self, name: &str) -> String {
        match self {
            Self::ClusterCredential => "the credential in the cluster Secret is refused; `up` writes a new one, so find out what changed it".to_owned(),
            Self::GitCredential => "store one that can read the remote with `seedbed secrets set gitCredential`, and for SSH check `git.knownHosts`".to_owned(),
            Self::Manifest => "correct that manifest, then commit and push it; `seedbed check` may show its line".to_owned(),
            Self::Composed => format!("correct the value in lab.yaml, or in your own manifest and push it; `{DESCRIBE}` says more"),
            Self::Degraded | Self::Other => format!("see `kubectl -n {NAMESPACE} describe application {name}` with `seedbed kubeconfig platform`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn seen(sync: &Value, resources: &Value, goal: Goal) -> Option<String> {
        let status =
            json!({ "sync": sync, "health": { "status": "Healthy" }, "resources": resources });
        judge(Some(&json!({ "status": status })), Some("new"), goal).map(|lag| lag.seen)
    }

    #[test]
    fn a_chart_is_judged_by_the_commit_of_its_values() {
        let at = |commit| json!({ "status": "Synced", "revisions": ["1.19.6", commit] });
        assert_eq!(seen(&at("new"), &json!([]), Goal::Healthy), None);
        assert_eq!(
            seen(&at("old"), &json!([]), Goal::Healthy).unwrap(),
            "is at commit old, not new"
        );
    }

    #[test]
    fn a_degraded_application_names_the_resource_and_its_trouble() {
        let health = json!({ "status": "Degraded", "message": "exceeded its progress deadline" });
        let resources = json!([{ "kind": "Service", "name": "a" }, { "kind": "Deployment", "name": "b", "health": health }]);
        let status =
            json!({ "sync": { "status": "Synced" }, "health": health, "resources": resources });
        let judged = |goal| judge(Some(&json!({ "status": status })), None, goal);
        let seen = "is Degraded: Deployment b: exceeded its progress deadline".to_owned();
        assert_eq!(judged(Goal::Healthy), Some(Lag { seen, trouble: Some(Trouble::Degraded) }));
        assert_eq!(judged(Goal::Synced), None);
    }

    #[test]
    fn only_a_sync_that_waits_at_an_old_commit_is_ended() {
        let is_ended = |commit, message| {
            let operation = json!({
                "phase": "Running", "message": message, "syncResult": { "revision": commit },
                "operation": { "initiatedBy": { "automated": true } },
            });
            let sync = json!({ "status": "OutOfSync", "revision": "new" });
            waits_at_old_commit(&json!({ "status": { "sync": sync, "operationState": operation } }))
        };
        assert!(is_ended("old", "waiting for healthy state of a/B/c"));
        assert!(!is_ended("new", "waiting for healthy state of a/B/c"));
        assert!(!is_ended("old", "waiting for completion of hook batch/Job/migrate"));
    }

    #[test]
    fn only_what_a_sync_would_change_is_waited_for() {
        let sync = json!({ "status": "OutOfSync", "revision": "new" });
        let left = json!([{ "kind": "A", "status": "OutOfSync", "requiresPruning": true }]);
        assert_eq!(seen(&sync, &left, Goal::Healthy), None);
        let half =
            json!([{ "kind": "A", "status": "Synced" }, { "kind": "B", "status": "OutOfSync" }]);
        assert_eq!(seen(&sync, &half, Goal::Synced).unwrap(), "is OutOfSync");
    }
}
