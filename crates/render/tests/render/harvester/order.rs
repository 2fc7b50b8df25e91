//! Harvester's manifests as a whole: they apply, and what each one names comes before it.

use std::collections::BTreeMap;

use seedbed_lint::Linter;
use seedbed_render::harvester::{FOLDER, config_secret};
use seedbed_source::Sources;
use seedbed_testkit::need;
use serde_json::Value;

use super::{embedded, everything, items, text};
use crate::support::api_server::ApiServer;
use crate::support::{EXAMPLES, Rendered, documents, example};

fn labs() -> impl Iterator<Item = String> {
    EXAMPLES.into_iter().map(example).chain([everything()])
}

fn objects(rendered: &Rendered) -> Vec<Value> {
    rendered.repository.under(FOLDER).flat_map(|(_, text)| documents(text)).collect()
}

fn wave(object: &Value) -> i8 {
    let wave = object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].as_str();
    wave.map_or(0, |wave| wave.parse().expect("a wave is a number"))
}

#[test]
fn every_feature_passes_strict_server_side_apply() {
    let server = need!(ApiServer::shared());
    for lab in labs() {
        server
            .judge(&objects(&Rendered::built(&lab)))
            .unwrap_or_else(|refusal| panic!("{refusal}"));
    }
}

#[test]
fn lint_finds_nothing_in_any_feature() {
    let rendered = Rendered::built(&everything());
    let (mut sources, mut linter) = (Sources::default(), Linter::new(None));
    let configs = rendered.repository.under("infrastructure/harvester");
    for (path, text) in rendered.repository.under(FOLDER).chain(configs) {
        linter.add(&mut sources, path, text);
    }
    let report = linter.finish();
    let found: Vec<_> = report.diagnostics.iter().map(|it| sources.to_text(it, false)).collect();
    assert!(found.is_empty(), "{}", found.join("\n"));
    assert!(report.checked >= 20, "only {} objects were checked", report.checked);
}

/// What an object names, as kind and name, and whether it is refused unless that came earlier.
fn references(rendered: &Rendered, object: &Value) -> Vec<(&'static str, String, bool)> {
    let (spec, mut found) = (&object["spec"], Vec::new());
    let mut names = |kind, name: &str, earlier| {
        found.push((kind, name.trim_start_matches("default/").to_owned(), earlier));
    };
    match text(&object["kind"]) {
        "VlanConfig" => names("ClusterNetwork", text(&spec["clusterNetwork"]), true),
        "NetworkAttachmentDefinition" => {
            names(
                "VlanConfig",
                text(&embedded(&spec["config"])["bridge"]).trim_end_matches("-br"),
                true,
            );
        }
        "Setting" if object["metadata"]["name"] == "storage-network" => {
            names("VlanConfig", text(&embedded(&object["value"])["clusterNetwork"]), true);
        }
        "PersistentVolumeClaim" => {
            let class = text(&spec["storageClassName"]);
            match object["metadata"]["annotations"]["harvesterhci.io/imageId"].as_str() {
                Some(image) => {
                    let facts =
                        &rendered.lock.harvester.images[image.trim_start_matches("default/")];
                    assert_eq!(
                        class, facts.storage_class,
                        "with another class {image} is not cloned"
                    );
                    names("VirtualMachineImage", image, true);
                }
                None => names("StorageClass", class, true),
            }
        }
        "VirtualMachine" => {
            let spec = &spec["template"]["spec"];
            for network in items(&spec["networks"]) {
                names("NetworkAttachmentDefinition", text(&network["multus"]["networkName"]), true);
            }
            for device in items(&spec["domain"]["devices"]["hostDevices"]) {
                names("PCIDeviceClaim", text(&device["name"]), true);
            }
            for volume in items(&spec["volumes"]) {
                for (kind, pointer) in [
                    ("PersistentVolumeClaim", "/persistentVolumeClaim/claimName"),
                    ("Secret", "/cloudInitNoCloud/secretRef/name"),
                    ("Secret", "/cloudInitNoCloud/networkDataSecretRef/name"),
                ] {
                    if let Some(name) = volume.pointer(pointer) {
                        names(kind, text(name), false);
                    }
                }
            }
        }
        "ScheduleVMBackup" => {
            names("VirtualMachine", text(&spec["vmbackup"]["source"]["name"]), false);
            names("Setting", "backup-target", false);
        }
        "RoleBinding" | "ClusterRoleBinding" => {
            let role = &object["roleRef"];
            let kind = if role["kind"] == "Role" { "Role" } else { "ClusterRole" };
            names(kind, text(&role["name"]), false);
            names("ServiceAccount", text(&object["subjects"][0]["name"]), false);
        }
        _ => {}
    }
    found
}

