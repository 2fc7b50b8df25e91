//! Renders a guess, and holds each manifest against the live object.

use std::collections::{BTreeMap, BTreeSet};

use seedbed_model::MANAGEMENT_UPLINK;
use seedbed_render::harvester::FOLDER;
use seedbed_source::Sources;
use serde_json::{Map, Value, json};

use super::cluster::{Key, secret_text};
use super::{Guess, uplinks};
use crate::yaml::on_trial;
use crate::{File, Refusal, lab_file, tree};

/// What Kubernetes, KubeVirt and Harvester add to an object: its kind, where, and the one value
/// that is a default there, if any other would be somebody's choice.
const FILLED_IN: [(&str, &str, Option<&str>); 19] = [
    ("VirtualMachine", "spec.template.spec.affinity.nodeAffinity", None),
    ("VirtualMachine", "spec.template.spec.architecture", None),
    ("VirtualMachine", "spec.template.spec.domain.cpu.maxSockets", None),
    ("VirtualMachine", "spec.template.spec.domain.firmware.serial", None),
    ("VirtualMachine", "spec.template.spec.domain.firmware.uuid", None),
    ("VirtualMachine", "spec.template.spec.domain.machine.type", None),
    ("VirtualMachine", "spec.template.spec.domain.memory.guest", None),
    ("VirtualMachine", "spec.template.spec.domain.resources.requests", None),
    ("VirtualMachine", "spec.template.spec.terminationGracePeriodSeconds", None),
    ("VirtualMachineImage", "spec.backend", Some("\"backingimage\"")),
    ("VirtualMachineImage", "spec.retry", None),
    ("VirtualMachineImage", "spec.storageClassParameters", None),
    ("VirtualMachineImage", "spec.targetStorageClassName", None),
    ("PersistentVolumeClaim", "spec.volumeName", None),
    ("ScheduleVMBackup", "spec.suspend", Some("false")),
    ("StorageClass", "reclaimPolicy", Some("\"Delete\"")),
    ("StorageClass", "volumeBindingMode", Some("\"Immediate\"")),
    ("VlanConfig", "spec.uplink.linkAttributes.txQLen", Some("-1")),
    ("Secret", "type", Some("\"Opaque\"")),
];

#[derive(Default)]
pub(super) struct Comparison {
    /// The objects that the lab would change, and how.
    pub(super) differing: BTreeMap<Key, String>,
    /// The live objects that it describes.
    pub(super) alike: BTreeSet<Key>,
    /// Those of them that would gain Seedbed's annotations, or have their JSON laid out anew.
    pub(super) touched: Vec<Key>,
    /// What it would create: at most the management network's attachment.
    pub(super) new: Vec<Key>,
}

pub(super) fn with_cluster(guess: &Guess<'_>) -> Result<Comparison, Refusal> {
    let mut comparison = Comparison::default();
    for file in render(guess)? {
        let Some(first) = file.first().map(Key::of) else { continue };
        for manifest in &file {
            let key = Key::of(manifest);
            // The others in a file stand or fall with the first, but a VM can do without its schedule.
            let owner = if key.kind == "ScheduleVMBackup" { &key } else { &first };
            let whose = if *owner == key { "its".to_owned() } else { format!("its {key}'s") };
            let fault = match guess.cluster.find(&key) {
                None if key.kind == "NetworkAttachmentDefinition" => {
                    comparison.new.push(key);
                    continue;
                }
                None => format!("in a lab it would come with {key}, which does not exist"),
                Some(live) if let Some(path) = difference(manifest, live) => {
                    format!("a lab cannot say {whose} `{path}` as it is")
                }
                Some(live) => {
                    comparison.touched.extend(is_touched(manifest, live).then(|| key.clone()));
                    comparison.alike.insert(key);
                    continue;
                }
            };
            comparison.differing.entry(owner.clone()).or_insert(fault);
        }
    }
    Ok(comparison)
}

