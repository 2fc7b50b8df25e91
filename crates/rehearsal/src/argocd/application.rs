//! One Application's loop: refresh, decide whether to sync, and write the status.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use serde_json::{Value, json};

use super::compare::{Resource, State, Verdicts, compare, overall_health};
use super::destination::{Connection, Destination};
use super::source::{self, ChartCache, Manifests, record, recorded};
use super::sync::{Operation, Target, now};
use super::{APPLICATIONS, Argo, PROJECTS, project};
use crate::json::Lenient;
use crate::kubernetes::{Cache, View, path_in};

const REFRESH: &str = "argocd.argoproj.io/refresh";
/// How often git is asked without a refresh. Upstream takes two to three minutes.
pub(super) const POLL: Duration = Duration::from_secs(15);
/// How often a retry or a self-heal is looked at to see whether it is due.
const IDLE: Duration = Duration::from_secs(2);

pub(super) async fn run(argo: &Argo, name: &str) {
    let mut worker = Worker {
        argo: argo.through(&argo.view),
        name: name.to_owned(),
        fetched: None,
        chart: None,
        verdicts: Verdicts::new(),
        client: None,
        operation: None,
        has_applied: false,
        ended: Value::Null,
    };
    let pass = async |view: &View| {
        worker.argo = argo.through(view);
        let is_settled = worker.step().await.context(name.to_owned())?;
        let age = worker.fetched.as_ref().map_or(Duration::ZERO, |it| it.at.elapsed());
        view.again_in(if is_settled { POLL.saturating_sub(age) } else { IDLE });
        Ok(())
    };
    argo.view.cache.control(&argo.console, pass).await;
}

struct Worker {
    argo: Argo,
    name: String,
    fetched: Option<Fetched>,
    chart: ChartCache,
    verdicts: Verdicts,
    client: Option<(Destination, Cache)>,
    operation: Option<Operation>,
    /// Whether the last pass wrote to the destination, which the cache may not show yet.
    has_applied: bool,
    /// The state of the last operation that ended, in case writing it was refused.
    ended: Value,
}

struct Fetched {
    /// The spec and the credentials.
    from: Value,
    at: Instant,
    outcome: Result<Manifests, String>,
}