#[test]
fn whatever_is_named_is_made_in_time() {
    let mut followed = 0;
    for rendered in labs().flat_map(|lab| [Rendered::fresh(&lab), Rendered::built(&lab)]) {
        let objects = objects(&rendered);
        // The installer makes these two, and `up` brings the nodes' configs.
        let nodes = rendered.lab.platform.iter().flat_map(|platform| &platform.nodes);
        let given = [("VlanConfig", "mgmt".into()), ("StorageClass", "harvester-longhorn".into())];
        let given = given.into_iter().chain(nodes.map(|node| ("Secret", config_secret(node))));
        let mut made: BTreeMap<_, _> = given.map(|key| (key, i8::MIN)).collect();
        for object in &objects {
            let key = (text(&object["kind"]), text(&object["metadata"]["name"]).to_owned());
            assert_eq!(made.insert(key.clone(), wave(object)), None, "{key:?} is made twice");
        }
        for object in &objects {
            for (kind, name, earlier) in references(&rendered, object) {
                let at = made.get(&(kind, name.clone()));
                let at = *at.unwrap_or_else(|| panic!("nothing makes {kind} {name} for {object}"));
                assert!(
                    at + i8::from(earlier) <= wave(object),
                    "{kind} {name} is late for {object}"
                );
                followed += 1;
            }
        }
    }
    assert!(followed > 80, "only {followed} references were followed");
}

#[test]
fn the_storage_network_precedes_images_and_nothing_follows_a_vm() {
    let objects = objects(&Rendered::built(&everything()));
    let storage = objects.iter().find(|object| object["metadata"]["name"] == "storage-network");
    let last = objects.iter().map(wave).max();
    for object in &objects {
        match (text(&object["kind"]), text(&object["metadata"]["name"])) {
            ("VirtualMachineImage", _) => assert!(wave(object) > wave(storage.unwrap())),
            ("VirtualMachine" | "PersistentVolumeClaim", _) | (_, "backup-target") => {
                assert_eq!(Some(wave(object)), last, "{object}");
            }
            _ => {}
        }
    }
}

#[test]
fn a_removed_vm_is_kept_whole_and_leaves_its_application_in_sync() {
    let rendered = Rendered::built(&everything());
    let folders = ["vms", "config/images", "config/devices", "config/storage/disks"];
    for folder in folders.map(|folder| format!("{FOLDER}/{folder}")) {
        let files = rendered.repository.under(&folder);
        let objects: Vec<_> = files.flat_map(|(_, text)| documents(text)).collect();
        assert!(!objects.is_empty(), "{folder}");
        for object in objects {
            let notes = &object["metadata"]["annotations"];
            assert_eq!(
                notes["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false",
                "{object}"
            );
            assert_eq!(notes["argocd.argoproj.io/compare-options"], "IgnoreExtraneous");
        }
    }
}

#[test]
fn files_wait_for_live_facts_and_for_nothing_else() {
    let (fresh, built) = (Rendered::fresh(&everything()), Rendered::built(&everything()));
    let deferred = fresh.repository.deferred.iter();
    let mut waiting: Vec<_> = deferred.filter_map(|file| file.path.strip_prefix(FOLDER)).collect();
    waiting.sort_unstable();
    let expected = [
        "/config/devices/ms02-1/gpu.yaml",
        "/config/storage/disks/ms02-1.yaml",
        "/config/storage/disks/ms02-2.yaml",
        "/config/storage/disks/ms02-3.yaml",
        "/vms/platform/platform-cp-2.yaml",
        "/vms/platform/platform-cp-3.yaml",
        "/vms/standalone/desktop.yaml",
        "/vms/standalone/relay.yaml",
        "/vms/standalone/toolbox.yaml",
    ];
    assert_eq!(waiting, expected);
    let count = |rendered: &Rendered| rendered.repository.under(FOLDER).count();
    assert_eq!(count(&fresh) + expected.len(), count(&built));
}

#[test]
fn an_image_that_awaits_its_upload_holds_back_only_its_own_vm() {
    let facts = Rendered::built(&everything()).lock;
    let rendered = Rendered::with(&everything(), |_, lock| {
        *lock = facts;
        lock.harvester.images.remove("windows");
    });
    let [only] = &rendered.repository.deferred[..] else {
        panic!("{:?}", rendered.repository.deferred)
    };
    assert_eq!(only.path, "clusters/harvester/vms/standalone/desktop.yaml");
    assert_eq!(only.awaits, "the storage class of image windows");
}
