//! The core controllers: Cluster, `MachineDeployment` and Machine (kubernetes-sigs/cluster-api).

use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::pool::Pool;
use super::{
    CLUSTER_NAME, CLUSTERS, Clients, MACHINES, amend, collection, condition, controller, delete,
    follow, has_infrastructure, hold, is_deleted, members, release, report, unless_gone,
};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{NODES, SECRETS, View, path_in, path_of};

pub(crate) async fn run(pod: Pod) -> Result<()> {
    pod.console.say_once("starting");
    pod.each(CLUSTERS, async |view, cluster, clients: &mut Clients| {
        let core = Core { pod: &pod, view, cluster };
        let nodes = if *cluster.at("/status/initialization/controlPlaneInitialized") == true {
            clients.nodes(view, cluster).await?
        } else {
            None
        };
        let machines = members(view, MACHINES, cluster).await?;
        for machine in &machines {
            if is_deleted(machine) {
                core.remove_machine(machine, clients).await?;
            } else {
                core.follow_machine(machine, nodes.as_deref().unwrap_or_default()).await?;
            }
        }
        if is_deleted(cluster) { core.remove(&machines).await } else { core.build(&machines).await }
    })
    .await
}

struct Core<'a> {
    pod: &'a Pod,
    view: &'a View,
    cluster: &'a Value,
}

