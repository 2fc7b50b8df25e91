//! Kubernetes objects, and the annotations by which Argo CD orders and protects them.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Map, Value, json};

/// One Kubernetes object.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata,
    #[serde(flatten)]
    body: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    owner_references: Vec<Value>,
}

impl Manifest {
    pub(crate) fn new(api_version: &'static str, kind: &'static str, name: &str) -> Self {
        let metadata = Metadata { name: name.to_owned(), ..Metadata::default() };
        Self { api_version, kind, metadata, body: Map::new() }
    }

    pub(crate) fn namespace(mut self, namespace: &str) -> Self {
        self.metadata.namespace = Some(namespace.to_owned());
        self
    }

    pub(crate) fn label(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.metadata.labels.insert(key, value.into());
        self
    }

    pub(crate) fn annotation(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.metadata.annotations.insert(key, value.into());
        self
    }

    /// Sets a top-level field other than `spec`, such as a Secret's `stringData`.
    pub(crate) fn field(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.body.insert(key.to_owned(), tidy(value.into()));
        self
    }

    pub(crate) fn spec(self, spec: Value) -> Self {
        self.field("spec", spec)
    }

    /// Within one Application, each wave waits until the one before is healthy.
    pub(crate) fn wave(self, wave: i8) -> Self {
        self.annotation("argocd.argoproj.io/sync-wave", wave.to_string())
    }

    /// Keeps the object when its file or its Application goes away.
    pub(crate) fn protected(self) -> Self {
        self.sync_option("Prune=false,Delete=false")
            // Otherwise what was kept would leave its Application out of sync for ever.
            .annotation("argocd.argoproj.io/compare-options", "IgnoreExtraneous")
    }

    /// For a kind that an earlier wave installs, and that so cannot be tried before the sync starts.
    pub(crate) fn of_later_kind(self) -> Self {
        self.sync_option("SkipDryRunOnMissingResource=true")
    }

    /// Adds to the object's sync options, such as `Replace=true`.
    pub(crate) fn sync_option(mut self, option: &str) -> Self {
        let options =
            self.metadata.annotations.entry("argocd.argoproj.io/sync-options").or_default();
        if !options.is_empty() {
            options.push(',');
        }
        options.push_str(option);
        self
    }

    /// Names the live object that this one belongs to.
    pub(crate) fn owner(mut self, api_version: &str, kind: &str, name: &str, uid: &str) -> Self {
        let owner = json!({ "apiVersion": api_version, "kind": kind, "name": name, "uid": uid });
        self.metadata.owner_references.push(owner);
        self
    }
}

/// Drops nulls and empty lists, so that an optional field is written as a plain `Option` or `Vec`.
pub(crate) fn tidy(value: Value) -> Value {
    let says_something =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty());
    match value {
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(key, value)| (key, tidy(value)));
            fields.filter(|(_, value)| says_something(value)).collect()
        }
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(tidy).collect(),
        other => other,
    }
}
