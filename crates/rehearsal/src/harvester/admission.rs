//! The main refusals of Harvester's and KubeVirt's webhooks, as a real webhook of the API server.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::{
    CLASSES, CLUSTER_NETWORKS, IMAGES, IS_DEFAULT_CLASS, MANAGEMENT, NETWORKS, UPLINKS, pci,
    settings, upgrades,
};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_in};
use crate::net::http;
use crate::pki::Authority;

const PORT: u16 = 9443;
const LONGEST_LINK_NAME: usize = 15;

pub(super) async fn start(api: &Api) -> Result<()> {
    let authority = Authority::new("harvester-webhook-ca")?;
    let identity = authority.issue("harvester-webhook", "", &[Ipv4Addr::LOCALHOST.to_string()])?;
    http::listen(
        PORT,
        identity.server(None)?,
        Router::new().route("/", post(review)).with_state(api.clone()),
    )
    .await?;
    let resources = [
        "clusternetworks",
        "vlanconfigs",
        "network-attachment-definitions",
        "pcideviceclaims",
        "schedulevmbackups",
        "settings",
        "storageclasses",
        "upgrades",
        "virtualmachineimages",
        "virtualmachines",
    ];
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "harvester-validator"},
        "webhooks": [{
            "name": "validator.harvesterhci.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {
                "url": format!("https://127.0.0.1:{PORT}/"),
                "caBundle": BASE64_STANDARD.encode(&authority.certificate),
            },
            "rules": [
                {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources},
                {"apiGroups": ["longhorn.io"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["nodes"]},
            ],
        }],
    });
    let path =
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/harvester-validator";
    api.apply(path, &configuration, "harvester-webhook", false).await.map(drop)
}

async fn review(State(api): State<Api>, Json(review): Json<Value>) -> Json<Value> {
    let (new, old) = (review.at("/request/object"), review.at("/request/oldObject"));
    let (namespace, name) = (new.namespace(), new.name());
    let verb = if old.is_null() { "create" } else { "update" };
    let verdict = match new.text("/kind") {
        _ if new.is_null() => super::volumes::admit_removal(&api, old).await,
        "ClusterNetwork" => bridge(&format!("{name}-br"))
            .map(drop)
            .context(format!("can't {verb} cluster network {name}")),
        "VlanConfig" => uplink(&api, new).await.context(format!("can't {verb} vlanConfig {name}")),
        "NetworkAttachmentDefinition" => {
            network(&api, new).await.context(format!("can't {verb} nad {namespace}/{name}"))
        }
        "PCIDeviceClaim" if old.is_null() => pci::admit_claim(&api, new).await,
        "ScheduleVMBackup" if old.is_null() => settings::admit_schedule(&api, new).await,
        "Setting" => settings::admit(&api, new, old).await,
        "Upgrade" if old.is_null() => upgrades::admit(&api, new).await,
        "StorageClass" => class(&api, new).await,
        "VirtualMachineImage" => image(&api, new, old).await,
        "VirtualMachine" => vm(&api, new).await,
        _ => Ok(()),
    };
    let mut response = json!({"uid": review.at("/request/uid"), "allowed": verdict.is_ok()});
    if let Err(cause) = verdict {
        response["status"] = json!({"code": 422, "message": format!("{cause:#}")});
    }
    Json(
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
    )
}

/// Returns the cluster network that a bridge belongs to.
fn bridge(name: &str) -> Result<&str> {
    ensure!(
        name.len() <= LONGEST_LINK_NAME,
        "the length of the bridge name {name} can't be more than {LONGEST_LINK_NAME}"
    );
    name.strip_suffix("-br")
        .with_context(|| format!("the bridge name {name} does not include suffix -br"))
}

async fn cluster_network_exists(api: &Api, name: &str) -> Result<()> {
    let found = api.get(&format!("{CLUSTER_NETWORKS}/{name}")).await?;
    ensure!(
        !name.is_empty() && found.is_some(),
        "it refers to a none-existing cluster network {name}"
    );
    Ok(())
}

async fn uplink(api: &Api, uplink: &Value) -> Result<()> {
    let network = uplink.text("/spec/clusterNetwork");
    ensure!(network != MANAGEMENT, "cluster network can't be {MANAGEMENT}");
    cluster_network_exists(api, network).await?;
    let mtu = |it: &Value| {
        it.at("/spec/uplink/linkAttributes/mtu").as_u64().filter(|mtu| *mtu > 0).unwrap_or(1500)
    };
    ensure!(
        (576..=9000).contains(&mtu(uplink)),
        "the MTU {} is out of range [0, 576..9000]",
        mtu(uplink)
    );
    for other in api.list(UPLINKS).await? {
        let is_sibling =
            other.name() != uplink.name() && other.text("/spec/clusterNetwork") == network;
        ensure!(
            !is_sibling || mtu(&other) == mtu(uplink),
            "all vlanconfigs on one clusternetwork need to have same MTU"
        );
    }
    Ok(())
}

