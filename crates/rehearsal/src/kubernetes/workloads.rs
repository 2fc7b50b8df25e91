//! The status of Nodes and workloads, as the controller manager would write it. No pod is made.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::pods::{Cluster, Networking, candidates, starts};
use super::{Api, CLAIMS, Cache, NODES, View, kubelet, path_of};
use crate::json::Lenient;
use crate::record::Console;
use crate::{addons, pki};

pub(crate) const DEPLOYMENTS: &str = "/apis/apps/v1/deployments";
pub(crate) const STATEFUL_SETS: &str = "/apis/apps/v1/statefulsets";
pub(crate) const DAEMON_SETS: &str = "/apis/apps/v1/daemonsets";
pub(crate) const JOBS: &str = "/apis/batch/v1/jobs";
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// Runs for ever.
pub(crate) async fn control(api: &Api, cluster: impl Fn() -> Cluster, console: &Console) {
    let pass = async |view: &View| {
        // Nothing tells us when a kubelet stops.
        view.again_in(Duration::from_secs(2));
        reconcile(api, view, cluster(), console).await
    };
    Cache::new(api.clone()).control(console, pass).await;
}

struct Pass<'a> {
    api: &'a Api,
    view: &'a View,
    console: &'a Console,
    cluster: Cluster,
    network: Networking,
    /// Those whose kubelet answers.
    nodes: Vec<Value>,
}

async fn reconcile(api: &Api, view: &View, cluster: Cluster, console: &Console) -> Result<()> {
    let nodes: Vec<_> = view.list(NODES).await?.iter().map(|node| Value::clone(node)).collect();
    let answers = join_all(nodes.iter().map(kubelet_answers)).await;
    let mut pass = Pass {
        api,
        view,
        console,
        cluster,
        network: Networking { pods: cluster.has_cni, services: cluster.has_kube_proxy },
        nodes: nodes
            .iter()
            .zip(&answers)
            .filter(|(_, answers)| **answers)
            .map(|(node, _)| node.clone())
            .collect(),
    };
    for set in view.list(DAEMON_SETS).await? {
        let wanted = candidates(set.at("/spec/template/spec"), &nodes).len() as u64;
        let ready = pass.running(&set, wanted, true).await;
        if ready > 0 && set.label("k8s-app") == "cilium" {
            let config = view.get("/api/v1/configmaps", set.namespace(), "cilium-config").await?;
            pass.network.pods = true;
            pass.network.services |=
                config.unwrap_or_default().text("/data/kube-proxy-replacement") == "true";
        }
        let status = json!({
            "desiredNumberScheduled": wanted, "currentNumberScheduled": wanted, "updatedNumberScheduled": wanted,
            "numberReady": ready, "numberAvailable": ready, "numberUnavailable": wanted - ready,
        });
        pass.report(DAEMON_SETS, &set, status).await?;
    }
    // No pod holds a claim.
    for claim in view.list(CLAIMS).await? {
        if !claim.at("/metadata/deletionTimestamp").is_null() {
            let release = json!({"metadata": {"finalizers": null}});
            api.update(&path_of(CLAIMS, &claim), &claim, &release).await?;
        }
    }
    let mut has_changed = false;
    for (node, answers) in nodes.iter().zip(answers) {
        has_changed |= pass.node(node, answers).await?;
    }
    if has_changed {
        // The change brings another pass, which sees the new taints.
        return Ok(());
    }
    for job in view.list(JOBS).await? {
        pass.job(&job).await?;
    }
    for collection in [DEPLOYMENTS, STATEFUL_SETS] {
        for workload in view.list(collection).await? {
            pass.replicated(collection, &workload).await?;
        }
    }
    Ok(())
}

/// Writes the status of a Job whose pod has succeeded.
pub(crate) async fn complete(api: &Api, job: &Value) -> Result<()> {
    let now = job.at("/metadata/creationTimestamp");
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|kind| json!({"type": kind, "status": "True"}));
    let status = json!({"active": 0, "succeeded": 1, "startTime": now, "completionTime": now, "conditions": conditions});
    let path = format!("{}/status", path_of(JOBS, job));
    api.update(&path, job, &json!({"status": status})).await.map(drop)
}

async fn kubelet_answers(node: &Value) -> bool {
    let connecting = TcpStream::connect((node.text("/status/addresses/0/address"), kubelet::PORT));
    matches!(timeout(Duration::from_secs(2), connecting).await, Ok(Ok(_)))
}