impl Core<'_> {
    async fn build(&self, machines: &[Arc<Value>]) -> Result<()> {
        let cluster = self.cluster;
        hold(self.pod, cluster).await?;
        let infrastructure = self.adopt("/spec/infrastructureRef").await?;
        let control_plane = self.adopt("/spec/controlPlaneRef").await?;
        let provisioned = *infrastructure.at("/status/ready") == true;

        let mut faults = Vec::new();
        faults.extend(
            (!provisioned)
                .then(|| format!("* InfrastructureReady: {}", complaint(&infrastructure))),
        );
        if !control_plane.is("Available") {
            faults.push(format!("* ControlPlaneAvailable: {}", complaint(&control_plane)));
        }
        for deployment in self.deployments().await? {
            let fault = self.deploy(&deployment, machines).await?;
            faults.extend(fault.map(|fault| format!("* WorkersAvailable: {fault}")));
        }
        let status = json!({
            "phase": if provisioned { "Provisioned" } else { "Provisioning" },
            "initialization": {
                "infrastructureProvisioned": provisioned,
                "controlPlaneInitialized": *control_plane.at("/status/initialized") == true,
            },
            "conditions": [condition(cluster, "Available", (!faults.is_empty()).then(|| faults.join("\n")))],
            "observedGeneration": cluster.at("/metadata/generation"),
        });
        report(self.pod, cluster, status).await
    }

    /// Becomes the controller of what the Cluster refers to, which is null until it exists.
    async fn adopt(&self, reference: &str) -> Result<Arc<Value>> {
        let Some(object) = follow(self.view, self.cluster, reference).await? else {
            return Ok(Arc::default());
        };
        let mut owners = object.items("/metadata/ownerReferences").to_vec();
        match owners.iter().find(|owner| owner["controller"] == true) {
            Some(owner) if owner["kind"] == "Cluster" => return Ok(object),
            Some(owner) => bail!(
                "Object {} is already owned by another {} controller {}",
                object.name(),
                owner.text("/kind"),
                owner.text("/name")
            ),
            None => owners.push(controller(self.cluster)),
        }
        let metadata =
            json!({"ownerReferences": owners, "labels": {CLUSTER_NAME: self.cluster.name()}});
        amend(self.pod, &object, json!({"metadata": metadata})).await?;
        Ok(object)
    }

    async fn deployments(&self) -> Result<Vec<Arc<Value>>> {
        let mut all = self.view.list(&collection("MachineDeployment")).await?;
        all.retain(|it| {
            it.namespace() == self.cluster.namespace()
                && it.text("/spec/clusterName") == self.cluster.name()
        });
        Ok(all)
    }

    /// Returns what keeps a `MachineDeployment` from being available.
    async fn deploy(&self, deployment: &Value, machines: &[Arc<Value>]) -> Result<Option<String>> {
        let template = deployment.at("/spec/template");
        let config =
            follow(self.view, deployment, "/spec/template/spec/bootstrap/configRef").await?;
        let Some(config) = config else {
            return Ok(Some("its bootstrap template does not exist".into()));
        };
        let pool = Pool {
            owner: deployment,
            cluster: self.cluster,
            labels: template.at("/metadata/labels").clone(),
            version: template.text("/spec/version"),
            infrastructure: "/spec/template/spec/infrastructureRef",
            config: config.at("/spec/template/spec"),
        };
        if let Some(surplus) = pool.resize(self.pod, self.view, machines).await? {
            delete(self.pod, &surplus).await?;
        }
        let own = pool.own(machines);
        let available = own.iter().filter(|machine| machine.is("Ready")).count();
        let fault = (available < pool.replicas()).then(|| {
            format!("{available} available replicas, at least {} required", pool.replicas())
        });
        let status = json!({
            "replicas": own.len(),
            "readyReplicas": available,
            "availableReplicas": available,
            "conditions": [condition(deployment, "Available", fault.clone())],
            "observedGeneration": deployment.at("/metadata/generation"),
        });
        report(self.pod, deployment, status).await?;
        Ok(fault)
    }

    /// Copies what the providers and the Node say of a Machine.
    async fn follow_machine(&self, machine: &Value, nodes: &[Arc<Value>]) -> Result<()> {
        hold(self.pod, machine).await?;
        let config =
            follow(self.view, machine, "/spec/bootstrap/configRef").await?.unwrap_or_default();
        let host = follow(self.view, machine, "/spec/infrastructureRef").await?.unwrap_or_default();
        let (data, id) = (config.at("/status/dataSecretName"), host.at("/spec/providerID"));
        let provisioned =
            has_infrastructure(machine) || (*host.at("/status/ready") == true && id.is_string());
        if data.is_string() {
            let spec = json!({"bootstrap": {"dataSecretName": data}, "providerID": provisioned.then_some(id)});
            amend(self.pod, machine, json!({"spec": spec})).await?;
        }
        let node = nodes.iter().find(|node| provisioned && node.at("/spec/providerID") == id);
        let (phase, fault) = match node {
            Some(node) => (
                "Running",
                (!node.is("Ready")).then(|| "* NodeHealthy: the Node is not Ready".to_owned()),
            ),
            None if provisioned => (
                "Provisioned",
                Some(format!(
                    "* NodeHealthy: Waiting for a Node with spec.providerID {id} to exist"
                )),
            ),
            None if data.is_string() => {
                ("Provisioning", Some(format!("* InfrastructureReady: {}", complaint(&host))))
            }
            None => ("Pending", Some(format!("* BootstrapConfigReady: {}", complaint(&config)))),
        };
        let mut status = json!({
            "phase": phase,
            "initialization": {"infrastructureProvisioned": provisioned},
            "addresses": host.at("/status/addresses"),
            "conditions": [condition(machine, "Ready", fault)],
        });
        if let Some(node) = node {
            status["nodeRef"] = json!({"name": node.name()});
        }
        report(self.pod, machine, status).await
    }

    async fn remove_machine(&self, machine: &Value, clients: &mut Clients) -> Result<()> {
        for reference in ["/spec/infrastructureRef", "/spec/bootstrap/configRef"] {
            if let Some(part) = follow(self.view, machine, reference).await? {
                return delete(self.pod, &part).await;
            }
        }
        if let Some(node) = machine.at("/status/nodeRef/name").as_str()
            && !is_deleted(self.cluster)
            && let Some(cache) = clients.workload(self.view, self.cluster).await?
        {
            unless_gone(cache.api.delete(&path_in(NODES, "", node)).await)?;
        }
        release(self.pod, machine).await
    }

    /// Takes the parts away one kind at a time, and the infrastructure last.
    async fn remove(&self, machines: &[Arc<Value>]) -> Result<()> {
        let part =
            async |reference| follow(self.view, self.cluster, reference).await.map(Vec::from_iter);
        for parts in [
            self.deployments().await?,
            part("/spec/controlPlaneRef").await?,
            machines.to_vec(),
            part("/spec/infrastructureRef").await?,
        ] {
            for part in &parts {
                delete(self.pod, part).await?;
            }
            if !parts.is_empty() {
                return Ok(());
            }
        }
        for secret in members(self.view, SECRETS, self.cluster).await? {
            unless_gone(self.pod.api.delete(&path_of(SECRETS, &secret)).await)?;
        }
        release(self.pod, self.cluster).await
    }
}

/// The first thing that a provider's object says is wrong with it.
fn complaint(object: &Value) -> &str {
    let mut messages = object.items("/status/conditions").iter().map(|it| it.text("/message"));
    let silence = if object.is_null() { "it does not exist" } else { "it is not ready" };
    messages.find(|message| !message.is_empty()).unwrap_or(silence)
}
