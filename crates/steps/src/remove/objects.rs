//! VMs, disks, images, networks and classes that Seedbed made, and that the lab file no longer has.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, describe, name, namespace, parse};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::{Cluster, Removable, Removal};
use seedbed_render::argocd::{CLUSTER_LABEL, PLATFORM};
use seedbed_render::harvester::{FOLDER, NAMESPACE};
use serde_json::Value;

use super::{DEADLINE, Leftover, is_in_lab};
use crate::harvester::backups::SCHEDULES;
use crate::harvester::delivery::{WAVE, own_manifests};
use crate::harvester::inventory::{self, Inventory, KINDS, is_same};
use crate::health::{self, annotation, until};
use crate::{Site, changes};

/// On a VM's disks before the VM goes, so that they are known as its own after a kill.
const GOES_WITH: &str = "seedbed.dev/goes-with";

/// Each object that is left over, with the name under which it is removed.
fn strays<'a>(
    site: &Site,
    inventory: &'a Inventory,
    mut wanted: Vec<Value>,
) -> Result<Vec<(Removal, &'a Value)>> {
    wanted.extend(own_manifests(site)?);
    // A VM's file may be waiting for a fact, so the lab file is asked as well.
    let own_name = |object: &Value| {
        let is_node = object["kind"] == "VirtualMachine"
            && object["metadata"]["labels"][CLUSTER_LABEL] == PLATFORM;
        if is_node { Some(Removable::Node.named(name(object))) } else { inventory::removal(object) }
    };
    let is_stray = |object: &Value| {
        annotation(object, WAVE).is_some()
            && ["", NAMESPACE].contains(&namespace(object))
            && !wanted.iter().any(|it| is_same(it, object))
            && own_name(object).is_some_and(|it| !is_in_lab(&site.lab, &it))
    };
    let removal = |object: &Value| match inventory
        .user_of(object)
        .filter(|_| object["kind"] == "PersistentVolumeClaim")
    {
        Some(vm) if is_stray(vm) => own_name(vm),
        Some(vm) if own_name(vm).is_some_and(|it| it.kind == Removable::Node) => None,
        _ => annotation(object, GOES_WITH)
            .and_then(|it| it.parse().ok())
            .or_else(|| own_name(object)),
    };
    let strays = inventory.0.iter().filter(|object| is_stray(object));
    Ok(strays.filter_map(|object| Some((removal(object)?, object))).collect())
}

/// `named` are all that the user has asked to remove.
pub(crate) fn leftovers(
    site: &Site,
    inventory: &Inventory,
    wanted: Vec<Value>,
    named: &BTreeSet<Removal>,
) -> Result<Vec<Leftover>> {
    let strays = strays(site, inventory, wanted)?;
    let goes = |object: &&Value| {
        strays.iter().any(|(removal, it)| is_same(it, object) && named.contains(removal))
    };
    let mut leftovers = Vec::new();
    for removal in strays.iter().map(|(removal, _)| removal).collect::<BTreeSet<_>>() {
        let objects: Vec<_> =
            strays.iter().filter(|(it, _)| it == removal).map(|it| it.1).collect();
        let users: Vec<_> =
            users(inventory, objects[0]).into_iter().filter(|it| !goes(it)).collect();
        // The image of an earlier Talos, say, stays for as long as a disk was made from it.
        if !users.is_empty() && !named.contains(removal) {
            continue;
        }
        let erased = objects.iter().map(|object| match changes::size(object) {
            Some(capacity) => format!("disk {} ({capacity})", name(object)),
            None => inventory::subject(object).replace('/', " "),
        });
        let users: Vec<_> = users.into_iter().map(inventory::subject).collect();
        leftovers.push(Leftover {
            removal: removal.clone(),
            lost: erased.collect::<Vec<_>>().join(", "),
            obstacle: (!users.is_empty()).then(|| {
                (format!("it is used by {}", users.join(", ")), "remove those first".to_owned())
            }),
        });
    }
    Ok(leftovers)
}

/// What would break if an image, a network or a class went.
fn users<'a>(inventory: &'a Inventory, object: &'a Value) -> Vec<&'a Value> {
    let class = match object["kind"].as_str() {
        Some("NetworkAttachmentDefinition") => return inventory.vms_on(name(object)).collect(),
        Some("VirtualMachineImage") => object["status"]["storageClassName"].as_str(),
        Some("StorageClass") => Some(name(object)),
        _ => None,
    };
    let claims = inventory.all("PersistentVolumeClaim");
    claims
        .filter(|claim| class.is_some() && claim["spec"]["storageClassName"].as_str() == class)
        .collect()
}

pub(super) struct Delete<'a> {
    pub(super) site: &'a Site,
    pub(super) removal: Removal,
}

impl Delete<'_> {
    /// The VM comes first.
    async fn remaining(&self, cluster: &Kubernetes) -> Result<Vec<Value>> {
        let (inventory, rendered) = (Inventory::read(cluster).await?, self.site.render());
        let wanted =
            rendered.under(FOLDER).map(|(_, text)| parse(text)).collect::<Result<Vec<_>>>()?;
        let strays = strays(self.site, &inventory, wanted.concat())?.into_iter();
        Ok(strays
            .filter(|(removal, _)| *removal == self.removal)
            .map(|(_, it)| it.clone())
            .collect())
    }

    /// One round. It succeeds once nothing is left.
    async fn delete(&self, cluster: &Kubernetes) -> Result<()> {
        let remaining = self.remaining(cluster).await?;
        let Some((first, disks)) = remaining.split_first() else { return Ok(()) };
        if first["kind"] == "VirtualMachine" {
            for disk in disks {
                cluster
                    .annotate(
                        health::CLAIMS.around(disk),
                        name(disk),
                        GOES_WITH,
                        &self.removal.to_string(),
                    )
                    .await?;
            }
            // The backups that it has made stay.
            cluster.delete(SCHEDULES, name(first)).await?;
            let secrets =
                Collection { plural: "secrets", namespace: Some(NAMESPACE), ..health::PODS };
            let ending = if self.removal.kind == Removable::Node { "talos" } else { "cloud-init" };
            cluster.delete(secrets, &format!("{}-{ending}", name(first))).await?;
        }
        for (_, _, collection) in KINDS.iter().filter(|(kind, ..)| first["kind"] == *kind) {
            cluster.delete(collection.around(first), name(first)).await?;
        }
        bail!("{} is being deleted", describe(first))
    }
}

#[async_trait(?Send)]
impl Step for Delete<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let remaining = self.remaining(&self.site.reach(Cluster::Harvester).await?).await?;
        Ok(Seen::unless(remaining.first().map(|it| format!("{} is still there", describe(it)))))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let cluster = self.site.reach(Cluster::Harvester).await?;
        until(progress, &format!("{} to go", self.removal), DEADLINE, async || {
            self.delete(&cluster).await
        })
        .await
    }

    fn advice(&self) -> String {
        "see what still uses it, in Harvester's web interface".to_owned()
    }
}