/// The manifests for Harvester, file by file.
fn render(guess: &Guess<'_>) -> Result<Vec<Vec<Value>>, Refusal> {
    let unfit = |cause: String| Refusal(format!("the cluster does not fit a lab file: {cause}"));
    let mut document = on_trial(&lab_file::document(&guess.draft));
    // Unless it is spelt out, only the networks that VMs use would be rendered and so compared.
    let networks = uplinks::carried_by(&guess.draft, MANAGEMENT_UPLINK);
    document["harvester"]["uplinks"][MANAGEMENT_UPLINK] = json!({ "networks": networks });
    let mut writer = crate::yaml::Writer::default();
    document.as_object().into_iter().flatten().for_each(|(key, value)| writer.entry(key, value));
    let mut faults = Vec::new();
    let Some(lab) = seedbed_model::read(&mut Sources::default(), "", &writer.text, &mut faults)
    else {
        return Err(unfit(faults.first().map(|it| it.message.clone()).unwrap_or_default()));
    };
    let mut lock = guess.draft.lock.clone();
    lock.allocate(&lab).map_err(|error| unfit(error.to_string()))?;
    let repository = seedbed_render::render(&lab, &lock);
    let files = repository.under(FOLDER).map(|(name, text)| tree::documents(File { name, text }));
    files.collect::<Result<_, _>>().map_err(unfit)
}

/// The first place at which the two differ in substance.
fn difference(manifest: &Value, live: &Value) -> Option<String> {
    let kind = tree::text(manifest, "/kind");
    for part in ["labels", "annotations"] {
        for (key, value) in fields(&manifest["metadata"][part]) {
            if !is_bookkeeping(key) && live["metadata"][part][key] != *value {
                return Some(format!("metadata.{part}.{key}"));
            }
        }
    }
    let owners = &manifest["metadata"]["ownerReferences"];
    if !owners.is_null() && live["metadata"]["ownerReferences"] != *owners {
        return Some("metadata.ownerReferences".to_owned());
    }
    let (mut ours, mut theirs) = (body(manifest), body(live));
    match kind {
        // Only the tags are rendered, and they were copied from it.
        "Node" => return None,
        "Secret" => {
            for (key, _) in fields(&manifest["stringData"]) {
                theirs["stringData"][key] = secret_text(live, key).into();
            }
            theirs["data"].take();
        }
        "Setting" => _ = theirs["default"].take(),
        // Harvester's webhook compares what the text means, and so lets it be laid out anew.
        "NetworkAttachmentDefinition" => {
            for object in [&mut ours, &mut theirs] {
                let config = serde_json::from_str(tree::text(object, "/spec/config"));
                let mut config: Map<_, _> = config.unwrap_or_default();
                config.retain(|_, value| *value != 0);
                object["spec"]["config"] = config.into();
            }
        }
        _ => {}
    }
    first_difference(kind, "", &ours, &theirs)
}

fn first_difference(kind: &str, path: &str, ours: &Value, theirs: &Value) -> Option<String> {
    let is_filled_in = |(of, at, default): &(&str, &str, Option<&str>)| {
        (*of, *at) == (kind, path)
            && default.is_none_or(|it| it.parse().ok().as_ref() == Some(theirs))
    };
    let is_blank = theirs.is_null() || theirs == "" || *theirs == json!([]);
    if ours == theirs || (ours.is_null() && (is_blank || FILLED_IN.iter().any(is_filled_in))) {
        return None;
    }
    // An empty mapping can mean something, as `tpm: {}` does.
    if !(ours.is_object() || ours.is_null()) || fields(theirs).next().is_none() {
        return Some(path.to_owned());
    }
    fields(ours).chain(fields(theirs)).find_map(|(key, _)| {
        let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
        first_difference(kind, &path, &ours[key], &theirs[key])
    })
}

fn is_touched(manifest: &Value, live: &Value) -> bool {
    let mut annotations = fields(&manifest["metadata"]["annotations"]);
    annotations.any(|(key, value)| live["metadata"]["annotations"][key] != *value)
        || manifest["spec"]["config"] != live["spec"]["config"]
}

/// The annotations by which Seedbed orders and protects what it applies.
fn is_bookkeeping(key: &str) -> bool {
    key.starts_with("argocd.argoproj.io/")
}

fn body(object: &Value) -> Value {
    let is_body = |key: &str| !["apiVersion", "kind", "metadata", "status"].contains(&key);
    fields(object).filter(|(key, _)| is_body(key)).map(|(key, it)| (key, it.clone())).collect()
}

fn fields(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
