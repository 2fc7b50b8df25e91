//! The add-on harvester/pcidevices: the devices that it lists, its claims and its webhooks.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::agent::Agent;
use super::{ADDONS, DEFINITIONS, UPLINKS};
use crate::json::Lenient;
use crate::kubernetes::definitions::{Definitions, Set};
use crate::kubernetes::{Api, path_in, path_of};
use crate::machine::pci::{self, Function, Serves};

const ADDON: &str = "pcidevices-controller";
const NAMESPACE: &str = "harvester-system";
const DEPLOYED: &str = "AddonDeploySuccessful";
const DEVICES: &str = "/apis/devices.harvesterhci.io/v1beta1/pcidevices";
const CLAIMS: &str = "/apis/devices.harvesterhci.io/v1beta1/pcideviceclaims";

pub(super) async fn install_addon(api: &Api, enabled: bool) -> Result<()> {
    let addon = json!({
        "apiVersion": "harvesterhci.io/v1beta1",
        "kind": "Addon",
        "metadata": {"name": ADDON},
        "spec": {
            "repo": "http://harvester-cluster-repo.cattle-system.svc/charts",
            "chart": "harvester-pcidevices-controller", "version": "1.8.1", "valuesContent": "", "enabled": enabled,
        },
    });
    api.create(path_in(ADDONS, NAMESPACE, "").trim_end_matches('/'), addon).await
}

/// Its kinds exist only once it is enabled.
pub(super) async fn deploy_addon(api: &Api, definitions: &Definitions) -> Result<()> {
    let path = path_in(ADDONS, NAMESPACE, ADDON);
    let addon = api.get(&path).await?.unwrap_or_default();
    if addon["spec"]["enabled"] == true && addon.text("/status/status") != DEPLOYED {
        for definition in definitions.of(Set::Harvester).filter(|it| is_of_addon(it)) {
            api.create(DEFINITIONS, definition).await?;
        }
        let deployed = json!({"status": {"status": DEPLOYED}});
        api.update(&format!("{path}/status"), &addon, &deployed).await?;
    }
    Ok(())
}

pub(super) fn is_of_addon(definition: &str) -> bool {
    definition.contains("group: devices.harvesterhci.io")
}

/// One node's controller. Runs for ever.
pub(super) async fn run(agent: &Agent<'_>) {
    let api = agent.api;
    let mut changes = api.changes(&[ADDONS]);
    while !matches!(api.get(&format!("{CLAIMS}?limit=1")).await, Ok(Some(_))) {
        changes.next().await;
    }
    let say = |error: anyhow::Error| agent.machine.console.say_once(error.context(ADDON));
    changes = api.changes(&[CLAIMS]);
    while let Err(error) = list_devices(agent).await {
        say(error);
        changes.next().await;
    }
    loop {
        bind_claims(agent).await.unwrap_or_else(say);
        changes.next().await;
    }
}

/// It leaves out the NICs that Harvester uses, but not the controller of the system disk.
async fn list_devices(agent: &Agent<'_>) -> Result<()> {
    let (api, hardware) = (agent.api, &agent.machine.hardware);
    let uplinks = api.list(UPLINKS).await?;
    let bonded = uplinks.iter().flat_map(|uplink| uplink.texts("/spec/uplink/nics"));
    let hidden: Vec<_> =
        bonded.filter_map(|nic| hardware.nic_named(nic)).chain([agent.management_nic]).collect();
    for Function { address, id, class, group, serves } in pci::functions(agent.machine) {
        if matches!(serves, Serves::Nic(nic) if hidden.contains(&nic)) {
            continue;
        }
        let name = format!("{}-{}", agent.node, address.replace([':', '.'], ""));
        let device = json!({
            "apiVersion": "devices.harvesterhci.io/v1beta1",
            "kind": "PCIDevice",
            "metadata": {"name": name, "labels": {"nodename": agent.node}},
        });
        api.create(DEVICES, device).await?;
        let (vendor, model) = id.split_once(':').unwrap_or_default();
        let status = json!({"status": {
            "address": address, "vendorId": vendor, "deviceId": model, "classId": class, "nodeName": agent.node,
            "iommuGroup": group.to_string(), "resourceName": format!("vendor{vendor}.com/{model}"),
        }});
        api.update(&format!("{DEVICES}/{name}/status"), &Value::Null, &status).await?;
    }
    Ok(())
}

async fn bind_claims(agent: &Agent<'_>) -> Result<()> {
    let api = agent.api;
    for claim in api.list(CLAIMS).await? {
        if claim.text("/spec/nodeName") != agent.node || is_enabled(&claim) {
            continue;
        }
        let (name, owner) = (claim.name(), claim.at("/metadata/ownerReferences/0"));
        ensure!(owner.is_object(), "Cannot find PCIDevice that owns {name}");
        let device = api.get(&format!("{DEVICES}/{}", owner.text("/name"))).await?;
        let Some(device) = device.filter(|it| *it.at("/metadata/uid") == owner["uid"]) else {
            // Kubernetes collects what has lost its owner.
            api.delete(&path_of(CLAIMS, &claim)).await?;
            continue;
        };
        let address = device.text("/status/address");
        agent.machine.console.say(format_args!("{address} is bound to vfio-pci"));
        let enabled = json!({"status": {"passthroughEnabled": true}});
        api.update(&format!("{CLAIMS}/{name}/status"), &claim, &enabled).await?;
    }
    Ok(())
}

fn is_enabled(claim: &Value) -> bool {
    claim["status"]["passthroughEnabled"] == true
}

pub(super) async fn admit_claim(api: &Api, claim: &Value) -> Result<()> {
    let name = claim.name();
    let device = api.get(&format!("{DEVICES}/{name}")).await?;
    let device =
        device.with_context(|| format!("pcidevices.devices.harvesterhci.io {name:?} not found"))?;
    ensure!(
        !device.text("/status/iommuGroup").is_empty(),
        "pcidevice {name} has no iommuGroup available"
    );
    Ok(())
}

pub(super) async fn admit_vm(api: &Api, vm: &Value) -> Result<()> {
    let wanted = vm.items("/spec/template/spec/domain/devices/hostDevices");
    let devices = if wanted.is_empty() { Vec::new() } else { api.list(DEVICES).await? };
    let mut nodes = Vec::new();
    for entry in wanted {
        let (name, resource) = (entry.text("/name"), entry.text("/deviceName"));
        ensure!(
            devices.iter().any(|device| device.text("/status/resourceName") == resource),
            "hostdevice {name}: resource name {resource} not found in pcidevice and usbdevice cache"
        );
        let device = devices.iter().find(|device| device.name() == name);
        nodes.extend(device.map(|device| device.text("/status/nodeName")));
        ensure!(nodes.first() == nodes.last(), "device pcidevice/{name} is not on the same node");
    }
    Ok(())
}

/// Whether a node offers each device that a VM asks for.
pub(super) async fn are_offered(api: &Api, vm: &Value) -> Result<bool> {
    for entry in vm.items("/spec/template/spec/domain/devices/hostDevices") {
        let claim = api.get(&format!("{CLAIMS}/{}", entry.text("/name"))).await?;
        if !claim.as_ref().is_some_and(is_enabled) {
            return Ok(false);
        }
    }
    Ok(true)
}
