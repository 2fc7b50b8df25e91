//! A sync operation: its waves, their waits and its retries, as gitops-engine runs them.

use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::compare::{MANAGER, Resource, State, group};
use super::destination::Destination;
use super::project;
use super::source::{Manifests, record};
use crate::json::Lenient;
use crate::kubernetes::{Api, NAMESPACES};

/// Within a wave these kinds go first, in this order. The rest follow by name.
const KIND_ORDER: [&str; 13] = [
    "Namespace",
    "ServiceAccount",
    "Secret",
    "ConfigMap",
    "StorageClass",
    "PersistentVolumeClaim",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "Service",
    "Deployment",
];

pub(super) struct Operation {
    /// It keeps to the commit that it began with.
    pub manifests: Manifests,
    /// `status.operationState`.
    pub state: Value,
    /// The last wave that was applied.
    wave: Option<i64>,
    retry_at: Option<Timestamp>,
}

/// What an operation works on.
pub(super) struct Target<'a> {
    pub api: &'a Api,
    pub application: &'a Value,
    pub project: &'a Value,
    pub destination: &'a Destination,
}

enum Progress {
    Waiting(String),
    Done,
}

impl Operation {
    /// `request` is an Application's `operation` field.
    pub(super) fn new(request: &Value, source: &Value, manifests: Manifests) -> Self {
        let mut state = json!({
            "operation": request,
            "phase": "Running",
            "startedAt": now(),
            "syncResult": {"revision": "", "resources": []},
        });
        record(&mut state["syncResult"], "source", source);
        record(&mut state["syncResult"], "revision", &manifests.revision);
        Self { manifests, state, wave: None, retry_at: None }
    }

    pub(super) fn is_running(&self) -> bool {
        self.state["phase"] == "Running"
    }

    /// Whether there is work to do now. A retry may move to the `latest` commit.
    pub(super) fn is_due(&mut self, latest: &Manifests) -> bool {
        match self.retry_at {
            Some(time) if time > Timestamp::now() => return false,
            Some(_) => {
                if *self.state.at("/operation/retry/refresh") == true {
                    self.manifests = latest.clone();
                }
                (self.retry_at, self.wave) = (None, None);
                record(&mut self.state["syncResult"], "revision", &self.manifests.revision);
                self.state["syncResult"]["resources"] = json!([]);
                self.state.as_object_mut().map(|state| state.remove("finishedAt"));
            }
            None => {}
        }
        true
    }

    /// Applies the next wave, if the last one is healthy. Returns the cause if that fails.
    pub(super) async fn advance(
        &mut self,
        target: &Target<'_>,
        resources: &[Resource],
    ) -> Option<String> {
        let (phase, message, cause) = match self.next_wave(target, resources).await {
            Ok(Progress::Waiting(message)) => {
                self.state["message"] = message.into();
                return None;
            }
            Ok(Progress::Done) => {
                ("Succeeded", "successfully synced (all tasks run)".to_owned(), None)
            }
            Err(cause) => {
                let cause = format!("{cause:#}");
                let (phase, sequel) = self.plan_retry();
                (phase, format!("{cause}{sequel}"), Some(cause))
            }
        };
        (self.state["phase"], self.state["message"], self.state["finishedAt"]) =
            (phase.into(), message.into(), now());
        cause
    }

    /// Returns the phase after a failure, and the end of its message.
    fn plan_retry(&mut self) -> (&'static str, String) {
        let retry = self.state.at("/operation/retry");
        let (count, limit) =
            (self.state["retryCount"].as_i64().unwrap_or(0), retry["limit"].as_i64().unwrap_or(0));
        if (0..=count).contains(&limit) {
            return (
                "Failed",
                if count > 0 { format!(" (retried {count} times).") } else { String::new() },
            );
        }
        let duration = |pointer, default| {
            let text = retry.text(pointer);
            text.parse()
                .map(SignedDuration::from_secs)
                .or(text.parse())
                .map_or(default, SignedDuration::unsigned_abs)
        };
        let factor =
            retry.at("/backoff/factor").as_u64().and_then(|it| it.try_into().ok()).unwrap_or(2);
        let longest = duration("/backoff/maxDuration", Duration::from_mins(3));
        let first = duration("/backoff/duration", Duration::from_secs(5));
        let pause = (0..count).fold(first, |pause, _| pause.saturating_mul(factor)).min(longest);
        let time = Timestamp::now().checked_add(pause).unwrap_or(Timestamp::MAX);
        self.retry_at = Some(time);
        self.state["retryCount"] = (count + 1).into();
        ("Running", format!(". Retrying attempt #{} at {}.", count + 1, time.strftime("%-I:%M%p")))
    }

