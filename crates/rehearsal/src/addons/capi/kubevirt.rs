//! The KubeVirt provider, which makes each Machine's VM on another cluster
//! (kubernetes-sigs/cluster-api-provider-kubevirt).

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    CLUSTER_NAME, CLUSTERS, CONTROL_PLANE, Clients, INSTANCES, MACHINES, REQUEUE, VMS, amend,
    collection, condition, create, follow, hold, is_deleted, members, release, report, secret,
    unless_gone,
};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{Api, SECRETS, View, path_in};

const SERVICES: &str = "/api/v1/services";
const ROLE: &str = "cluster.x-k8s.io/role";

pub(crate) async fn run(pod: Pod) -> Result<()> {
    pod.each(&collection("KubevirtCluster"), async |view, own, clients: &mut Clients| {
        let Some(cluster) = view.get(CLUSTERS, own.namespace(), own.label(CLUSTER_NAME)).await?
        else {
            return Ok(());
        };
        let infra = clients.infrastructure(view, own.at("/spec/infraClusterSecretRef")).await?;
        let provider = Provider { pod: &pod, view, cluster: &cluster, infra };
        provider.serve(own).await?;
        for machine in members(view, MACHINES, &cluster).await? {
            let Some(host) = follow(view, &machine, "/spec/infrastructureRef").await? else {
                continue;
            };
            if is_deleted(&host) {
                provider.remove(&machine, &host).await?;
            } else if *host.at("/status/ready") != true {
                provider.provision(&machine, &host).await?;
            } else if *host.at("/status/nodeupdated") != true
                && clients.name_node(view, &cluster, &host).await?
            {
                report(&pod, &host, json!({"nodeupdated": true})).await?;
            }
        }
        Ok(())
    })
    .await
}

struct Provider<'a> {
    pod: &'a Pod,
    view: &'a View,
    cluster: &'a Value,
    infra: Api,
}

