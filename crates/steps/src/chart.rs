//! Installs the two charts that Argo CD cannot: the network that it needs, and itself.
//!
//! Once a chart has its Application, changes reach it through git. It is applied from here again
//! only if its workloads are down, since Argo CD may then be unable to mend them.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use seedbed_drivers::Program;
use seedbed_drivers::helm::{self, Template};
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Platform;
use seedbed_plan::{Chart, Cluster};
use seedbed_render::charts::{self, Release};
use serde_json::{Value, json};

use crate::apply::{applied, apply_all};
use crate::{Site, argocd, health};

const DEADLINE: Duration = Duration::from_mins(15);
pub(crate) const WORKLOADS: [(&str, &str); 3] =
    [("DaemonSet", "daemonsets"), ("Deployment", "deployments"), ("StatefulSet", "statefulsets")];

pub(crate) struct Install<'a> {
    site: &'a Site,
    platform: &'a Platform,
    release: Release,
}

impl<'a> Install<'a> {
    pub(crate) fn new(site: &'a Site, platform: &'a Platform, chart: Chart) -> Self {
        let release = match chart {
            Chart::Cilium => charts::cilium(&site.lab),
            Chart::ArgoCd => charts::argocd(&site.lab),
        };
        Self { site, platform, release }
    }

    async fn connect(&self) -> Result<Kubernetes> {
        Ok(self.site.reach(Cluster::Platform).await?.on_behalf_of(argocd::FIELD_MANAGER))
    }

    async fn objects(&self) -> Result<Vec<Value>> {
        let Release { name, namespace, archive, values } = &self.release;
        let template = Template {
            release: name,
            namespace,
            chart: &self.site.downloads().path(archive),
            values: &self.site.folder.root().join(values),
            kubernetes: &self.platform.kubernetes.to_string(),
        };
        let mut objects =
            helm::template(&self.site.program(Program::Helm).await?, &template).await?;
        objects.insert(
            0,
            json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }),
        );
        Ok(objects)
    }

    /// Each kind of workload that the chart has, with their names.
    fn workloads<'o>(
        &self,
        objects: &'o [Value],
    ) -> impl Iterator<Item = (Collection<'static>, Vec<&'o str>)> {
        let kinds = WORKLOADS.into_iter().map(|(kind, plural)| {
            let names: Vec<_> =
                objects.iter().filter(|object| object["kind"] == kind).map(name).collect();
            (
                Collection {
                    api_version: "apps/v1",
                    plural,
                    namespace: Some(self.release.namespace),
                },
                names,
            )
        });
        kinds.filter(|(_, names)| !names.is_empty())
    }
}

#[async_trait(?Send)]
impl Step for Install<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let cluster = self.connect().await?;
        // Before Argo CD is installed, there is no such kind to list.
        let applications = cluster.list(argocd::APPLICATIONS).await.unwrap_or_default();
        if health::find(&applications, self.release.name).is_some() {
            return Ok(available(&cluster, &self.release).await.map(drop).into());
        }
        let objects = self.objects().await?;
        let lasting = objects.iter().filter(|object| !helm::is_hook(object));
        if let seen @ Seen::NotYet(_) = applied(&cluster, lasting, self.release.namespace).await {
            return Ok(seen);
        }
        for (collection, names) in self.workloads(&objects) {
            if let seen @ Seen::NotYet(_) =
                health::each(&cluster.list(collection).await?, names, health::workload)
            {
                return Ok(seen);
            }
        }
        Ok(Seen::Holds(()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (cluster, objects) = (self.connect().await?, self.objects().await?);
        apply_all(&cluster, &objects, self.release.namespace, progress).await?;
        for (collection, names) in self.workloads(&objects) {
            let available =
                |live: &[Value]| Ok(health::each(live, names.iter().copied(), health::workload));
            let awaits = format!("the {} of {}", collection.plural, self.release.name);
            health::watch(progress, &awaits, DEADLINE, (&cluster, collection), available).await?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        format!(
            "see `kubectl -n {} get pods` with `seedbed kubeconfig platform`; the nodes must be able to pull images",
            self.release.namespace
        )
    }
}

/// Gives the count of a release's workloads, if it has some and all are available.
pub(crate) async fn available(cluster: &Kubernetes, release: &Release) -> Result<String> {
    let (mut live, namespace) = (Vec::new(), Some(release.namespace));
    for (_, plural) in WORKLOADS {
        live.extend(cluster.list(Collection { api_version: "apps/v1", plural, namespace }).await?);
    }
    live.retain(|workload| name(workload).starts_with(release.name));
    anyhow::ensure!(!live.is_empty(), "it is not installed");
    let seen = health::each(&live, live.iter().map(name), health::workload);
    crate::status::found(seen, format!("{} workloads available", live.len()))
}
