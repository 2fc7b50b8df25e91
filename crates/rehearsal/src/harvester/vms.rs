//! VMs, as KubeVirt runs them. Only Talos and network boot are played inside; any other guest is
//! no more than a status.

mod bridge;
mod guests;

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
pub(crate) use guests::Guests;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CLAIMS, INSTANCES, VMS};
use crate::json::Lenient;
use crate::kubernetes::{Api, NODES, candidates, path_in, path_of};
use crate::machine::Machine;
use crate::record::Console;
use crate::talos::cloud::{Drive, Layout};

/// On an instance: the template that it was started from.
const STARTED_FROM: &str = "placeholder.invalid/template";
const VM: &str = "VirtualMachine";
const SECRETS: &str = "/api/v1/secrets";

/// One look at the cluster.
struct Pass<'a> {
    api: &'a Api,
    host: &'a Machine,
    console: &'a Console,
    claims: Vec<Value>,
    instances: Vec<Value>,
}

pub(super) async fn run(api: &Api, host: &Machine, console: &Console) -> Result<()> {
    let (vms, claims, instances) =
        tokio::try_join!(api.list(VMS), api.list(CLAIMS), api.list(INSTANCES))?;
    let is_to_stop = |instance: &Value| {
        let requests = vms.iter().flat_map(|vm| vm.items("/status/stateChangeRequests"));
        requests
            .into_iter()
            .any(|it| it["action"] == "Stop" && it["uid"] == *instance.at("/metadata/uid"))
    };
    let (stopping, instances): (Vec<_>, _) = instances.into_iter().partition(is_to_stop);
    for instance in &stopping {
        api.delete(&path_of(INSTANCES, instance)).await?;
    }
    let pass = Pass { api, host, console, claims, instances };
    let mut running = BTreeSet::new();
    for vm in &vms {
        let instance = find(&pass.instances, vm.namespace(), vm.name());
        running.extend(instance.filter(|_| should_run(vm)).map(|_| vm.text("/metadata/uid")));
    }
    host.world.guests.stop_all_but(&running);
    for instance in &pass.instances {
        if !find(&vms, instance.namespace(), instance.name()).is_some_and(should_run) {
            api.delete(&path_of(INSTANCES, instance)).await?;
        }
    }
    // A DataVolume goes with its VM.
    for claim in &pass.claims {
        let owner = claim.at("/metadata/ownerReferences/0");
        if owner["kind"] == VM && vms.iter().all(|vm| *vm.at("/metadata/uid") != owner["uid"]) {
            api.delete(&path_of(CLAIMS, claim)).await?;
        }
    }
    for vm in &vms {
        if let Err(error) = pass.reconcile(vm).await {
            console.say_once(error.context(format!("VM {}", vm.name())));
        }
    }
    Ok(())
}

/// The claims that Harvester makes for a VM.
pub(super) fn claim_templates(vm: &Value) -> Result<Vec<Value>> {
    match vm.annotation("harvesterhci.io/volumeClaimTemplates") {
        "" => Ok(Vec::new()),
        templates => Ok(serde_json::from_str(templates)?),
    }
}

