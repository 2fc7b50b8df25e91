//! provider-helm 1.4: a Release applies what the real helm makes of a placeholder chart.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use url::Url;

use super::target::Targets;
use super::{readiness, report};
use crate::addons::Pod;
use crate::argocd::tools;
use crate::internet::charts;
use crate::json::Lenient;
use crate::kubernetes::{NAMESPACES, View};
use crate::net::services;

const RELEASES: &str = "/apis/helm.m.crossplane.io/v1beta1/releases";

#[derive(Default)]
struct State {
    /// A spec, and what helm made of it.
    rendered: Option<(Value, Result<Vec<Value>, String>)>,
    /// The workloads, once everything has been applied.
    workloads: Option<Vec<String>>,
}

pub(crate) async fn run(pod: Pod) -> Result<()> {
    let targets = Targets::default();
    pod.each(RELEASES, async |view: &View, release: &Value, state: &mut State| {
        // Helm does not look at a release again once it is deployed.
        let generation = release.at("/metadata/generation");
        let is_met = |it: &Value| it["status"] == "True" && it["observedGeneration"] == *generation;
        if release.items("/status/conditions").iter().filter(|it| is_met(it)).count() == 2 {
            return Ok(());
        }
        let outcome = async {
            let target = targets.connect(&pod, view, release).await?;
            deploy(&pod, &target, release, state).await.context("failed to install release")
        };
        let (outcome, mut release) = (outcome.await, release.clone());
        if outcome.is_err() && release.is("Ready") {
            // It is available only while it is as its spec says.
            release["status"]["conditions"] = json!([readiness(&release, Some(""))]);
        }
        report(&pod, RELEASES, &release, outcome).await
    })
    .await
}

async fn deploy(
    pod: &Pod,
    target: &View,
    release: &Value,
    state: &mut State,
) -> Result<(Value, Value)> {
    let (spec, api) = (release.at("/spec/forProvider"), &target.cache.api);
    let namespace = spec["namespace"].as_str().unwrap_or(release.namespace());
    let objects = match &state.rendered {
        Some((known, objects)) if known == spec => objects.clone(),
        _ => {
            let version = api.get("/version").await.context("Kubernetes cluster unreachable")?;
            let repository = Url::parse(spec.text("/chart/repository"))?;
            services::reach(repository.host_str().unwrap_or_default(), &pod.machine.ports.dns())
                .await?;
            let name =
                Some(release.annotation("crossplane.io/external-name")).filter(|it| !it.is_empty());
            let release = tools::Release {
                name: name.unwrap_or(release.name()).to_owned(),
                namespace: namespace.to_owned(),
                kubernetes: version.unwrap_or_default().text("/gitVersion").to_owned(),
            };
            let objects = render(pod, spec, &release).await.map_err(|it| format!("{it:#}"));
            *state = State { rendered: Some((spec.clone(), objects.clone())), workloads: None };
            objects
        }
    };
    if state.workloads.is_none() {
        if spec["skipCreateNamespace"] != true {
            let object =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            api.create(NAMESPACES, object).await?;
        }
        let mut workloads = Vec::new();
        for mut object in objects.map_err(anyhow::Error::msg)? {
            if object.namespace().is_empty() {
                object["metadata"]["namespace"] = namespace.into();
            }
            let path = target.kind_of(&object).await?.path_of(&object);
            api.apply(&path, &object, "helm", false).await?;
            workloads.extend((object["apiVersion"] == "apps/v1").then_some(path));
        }
        state.workloads = Some(workloads);
    }
    let mut is_deployed = true;
    for path in state.workloads.iter().flatten().filter(|_| spec["wait"] == true) {
        let live = target.at(path).await?.unwrap_or_default();
        is_deployed &= crate::argocd::is_healthy(&live);
    }
    let seen = json!({
        "state": if is_deployed { "deployed" } else { "pending-install" },
        "version": spec.text("/chart/version"),
    });
    Ok((json!({"atProvider": seen}), readiness(release, (!is_deployed).then_some(""))))
}

async fn render(pod: &Pod, spec: &Value, release: &tools::Release) -> Result<Vec<Value>> {
    let world = &pod.machine.world;
    let [repository, name, version] =
        ["repository", "name", "version"].map(|it| spec["chart"][it].text(""));
    let chart = charts::find(&world.supplies, repository, name, version)?;
    tools::helm(world, chart, release, &[spec["values"].to_string().into()]).await
}
