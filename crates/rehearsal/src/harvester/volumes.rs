//! Longhorn's volumes and their replicas: one on a node, rebuilt at once wherever there is room.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{CLAIMS, CLASSES, INSTANCES, STORAGE_NODES};
use crate::json::Lenient;
use crate::kubernetes::{Api, NODES};

pub(super) const VOLUMES: &str = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/volumes";
const REPLICAS: &str = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/replicas";
const SOME_TIME: &str = "2026-01-01T00:00:00Z";

struct Pass<'a> {
    api: &'a Api,
    nodes: &'a [Value],
    storage: Vec<Value>,
    replicas: Vec<Value>,
}

pub(super) async fn run(api: &Api, nodes: &[Value]) -> Result<()> {
    let (claims, classes, instances, volumes, storage, replicas) = tokio::try_join!(
        api.list(CLAIMS),
        api.list(CLASSES),
        api.list(INSTANCES),
        api.list(VOLUMES),
        api.list(STORAGE_NODES),
        api.list(REPLICAS)
    )?;
    let is_claimed =
        |volume: &str| claims.iter().any(|claim| claim.text("/spec/volumeName") == volume);
    for (collection, objects, pointer) in
        [(VOLUMES, &volumes, "/metadata/name"), (REPLICAS, &replicas, "/spec/volumeName")]
    {
        for object in objects.iter().filter(|object| !is_claimed(object.text(pointer))) {
            api.delete(&format!("{collection}/{}", object.name())).await?;
        }
    }
    let pass = Pass { api, nodes, storage, replicas };
    for claim in claims.iter().filter(|claim| claim.text("/status/phase") == "Bound") {
        let name = claim.text("/spec/volumeName");
        let class =
            classes.iter().find(|class| class.name() == claim.text("/spec/storageClassName"));
        let wanted =
            class.and_then(|it| it.text("/parameters/numberOfReplicas").parse().ok()).unwrap_or(3);
        let seen = volumes.iter().find(|volume| volume.name() == name);
        let mut disks = instances.iter().flat_map(|instance| instance.items("/spec/volumes"));
        let is_attached =
            disks.any(|it| it.text("/persistentVolumeClaim/claimName") == claim.name());
        let whole = pass.replicate(name, wanted, seen.is_none(), is_attached).await?;
        let robustness = match whole {
            0 => "faulted",
            _ if !is_attached => "unknown",
            _ if whole < wanted => "degraded",
            _ => "healthy",
        };
        let status = json!({
            "state": if is_attached { "attached" } else { "detached" },
            "robustness": robustness,
            "kubernetesStatus": {"namespace": claim.namespace(), "pvcName": claim.name()},
        });
        let mut volume = object("Volume", name, &json!({"numberOfReplicas": wanted}));
        volume["status"] = status;
        pass.keep(VOLUMES, seen, volume).await?;
    }
    Ok(())
}

impl Pass<'_> {
    /// Returns how many whole replicas the volume has.
    async fn replicate(
        &self,
        volume: &str,
        wanted: usize,
        is_new: bool,
        is_attached: bool,
    ) -> Result<usize> {
        let is_up =
            |name: &str| self.nodes.iter().any(|node| node.name() == name && node.is("Ready"));
        let has = |name: &str, pointer| {
            self.storage.iter().any(|it| it.name() == name && *it.at(pointer) == true)
        };
        let own: Vec<_> =
            self.replicas.iter().filter(|it| it.text("/spec/volumeName") == volume).collect();
        let mut holders: Vec<_> = own.iter().map(|replica| replica.text("/spec/nodeID")).collect();
        let staying = |holders: &[&str]| {
            holders.iter().filter(|it| is_up(it) && !has(it, "/spec/evictionRequested")).count()
        };
        let has_source = is_new || holders.iter().any(|node| is_up(node));
        for node in self.nodes.iter().rev().map(Lenient::name).filter(|_| has_source) {
            if staying(&holders) < wanted
                && is_up(node)
                && has(node, "/spec/allowScheduling")
                && !holders.contains(&node)
            {
                holders.push(node);
            }
        }
        let (is_whole, mut count) = (staying(&holders) >= wanted, 0);
        for node in holders {
            let name = format!("{volume}-r-{node}");
            // That of a node that is down stays for half an hour, or for ever.
            if is_whole && has(node, "/spec/evictionRequested") {
                self.api.delete(&format!("{REPLICAS}/{name}")).await?;
                continue;
            }
            let failed = if is_up(node) || !is_attached { "" } else { SOME_TIME };
            let spec = json!({"volumeName": volume, "nodeID": node, "active": true, "healthyAt": SOME_TIME, "failedAt": failed});
            let seen = own.iter().copied().find(|replica| replica.name() == name);
            self.keep(REPLICAS, seen, object("Replica", &name, &spec)).await?;
            count += usize::from(is_up(node));
        }
        Ok(count)
    }

    async fn keep(&self, collection: &str, seen: Option<&Value>, object: Value) -> Result<()> {
        match seen {
            Some(seen) => self
                .api
                .update(&format!("{collection}/{}", object.name()), seen, &object)
                .await
                .map(drop),
            None => self.api.create(collection, object).await,
        }
    }
}

/// Longhorn's webhook, on the deletion of one of its nodes.
pub(super) async fn admit_removal(api: &Api, node: &Value) -> Result<()> {
    let (name, schedulable) = (node.name(), *node.at("/spec/allowScheduling") == true);
    let count =
        api.list(REPLICAS).await?.iter().filter(|it| it.text("/spec/nodeID") == name).count();
    let is_gone = api.list(NODES).await?.iter().all(|it| it.name() != name);
    ensure!(
        is_gone && !schedulable && count == 0,
        "could not delete node {name} with node schedulable {schedulable}, and {count} replica running on it"
    );
    Ok(())
}

fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "longhorn.io/v1beta2", "kind": kind, "metadata": {"name": name}, "spec": spec})
}