impl Pass<'_> {
    async fn reconcile(&self, vm: &Value) -> Result<()> {
        self.make_claims(vm).await?;
        let strategy = vm.text("/spec/runStrategy");
        let instance = find(&self.instances, vm.namespace(), vm.name());
        let is_asked = !vm.items("/status/stateChangeRequests").is_empty();
        let state = match instance {
            _ if !should_run(vm) => "Stopped",
            Some(instance) => {
                if let Some(interfaces) = self.host.world.guests.interfaces(vm) {
                    let change = json!({"status": {"interfaces": interfaces}});
                    self.api.update(&path_of(INSTANCES, vm), instance, &change).await?;
                }
                "Running"
            }
            // Only a failed instance is replaced, not a deleted one.
            None if strategy == "RerunOnFailure"
                && !is_asked
                && vm.text("/status/runStrategy") == strategy =>
            {
                "Stopped"
            }
            None => self.start(vm).await?,
        };
        let is_ready = state == "Running";
        let mut conditions =
            vec![json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }})];
        if is_ready && instance.is_some_and(|it| it.annotation(STARTED_FROM) != template(vm)) {
            conditions.push(json!({"type": "RestartRequired", "status": "True"}));
        }
        let mut status = json!({"status": {
            "printableStatus": state,
            "desiredGeneration": vm.at("/metadata/generation"),

            "runStrategy": matches!(state, "Running" | "Stopped").then_some(strategy).filter(|it| !it.is_empty()),
            "created": (state != "Stopped").then_some(true),
            "ready": is_ready.then_some(true),
            "conditions": conditions,
        }});
        // One that has come since this pass began is left for the next.
        if is_asked {
            status["status"]["stateChangeRequests"] = Value::Null;
        }
        if self.api.update(&format!("{}/status", path_of(VMS, vm)), vm, &status).await? {
            self.console.say(format_args!("VM {} is {state}", vm.name()));
        }
        Ok(())
    }

    /// Those of Harvester's annotation, and those of blank data volumes, which CDI leaves alone.
    async fn make_claims(&self, vm: &Value) -> Result<()> {
        let volumes = vm.items("/spec/dataVolumeTemplates").iter();
        let blank = volumes.filter(|volume| volume.at("/spec/source/blank").is_object());
        let owner = json!({
            "apiVersion": "kubevirt.io/v1", "kind": VM, "name": vm.name(), "uid": vm.at("/metadata/uid"),
        });
        let blank = blank.map(|volume| {
            let mut claim = json!({"metadata": volume["metadata"], "spec": volume.at("/spec/pvc")});
            claim["metadata"]["ownerReferences"] = json!([owner]);
            claim
        });
        let claims = claim_templates(vm)?.into_iter().filter(Value::is_object).chain(blank);
        for mut claim in claims.collect::<Vec<_>>() {
            if find(&self.claims, vm.namespace(), claim.name()).is_none() {
                (claim["apiVersion"], claim["kind"]) =
                    ("v1".into(), "PersistentVolumeClaim".into());
                self.api.create(&collection(CLAIMS, vm), claim).await?;
            }
        }
        Ok(())
    }

    /// Returns how far the VM got.
    async fn start(&self, vm: &Value) -> Result<&'static str> {
        let spec = vm.at("/spec/template/spec");
        let mut disks = Vec::new();
        for volume in spec.items("/volumes") {
            let claim = volume.at("/persistentVolumeClaim/claimName").as_str();
            if let Some(name) = claim.or(volume.at("/dataVolume/name").as_str()) {
                match find(&self.claims, vm.namespace(), name) {
                    None => return Ok("ErrorPvcNotFound"),
                    Some(claim) if claim.text("/status/phase") == "Bound" => disks.push(claim),
                    Some(_) => return Ok("ErrorUnschedulable"),
                }
            }
            let Some((_, source)) = cloud_init(volume) else { continue };
            for reference in ["/secretRef/name", "/networkDataSecretRef/name"] {
                if let Some(secret) = source.at(reference).as_str()
                    && self.api.get(&path_in(SECRETS, vm.namespace(), secret)).await?.is_none()
                {
                    return Ok("Starting");
                }
            }
        }
        if !super::pci::are_offered(self.api, vm).await? {
            return Ok("ErrorUnschedulable");
        }
        let nodes = self.api.list(NODES).await?;
        let instance = json!({
            "apiVersion": "kubevirt.io/v1",
            "kind": "VirtualMachineInstance",
            "metadata": {
                "name": vm.name(), "labels": vm.at("/spec/template/metadata/labels"),
                "annotations": {STARTED_FROM: template(vm)},
            },
            "spec": spec,
            "status": {
                "phase": "Running",
                "nodeName": place(spec, &nodes),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        });
        if let Some(disk) = disks.first() {
            self.host.world.guests.start(self.api, self.host, vm, disk).await?;
        }
        self.api.create(&collection(INSTANCES, vm), instance).await?;
        Ok("Running")
    }
}