impl Pass<'_> {
    /// Returns whether the node's readiness has changed.
    async fn node(&self, node: &Value, answers: bool) -> Result<bool> {
        let (status, reason, message) = match (answers, self.network.pods) {
            (false, _) => ("Unknown", "NodeStatusUnknown", "Kubelet stopped posting node status."),
            (true, false) => (
                "False",
                "KubeletNotReady",
                "container runtime network not ready: cni plugin not initialized",
            ),
            (true, true) => ("True", "KubeletReady", "kubelet is posting ready status"),
        };
        let mut taints: Vec<_> = node
            .items("/spec/taints")
            .iter()
            .filter(|it| it["key"] != NOT_READY)
            .cloned()
            .collect();
        taints
            .extend((status != "True").then(|| json!({"key": NOT_READY, "effect": "NoSchedule"})));
        let path = path_of(NODES, node);
        if taints.len() != node.items("/spec/taints").len() {
            self.api.update(&path, &Value::Null, &json!({"spec": {"taints": taints}})).await?;
        }
        let ready =
            json!({"type": "Ready", "status": status, "reason": reason, "message": message});
        let change = json!({"status": {"conditions": [ready]}});
        let has_changed = self.api.update(&format!("{path}/status"), node, &change).await?;
        if has_changed {
            self.console.say(format_args!("node {}: {message}", node.name()));
        }
        Ok(has_changed)
    }

    async fn replicated(&self, collection: &str, workload: &Value) -> Result<()> {
        let wanted = workload.at("/spec/replicas").as_u64().unwrap_or(1);
        let apart = "/spec/template/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";
        let ready = self.running(workload, wanted, !workload.items(apart).is_empty()).await;
        let mut status = json!({
            "replicas": wanted, "updatedReplicas": wanted, "readyReplicas": ready, "availableReplicas": ready,
        });
        if collection == DEPLOYMENTS {
            let spare = workload.at("/spec/strategy/rollingUpdate/maxUnavailable");
            let percent: u64 = spare.text("").trim_end_matches('%').parse().unwrap_or(0);
            let (available, reason) =
                if ready + spare.as_u64().unwrap_or(wanted * percent / 100) >= wanted {
                    ("True", "MinimumReplicasAvailable")
                } else {
                    ("False", "MinimumReplicasUnavailable")
                };
            let progress =
                if ready == wanted { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
            status["unavailableReplicas"] = (wanted - ready).into();
            status["conditions"] = json!([
                {"type": "Available", "status": available, "reason": reason},
                {"type": "Progressing", "status": "True", "reason": progress},
            ]);
        } else {
            let revision = format!("{}-{}", workload.name(), workload.at("/metadata/generation"));
            status["currentReplicas"] = wanted.into();
            (status["currentRevision"], status["updateRevision"]) =
                (revision.clone().into(), revision.into());
        }
        self.report(collection, workload, status).await
    }

    async fn job(&self, job: &Value) -> Result<()> {
        if job.is("Complete") || self.running(job, 1, false).await == 0 {
            return Ok(());
        }
        if job
            .texts("/spec/template/spec/containers/0/command")
            .any(|word| word == "redis-initial-password")
        {
            let secret = json!({
                "apiVersion": "v1", "kind": "Secret",
                "metadata": {"name": "argocd-redis"}, "stringData": {"auth": pki::token()},
            });
            self.api
                .create(&format!("/api/v1/namespaces/{}/secrets", job.namespace()), secret)
                .await?;
        }
        if addons::plays(job).is_none() {
            return complete(self.api, job).await;
        }
        let started =
            json!({"status": {"active": 1, "startTime": job.at("/metadata/creationTimestamp")}});
        self.api.update(&format!("{}/status", path_of(JOBS, job)), job, &started).await.map(drop)
    }

    /// How many of the `wanted` pods would run. The console is told why the rest would not.
    async fn running(&self, workload: &Value, wanted: u64, one_per_node: bool) -> u64 {
        let pod = workload.at("/spec/template/spec");
        let places = candidates(pod, &self.nodes).len() as u64;
        let verdict =
            starts(self.view, self.cluster, self.network, workload).await.and_then(|()| {
                ensure!(
                    places > 0,
                    "no node is available: each is down or has a taint that is not tolerated"
                );
                Ok(if one_per_node { wanted.min(places) } else { wanted })
            });
        let say = |text| {
            self.console.say_once(format_args!(
                "{}/{}: {text}",
                workload.namespace(),
                workload.name()
            ));
        };
        match verdict {
            Ok(count) if count < wanted => {
                say(format!("only {count} of {wanted} pods have a node"));
            }
            Ok(_) => {}
            Err(ref cause) => say(format!("{cause:#}")),
        }
        verdict.unwrap_or(0)
    }

    async fn report(&self, collection: &str, workload: &Value, mut status: Value) -> Result<()> {
        status["observedGeneration"] = workload.at("/metadata/generation").clone();
        let path = format!("{}/status", path_of(collection, workload));
        self.api.update(&path, workload, &json!({"status": status})).await.map(drop)
    }
}
