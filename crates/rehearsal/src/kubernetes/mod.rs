//! What both clusters are made of: real servers, and played kubelets and workload controllers.

mod api;
mod cache;
pub(crate) mod definitions;
mod kinds;
pub(crate) mod kubelet;
mod loops;
mod pods;
pub(crate) mod servers;
pub(crate) mod workloads;

pub(crate) use api::{Api, Refusal};
pub(crate) use cache::{Cache, View};
pub(crate) use pods::{Cluster, DEFINITIONS, candidates, definition_sets};

pub(crate) const NODES: &str = "/api/v1/nodes";
pub(crate) const CLAIMS: &str = "/api/v1/persistentvolumeclaims";
pub(crate) const SECRETS: &str = "/api/v1/secrets";
pub(crate) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub(crate) const NAMESPACES: &str = "/api/v1/namespaces";

/// The path of an object, given that of its collection across all namespaces.
pub(crate) fn path_in(collection: &str, namespace: &str, name: &str) -> String {
    match collection.rsplit_once('/') {
        Some((group, plural)) if !namespace.is_empty() => {
            format!("{group}/namespaces/{namespace}/{plural}/{name}")
        }
        _ => format!("{collection}/{name}"),
    }
}

/// The path of an object that was read from `collection`.
pub(crate) fn path_of(collection: &str, object: &serde_json::Value) -> String {
    use crate::json::Lenient;
    path_in(collection, object.namespace(), object.name())
}
