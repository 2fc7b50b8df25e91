//! Tinkerbell on the platform and on the seed: above all, what stops an install.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use seedbed_model::{Custody, Install, System};
use seedbed_testkit::{Lack, need, program};
use serde_json::{Value, json};

use super::compose::{Composed, server};
use crate::support::charts::Charts;
use crate::support::templates::Templates;
use crate::support::{Rendered, documents, edited, example, run};

const FOLDER: &str = "clusters/platform/apps/tinkerbell";
const NONCE: &str = "0123456789abcdef0123456789abcdef";

/// The homelab with a seed, and a platform VM that netboots.
fn with_seed() -> String {
    let seed =
        ("  address: 10.10.20.5\n", "  address: 10.10.20.5\n  seed: { address: 10.10.30.9 }\n");
    edited(
        "homelab",
        &[seed, ("disk: 100Gi }, address", "disk: 100Gi, install: netboot }, address")],
    )
}

/// The same, once the first node is installed.
fn with_first_node() -> Rendered {
    Rendered::with(&with_seed(), |_, lock| {
        let mac = "02:00:00:00:01:01".parse().expect("it is a MAC");
        let install =
            Install { system: System::Talos, version: "1.12.6".to_owned(), mac, disk: None };
        lock.installs.insert("an-earlier-name".to_owned(), install);
    })
}

fn composed(rendered: &Rendered, file: &str) -> Result<Composed, Lack> {
    let mut composed =
        Composed::new(rendered, &rendered.documents(&format!("{FOLDER}/{file}.yaml"))[0])?;
    composed.reconcile().expect("it renders");
    Ok(composed)
}

fn arm(workflow: &mut Composed, key: &str) -> Result<(), String> {
    workflow.world.retain(|object| object["metadata"]["name"] != "armed");
    let metadata = json!({ "name": "armed", "namespace": "tinkerbell" });
    let secret =
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": { key: "" } });
    workflow.world.push(secret);
    workflow.reconcile()
}

/// Tinkerbell runs a Template's data as a Go template too.
fn actions(machine: &str) -> Result<Vec<Value>, Lack> {
    let mut workflow = composed(&Rendered::fresh(&with_seed()), &format!("workflows/{machine}"))?;
    arm(&mut workflow, &format!("{machine}_{NONCE}")).expect("it renders");
    workflow.judge();
    let data = workflow.the("Template")["spec"]["data"].as_str().expect("it is text");
    let template = documents(
        &Templates::new()?.run(data, &json!({ "Hardware": {} })).expect("it is a valid template"),
    );
    Ok(template[0]["tasks"][0]["actions"].as_array().expect("it is a list").clone())
}

#[test]
fn a_workflow_runs_only_when_armed_and_only_once() {
    let mut workflow = need!(composed(&Rendered::fresh(&example("homelab")), "workflows/ms02-1"));
    workflow.judge();
    assert_eq!((workflow.children.len(), workflow.ready), (0, Some(true)));
    arm(&mut workflow, &format!("ms02-11_{NONCE}")).unwrap();
    assert!(workflow.children.is_empty(), "that key is another machine's");
    assert!(arm(&mut workflow, "ms02-1_1234").unwrap_err().contains("32 random"));

    arm(&mut workflow, &format!("ms02-1_{NONCE}")).unwrap();
    let child = workflow.names().pop().unwrap();
    assert!(workflow.may(&child, "Create"));
    for (state, ready) in [("RUNNING", false), ("FAILED", false), ("SUCCESS", true)] {
        workflow.observe(&child, ready, json!({ "state": state }));
        workflow.reconcile().unwrap();
        workflow.judge();
        assert_eq!(
            (&workflow.composite["status"]["state"], workflow.ready),
            (&json!(state), Some(ready))
        );
        assert!(!workflow.may(&child, "Create"), "a deleted Workflow would run again");
    }

    let before = workflow.names();
    workflow.world.retain(|object| object["kind"] != "Hardware");
    workflow.reconcile().unwrap();
    assert_eq!(workflow.names(), before);
}

#[test]
fn a_key_that_is_put_back_does_not_run_again() {
    let mut workflow = need!(composed(&Rendered::fresh(&example("homelab")), "workflows/ms02-1"));
    let key = format!("ms02-1_{NONCE}");
    arm(&mut workflow, &key).unwrap();
    let child = workflow.names().pop().unwrap();
    workflow.observe(&child, false, json!({ "state": "FAILED" }));
    workflow.reconcile().unwrap();

    arm(&mut workflow, &format!("ms02-2_{NONCE}")).unwrap();
    arm(&mut workflow, &key).unwrap();
    workflow.judge();
    assert_eq!(workflow.names(), [""; 0]);
    assert_eq!(workflow.composite["status"]["state"], "KEY SPENT");

    arm(&mut workflow, &format!("{key}0")).unwrap();
    assert!(workflow.may(&workflow.names().pop().unwrap(), "Create"), "this key is new");
}

