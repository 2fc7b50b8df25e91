//! Storage classes and volumes, as Longhorn reports them. No data moves.

use anyhow::Result;
use serde_json::{Value, json};

use super::{CLAIMS, CLASSES, STORAGE_NODES};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_of};
use crate::record::Console;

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

pub(super) async fn bind_claims(api: &Api, console: &Console) -> Result<()> {
    let classes = api.list(CLASSES).await?;
    for claim in api.list(CLAIMS).await? {
        let path = path_of(CLAIMS, &claim);
        let class = claim.text("/spec/storageClassName");
        if claim.text("/status/phase") == "Bound" {
            continue;
        }
        let Some(class) = classes.iter().find(|known| known.name() == class) else {
            console.say_once(format_args!(
                "claim {}: storageclass.storage.k8s.io {class:?} not found",
                claim.name()
            ));
            continue;
        };
        if let Some(tag) = missing_tag(api, class).await? {
            let name = claim.name();
            console.say_once(format_args!("claim {name}: specified disk tag {tag} does not exist"));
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

/// A tag that the class selects and that no disk has.
async fn missing_tag<'a>(api: &Api, class: &'a Value) -> Result<Option<&'a str>> {
    let nodes = api.list(STORAGE_NODES).await?;
    let disks = || nodes.iter().filter_map(|node| node.at("/spec/disks").as_object()).flatten();
    let mut tags = class.text("/parameters/diskSelector").split_terminator(',');
    Ok(tags.find(|tag| !disks().any(|(_, disk)| disk.texts("/tags").any(|has| has == *tag))))
}
