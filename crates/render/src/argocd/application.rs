//! An Application, alone or as the template of an ApplicationSet.

use seedbed_model::Git;
use serde_json::{Value, json};

use super::{API_VERSION, NAMESPACE, PLATFORM, Wave};
use crate::charts;
use crate::manifest::Manifest;

/// It has no finalizer and prunes nothing, so no change to git deletes what it made.
pub(super) struct Application {
    name: String,
    spec: Value,
}

impl Application {
    /// Plain manifests from the lab's repository.
    pub(super) fn folder(git: &Git, name: &str, path: &str, directory: &Value) -> Self {
        let mut source = source(git, "path", path);
        source["directory"] = directory.clone();
        Self::new(name, "source", &source)
    }

    /// A chart on the platform. What a new version of it drops is pruned.
    pub(super) fn chart(git: &Git, name: &str, chart: &charts::Source) -> Self {
        let values = format!("$lab/infrastructure/charts/{name}.yaml");
        let chart_source = json!({
            "repoURL": chart.repository,
            "chart": chart.name,
            "targetRevision": chart.version,
            "helm": { "releaseName": name, "valueFiles": [values] },
        });
        let application = Self::joining(name, &[chart_source, source(git, "ref", "lab")]);
        application.on(PLATFORM, chart.namespace).pruning().option("CreateNamespace=true")
    }

    pub(super) fn joining(name: &str, sources: &[Value]) -> Self {
        Self::new(name, "sources", &json!(sources))
    }

    fn new(name: &str, key: &str, source: &Value) -> Self {
        let spec = json!({
            "project": null,
            key: source,
            "destination": null,
            "syncPolicy": {
                "automated": { "selfHeal": true },
                // `Delete=false` holds even when somebody asks the web interface for a cascade.
                "syncOptions": ["ServerSideApply=true", "Delete=false"],
                // By default it gives up on a commit after five tries.
                "retry": { "limit": -1, "refresh": true, "backoff": { "maxDuration": "1m" } },
            },
        });
        Self { name: name.to_owned(), spec }
    }

    /// Sends it to a cluster, in the project of the same name.
    pub(super) fn on(mut self, cluster: &str, namespace: &str) -> Self {
        self.spec["destination"] = json!({ "name": cluster, "namespace": namespace });
        self.project(cluster)
    }

    pub(super) fn project(mut self, project: &str) -> Self {
        self.spec["project"] = project.into();
        self
    }

    /// Only for an Application that holds no VM, volume or cluster.
    pub(super) fn pruning(mut self) -> Self {
        self.spec["syncPolicy"]["automated"]["prune"] = true.into();
        self
    }

    pub(super) fn option(mut self, option: &str) -> Self {
        if let Some(options) = self.spec["syncPolicy"]["syncOptions"].as_array_mut() {
            options.push(option.into());
        }
        self
    }

    pub(super) fn ignoring(mut self, differences: Vec<Value>) -> Self {
        self.spec["ignoreDifferences"] = differences.into();
        self
    }

    /// The root's later waves wait until it is synced and healthy.
    pub(super) fn manifest(self, wave: Wave) -> Manifest {
        let manifest = Manifest::new(API_VERSION, "Application", &self.name);
        manifest.namespace(NAMESPACE).wave(wave as i8).spec(self.spec)
    }

    /// Nothing waits for it. Argo CD itself only leaves it out of the root's health; it is
    /// `health/application.lua` that lets the waves go on.
    pub(super) fn unawaited(self, wave: Wave) -> Manifest {
        self.manifest(wave).annotation("argocd.argoproj.io/ignore-healthcheck", "true")
    }

    /// An ApplicationSet with one of these for each thing that the generator finds.
    pub(super) fn for_each(self, name: &str, generator: &Value) -> Manifest {
        Manifest::new(API_VERSION, "ApplicationSet", name).namespace(NAMESPACE).spec(json!({
            "goTemplate": true,
            "goTemplateOptions": ["missingkey=error"],
            "generators": [generator],
            // Otherwise each gets a finalizer, and losing a folder deletes all that it made.
            "syncPolicy": { "preserveResourcesOnDeletion": true },
            "template": { "metadata": { "name": self.name }, "spec": self.spec },
        }))
    }
}

/// A source in the lab's repository, with a `path` or a `ref`.
pub(super) fn source(git: &Git, key: &str, value: &str) -> Value {
    json!({ "repoURL": git.url.as_str(), "targetRevision": git.branch.as_str(), key: value })
}