/// The node for an instance: the last that will do, so that not all are on the one that cannot leave.
pub(super) fn place<'a>(spec: &Value, nodes: &'a [Value]) -> Option<&'a str> {
    let is_open = |node: &&Value| node.is("Ready") && *node.at("/spec/unschedulable") != true;
    candidates(spec, nodes).into_iter().rfind(is_open).map(Lenient::name)
}

/// The subresources `start` and `restart`, which leave a request for the controller.
pub(super) async fn order(api: &Api, namespace: &str, name: &str, order: &str) -> Result<()> {
    let path = path_in(VMS, namespace, name);
    let vm = api.get(&path).await?.ok_or_else(|| anyhow::anyhow!("{name:?} not found"))?;
    let instance = api.get(&path_in(INSTANCES, namespace, name)).await?;
    ensure!(vm.items("/status/stateChangeRequests").is_empty(), "stop/start already underway");
    let requests = match (order, instance) {
        ("start", None) => json!([{"action": "Start"}]),
        ("restart", Some(it)) => {
            json!([{"action": "Stop", "uid": it.at("/metadata/uid")}, {"action": "Start"}])
        }
        ("start", Some(_)) => bail!("VM is already running"),
        ("restart", None) => bail!("VM is not running"),
        _ => bail!("{order} is not played"),
    };
    let change = json!({"status": {"stateChangeRequests": requests}});
    api.update(&format!("{path}/status"), &vm, &change).await.map(drop)
}

fn template(vm: &Value) -> String {
    hex::encode(Sha256::digest(vm.at("/spec/template/spec").to_string()))
}

fn should_run(vm: &Value) -> bool {
    *vm.at("/spec/running") == true
        || matches!(vm.text("/spec/runStrategy"), "Always" | "RerunOnFailure" | "Once")
}

fn cloud_init(volume: &Value) -> Option<(Layout, &Value)> {
    [(Layout::NoCloud, "cloudInitNoCloud"), (Layout::ConfigDrive, "cloudInitConfigDrive")]
        .into_iter()
        .find_map(|(layout, key)| Some((layout, volume.get(key)?)))
}

/// The cloud-init drive that KubeVirt would make for a VM.
async fn user_data(api: &Api, vm: &Value) -> Result<Option<Drive>> {
    let volumes = vm.items("/spec/template/spec/volumes");
    let Some((layout, source)) = volumes.iter().find_map(cloud_init) else { return Ok(None) };
    let user_data = match source.text("/secretRef/name") {
        "" => source.text("/userData").to_owned() + &source.decoded("/userDataBase64"),
        name => {
            let secret =
                api.get(&path_in(SECRETS, vm.namespace(), name)).await?.unwrap_or_default();
            let texts = ["/data/userdata", "/data/userData"].map(|key| secret.decoded(key));
            let text = texts.into_iter().find(|text| !text.is_empty());
            text.ok_or_else(|| anyhow::anyhow!("no cloud-init data-source found at volume"))?
        }
    };
    let network_data = match source.text("/networkDataSecretRef/name") {
        "" => source.text("/networkData").to_owned(),
        name => {
            let secret = api.get(&path_in(SECRETS, vm.namespace(), name)).await?;
            secret.unwrap_or_default().decoded("/data/networkdata")
        }
    };
    Ok(Some(Drive { layout, user_data, network_data }))
}

fn find<'a>(objects: &'a [Value], namespace: &str, name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object.namespace() == namespace && object.name() == name)
}

fn collection(of: &str, vm: &Value) -> String {
    path_in(of, vm.namespace(), "").trim_end_matches('/').to_owned()
}
