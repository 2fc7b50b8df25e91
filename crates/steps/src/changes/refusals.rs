//! What Harvester and Kubernetes will not change in an object that exists.

use seedbed_drivers::kubernetes::{condition, name};
use seedbed_model::Size;
use serde_json::Value;

use super::Change;
use crate::harvester::inventory::{Inventory, subject};
use crate::health::is_stopped;

const STOP_FIRST: &str =
    "first give each `running: false`, or remove its tenant, and run `seedbed up`";

/// `keeps_disks` says whether a disk is let keep the image or class that it was made from.
pub(super) fn of(wanted: &Value, inventory: &Inventory, keeps_disks: bool) -> Option<Change> {
    let live = inventory.find(wanted)?;
    let differs =
        |pointer: &str| wanted.pointer(pointer).is_some_and(|it| !says(live.pointer(pointer), it));
    let refuse = |what: &str, way: &str| Some(Change::refused(subject(wanted), what, way));
    let under = |vms: Vec<&Value>, what: &str| {
        let running: Vec<_> = vms.into_iter().filter(|vm| !is_stopped(vm)).map(name).collect();
        refuse(
            &format!("{what} cannot change under running VMs: {}", running.join(", ")),
            STOP_FIRST,
        )
        .filter(|_| !running.is_empty())
    };
    match wanted["kind"].as_str()? {
        "PersistentVolumeClaim" => match size(live).zip(size(wanted)) {
            Some((was, now)) if now < was => refuse(
                &format!("a disk cannot shrink from {was} to {now}"),
                &format!(
                    "write {was} or more; or add a smaller disk, copy the data to it, and remove this one"
                ),
            ),
            _ if !keeps_disks && differs("/spec/storageClassName") => refuse(
                "a disk keeps the image or class that it was made from",
                "write it as it was; a disk of another name is made anew",
            ),
            _ => None,
        },
        // One that was never imported is started afresh.
        "VirtualMachineImage"
            if condition(live, "Imported").is_some()
                && ["/spec/url", "/spec/sourceType"].into_iter().any(differs) =>
        {
            refuse(
                "an image keeps its source",
                "write it as it was, and give the new source a new name",
            )
        }
        "StorageClass" if differs("/parameters") => refuse(
            &format!("a class keeps its settings, which are {}", live["parameters"]),
            "write them as they were, `replicas` too, whose default grows with the nodes; or give the class a new name",
        ),
        "NetworkAttachmentDefinition" if differs("/spec/config") => {
            under(inventory.vms_on(name(live)).collect(), "a network's VLAN, uplink or MTU")
        }
        "VlanConfig" if differs("/spec/uplink") => {
            let bridge = format!("{}-br", name(live));
            let networks = inventory.all("NetworkAttachmentDefinition");
            let carried = networks.filter(|it| embedded(&it["spec"]["config"])["bridge"] == bridge);
            under(
                carried.flat_map(|network| inventory.vms_on(name(network))).collect(),
                "an uplink",
            )
        }
        "Setting" if name(live) == "storage-network" && differs("/value") => {
            under(inventory.all("VirtualMachine").collect(), "the storage network")
        }
        _ => None,
    }
}

pub(crate) fn size(claim: &Value) -> Option<Size> {
    let quantity = claim["spec"]["resources"]["requests"]["storage"].as_str()?;
    quantity.parse().map(Size::from_bytes).ok().or_else(|| quantity.parse().ok())
}

/// Whether a live value has what is wanted. Harvester adds defaults, and rewrites JSON in text.
fn says(live: Option<&Value>, wanted: &Value) -> bool {
    let (live, wanted) = (embedded(live.unwrap_or(&Value::Null)), embedded(wanted));
    match &wanted {
        Value::Object(fields) => {
            // An untagged network has no `vlan`, or 0.
            let tag = |it: &Value| it["vlan"].as_u64().unwrap_or(0);
            tag(&live) == tag(&wanted)
                && fields.iter().all(|(key, value)| says(live.get(key), value))
        }
        other => live == *other,
    }
}

fn embedded(value: &Value) -> Value {
    let inner = value.as_str().and_then(|text| serde_json::from_str(text).ok());
    inner.filter(Value::is_object).unwrap_or_else(|| value.clone())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(kind: &str, name: &str, mut rest: Value) -> Value {
        (rest["kind"], rest["metadata"]) =
            (kind.into(), json!({ "name": name, "namespace": "default" }));
        rest
    }

    fn vm(state: &str) -> Value {
        let spec = json!({ "template": { "spec": { "networks": [{ "multus": { "networkName": "lan" } }] } } });
        object(
            "VirtualMachine",
            "web",
            json!({ "spec": spec, "status": { "printableStatus": state } }),
        )
    }

    fn refusal(wanted: &Value, live: Vec<Value>) -> Option<String> {
        of(wanted, &Inventory(live), false).map(|change| change.what)
    }

    #[test]
    fn a_disk_only_grows() {
        let disk = |size: &str| {
            object(
                "PersistentVolumeClaim",
                "a",
                json!({ "spec": { "resources": { "requests": { "storage": size } } } }),
            )
        };
        assert_eq!(refusal(&disk("20Gi"), vec![disk("10737418240")]), None);
        assert_eq!(
            refusal(&disk("10G"), vec![disk("10Gi")]).unwrap(),
            "a disk cannot shrink from 10Gi to 10GB"
        );
    }

    #[test]
    fn wiring_changes_only_under_stopped_vms() {
        let network = |config: &str| {
            object("NetworkAttachmentDefinition", "lan", json!({ "spec": { "config": config } }))
        };
        let tagged = network(r#"{"bridge":"data-br","vlan":5,"mtu":1500}"#);
        let uplink = |nic: &str| {
            object("VlanConfig", "data", json!({ "spec": { "uplink": { "nics": [nic] } } }))
        };
        let storage = |value: &str| object("Setting", "storage-network", json!({ "value": value }));
        let live = |state| vec![tagged.clone(), uplink("a"), storage(""), vm(state)];
        assert_eq!(
            refusal(&network(r#"{ "vlan": 5, "bridge": "data-br" }"#), live("Running")),
            None
        );
        for wanted in [network(r#"{"bridge":"data-br"}"#), uplink("b"), storage(r#"{"vlan":7}"#)] {
            assert!(refusal(&wanted, live("Running")).unwrap().ends_with("under running VMs: web"));
            assert_eq!(refusal(&wanted, live("Stopped")), None);
        }
    }
}