#[test]
fn a_machine_that_the_lock_records_is_never_offered_an_install() {
    let rendered = with_first_node();
    let seed = |rendered: &Rendered| {
        let hardware = rendered.documents("bootstrap/seed/hardware.yaml");
        hardware[0]["spec"]["interfaces"][0]["netboot"]["allowPXE"].clone()
    };
    assert_eq!([seed(&Rendered::fresh(&with_seed())), seed(&rendered)], [true, false]);
    let mut workflow = need!(composed(&rendered, "workflows/um760"));
    arm(&mut workflow, &format!("um760_{NONCE}")).unwrap();
    assert!(workflow.children.is_empty());
    assert_eq!(workflow.composite["status"]["state"], "INSTALLED");
}

#[test]
fn network_boot_is_left_on_only_while_a_workflow_runs() {
    let mut hardware = need!(composed(&Rendered::fresh(&example("homelab")), "hardware/ms02-1"));
    hardware.judge();
    assert_eq!(hardware.the("Hardware")["spec"]["interfaces"][0]["netboot"]["allowPXE"], false);
    let rewritten = |hardware: &mut Composed| {
        hardware.reconcile().unwrap();
        hardware.judge();
        hardware.may("hardware", "Update")
    };
    hardware.observe("hardware", true, json!({}))["spec"]["interfaces"][0]["netboot"]["allowPXE"] =
        true.into();
    assert!(rewritten(&mut hardware), "no workflow is there");
    hardware.world.push(json!({
        "apiVersion": "tinkerbell.org/v1alpha1",
        "kind": "Workflow",
        "metadata": { "labels": { "seedbed.dev/machine": "ms02-1" } },
    }));
    assert!(!rewritten(&mut hardware), "one has just begun");
    hardware.world.last_mut().unwrap()["status"]["state"] = "FAILED".into();
    assert!(rewritten(&mut hardware), "it failed");
    hardware.observe("hardware", true, json!({}));
    assert!(!rewritten(&mut hardware), "it is off again");
    hardware.composite["spec"]["loader"] = "ipxe".into();
    assert!(rewritten(&mut hardware), "the spec changed");
}

/// Runs the first action's script, by the shell that Alpine has, on a made-up /sys and /dev.
#[test]
fn the_first_action_refuses_an_installed_machine_and_a_wrong_disk() {
    let busybox = need!(program("busybox"));
    let guard = need!(actions("um760")).remove(0);
    assert_eq!(guard["environment"], json!({ "DISK": "/dev/nvme0n1", "BYTES": "1000000000000" }));
    for (disk, sectors, partition, label, refusal) in [
        ("by-id", 1_953_525_168_u64, "Basic data partition", "Windows", None),
        ("nvme0n1", 1_953_525_168, "META", "", Some("Talos is installed")),
        ("nvme0n1", 1_953_525_168, "state", "COS_STATE", Some("Harvester is installed")),
        ("nvme0n1", 3_907_029_168, "", "", Some("has 2000398934016 bytes")),
        ("nvme0n1", 976_773_168, "", "", Some("has 500107862016 bytes")),
        ("nvme9n1", 1_953_525_168, "", "", Some("there is no disk")),
        ("sda1", 1_953_525_168, "", "", Some("there is no disk")),
    ] {
        let folder = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("block/nvme0n1/size", sectors.to_string()),
            ("block/sda1/size", sectors.to_string()),
            ("block/sda1/partition", "1".to_owned()),
            ("block/sda1/uevent", format!("DEVTYPE=partition\nPARTNAME={partition}\n")),
            ("labels", format!("/dev/sda1: LABEL=\"{label}\" TYPE=\"ext4\"\n")),
            ("nvme0n1", String::new()),
        ] {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        symlink("nvme0n1", folder.path().join("by-id")).unwrap();
        let script = guard["command"][2].as_str().unwrap();
        let script = script.replace("/sys/class/block", "block").replace("blkid", "cat labels");
        let mut shell = Command::new(&busybox);
        shell.args(["sh", "-euc", &script]).current_dir(&folder);
        let outcome = run(shell.env("DISK", disk).env("BYTES", "1000000000000"), "");
        match refusal {
            Some(cause) => {
                assert!(outcome.as_ref().is_err_and(|said| said.contains(cause)), "{outcome:?}");
            }
            None => _ = outcome.unwrap(),
        }
    }
}

