//! The Harvester provider (rancher-sandbox/cluster-api-provider-harvester).
//!
//! Not played: its load balancer, and its wait for Harvester's own Deployment.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use ipnet::Ipv4AddrRange;
use serde_json::{Value, json};

use super::{
    CLUSTER_NAME, CLUSTERS, Clients, INSTANCES, MACHINES, REQUEUE, VMS, amend, collection,
    condition, create, follow, hold, is_deleted, members, release, report, secret, unless_gone,
};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{Api, NAMESPACES, SECRETS, View, path_in};

const POOLS: &str = "/apis/loadbalancer.harvesterhci.io/v1beta1/ippools";
const IMAGES: &str = "/apis/harvesterhci.io/v1beta1/virtualmachineimages";
const KEY_PAIRS: &str = "/apis/harvesterhci.io/v1beta1/keypairs";
const CLAIMS: &str = "/api/v1/persistentvolumeclaims";

pub(crate) async fn run(pod: Pod) -> Result<()> {
    pod.each(&collection("HarvesterCluster"), async |view, own, clients: &mut Clients| {
        let Some(cluster) = view.get(CLUSTERS, own.namespace(), own.label(CLUSTER_NAME)).await?
        else {
            return Ok(());
        };
        let infra = clients.infrastructure(view, own.at("/spec/identitySecret")).await?;
        let (namespace, network) =
            (own.text("/spec/targetNamespace"), own.at("/spec/vmNetworkConfig"));
        let provider = Provider { pod: &pod, view, cluster: &cluster, infra, namespace, network };
        if *own.at("/status/ready") != true {
            provider
                .infra
                .get(&path_in(NAMESPACES, "", namespace))
                .await?
                .context("no target namespace")?;
            provider.pool().await?;
            report(&pod, own, json!({"ready": true, "initialization": {"provisioned": true}}))
                .await?;
        }
        for machine in members(view, MACHINES, &cluster).await? {
            let Some(host) = follow(view, &machine, "/spec/infrastructureRef").await? else {
                continue;
            };
            if is_deleted(&host) {
                provider.remove(&host).await?;
            } else if *host.at("/status/ready") == true {
                clients.name_node(view, &cluster, &host).await?;
            } else if let Some(data) = machine.at("/spec/bootstrap/dataSecretName").as_str() {
                provider.provision(&host, data).await?;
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
    /// On Harvester.
    namespace: &'a str,
    network: &'a Value,
}

impl Provider<'_> {
    async fn provision(&self, host: &Value, data: &str) -> Result<()> {
        hold(self.pod, host).await?;
        self.view.again_in(REQUEUE);
        let Some(address) = host.at("/status/allocatedIPAddress").as_str() else {
            let address = self.allocate(host).await?;
            return report(self.pod, host, json!({"allocatedIPAddress": address})).await;
        };
        let Some(vm) = self.infra.get(&path_in(VMS, self.namespace, host.name())).await? else {
            let made = self.make_vm(host, address, data).await;
            let fault = made.as_ref().err().map(|error| format!("{error:#}"));
            report(
                self.pod,
                host,
                json!({"conditions": [condition(host, "MachineCreated", fault)]}),
            )
            .await?;
            return made;
        };
        let instance = self
            .infra
            .get(&path_in(INSTANCES, self.namespace, host.name()))
            .await?
            .unwrap_or_default();
        let Some(reported) = instance.at("/status/interfaces/0/ipAddress").as_str() else {
            return Ok(());
        };
        let id = format!("harvester://{}", vm.text("/metadata/uid"));
        amend(self.pod, host, json!({"spec": {"providerID": id}})).await?;
        let addresses = [json!({"type": "ExternalIP", "address": reported})];
        report(
            self.pod,
            host,
            json!({"ready": true, "initialization": {"provisioned": true}, "addresses": addresses}),
        )
        .await
    }

    async fn pool(&self) -> Result<Value> {
        let name = self.network.text("/ipPoolRef");
        let found = self.infra.get(&path_in(POOLS, "", name)).await?;
        found.with_context(|| format!("could not get referenced IP Pool {name}"))
    }

    async fn allocate(&self, host: &Value) -> Result<String> {
        let (pool, holder) = (self.pool().await?, holder(host));
        let mut taken = pool.at("/status/allocated").as_object().into_iter().flatten();
        if let Some((address, _)) = taken.find(|(_, it)| **it == holder) {
            return Ok(address.clone());
        }
        let free = addresses(&pool).find(|address| pool.at("/status/allocated")[address].is_null());
        let free = free.with_context(|| {
            format!("IP Pool {} does not have available addresses", pool.name())
        })?;
        self.write_pool(pool, |taken| _ = taken.insert(free.clone(), holder.into())).await?;
        Ok(free)
    }

    async fn write_pool(
        &self,
        mut pool: Value,
        change: impl FnOnce(&mut serde_json::Map<String, Value>),
    ) -> Result<()> {
        let mut taken = pool.at("/status/allocated").as_object().cloned().unwrap_or_default();
        change(&mut taken);
        let total = addresses(&pool).count();
        let available = total.saturating_sub(taken.len());
        pool["status"] = json!({"allocated": taken, "total": total, "available": available, "lastAllocated": ""});
        self.infra.replace(&path_in(POOLS, "", pool.name()), &pool).await
    }

    async fn make_vm(&self, host: &Value, address: &str, data: &str) -> Result<()> {
        let (name, spec) = (host.name(), &host["spec"]);
        let read = async |collection, pointer| {
            let reference = spec.text(pointer);
            let (namespace, name) =
                reference.split_once('/').unwrap_or((self.namespace, reference));
            let found = self.infra.get(&path_in(collection, namespace, name)).await?;
            found.with_context(|| format!("{reference} not found on Harvester"))
        };
        let (key, image) =
            (read(KEY_PAIRS, "/sshKeyPair").await?, read(IMAGES, "/volumes/0/imageName").await?);
        let config =
            self.view.get(SECRETS, host.namespace(), data).await?.context("no bootstrap data")?;
        let user_data = format!(
            "#cloud-config\nssh_authorized_keys: [{}]\n{}",
            key.at("/spec/publicKey"),
            config.decoded("/data/value")
        );
        let subnet = json!({"type": "static", "address": address, "netmask": self.network["subnetMask"], "gateway": self.network["gateway"]});
        let network_data = json!({"version": 1, "config": [
            {"type": "physical", "name": "eth0", "subnets": [subnet]},
            {"type": "nameserver", "address": self.network["dnsServers"]},
        ]});
        let (cloud_init, disk) = (format!("{name}-cloud-init"), format!("{name}-disk-0"));
        let fields = [("userdata", user_data.as_str()), ("networkdata", &network_data.to_string())];
        create(&self.infra, SECRETS, secret(self.cluster, self.namespace, &cloud_init, &fields))
            .await?;

        let claims = json!([{"metadata": {"name": disk}, "spec": {
            "accessModes": ["ReadWriteMany"],
            "volumeMode": "Block",
            "storageClassName": image.at("/status/storageClassName"),
            "resources": {"requests": {"storage": spec.at("/volumes/0/volumeSize")}},
        }}]);
        let drive = json!({"secretRef": {"name": cloud_init}, "networkDataSecretRef": {"name": cloud_init}});
        let instance = json!({
            "networks": [{"name": "nic-1", "multus": {"networkName": spec.at("/networks/0")}}],
            "volumes": [
                {"name": "disk-0", "persistentVolumeClaim": {"claimName": disk}},
                {"name": "cloudinitdisk", "cloudInitNoCloud": drive},
            ],
            "domain": {
                "cpu": {"cores": spec["cpu"], "sockets": 1, "threads": 1},
                "resources": {"limits": {"cpu": spec["cpu"], "memory": spec["memory"]}},
                "devices": {
                    "interfaces": [{"name": "nic-1", "model": "virtio", "bridge": {}}],
                    "disks": (["disk-0", "cloudinitdisk"].map(|name| json!({"name": name, "disk": {"bus": "virtio"}}))),
                },
            },
        });
        let annotations = json!({"harvesterhci.io/volumeClaimTemplates": claims.to_string()});
        let vm = json!({
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachine",
            "metadata": {"name": name, "namespace": self.namespace, "annotations": annotations},
            "spec": {"runStrategy": "Always", "template": {"spec": instance}},
        });
        create(&self.infra, VMS, vm).await
    }

    async fn remove(&self, host: &Value) -> Result<()> {
        for (collection, suffix) in [(VMS, ""), (SECRETS, "-cloud-init"), (CLAIMS, "-disk-0")] {
            let path = path_in(collection, self.namespace, &format!("{}{suffix}", host.name()));
            unless_gone(self.infra.delete(&path).await)?;
        }
        self.write_pool(self.pool().await?, |taken| taken.retain(|_, it| *it != holder(host)))
            .await?;
        release(self.pod, host).await
    }
}

fn holder(host: &Value) -> String {
    format!("{}/{}", host.namespace(), host.name())
}

fn addresses(pool: &Value) -> impl Iterator<Item = String> {
    let ranges = pool.items("/spec/ranges").iter().filter_map(|range| {
        let end = |which| range.text(which).parse::<Ipv4Addr>().ok();
        Some(Ipv4AddrRange::new(end("/rangeStart")?, end("/rangeEnd")?))
    });
    ranges.flatten().map(|address| address.to_string())
}
