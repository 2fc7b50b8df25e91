//! Images and volumes, as Harvester's `pkg/image` and Longhorn report them. No data moves.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use url::Url;

use super::{CLAIMS, CLASSES, IMAGES};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_of};
use crate::machine::Machine;
use crate::net::services;
use crate::record::Console;

/// Every image is said to be a small cloud image.
const SIZE: u64 = 600 << 20;
const VIRTUAL_SIZE: u64 = 2252 << 20;

pub(super) fn class(name: &str, parameters: &Value) -> Value {
    json!({
        "apiVersion": "storage.k8s.io/v1",
        "kind": "StorageClass",
        "metadata": {"name": name},
        "provisioner": "driver.longhorn.io",
        "allowVolumeExpansion": true,
        "parameters": parameters,
    })
}

/// Takes each image one step further: its class is named first, and it is imported later.
pub(super) async fn import_images(api: &Api, machine: &Machine, console: &Console) -> Result<()> {
    for image in api.list(IMAGES).await?.iter().filter(|image| !image.is("Imported")) {
        let uid = image.text("/metadata/uid");
        let name = format!("lh-{uid}");
        let mut status = json!({"storageClassName": name, "appliedUrl": image.text("/spec/url")});
        let mut imported = json!({"type": "Imported", "status": "Unknown", "reason": "Importing"});
        let mut exceeded = json!({"type": "RetryLimitExceeded", "status": "False"});
        if !image.is("Initialized") {
            let parameters = json!({"backingImage": format!("vmi-{uid}"), "migratable": "true"});
            api.create(CLASSES, class(&name, &parameters)).await?;
        } else if image.text("/spec/sourceType") == "download" {
            match download(machine, image.text("/spec/url")).await {
                Ok(()) => {
                    imported = json!({"type": "Imported", "status": "True", "reason": "Imported"});
                    (status["progress"], status["size"], status["virtualSize"]) =
                        (100.into(), SIZE.into(), VIRTUAL_SIZE.into());
                    console.say_once(format_args!(
                        "image {} is imported, with class {name}",
                        image.name()
                    ));
                }
                Err(error) => {
                    let message = format!("{error:#}");
                    console.say_once(format_args!("image {}: {message}", image.name()));
                    imported = json!({"type": "Imported", "status": "False", "reason": "ImportFailed", "message": message});
                    exceeded =
                        json!({"type": "RetryLimitExceeded", "status": "True", "message": message});
                }
            }
        }
        status["conditions"] = json!([{"type": "Initialized", "status": "True", "reason": "Initialized"}, imported, exceeded]);
        api.update(&path_of(IMAGES, image), image, &json!({"status": status})).await?;
    }
    Ok(())
}

/// Any file is taken to exist on a host that the node can reach.
async fn download(machine: &Machine, url: &str) -> Result<()> {
    let url = Url::parse(url)?;
    services::reach(url.host_str().context("the address has no host")?, &machine.ports.dns())
        .await?;
    let is_packed =
        [".xz", ".gz", ".zst", ".bz2"].iter().any(|ending| url.path().ends_with(ending));
    ensure!(
        !is_packed,
        "failed to process sync file: a compressed image is neither raw, qcow2 nor ISO"
    );
    Ok(())
}

pub(super) async fn bind_claims(api: &Api, console: &Console) -> Result<()> {
    let classes = api.list(CLASSES).await?;
    for claim in api.list(CLAIMS).await? {
        let path = path_of(CLAIMS, &claim);
        if !claim.at("/metadata/deletionTimestamp").is_null() {
            api.update(&path, &Value::Null, &json!({"metadata": {"finalizers": null}})).await?;
            continue;
        }
        let class = claim.text("/spec/storageClassName");
        if claim.text("/status/phase") == "Bound" {
            continue;
        }
        if !classes.iter().any(|known| known.name() == class) {
            console.say_once(format_args!(
                "claim {}: storageclass.storage.k8s.io {class:?} not found",
                claim.name()
            ));
            continue;
        }
        let volume = format!("pvc-{}", claim.text("/metadata/uid"));
        api.update(&path, &claim, &json!({"spec": {"volumeName": volume}})).await?;
        let status = json!({
            "phase": "Bound", "accessModes": claim.at("/spec/accessModes"), "capacity": claim.at("/spec/resources/requests"),
        });
        api.update(&format!("{path}/status"), &claim, &json!({"status": status})).await?;
    }
    Ok(())
}
