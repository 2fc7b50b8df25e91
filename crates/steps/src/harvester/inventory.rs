//! All that Harvester holds of the kinds that a lab file makes, read at one moment.

use anyhow::Result;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name, namespace};
use seedbed_plan::{Removable, Removal};
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

use super::{ALL_VMS, ATTACHMENTS, SETTINGS};
use crate::health::{self, items};

const CLASSES: Collection<'_> =
    Collection { api_version: "storage.k8s.io/v1", plural: "storageclasses", namespace: None };
const UPLINKS: Collection<'_> = Collection { plural: "vlanconfigs", ..super::networks::UPLINKS };
/// Each kind, what `--remove` calls it, and where it is listed.
pub(crate) const KINDS: [(&str, Option<Removable>, Collection<'_>); 7] = [
    ("VirtualMachine", Some(Removable::Vm), ALL_VMS),
    ("PersistentVolumeClaim", Some(Removable::Disk), health::CLAIMS),
    ("VirtualMachineImage", Some(Removable::Image), health::IMAGES),
    ("NetworkAttachmentDefinition", Some(Removable::Network), ATTACHMENTS),
    ("StorageClass", Some(Removable::StorageClass), CLASSES),
    ("VlanConfig", None, UPLINKS),
    ("Setting", None, SETTINGS),
];

/// Every object has its `kind`, which a list leaves out.
pub(crate) struct Inventory(pub(crate) Vec<Value>);

impl Inventory {
    pub(crate) async fn read(cluster: &Kubernetes) -> Result<Self> {
        let lists = KINDS.map(async |(kind, _, collection)| {
            let mut objects = cluster.list_if_served(collection).await?;
            for object in &mut objects {
                object["kind"] = kind.into();
            }
            anyhow::Ok(objects)
        });
        Ok(Self(futures::future::try_join_all(lists).await?.concat()))
    }

    pub(crate) fn all<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter(move |object| object["kind"] == kind)
    }

    /// The live counterpart of a manifest.
    pub(crate) fn find(&self, manifest: &Value) -> Option<&Value> {
        self.0.iter().find(|live| is_same(live, manifest))
    }

    /// The VMs that have a NIC on one of the lab's networks.
    pub(crate) fn vms_on(&self, network: &str) -> impl Iterator<Item = &Value> {
        self.all("VirtualMachine").filter(move |vm| {
            items(&vm["spec"]["template"]["spec"]["networks"]).any(|it| {
                let named = it["multus"]["networkName"].as_str().unwrap_or_default();
                named.split_once('/').unwrap_or((namespace(vm), named)) == (NAMESPACE, network)
            })
        })
    }

    /// The VM that has a claim as one of its disks.
    pub(crate) fn user_of(&self, claim: &Value) -> Option<&Value> {
        self.all("VirtualMachine").filter(|vm| namespace(vm) == namespace(claim)).find(|vm| {
            let mut volumes = items(&vm["spec"]["template"]["spec"]["volumes"]);
            volumes.any(|volume| volume["persistentVolumeClaim"]["claimName"] == name(claim))
        })
    }
}

pub(crate) fn is_same(one: &Value, other: &Value) -> bool {
    let home = |object| Some(namespace(object)).filter(|it| !it.is_empty()).unwrap_or(NAMESPACE);
    one["kind"] == other["kind"] && name(one) == name(other) && home(one) == home(other)
}

pub(crate) fn removal(object: &Value) -> Option<Removal> {
    let (_, removable, _) = KINDS.iter().find(|(kind, ..)| object["kind"] == *kind)?;
    Some(removable.as_ref()?.named(name(object)))
}

/// What `plan` calls an object.
pub(crate) fn subject(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
    removal(object).map_or_else(|| format!("{kind}/{}", name(object)), |it| it.to_string())
}