#[test]
fn neither_tinkerbell_is_told_of_a_machine_that_a_workstation_boots() {
    for (custody, is_known) in
        [(Custody::Workstation, false), (Custody::Probe, false), (Custody::Tinkerbell, true)]
    {
        let hold = |_: &_, lock: &mut seedbed_model::Lock| {
            lock.custody.insert("um760".into(), custody);
        };
        let rendered = Rendered::with(&with_seed(), hold);
        assert_eq!(
            rendered.repository.files.contains_key("bootstrap/seed/hardware.yaml"),
            is_known
        );
        let hardware = need!(composed(&rendered, "hardware/um760"));
        assert_eq!(hardware.children.len(), usize::from(is_known));
    }
}

#[test]
fn every_file_that_an_install_asks_nginx_for_is_served() {
    let rendered = Rendered::fresh(&with_seed());
    let served = |file: &str, origin: &str| -> Vec<String> {
        let deployment = rendered.documents(file).remove(1);
        let arguments = deployment["spec"]["template"]["spec"]["initContainers"][0]["args"].clone();
        let paths = arguments.as_array().unwrap().iter().step_by(3);
        paths.map(|path| format!("http://{origin}:7173/{}", path.as_str().unwrap())).collect()
    };
    let script = rendered.text("bootstrap/seed/hardware.yaml");
    let mut asked: Vec<_> =
        script.split_whitespace().filter(|word| word.starts_with("http")).collect();
    asked.sort_unstable();
    assert_eq!(asked, served("bootstrap/seed/files.yaml", "10.10.30.9"));

    let files = served(&format!("{FOLDER}/files.yaml"), "10.10.30.10");
    for machine in ["um760", "platform-cp-2"] {
        let image = need!(actions(machine))[1]["environment"]["IMG_URL"].clone();
        assert!(files.iter().any(|file| image == *file), "{image} is not among {files:?}");
    }
    let arguments = need!(actions("ms02-2"))[1]["environment"]["ARGUMENTS"].clone();
    let config = format!("config_url=http://10.10.30.10:7173/configs/ms02-2_{NONCE}");
    assert!(arguments.as_str().unwrap().ends_with(&config), "{arguments}");
}

/// The script that fills NGINX's folder, with a `wget` that writes an empty file.
#[test]
fn a_download_with_the_wrong_hash_is_not_served() {
    let rendered = Rendered::fresh(&with_seed());
    let pod =
        rendered.documents("bootstrap/seed/files.yaml")[1]["spec"]["template"]["spec"].clone();
    let script = pod["initContainers"][0]["command"][2].as_str().unwrap().replace("/files", ".");
    let folder = tempfile::tempdir().unwrap();
    let wget = folder.path().join("wget");
    fs::write(&wget, "#!/bin/sh\n: >\"$2\"\n").unwrap();
    fs::set_permissions(&wget, fs::Permissions::from_mode(0o755)).unwrap();
    let fetch = |hash: &str| {
        let mut shell = Command::new("sh");
        shell.current_dir(&folder).env("PATH", ".:/usr/bin:/bin");
        run(shell.args(["-euc", &script, "fetch", "a/one", "one", "-", "a/two", "two", hash]), "")
    };
    fetch("e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855").unwrap();
    fetch(&"0".repeat(64)).unwrap_err();
}

#[test]
fn the_seed_has_only_plain_manifests_and_they_pass_strict_apply() {
    let rendered = Rendered::fresh(&with_seed());
    let seed = rendered.manifests().into_iter().filter(|(path, _)| path.starts_with("bootstrap/"));
    let objects: Vec<_> = seed.map(|(_, object)| object).collect();
    assert_eq!(objects.len(), 7);
    assert!(
        objects.iter().all(|object| !object["apiVersion"].as_str().unwrap().contains("seedbed"))
    );
    need!(server()).judge(&objects).unwrap();
    assert_eq!(Rendered::fresh(&example("homelab")).repository.under("bootstrap").count(), 0);
}

#[test]
fn both_tinkerbells_are_proxies_with_values_that_exist_upstream() {
    let (charts, rendered) = (need!(Charts::new()), Rendered::fresh(&with_seed()));
    for (file, path) in [
        (format!("{FOLDER}/tinkerbell.yaml"), "/spec/values"),
        ("bootstrap/seed/tinkerbell.yaml".to_owned(), "/spec/source/helm/valuesObject"),
    ] {
        let values = rendered.documents(&file)[0].pointer(path).unwrap().clone();
        assert_eq!(values["deployment"]["envs"]["smee"]["dhcpMode"], "proxy");
        assert_eq!(charts.faults("tinkerbell", &values, &[]), [""; 0]);
    }
}
