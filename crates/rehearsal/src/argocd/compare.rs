//! An Application's manifests beside what is live. The API server itself says whether they differ.

use anyhow::Result;
use serde_json::{Value, json};

use super::destination::Connection;
use super::health;
use crate::json::Lenient;

pub(super) const MANAGER: &str = "argocd-controller";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";

pub(super) struct Resource {
    /// The manifest or, for a resource that has left the repository, only its name.
    pub target: Value,
    /// `None` if the cluster does not serve its kind.
    pub path: Option<String>,
    pub live: Option<Value>,
    pub state: State,
    pub health: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Synced,
    OutOfSync,
    RequiresPruning,
}

/// Compares `manifests`, and what the Application's status lists beyond them.
pub(super) async fn compare(
    cluster: &mut Connection,
    application: &Value,
    manifests: &[Value],
    settings: &Value,
) -> Result<Vec<Resource>> {
    let former = application.items("/status/resources").iter().map(|it| {
        let version = [it.text("/group"), it.text("/version")].join("/");
        let metadata = json!({"name": it["name"], "namespace": it.text("/namespace")});
        json!({"apiVersion": version.trim_start_matches('/'), "kind": it["kind"], "metadata": metadata})
    });
    let candidates: Vec<_> = manifests.iter().cloned().chain(former).collect();
    let namespace = application.text("/spec/destination/namespace");
    let mut resources: Vec<Resource> = Vec::new();
    for (place, mut target) in candidates.into_iter().enumerate() {
        let path = cluster.place(&mut target, namespace).await?;
        let home = Some(target.namespace()).filter(|it| !it.is_empty()).unwrap_or(namespace);
        let id = format!(
            "{}:{}/{}:{home}/{}",
            application.name(),
            group(&target),
            target.text("/kind"),
            target.name()
        );
        let is_wanted = place < manifests.len();
        if !is_wanted && resources.iter().any(|known| known.path == path) {
            continue;
        }
        if matches!(target["metadata"]["annotations"], Value::Null | Value::Object(_)) {
            target["metadata"]["annotations"][TRACKING] = id.as_str().into();
        }
        let live = match &path {
            Some(path) => cluster.api.get(path).await?,
            None => None,
        };
        let state = match (&path, &live) {
            (_, Some(live)) if !is_wanted && live.annotation(TRACKING) == id => {
                State::RequiresPruning
            }
            _ if !is_wanted => continue,
            (Some(path), Some(live)) => {
                // If it cannot be applied, the sync will say why.
                let predicted = cluster.api.apply(path, &target, MANAGER, true).await;
                let is_same = predicted
                    .is_ok_and(|it| essence(it, application) == essence(live.clone(), application));
                if is_same { State::Synced } else { State::OutOfSync }
            }
            _ => State::OutOfSync,
        };
        let health = match &live {
            Some(live) if live.at("/metadata/uid") == application.at("/metadata/uid") => None,
            Some(live) => health::of(live, settings),
            None => Some(json!({"status": "Missing"})),
        };
        resources.push(Resource { target, path, live, state, health });
    }
    Ok(resources)
}

/// An object without what changes by itself, or is to be ignored.
fn essence(mut object: Value, application: &Value) -> Value {
    let is_for_it =
        |rule: &&Value| rule.text("/group") == group(&object) && rule["kind"] == object["kind"];
    let rules: Vec<_> =
        application.items("/spec/ignoreDifferences").iter().filter(is_for_it).collect();
    let volatile = [
        "/status",
        "/operation",
        "/metadata/managedFields",
        "/metadata/resourceVersion",
        "/metadata/generation",
        "/metadata/annotations/argocd.argoproj.io~1refresh",
    ];
    for pointer in rules.iter().flat_map(|rule| rule.texts("/jsonPointers")).chain(volatile) {
        if let Some((parent, key)) = pointer.rsplit_once('/')
            && let Some(Value::Object(parent)) = object.pointer_mut(parent)
        {
            parent.remove(&key.replace("~1", "/"));
        }
    }
    object
}

pub(super) fn group(object: &Value) -> &str {
    object.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
}

/// An Application is as healthy as the worst of what is live, and missing if nothing is.
pub(super) fn overall_health(resources: &[Resource]) -> &'static str {
    let live = || resources.iter().filter(|resource| resource.live.is_some());
    if !resources.is_empty() && live().next().is_none() {
        return "Missing";
    }
    let counts = |resource: &&Resource| {
        resource.target["kind"] != "Application"
            || !["Missing", "Unknown"].contains(&resource.health())
    };
    health::worst(live().filter(counts).map(Resource::health))
}

impl Resource {
    /// Empty for a kind without a check.
    pub(super) fn health(&self) -> &str {
        self.health.as_ref().map_or("", |health| health.text("/status"))
    }

    pub(super) fn wave(&self) -> i64 {
        self.target.annotation("argocd.argoproj.io/sync-wave").parse().unwrap_or(0)
    }

    /// Whether it has a sync option such as `Prune=false`.
    pub(super) fn has_option(&self, option: &str) -> bool {
        let annotated = |object: &Value| {
            object
                .annotation("argocd.argoproj.io/sync-options")
                .split(',')
                .any(|it| it.trim() == option)
        };
        annotated(&self.target) || self.live.as_ref().is_some_and(annotated)
    }

    /// The fields by which a status names it.
    pub(super) fn reference(&self) -> Value {
        let target = &self.target;
        let version = target.text("/apiVersion").rsplit('/').next();
        json!({"group": group(target), "version": version, "kind": target["kind"], "namespace": target.namespace(), "name": target.name()})
    }

    /// Its entry in `status.resources`.
    pub(super) fn entry(&self, shows_health: bool) -> Value {
        let mut entry = self.reference();
        entry["status"] = if self.state == State::Synced { "Synced" } else { "OutOfSync" }.into();
        entry["requiresPruning"] = (self.state == State::RequiresPruning).then_some(true).into();
        entry["syncWave"] = Some(self.wave()).filter(|wave| *wave != 0).into();
        entry["health"] = self.health.clone().filter(|_| shows_health).into();
        if let Some(fields) = entry.as_object_mut() {
            fields.retain(|_, value| !value.is_null() && *value != "");
        }
        entry
    }
}