    async fn next_wave(&mut self, target: &Target<'_>, resources: &[Resource]) -> Result<Progress> {
        let mut tasks: Vec<_> = resources.iter().filter(|resource| self.covers(resource)).collect();
        let rank = |task: &Resource| {
            KIND_ORDER
                .iter()
                .position(|kind| task.target["kind"] == *kind)
                .unwrap_or(KIND_ORDER.len())
        };
        tasks.sort_by_key(|task| (task.wave(), rank(task), task.target.name()));
        if self.wave.is_none() {
            self.begin(target, &tasks).await?;
        }
        let applied = || {
            tasks.iter().filter(|task| {
                Some(task.wave()) == self.wave && task.state != State::RequiresPruning
            })
        };
        if applied().any(|task| task.health() == "Degraded") {
            bail!("one or more synchronization tasks completed unsuccessfully");
        }
        // Suspended is not healthy: a halted VM holds up every later wave.
        if let Some(task) = applied().find(|task| !["", "Healthy"].contains(&task.health())) {
            return Ok(waiting_for(task));
        }
        let Some(first) = tasks.iter().find(|task| Some(task.wave()) > self.wave) else {
            return Ok(Progress::Done);
        };
        self.wave = Some(first.wave());
        let mut failures = Vec::new();
        for task in tasks.iter().filter(|task| task.wave() == first.wave()) {
            let outcome = self.run(target.api, task).await;
            failures.extend(self.note(task, outcome));
        }
        if !failures.is_empty() {
            bail!("one or more objects failed to apply, reason: {}", failures.join(","));
        }
        // As upstream, the operation ends without waiting for its last wave.
        Ok(if tasks.last().map(|task| task.wave()) == self.wave {
            Progress::Done
        } else {
            waiting_for(first)
        })
    }

    /// Self-healing names the resources that it is for.
    fn covers(&self, resource: &Resource) -> bool {
        let named = self.state.items("/operation/sync/resources");
        named.is_empty()
            || named.iter().any(|it| {
                it["kind"] == resource.target["kind"] && it["name"] == resource.target.name()
            })
    }

    async fn begin(&mut self, target: &Target<'_>, tasks: &[&Resource]) -> Result<()> {
        const SKIP: &str = "SkipDryRunOnMissingResource=true";
        let has_option = |option| {
            target.application.texts("/spec/syncPolicy/syncOptions").any(|it| it == option)
        };
        let mut failures = Vec::new();
        for task in tasks {
            let (object, kind) = (&task.target, task.target.text("/kind"));
            let comes_later = has_option(SKIP)
                || task.has_option(SKIP)
                || tasks.iter().any(|other| other.target.text("/spec/names/kind") == kind);
            let verdict = match task.path {
                Some(_) => project::permits_resource(
                    target.project,
                    target.destination,
                    group(object),
                    kind,
                    object.namespace(),
                ),
                None if comes_later => Ok(()),
                None => Err(missing_kind(object)),
            };
            if let Err(cause) = verdict {
                failures.extend(self.note(task, Err(cause)));
            }
        }
        if !failures.is_empty() {
            // Upstream's message stops here; the causes are in the result of each resource.
            bail!("one or more synchronization tasks are not valid");
        }
        let name = target.application.text("/spec/destination/namespace");
        if has_option("CreateNamespace=true") && !name.is_empty() {
            target
                .api
                .create(
                    NAMESPACES,
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
                )
                .await?;
        }
        Ok(())
    }

    /// Returns the result's status and message.
    async fn run(&self, api: &Api, task: &Resource) -> Result<(&'static str, &'static str)> {
        let path = task.path.as_ref().ok_or_else(|| missing_kind(&task.target))?;
        match task.state {
            State::RequiresPruning if task.has_option("Prune=false") => {
                Ok(("PruneSkipped", "ignored (no prune)"))
            }
            State::RequiresPruning if *self.state.at("/operation/sync/prune") != true => {
                Ok(("PruneSkipped", "ignored (requires pruning)"))
            }
            State::RequiresPruning => api.delete(path).await.map(|()| ("Pruned", "pruned")),
            State::Hook => {
                if task.live.is_some() {
                    api.delete(&format!("{path}?propagationPolicy=Background")).await?;
                }
                api.apply(path, &task.target, MANAGER, false).await.map(|_| ("Synced", "created"))
            }
            _ => api
                .apply(path, &task.target, MANAGER, false)
                .await
                .map(|_| ("Synced", "serverside-applied")),
        }
    }

    /// Adds a resource's result. Returns the cause if it is a failure.
    fn note(&mut self, task: &Resource, outcome: Result<(&str, &str)>) -> Option<String> {
        let cause = outcome.as_ref().err().map(|cause| format!("{cause:#}"));
        let (status, message) =
            outcome.unwrap_or(("SyncFailed", cause.as_deref().unwrap_or_default()));
        let mut result = task.reference();
        (result["status"], result["message"], result["syncPhase"]) =
            (status.into(), message.into(), "Sync".into());
        if let Some(results) = self.state["syncResult"]["resources"].as_array_mut() {
            results.push(result);
        }
        cause
    }
}

fn waiting_for(task: &Resource) -> Progress {
    let object = &task.target;
    Progress::Waiting(format!(
        "waiting for healthy state of {}/{}/{}",
        group(object),
        object.text("/kind"),
        object.name()
    ))
}

fn missing_kind(object: &Value) -> anyhow::Error {
    let (group, kind) = (group(object), object.text("/kind"));
    anyhow::anyhow!(
        "The Kubernetes API could not find {group}/{kind} for requested resource {}/{}. \
         Make sure the {kind:?} CRD is installed on the destination cluster.",
        object.namespace(),
        object.name()
    )
}

pub(super) fn now() -> Value {
    Timestamp::now().strftime("%FT%TZ").to_string().into()
}
