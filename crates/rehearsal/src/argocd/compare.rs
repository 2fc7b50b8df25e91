//! An Application's manifests beside what is live. The API server itself says whether they differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::destination::Connection;
use super::{health, only};
use crate::json::Lenient;

pub(super) const MANAGER: &str = "argocd-controller";
const RESPECT: &str = "RespectIgnoreDifferences=true";
const TRACKING: &str = "argocd.argoproj.io/tracking-id";

pub(super) struct Resource {
    /// The manifest or, for a resource that has left the repository, only its name.
    pub target: Value,
    /// `None` if the cluster does not serve its kind.
    pub path: Option<String>,
    pub live: Option<Arc<Value>>,
    pub state: State,
    pub health: Option<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Synced,
    OutOfSync,
    RequiresPruning,
    /// Made anew before each whole sync, and never compared.
    Hook,
}

/// By path: a manifest, the version of the live object, and whether applying one changed the other.
pub(super) type Verdicts = BTreeMap<String, (Value, Value, State)>;

/// Compares `manifests`, and what the Application's status lists beyond them.
pub(super) async fn compare(
    cluster: &Connection,
    application: &Value,
    manifests: &[Value],
    settings: &Value,
    verdicts: &mut Verdicts,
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
        if matches!(target["metadata"]["annotations"], Value::Null | Value::Object(_))
            && target["kind"] != "CustomResourceDefinition"
        {
            target["metadata"]["annotations"][TRACKING] = id.as_str().into();
        }
        let live = match &path {
            Some(path) => cluster.live(path).await?,
            None => None,
        };
        let rules = ignored(application, &target)?;
        let respects = application.texts("/spec/syncPolicy/syncOptions").any(|it| it == RESPECT);
        if let Some(live) = live.as_ref().filter(|_| respects) {
            // Upstream also copies an ignored field that the manifest lacks, which changes nothing.
            for pointer in &rules {
                if let (Some(own), Some(kept)) =
                    (target.pointer_mut(pointer), live.pointer(pointer))
                {
                    *own = kept.clone();
                }
            }
        }
        let state = match (&path, &live) {
            (_, Some(live)) if !is_wanted && live.annotation(TRACKING) == id => {
                State::RequiresPruning
            }
            _ if !is_wanted => continue,
            _ if is_hook(&target)? => State::Hook,
            (Some(path), Some(live)) => {
                let version = live.at("/metadata/resourceVersion");
                match verdicts.get(path) {
                    Some((was, at, State::Synced)) if *was == target && at == version => {
                        State::Synced
                    }
                    _ => {
                        let state = difference(cluster, path, &target, live, &rules).await;
                        verdicts.insert(path.clone(), (target.clone(), version.clone(), state));
                        state
                    }
                }
            }
            _ => State::OutOfSync,
        };
        let health = match &live {
            Some(live) => health::of(live, settings)?,
            None => Some(json!({"status": "Missing"})),
        };
        resources.push(Resource { target, path, live, state, health });
    }
    Ok(resources)
}

/// Only the hooks that Argo CD's own chart has are played.
fn is_hook(object: &Value) -> Result<bool> {
    let hooks = object.annotation("helm.sh/hook");
    ensure!(
        object.annotation("argocd.argoproj.io/hook").is_empty()
            && hooks.split(',').all(|it| ["", "pre-install", "pre-upgrade"].contains(&it.trim())),
        "the hook {} is not played",
        object.name()
    );
    Ok(!hooks.is_empty())
}

/// The JSON pointers of `ignoreDifferences` for one object.
fn ignored<'a>(application: &'a Value, target: &Value) -> Result<Vec<&'a str>> {
    let is_for_it = |rule: &&Value| {
        rule.text("/group") == group(target)
            && rule["kind"] == target["kind"]
            && ["", target.name()].contains(&rule.text("/name"))
    };
    let rules: Vec<_> =
        application.items("/spec/ignoreDifferences").iter().filter(is_for_it).collect();
    rules.iter().try_for_each(|rule| only(rule, &["group", "kind", "name", "jsonPointers"]))?;
    Ok(rules
        .into_iter()
        .flat_map(|rule| rule.items("/jsonPointers"))
        .map(|it| it.text(""))
        .collect())
}

async fn difference(
    cluster: &Connection,
    path: &str,
    target: &Value,
    live: &Value,
    rules: &[&str],
) -> State {
    // If it cannot be applied, the sync will say why.
    let predicted = cluster.api.apply(path, target, MANAGER, true).await;
    let is_same = predicted.is_ok_and(|it| essence(it, rules) == essence(live.clone(), rules));
    if is_same { State::Synced } else { State::OutOfSync }
}

/// An object without what changes by itself, or is to be ignored.
fn essence(mut object: Value, rules: &[&str]) -> Value {
    let volatile = [
        "/status",
        "/operation",
        "/metadata/managedFields",
        "/metadata/resourceVersion",
        "/metadata/generation",
        "/metadata/annotations/argocd.argoproj.io~1refresh",
    ];
    for pointer in rules.iter().chain(&volatile) {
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
pub(super) fn overall_health(application: &Value, resources: &[Resource]) -> &'static str {
    let lasting = || resources.iter().filter(|resource| resource.state != State::Hook);
    let live = || lasting().filter(|resource| resource.live.is_some());
    if lasting().next().is_some() && live().next().is_none() {
        return "Missing";
    }
    let counts = |resource: &&Resource| {
        let is_left_out = resource.live.as_ref().is_some_and(|live| {
            live.at("/metadata/uid") == application.at("/metadata/uid")
                || live.annotation("argocd.argoproj.io/ignore-healthcheck") == "true"
        });
        !is_left_out
            && (resource.target["kind"] != "Application"
                || !["Missing", "Unknown"].contains(&resource.health()))
    };
    health::worst(live().filter(counts).map(Resource::health))
}

impl Resource {
    /// Empty for a kind without a check.
    pub(super) fn health(&self) -> &str {
        self.health.as_ref().map_or("", |health| health.text("/status"))
    }

    /// Hooks go before every wave.
    pub(super) fn wave(&self) -> i64 {
        if self.state == State::Hook {
            return i64::MIN;
        }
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
        annotated(&self.target) || self.live.as_deref().is_some_and(annotated)
    }

    /// Whether it has left the repository without making its Application out of sync.
    pub(super) fn is_tolerated(&self) -> bool {
        let options =
            self.live.iter().map(|it| it.annotation("argocd.argoproj.io/compare-options"));
        self.state == State::RequiresPruning
            && options.flat_map(|it| it.split(',')).any(|it| it.trim() == "IgnoreExtraneous")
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
