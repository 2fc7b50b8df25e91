//! Talos's control-plane provider (siderolabs/cluster-api-control-plane-provider-talos).

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::pool::Pool;
use super::{
    CLUSTER_NAME, CLUSTERS, CONTROL_PLANE, Clients, MACHINES, REQUEUE, collection, condition,
    create, delete, has_infrastructure, is_deleted, members, report, secret, talosctl,
};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{SECRETS, View, kubelet};
use crate::pki::Authority;
use crate::talos::admin_kubeconfig;

pub(crate) async fn run(pod: Pod) -> Result<()> {
    pod.each(&collection("TalosControlPlane"), async |view, plane, clients: &mut Clients| {
        let cluster = view.get(CLUSTERS, plane.namespace(), plane.label(CLUSTER_NAME)).await?;
        match cluster.filter(|cluster| has_infrastructure(cluster) && !is_deleted(cluster)) {
            Some(cluster) => {
                Provider { pod: &pod, view, cluster: &cluster }.reconcile(plane, clients).await
            }
            None => Ok(()),
        }
    })
    .await
}

struct Provider<'a> {
    pod: &'a Pod,
    view: &'a View,
    cluster: &'a Value,
}

impl Provider<'_> {
    async fn reconcile(&self, plane: &Value, clients: &mut Clients) -> Result<()> {
        let pool = Pool {
            owner: plane,
            cluster: self.cluster,
            labels: json!({CONTROL_PLANE: ""}),
            version: plane.text("/spec/version"),
            infrastructure: "/spec/infrastructureTemplate",
            config: plane.at("/spec/controlPlaneConfig/controlplane"),
        };
        let machines = pool.own(&members(self.view, MACHINES, self.cluster).await?);
        if let Some(surplus) = pool.resize(self.pod, self.view, &machines).await? {
            self.call(address(&surplus)?, &["etcd", "forfeit-leadership"]).await?;
            self.call(address(&surplus)?, &["etcd", "leave"]).await?;
            delete(self.pod, &surplus).await?;
            // Until the cache shows that, another pass would ask the same node to leave again.
            let seen = self.view.cache.view();
            if seen
                .get(MACHINES, surplus.namespace(), surplus.name())
                .await?
                .is_some_and(|it| !is_deleted(&it))
            {
                seen.changed().await;
            }
        }
        self.write_kubeconfig().await?;

        if *plane.at("/status/bootstrapped") != true {
            let outcome = self.bootstrap(&machines, pool.replicas()).await;
            let fault = outcome.as_ref().err().map(|error| format!("{error:#}"));
            let conditions = [condition(plane, "MachinesBootstrapped", fault)];
            self.view.again_in(REQUEUE);
            return report(
                self.pod,
                plane,
                json!({"bootstrapped": outcome.is_ok(), "conditions": conditions}),
            )
            .await;
        }
        let Some(nodes) = clients.nodes(self.view, self.cluster).await? else { return Ok(()) };
        let counts = |node: &&Arc<Value>| {
            node.at("/metadata/labels")[kubelet::CONTROL_PLANE].is_string() && node.is("Ready")
        };
        let ready = nodes.iter().filter(counts).count().min(machines.len());
        let status = json!({
            "initialized": true,
            "ready": ready > 0,
            "replicas": machines.len(),
            "readyReplicas": ready,
            "unavailableReplicas": machines.len() - ready,
            "conditions": (["Available", "MachinesBootstrapped"].map(|kind| condition(plane, kind, None))),
            "observedGeneration": plane.at("/metadata/generation"),
        });
        report(self.pod, plane, status).await
    }

    /// On the lowest address, once every Machine has one.
    async fn bootstrap(&self, machines: &[Arc<Value>], replicas: usize) -> Result<()> {
        let addresses =
            machines.iter().map(|machine| address(machine)).collect::<Result<Vec<_>>>()?;
        let Some(first) = addresses.into_iter().min().filter(|_| machines.len() == replicas) else {
            bail!("Scaling up control plane to {replicas} replicas (actual {})", machines.len());
        };
        match self.call(first, &["bootstrap"]).await {
            Err(error) if error.to_string().contains("AlreadyExists") => Ok(()),
            outcome => outcome,
        }
    }

    async fn write_kubeconfig(&self) -> Result<()> {
        let (None, Some(authority)) = (self.secret("kubeconfig").await?, self.secret("ca").await?)
        else {
            return Ok(());
        };
        let authority = Authority::load(
            authority.decoded("/data/tls.crt"),
            &authority.decoded("/data/tls.key"),
        )?;
        let (cluster, endpoint) = (self.cluster, self.cluster.at("/spec/controlPlaneEndpoint"));
        let server = format!("https://{}:{}", endpoint.text("/host"), endpoint["port"]);
        let kubeconfig = admin_kubeconfig(&authority, cluster.name(), &server)?;
        let name = format!("{}-kubeconfig", cluster.name());
        create(
            &self.pod.api,
            SECRETS,
            secret(cluster, cluster.namespace(), &name, &[("value", &kubeconfig)]),
        )
        .await
    }

    async fn call(&self, node: &str, command: &[&str]) -> Result<()> {
        let client = self.secret("talosconfig").await?.context("there is no talosconfig yet")?;
        let files = [("talosconfig".to_owned(), client.decoded("/data/talosconfig"))];
        let target = ["--talosconfig=talosconfig", "--endpoints", node, "--nodes", node];
        talosctl::run(self.pod, &[command, &target].concat(), &files).await.map(drop)
    }

    async fn secret(&self, suffix: &str) -> Result<Option<Arc<Value>>> {
        self.view
            .get(SECRETS, self.cluster.namespace(), &format!("{}-{suffix}", self.cluster.name()))
            .await
    }
}

fn address(machine: &Value) -> Result<&str> {
    let mut addresses = machine.items("/status/addresses").iter();
    let found = addresses.find(|it| it["type"] == "InternalIP" || it["type"] == "ExternalIP");
    found.map(|it| it.text("/address")).with_context(|| {
        format!(
            "machine {:?} doesn't have an any InternalIP or ExternalIP address yet",
            machine.name()
        )
    })
}
