//! Cluster API: its operator, its core, and its providers for Talos and for VMs.
//!
//! Each runs only while the operator's Deployment for it does. Machines are made, replaced and
//! deleted. Health checks, draining and `MachineSets` are not played.

pub(super) mod bootstrap;
mod clients;
pub(super) mod cluster;
pub(super) mod control_plane;
pub(super) mod harvester;
pub(super) mod kubevirt;
pub(super) mod operator;
mod pool;
pub(super) mod talosctl;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use clients::Clients;
use serde_json::{Value, json};

use super::Pod;
use crate::json::Lenient;
use crate::kubernetes::{Api, Refusal, View, path_in, path_of};

const CLUSTERS: &str = "/apis/cluster.x-k8s.io/v1beta2/clusters";
const MACHINES: &str = "/apis/cluster.x-k8s.io/v1beta2/machines";
const VMS: &str = "/apis/kubevirt.io/v1/virtualmachines";
const INSTANCES: &str = "/apis/kubevirt.io/v1/virtualmachineinstances";
/// No provider watches Harvester or a node, so each looks again while it waits for one.
const REQUEUE: Duration = Duration::from_millis(700);
const CLUSTER_NAME: &str = "cluster.x-k8s.io/cluster-name";
const CONTROL_PLANE: &str = "cluster.x-k8s.io/control-plane";

/// The API version that a provider's kind is served in.
fn api_version(kind: &str) -> &'static str {
    match kind {
        "TalosControlPlane" => "controlplane.cluster.x-k8s.io/v1alpha3",
        _ if kind.starts_with("Talos") => "bootstrap.cluster.x-k8s.io/v1alpha3",
        _ if kind.starts_with("Kubevirt") => "infrastructure.cluster.x-k8s.io/v1alpha1",
        _ if kind.starts_with("Harvester") => "infrastructure.cluster.x-k8s.io/v1beta1",
        _ => "cluster.x-k8s.io/v1beta2",
    }
}

fn collection(kind: &str) -> String {
    format!("/apis/{}/{}s", api_version(kind), kind.to_lowercase())
}

/// The object that the reference at `pointer` names, in its holder's namespace.
async fn follow(view: &View, holder: &Value, pointer: &str) -> Result<Option<Arc<Value>>> {
    let reference = holder.at(pointer);
    view.get(&collection(reference.text("/kind")), holder.namespace(), reference.text("/name"))
        .await
}

/// The objects of a collection that are labelled as a cluster's.
async fn members(view: &View, collection: &str, cluster: &Value) -> Result<Vec<Arc<Value>>> {
    let mut objects = view.list(collection).await?;
    objects.retain(|it| {
        it.namespace() == cluster.namespace() && it.label(CLUSTER_NAME) == cluster.name()
    });
    Ok(objects)
}

fn is_deleted(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}

fn has_infrastructure(object: &Value) -> bool {
    *object.at("/status/initialization/infrastructureProvisioned") == true
}

fn controller(owner: &Value) -> Value {
    json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner.name(),
        "uid": owner.at("/metadata/uid"),
        "controller": true,
    })
}

/// A condition that is true unless there is a `fault`.
fn condition(object: &Value, kind: &str, fault: Option<String>) -> Value {
    let (reason, holds) =
        (fault.as_ref().map_or(kind.to_owned(), |_| format!("Not{kind}")), fault.is_none());
    let mut condition = super::condition(object, kind, holds, &reason, &fault.unwrap_or_default());
    // These providers have Cluster API's older conditions: no generation, and no empty message.
    if ["Kubevirt", "Talos"].iter().any(|old| object.text("/kind").starts_with(old))
        && let Some(fields) = condition.as_object_mut()
    {
        fields.retain(|key, value| key != "observedGeneration" && *value != "");
    }
    condition
}

/// Merges into an object, unless it says as much already.
async fn amend(pod: &Pod, object: &Value, change: Value) -> Result<()> {
    let path = path_of(&collection(object.text("/kind")), object);
    pod.api.update(&path, object, &change).await.map(drop)
}

async fn report(pod: &Pod, object: &Value, status: Value) -> Result<()> {
    pod.set_status(&collection(object.text("/kind")), object, status).await
}

/// Keeps an object from vanishing until [`release`].
async fn hold(pod: &Pod, object: &Value) -> Result<()> {
    let group = object.text("/apiVersion").split('/').next().unwrap_or_default();
    let finalizer = format!("{}.{group}", object.text("/kind").to_lowercase());
    amend(pod, object, json!({"metadata": {"finalizers": [finalizer]}})).await
}

async fn release(pod: &Pod, object: &Value) -> Result<()> {
    unless_gone(amend(pod, object, json!({"metadata": {"finalizers": null}})).await)
}

async fn delete(pod: &Pod, object: &Value) -> Result<()> {
    let path = path_of(&collection(object.text("/kind")), object);
    if is_deleted(object) { Ok(()) } else { unless_gone(pod.api.delete(&path).await) }
}

fn unless_gone(outcome: Result<()>) -> Result<()> {
    outcome.or_else(|error| if Refusal::code_of(&error) == Some(404) { Ok(()) } else { Err(error) })
}

/// Creates an object in the namespace that it names, unless it is there.
async fn create(api: &Api, collection: &str, object: Value) -> Result<()> {
    api.create(path_in(collection, object.namespace(), "").trim_end_matches('/'), &object).await
}

fn secret(cluster: &Value, namespace: &str, name: &str, fields: &[(&str, &str)]) -> Value {
    let data: Value =
        fields.iter().map(|(key, text)| (*key, BASE64_STANDARD.encode(text))).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace, "labels": {CLUSTER_NAME: cluster.name()}},
        "type": "cluster.x-k8s.io/secret",
        "data": data,
    })
}
