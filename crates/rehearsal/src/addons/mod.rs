//! Played programs that run in pods. Each runs for as long as a workload with its image is ready.

mod backend;
mod capi;
mod cert_manager;
pub(crate) mod cilium;
mod crossplane;
mod gateway;
mod nginx;
mod openbao;
mod pod;
mod small;
mod tinkerbell;

use std::future;
use std::sync::Arc;

use anyhow::Result;
use futures::future::{LocalBoxFuture, join_all, try_join_all};
pub(crate) use pod::{Pod, condition};
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::kubernetes::workloads::{self, DAEMON_SETS, DEPLOYMENTS, JOBS, STATEFUL_SETS};
use crate::kubernetes::{Api, CRDS, Cache, DEFINITIONS, View, definition_sets};
use crate::machine::Machine;
use crate::record::Console;

pub(crate) struct Addon {
    /// That of its console.
    name: &'static str,
    /// The start of its image's name.
    image: &'static str,
    /// When it ends it is started again, unless it is a Job's and has succeeded.
    run: fn(Pod) -> LocalBoxFuture<'static, Result<()>>,
}

#[rustfmt::skip]
static ALL: &[Addon] = &[
    Addon { name: "crossplane", image: "placeholder.invalid/crossplane", run: |pod| Box::pin(crossplane::run(pod)) },
    Addon { name: "provider-helm", image: "xpkg.crossplane.io/crossplane-contrib/provider-helm:", run: |pod| Box::pin(crossplane::release::run(pod)) },
    Addon { name: "provider-kubernetes", image: "xpkg.crossplane.io/crossplane-contrib/provider-kubernetes:", run: |pod| Box::pin(crossplane::object::run(pod)) },
    Addon { name: "cluster-api-operator", image: "placeholder.invalid/cluster-api-operator", run: |pod| Box::pin(capi::operator::run(pod)) },
    Addon { name: "cluster-api", image: "placeholder.invalid/capi-controller-manager", run: |pod| Box::pin(capi::cluster::run(pod)) },
    Addon { name: "cabpt", image: "placeholder.invalid/cabpt-", run: |pod| Box::pin(capi::bootstrap::run(pod)) },
    Addon { name: "cacppt", image: "placeholder.invalid/cacppt-", run: |pod| Box::pin(capi::control_plane::run(pod)) },
    Addon { name: "capk", image: "placeholder.invalid/capk-", run: |pod| Box::pin(capi::kubevirt::run(pod)) },
    Addon { name: "caphv", image: "placeholder.invalid/caphv-", run: |pod| Box::pin(capi::harvester::run(pod)) },
    Addon { name: "talosctl", image: "ghcr.io/siderolabs/talosctl:", run: |pod| Box::pin(capi::talosctl::job(pod)) },
    Addon { name: "argocd-server", image: "placeholder.invalid/argocd-server", run: |pod| Box::pin(small::argocd_server(pod)) },
    Addon { name: "cert-manager", image: "placeholder.invalid/cert-manager", run: |pod| Box::pin(cert_manager::run(pod)) },
    Addon { name: "cilium", image: "placeholder.invalid/cilium-operator", run: |pod| Box::pin(cilium::operator(pod)) },
    Addon { name: "cloudnative-pg", image: "placeholder.invalid/cloudnative-pg", run: |pod| Box::pin(small::postgres(pod)) },
    Addon { name: "grafana", image: "placeholder.invalid/grafana", run: |pod| Box::pin(small::grafana(pod)) },
    Addon { name: "istio", image: "placeholder.invalid/istiod", run: |pod| Box::pin(gateway::run(pod)) },
    Addon { name: "kubectl", image: "registry.k8s.io/kubectl:", run: |pod| Box::pin(small::kubectl(pod)) },
    Addon { name: "nginx", image: "docker.io/library/nginx:", run: |pod| Box::pin(nginx::run(pod)) },
    Addon { name: "openbao", image: "placeholder.invalid/openbao", run: |pod| Box::pin(openbao::run(pod)) },
    Addon { name: "sign-in", image: "docker.io/alpine/k8s:", run: |pod| Box::pin(small::sign_in(pod)) },
    Addon { name: "tinkerbell", image: "ghcr.io/tinkerbell/tinkerbell:", run: |pod| Box::pin(tinkerbell::run(pod)) },
    Addon { name: "zitadel", image: "placeholder.invalid/zitadel", run: |pod| Box::pin(small::zitadel(pod)) },
];

/// Runs for ever, on the machine whose network the pods use.
pub(crate) async fn run(api: &Api, machine: &Arc<Machine>, console: &Console) {
    let cache = Cache::new(api.clone());
    let supervise = async |collection| {
        let run_one =
            async |workload| supervise(&cache, machine, console, collection, workload).await;
        cache.for_each(collection, run_one).await;
    };
    join_all([DEPLOYMENTS, STATEFUL_SETS, DAEMON_SETS, JOBS].map(supervise)).await;
}

/// The stand-in for a workload's program.
pub(crate) fn plays(workload: &Value) -> Option<&'static Addon> {
    let containers = workload.items("/spec/template/spec/containers");
    ALL.iter().find(|addon| containers.iter().any(|it| it.text("/image").starts_with(addon.image)))
}

/// A Deployment with the image `placeholder.invalid/NAME`, which brings these sets of CRDs.
pub(crate) fn placeholder(namespace: &str, name: &str, sets: &str) -> Value {
    let labels = json!({"app.kubernetes.io/name": name});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": {DEFINITIONS: sets}},
                "spec": {"containers": [{"name": "main", "image": format!("placeholder.invalid/{name}")}]},
            },
        },
    })
}

/// Installs one workload's CRDs, and runs its program whenever it has a pod.
async fn supervise(
    cache: &Cache,
    machine: &Arc<Machine>,
    console: &Console,
    collection: &str,
    first: Arc<Value>,
) {
    let read = async |view: &View| {
        anyhow::Ok(view.get(collection, first.namespace(), first.name()).await?.unwrap_or_default())
    };
    let sets = async |view: &View| {
        Ok(Some(definition_sets(&*read(view).await?).map(String::from).collect::<Vec<_>>()))
    };
    let define = cache.run_with(console, sets, async |sets| {
        for set in sets {
            install_definitions(&cache.api, machine, &set).await?;
        }
        future::pending().await
    });
    let Some(addon) = plays(&first) else { return define.await };

    let console = machine.world.record.console(addon.name);
    let template = async |view: &View| {
        let workload = read(view).await?;
        Ok(has_pod(&workload).then(|| workload.at("/spec/template").clone()))
    };
    let live = cache.run_with(&console, template, async |_| {
        let workload = read(&cache.view()).await?;
        let (api, cache, machine) = (cache.api.clone(), cache.clone(), machine.clone());
        let pod = Pod { api, cache, machine, console: console.clone(), workload };
        (addon.run)(pod.clone()).await?;
        if collection == JOBS { workloads::complete(&pod.api, &pod.workload).await } else { Ok(()) }
    });
    tokio::join!(define, live);
}

fn has_pod(workload: &Value) -> bool {
    let counts = ["/status/readyReplicas", "/status/numberReady", "/status/active"];
    counts.iter().any(|count| workload.at(count).as_u64() > Some(0))
}

pub(crate) async fn install_definitions(api: &Api, machine: &Machine, set: &str) -> Result<()> {
    let definitions = machine.world.supplies.definitions.named(set);
    try_join_all(definitions.map(|definition| api.create(CRDS, definition))).await.map(drop)
}