/// An entry of `status.conditions`: its type and message.
struct Condition(&'static str, anyhow::Error);

impl Worker {
    /// Returns whether nothing is under way.
    async fn step(&mut self) -> Result<bool> {
        let Some(seen) = self.argo.latest(APPLICATIONS, &self.name).await? else { return Ok(true) };
        if seen.at("/metadata/deletionTimestamp").is_string() {
            let (_, destination) = self.validate(&seen).await?;
            let cluster = self.connect(&destination).await?;
            return super::deletion::finalize(&self.argo, &cluster, &seen).await.map(|()| false);
        }
        let path = path_in(APPLICATIONS, &self.argo.namespace, &self.name);
        let mut application = seen.clone();
        if let Some(Value::Object(annotations)) = application.pointer_mut("/metadata/annotations")
            && annotations.remove(REFRESH).is_some()
        {
            self.fetched = None;
        }
        let mut status = json!({
            "sync": {"status": "Unknown"},
            "health": {"status": "Unknown"},
            "resources": seen.items("/status/resources"),
            "controllerNamespace": self.argo.namespace,
            "reconciledAt": seen.at("/status/reconciledAt"),
        });
        if seen.text("/status/operationState/phase") == "Terminating" {
            (self.operation, self.ended) = (None, seen.at("/status/operationState").clone());
            (self.ended["phase"], self.ended["message"], self.ended["finishedAt"]) =
                ("Failed".into(), "Operation terminated".into(), now());
        }
        if self.ended.is_null() && seen.text("/status/operationState/phase") != "Running" {
            self.ended = seen.at("/status/operationState").clone();
        }
        if let Err(Condition(kind, cause)) = self.reconcile(&seen, &mut status).await {
            let message = format!("{cause:#}");
            self.say(&format!("{kind}: {message}"));
            let known = seen.items("/status/conditions").iter().find(|it| it["message"] == message);
            status["conditions"] = json!([known.cloned().unwrap_or(
                json!({"type": kind, "message": message, "lastTransitionTime": now()})
            )]);
        }
        status["operationState"] =
            self.operation.as_ref().map_or(&self.ended, |it| &it.state).clone();
        if let (Some(status), Some(application)) =
            (status.as_object_mut(), application.as_object_mut())
        {
            status.retain(|_, value| !value.is_null());
            application.remove("operation");
        }
        let is_settled = self.operation.is_none() && status.text("/sync/status") == "Synced";
        application["status"] = status;
        if application != seen {
            application["status"]["reconciledAt"] = now();
            self.argo
                .api
                .replace(
                    &format!("{path}?fieldManager=argocd-application-controller"),
                    &application,
                )
                .await?;
        }
        if headline(&application) != headline(&seen) {
            self.argo.console.say(headline(&application));
        }
        Ok(is_settled)
    }

    async fn reconcile(
        &mut self,
        application: &Value,
        status: &mut Value,
    ) -> Result<(), Condition> {
        let (project, destination) =
            self.validate(application).await.map_err(|it| Condition("InvalidSpecError", it))?;
        let failed = |cause: anyhow::Error| {
            Condition("ComparisonError", cause.context("Failed to load target state"))
        };
        let source = source::of(application);
        status["sync"]["comparedTo"] = json!({"destination": application.at("/spec/destination")});
        record(&mut status["sync"]["comparedTo"], "source", source);
        let cluster = self.connect(&destination).await.map_err(failed)?;
        let manifests = self.fetch(application, &cluster.version).await.map_err(|cause| {
            // With nothing to look at, upstream finds nothing unhealthy.
            status["health"]["status"] = "Healthy".into();
            failed(cause)
        })?;
        let settings = self.argo.settings("argocd-cm").await.map_err(failed)?;
        let parameters = self.argo.settings("argocd-cmd-params-cm").await.map_err(failed)?;
        let resources =
            compare(&cluster, application, &manifests.objects, &settings, &mut self.verdicts)
                .await
                .map_err(failed)?;

        let shows_health = parameters["controller.resource.health.persist"] == "true";
        let lasting = || resources.iter().filter(|resource| resource.state != State::Hook);
        let is_synced = lasting().all(|it| it.state == State::Synced || it.is_tolerated());
        status["sync"]["status"] = if is_synced { "Synced" } else { "OutOfSync" }.into();
        record(&mut status["sync"], "revision", &manifests.revision);
        status["health"]["status"] = overall_health(application, &resources).into();
        status["resources"] = lasting().map(|resource| resource.entry(shows_health)).collect();
        status["resourceHealthSource"] = (!shows_health).then_some("appTree").into();

        if self.operation.is_none() {
            let request = self
                .wanted_sync(application, &manifests.revision, &resources)
                .map_err(|it| Condition("SyncError", it))?;
            self.operation =
                request.map(|request| Operation::new(&request, source, manifests.clone()));
        }
        let Some(operation) = &mut self.operation else { return Ok(()) };
        if !operation.is_due(&manifests) {
            return Ok(());
        }
        let resources = if operation.manifests.revision == manifests.revision {
            resources
        } else {
            compare(
                &cluster,
                application,
                &operation.manifests.objects,
                &settings,
                &mut self.verdicts,
            )
            .await
            .map_err(failed)?
        };
        let target =
            Target { api: &cluster.api, application, project: &project, destination: &destination };
        let before = operation.state.clone();
        let cause = operation.advance(&target, &resources).await;
        self.has_applied = operation.state != before;
        let results = operation
            .state
            .items("/syncResult/resources")
            .iter()
            .filter(|it| it["status"] == "SyncFailed");
        let causes: Vec<_> = results
            .map(|it| format!("{} {}: {}", it.text("/kind"), it.text("/name"), it.text("/message")))
            .collect();
        if let Some(ended) = self.operation.take_if(|operation| !operation.is_running()) {
            self.ended = ended.state;
        }
        if let Some(cause) = cause {
            self.say(&format!(
                "the sync failed: {}",
                if causes.is_empty() { cause } else { causes.join("; ") }
            ));
        }
        Ok(())
    }

    async fn validate(&self, application: &Value) -> Result<(Value, Destination)> {
        let spec = &application["spec"];
        let name = spec.text("/project");
        let project = self.argo.view.get(PROJECTS, &self.argo.namespace, name).await?;
        let project = project.with_context(|| {
            format!("Application referencing project {name} which does not exist")
        })?;
        for source in source::each(source::of(application)) {
            project::permits_source(&project, source.text("/repoURL"))?;
        }
        let destination = Destination::find(&self.argo, &spec["destination"]).await?;
        let namespace = spec.text("/destination/namespace");
        anyhow::ensure!(
            project::permits_destination(&project, &destination, namespace),
            "application destination server '{}{}' and namespace '{namespace}' do not match any of the allowed destinations in project '{name}'",
            spec.text("/destination/name"),
            spec.text("/destination/server"),
        );
        Ok((Value::clone(&project), destination))
    }

    async fn connect(&mut self, destination: &Destination) -> Result<Connection> {
        let cache = match &self.client {
            Some((known, cache)) if known == destination => cache.clone(),
            _ => {
                self.client.insert((destination.clone(), destination.client(&self.argo)?)).1.clone()
            }
        };
        Connection::open(self.argo.view.of(&cache), std::mem::take(&mut self.has_applied)).await
    }

    async fn fetch(&mut self, application: &Value, kubernetes: &str) -> Result<Manifests> {
        let credentials =
            [self.argo.secrets("repository").await?, self.argo.secrets("repo-creds").await?];
        let from = json!([application["spec"], credentials]);
        let fresh = self.fetched.take().filter(|it| it.from == from && it.at.elapsed() < POLL);
        let fetched = if let Some(fresh) = fresh {
            fresh
        } else {
            let outcome = source::generate(&self.argo, application, kubernetes, &mut self.chart)
                .await
                .map_err(|cause| format!("{cause:#}"));
            Fetched { from, at: Instant::now(), outcome }
        };
        let outcome = self.fetched.insert(fetched).outcome.clone();
        outcome.map_err(|cause| anyhow!(cause))
    }

    /// The operation that somebody asked for, or that automated sync would start.
    fn wanted_sync(
        &self,
        application: &Value,
        revision: &Value,
        resources: &[Resource],
    ) -> Result<Option<Value>> {
        if application.at("/operation/sync").is_object() {
            return Ok(Some(application["operation"].clone()));
        }
        let policy = application.at("/spec/syncPolicy");
        let automated = &policy["automated"];
        let prune = automated["prune"] == true;
        let needs_sync = |it: &&Resource| {
            it.state == State::OutOfSync || (prune && it.state == State::RequiresPruning)
        };
        if !automated.is_object()
            || automated["enabled"] == false
            || !resources.iter().any(|it| needs_sync(&it) && !it.is_tolerated())
        {
            return Ok(None);
        }
        let retry = Some(&policy["retry"])
            .filter(|it| it.is_object())
            .cloned()
            .unwrap_or(json!({"limit": 5}));
        let mut request =
            json!({"initiatedBy": {"automated": true}, "retry": retry, "sync": {"prune": prune}});
        record(&mut request["sync"], "revision", revision);
        let commits =
            source::each(revision).iter().map(|it| it.text("")).collect::<Vec<_>>().join(" ");
        let last = &self.ended;
        if recorded(&last["syncResult"], "revision") == revision
            && recorded(&last["syncResult"], "source") == source::of(application)
        {
            anyhow::ensure!(
                last["phase"] == "Succeeded",
                "Failed last sync attempt to [{commits}]: {}",
                last.text("/message")
            );
            let finished = last.text("/finishedAt").parse::<jiff::Timestamp>().unwrap_or_default();
            if automated["selfHeal"] != true || finished + IDLE > jiff::Timestamp::now() {
                return Ok(None);
            }
            let name = |it: &Resource| json!({"kind": it.target["kind"], "name": it.target.name()});
            request["sync"]["resources"] = resources.iter().filter(needs_sync).map(name).collect();
        }
        let wipes_out = resources.iter().all(|it| it.state == State::RequiresPruning)
            && automated["allowEmpty"] != true;
        anyhow::ensure!(
            !wipes_out,
            "Skipping sync attempt to [{commits}]: auto-sync will wipe out all resources"
        );
        Ok(Some(request))
    }

    fn say(&self, text: &str) {
        self.argo.console.say_once(format_args!("{}: {text}", self.name));
    }
}

fn headline(application: &Value) -> String {
    let [sync, health] =
        ["/status/sync/status", "/status/health/status"].map(|it| application.text(it));
    let revisions = source::each(recorded(application.at("/status/sync"), "revision"));
    let revision = revisions.last().map_or("", |it| it.text(""));
    format!("{}: {sync}, {health} {revision:.7}", application.name())
}
