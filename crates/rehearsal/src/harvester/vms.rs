//! The status of VMs, as KubeVirt writes it. No guest runs.

use anyhow::Result;
use serde_json::{Value, json};

use super::{CLAIMS, VMS};
use crate::json::Lenient;
use crate::kubernetes::{Api, NODES, path_in, path_of};
use crate::record::Console;

const INSTANCES: &str = "/apis/kubevirt.io/v1/virtualmachineinstances";

pub(super) async fn run(api: &Api, console: &Console) -> Result<()> {
    for vm in api.list(VMS).await? {
        if let Err(error) = reconcile(api, &vm, console).await {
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

async fn reconcile(api: &Api, vm: &Value, console: &Console) -> Result<()> {
    let collection = |of| path_in(of, vm.namespace(), "").trim_end_matches('/').to_owned();
    for mut claim in claim_templates(vm)?.into_iter().filter(Value::is_object) {
        (claim["apiVersion"], claim["kind"]) = ("v1".into(), "PersistentVolumeClaim".into());
        api.create(&collection(CLAIMS), claim).await?;
    }
    let should_run = *vm.at("/spec/running") == true
        || matches!(vm.text("/spec/runStrategy"), "Always" | "RerunOnFailure" | "Once");
    let state = if should_run { state(api, vm).await? } else { "Stopped" };
    let is_ready = state == "Running";
    let ready = if is_ready { "True" } else { "False" };

    let path = path_of(INSTANCES, vm);
    match (api.get(&path).await?, is_ready) {
        (None, true) => {
            let nodes = api.list(NODES).await?;
            let instance = json!({
                "apiVersion": "kubevirt.io/v1",
                "kind": "VirtualMachineInstance",
                "metadata": {"name": vm.name(), "labels": vm.at("/spec/template/metadata/labels")},
                "spec": vm.at("/spec/template/spec"),
                "status": {
                    "phase": state,
                    "nodeName": nodes.iter().find(|node| node.is("Ready")).map(Lenient::name),
                    "conditions": [{"type": "Ready", "status": ready}],
                },
            });
            api.create(&collection(INSTANCES), instance).await?;
        }
        (Some(_), false) => api.delete(&path).await?,
        _ => {}
    }
    let status = json!({
        "printableStatus": state,
        "created": should_run.then_some(true),
        "ready": is_ready.then_some(true),
        "conditions": [{"type": "Ready", "status": ready}],
    });
    if api.update(&format!("{}/status", path_of(VMS, vm)), vm, &json!({"status": status})).await? {
        console.say(format_args!("VM {} is {state}", vm.name()));
    }
    Ok(())
}

/// How far a VM that should run can get.
async fn state(api: &Api, vm: &Value) -> Result<&'static str> {
    for volume in vm.items("/spec/template/spec/volumes") {
        if let Some(claim) = volume.at("/persistentVolumeClaim/claimName").as_str() {
            match api.get(&path_in(CLAIMS, vm.namespace(), claim)).await? {
                None => return Ok("ErrorPvcNotFound"),
                Some(claim) if claim.text("/status/phase") != "Bound" => {
                    return Ok("ErrorUnschedulable");
                }
                Some(_) => {}
            }
        }
        for reference in
            ["/cloudInitNoCloud/secretRef/name", "/cloudInitNoCloud/networkDataSecretRef/name"]
        {
            if let Some(secret) = volume.at(reference).as_str()
                && api.get(&path_in("/api/v1/secrets", vm.namespace(), secret)).await?.is_none()
            {
                return Ok("Starting");
            }
        }
    }
    Ok("Running")
}