impl Provider<'_> {
    /// It makes a Service for the API even when the cluster has an endpoint of its own.
    async fn serve(&self, own: &Value) -> Result<()> {
        let template = own.at("/spec/controlPlaneServiceTemplate");
        let (namespace, name) =
            (template.text("/metadata/namespace"), format!("{}-lb", self.cluster.name()));
        if is_deleted(own) {
            unless_gone(self.infra.delete(&path_in(SERVICES, namespace, &name)).await)?;
            return release(self.pod, own).await;
        }
        if *own.at("/status/ready") == true {
            return Ok(());
        }
        hold(self.pod, own).await?;
        let service = json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": name, "namespace": namespace, "labels": {CLUSTER_NAME: self.cluster.name()}},
            "spec": {
                "type": template.at("/spec/type"),
                "ports": [{"port": 6443}],
                "selector": {ROLE: "control-plane", CLUSTER_NAME: self.cluster.name()},
            },
        });
        let made = create(&self.infra, SERVICES, service).await;
        let fault = made.as_ref().err().map(|error| format!("{error:#}"));
        let status = json!({"ready": made.is_ok(), "conditions": [condition(own, "LoadBalancerAvailable", fault)]});
        report(self.pod, own, status).await?;
        made.context("failed to create load balancer")
    }

    async fn provision(&self, machine: &Value, host: &Value) -> Result<()> {
        let Some(data) = machine.at("/spec/bootstrap/dataSecretName").as_str() else {
            return Ok(());
        };
        hold(self.pod, host).await?;
        let instance = self.infra.get(&path_in(INSTANCES, vm_namespace(host), host.name())).await?;
        let address = instance
            .as_ref()
            .filter(|it| it.is("Ready"))
            .map(|it| it.text("/status/interfaces/0/ipAddress"));
        let checks_by_ssh = host.text("/spec/virtualMachineBootstrapCheck/checkStrategy") != "none";
        let fault = match address {
            None => match self.make_vm(machine, host, data).await {
                Ok(()) => "VM is not ready".to_owned(),
                Err(error) => format!("Failed vm creation: {error:#}"),
            },
            Some("") => "the VM has no address yet".to_owned(),
            Some(_) if checks_by_ssh => "VM not bootstrapped yet".to_owned(),
            Some(address) => {
                let id = format!("kubevirt://{}", host.name());
                amend(self.pod, host, json!({"spec": {"providerID": id}})).await?;
                let addresses =
                    [("Hostname", host.name()), ("InternalIP", address), ("ExternalIP", address)];
                let addresses =
                    addresses.map(|(kind, address)| json!({"type": kind, "address": address}));
                let conditions = [condition(host, "VMProvisioned", None)];
                return report(
                    self.pod,
                    host,
                    json!({"ready": true, "addresses": addresses, "conditions": conditions}),
                )
                .await;
            }
        };
        if fault.starts_with("Failed") {
            self.pod.console.say_once(format_args!("{}: {fault}", host.name()));
        }
        self.view.again_in(REQUEUE);
        let conditions = [condition(host, "VMProvisioned", Some(fault))];
        report(self.pod, host, json!({"ready": false, "conditions": conditions})).await
    }

    async fn make_vm(&self, machine: &Value, host: &Value, data: &str) -> Result<()> {
        let namespace = vm_namespace(host);
        if self.infra.get(&path_in(VMS, namespace, host.name())).await?.is_some() {
            return Ok(());
        }
        let config = self.view.get(SECRETS, machine.namespace(), data).await?;
        let config =
            config.context("failed to fetch kubevirt bootstrap secret")?.decoded("/data/value");
        let user_data = format!("{data}-userdata");
        create(
            &self.infra,
            SECRETS,
            secret(self.cluster, namespace, &user_data, &[("userdata", &config)]),
        )
        .await?;
        let is_control_plane = machine.at("/metadata/labels")[CONTROL_PLANE].is_string();
        let role = if is_control_plane { "control-plane" } else { "worker" };
        create(&self.infra, VMS, vm(host, role, &user_data)).await
    }

    async fn remove(&self, machine: &Value, host: &Value) -> Result<()> {
        let user_data = format!("{}-userdata", machine.text("/spec/bootstrap/dataSecretName"));
        for (collection, name) in [(SECRETS, user_data.as_str()), (VMS, host.name())] {
            unless_gone(self.infra.delete(&path_in(collection, vm_namespace(host), name)).await)?;
        }
        release(self.pod, host).await
    }
}

fn vm_namespace(host: &Value) -> &str {
    host.text("/spec/virtualMachineTemplate/metadata/namespace")
}

/// The template, with its volumes named after the machine, and a config drive.
fn vm(host: &Value, role: &str, user_data: &str) -> Value {
    let name = host.name();
    let mut spec = host.at("/spec/virtualMachineTemplate/spec").clone();
    let labels = [
        ("kubevirt.io/vm", name),
        ("name", name),
        (ROLE, role),
        (CLUSTER_NAME, host.label(CLUSTER_NAME)),
    ];
    for (key, value) in labels {
        spec["template"]["metadata"]["labels"][key] = value.into();
    }
    for (list, field) in
        [("/dataVolumeTemplates", "/metadata/name"), ("/template/spec/volumes", "/dataVolume/name")]
    {
        for item in spec.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            if let Some(Value::String(volume)) = item.pointer_mut(field) {
                *volume = format!("{name}-{volume}");
            }
        }
    }
    for (list, item) in [
        (
            "/template/spec/volumes",
            json!({"name": "cloudinitvolume", "cloudInitConfigDrive": {"secretRef": {"name": user_data}}}),
        ),
        (
            "/template/spec/domain/devices/disks",
            json!({"name": "cloudinitvolume", "disk": {"bus": "virtio"}}),
        ),
    ] {
        if let Some(Value::Array(items)) = spec.pointer_mut(list) {
            items.push(item);
        }
    }
    let metadata =
        json!({"name": name, "namespace": vm_namespace(host), "labels": Value::from_iter(labels)});
    json!({"apiVersion": "kubevirt.io/v1", "kind": "VirtualMachine", "metadata": metadata, "spec": spec})
}