async fn network(api: &Api, network: &Value) -> Result<()> {
    let config: Value =
        serde_json::from_str(network.text("/spec/config")).context("failed to unmarshal config")?;
    if config["type"] != "bridge" {
        return Ok(());
    }
    let vlan = config["vlan"].as_i64().unwrap_or(0);
    ensure!((0..=4094).contains(&vlan), "vlan {vlan} is out of range [0 .. 4094]");
    let owner = bridge(config.text("/bridge"))?;
    let label = network.label("network.harvesterhci.io/clusternetwork");
    ensure!(
        label.is_empty() || label == owner,
        "the nad label {label} does not match bridge name {owner}"
    );
    cluster_network_exists(api, owner).await
}

async fn class(api: &Api, class: &Value) -> Result<()> {
    let is_default = |class: &Value| class.annotation(IS_DEFAULT_CLASS) == "true";
    let classes = api.list(CLASSES).await?;
    match classes.iter().find(|other| is_default(other) && other.name() != class.name()) {
        Some(other) if is_default(class) => {
            bail!("default storage class {} already exists, please reset it first", other.name())
        }
        _ => Ok(()),
    }
}

async fn image(api: &Api, image: &Value, old: &Value) -> Result<()> {
    let title = image.text("/spec/displayName");
    ensure!(!title.is_empty(), "displayName is required");
    let is_label = title.len() <= 63
        && title.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    ensure!(is_label, "displayName {title:?} is not a valid label value");
    match (image.text("/spec/sourceType"), image.text("/spec/url")) {
        ("download", "") => bail!("url is required"),
        ("download", _) | (_, "") => {}
        (source, _) => bail!("url should be empty when image source type is {source:?}"),
    }
    for field in ["displayName", "sourceType", "url"] {
        ensure!(
            old.is_null() || old["spec"][field] == image["spec"][field],
            "{field} cannot be modified"
        );
    }
    let is_twin = |other: &Value| {
        other.namespace() == image.namespace()
            && other.name() != image.name()
            && other.text("/spec/displayName") == title
    };
    ensure!(!api.list(IMAGES).await?.iter().any(is_twin), "A resource with the same name exists");
    let template = image.annotation("harvesterhci.io/storageClassName");
    if old.is_null() && !template.is_empty() {
        let found = api.get(&format!("{CLASSES}/{template}")).await?;
        ensure!(found.is_some(), "storageclasses.storage.k8s.io {template:?} not found");
    }
    Ok(())
}

async fn vm(api: &Api, vm: &Value) -> Result<()> {
    let spec = vm.at("/spec/template/spec");
    for network in spec.items("/networks").iter().filter(|network| network["multus"].is_object()) {
        let name = network.text("/multus/networkName");
        let (namespace, name) = name.split_once('/').unwrap_or(("default", name));
        let found = api.get(&path_in(NETWORKS, namespace, name)).await?;
        ensure!(
            found.is_some(),
            "network-attachment-definitions.k8s.cni.cncf.io {name:?} not found"
        );
    }
    ensure!(
        !spec.at("/domain/memory/guest").is_null()
            || !spec.at("/domain/resources/limits/memory").is_null(),
        "either memory.guest or resources.limits.memory must be set"
    );
    super::vms::claim_templates(vm).context("the volumeClaimTemplates annotation is invalid")?;
    pci::admit_vm(api, vm).await?;
    kubevirt(vm)
}

fn kubevirt(vm: &Value) -> Result<()> {
    let spec = vm.at("/spec/template/spec");
    ensure!(
        vm.at("/spec/running").is_null() || vm.at("/spec/runStrategy").is_null(),
        "Running and RunStrategy are mutually exclusive"
    );
    let mut orders = Vec::new();
    for (devices, backing) in
        [("/domain/devices/disks", "/volumes"), ("/domain/devices/interfaces", "/networks")]
    {
        for device in spec.items(devices) {
            let is_backed = spec.items(backing).iter().any(|it| it["name"] == device["name"]);
            ensure!(is_backed, "{} of {devices} is not found in {backing}", device["name"]);
            if let Some(order) = device["bootOrder"].as_u64() {
                ensure!(
                    order > 0 && !orders.contains(&order),
                    "boot order {order} is zero, or is set for a different device"
                );
                orders.push(order);
            }
        }
    }
    for volume in spec.items("/volumes") {
        for field in ["/cloudInitNoCloud/userData", "/cloudInitNoCloud/networkData"] {
            ensure!(
                volume.text(field).len() <= 2048,
                "{field} exceeds 2048 byte limit. Should use a secret"
            );
        }
    }
    let efi = spec.at("/domain/firmware/bootloader/efi");
    let smm = spec.at("/domain/features/smm");
    ensure!(
        efi.is_null() || efi["secureBoot"] == false || (smm.is_object() && smm["enabled"] != false),
        "EFI SecureBoot requires SMM, which is currently disabled"
    );
    Ok(())
}
