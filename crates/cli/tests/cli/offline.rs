//! `init`, `check`, `render` and `plan`, which need no network, key or other program.

use std::fs;

use seedbed_testkit::{need, repository, shared};
use serde_json::json;

use crate::support::{Lab, run};

const EXAMPLES: [&str; 3] = ["minimal", "homelab", "passthrough"];
const NETWORK: &str = "clusters/harvester/config/networks/lan.yaml";

#[test]
fn the_examples_are_the_reference_labs() {
    for name in EXAMPLES {
        let reference = fs::read(need!(shared(&format!("labs/{name}.yaml")))).unwrap();
        assert_eq!(
            fs::read(repository().join("examples").join(name).join("lab.yaml")).unwrap(),
            reference
        );
    }
}

#[test]
fn every_example_works_with_no_other_program() {
    for name in EXAMPLES {
        let lab = Lab::example(name);
        for command in ["check", "plan", "render", "render --check"] {
            run(lab.seedbed_command(command).env("PATH", "").env_remove("HOME"), "").ok();
        }
        assert!(!lab.root.join(".seedbed").exists() && !lab.beside("cache").exists());
    }
}

#[test]
fn init_writes_the_example_with_comments_and_never_overwrites() {
    for name in EXAMPLES {
        let lab = Lab::example(name);
        lab.seedbed(&format!("init --template {name} new")).ok();
        let written = lab.read("new/lab.yaml");
        let settings = |text: &str| {
            text.lines().filter(|line| !line.trim().starts_with('#')).collect::<Vec<_>>().join("\n")
        };
        assert_eq!(settings(&written), settings(&lab.read("lab.yaml")));
        assert!(written.contains("  # This workstation's address on that network.\n  address:"));
        lab.seedbed("-C new check").ok();
        lab.seedbed("init new").exits(1).says("already exists");
        assert_eq!(lab.read("new/lab.yaml"), written);
    }
}

#[test]
fn the_lab_is_found_from_a_folder_below_it() {
    let lab = Lab::example("minimal");
    lab.write("a/b/note", "");
    run(lab.seedbed_command("check").current_dir(lab.root.join("a/b")), "").ok();
    lab.seedbed("-C a check").exits(1).says("there is no lab.yaml in a");
}

#[test]
fn one_run_shows_every_fault_on_its_line() {
    let lab = Lab::example("minimal");
    lab.edit("lab.yaml", "    memory: 32Gi", "    memroy: 32Gi");
    lab.edit("lab.yaml", "cpu: 16", "cpu: many");
    lab.edit("lab.yaml", "machine: brain", "machine: brian");
    let found = lab.seedbed("check --format json").exits(1).json();
    let found = found["diagnostics"].as_array().unwrap().iter();
    assert_eq!(
        found
            .map(|found| json!([found["rule"], found["line"], found["column"], found["help"]]))
            .collect::<Vec<_>>(),
        [
            json!(["unknown-key", 20, 5, "did you mean `memory`?"]),
            json!(["invalid-value", 26, 10, "write one like `4`"]),
            json!(["unknown-name", 37, 31, "did you mean `brain`?"]),
        ]
    );
    lab.seedbed("check").exits(1).says("--> lab.yaml:20:5").says("3 errors");
    for refusing in ["render", "plan", "up --yes"] {
        lab.seedbed(refusing).exits(1).says("unknown key `memroy`");
    }
    assert_eq!(lab.snapshot(&[]).len(), 1);
}

#[test]
fn wrong_usage_exits_with_two() {
    let lab = Lab::example("minimal");
    lab.seedbed("grow").exits(2);
    lab.seedbed("up --until secret").exits(2).says("did you mean `secrets`?");
    lab.seedbed("up --reinstall brian").exits(2).says("did you mean `brain`?");
    lab.seedbed("kubeconfig harvster").exits(2).says("did you mean `harvester`?");
    lab.seedbed("secrets set gitCredentials").exits(2).says("did you mean `gitCredential`?");
}

#[test]
fn render_check_fails_when_stale_and_writes_nothing() {
    let lab = Lab::example("minimal");
    lab.seedbed("render --check").exits(1).says("missing");
    assert_eq!(lab.snapshot(&[]).len(), 1);
    lab.seedbed("render").ok().says("waiting  clusters/harvester/vms/standalone/sandbox.yaml");
    lab.edit("lab.yaml", "192.168.177.21", "192.168.177.22");
    let before = lab.snapshot(&[]);
    let report = lab.seedbed("render --check --format json").exits(1).json();
    assert!(
        report["changes"]
            .as_array()
            .unwrap()
            .contains(&json!({ "path": "infrastructure/harvester/hci.yaml", "change": "update" }))
    );
    assert_eq!(lab.snapshot(&[]), before);
}

#[test]
fn a_vm_that_waits_for_a_new_image_keeps_its_file_unless_the_facts_are_gone() {
    const VM: &str = "clusters/harvester/vms/standalone/sandbox.yaml";
    let lab = Lab::example("minimal");
    let facts = "harvester: { images: { ubuntu-22.04: { storageClass: lh-1, virtualSize: 512 } } }";
    lab.write("lab.lock", &format!("version: 1\n{facts}\n"));
    lab.seedbed("render").ok();
    let before = lab.read(VM);
    lab.write("lab.yaml", &lab.read("lab.yaml").replace("ubuntu-22.04", "ubuntu-24.04"));
    lab.seedbed("render").ok().says(&format!("waiting  {VM}"));
    assert_eq!(lab.read(VM), before);
    lab.write("lab.lock", "version: 1\n");
    lab.seedbed("render").ok().says(&format!("removed  {VM}"));
}

#[test]
fn a_hand_edit_is_reported_and_nothing_is_overwritten() {
    let lab = Lab::example("minimal");
    lab.seedbed("render").ok();
    lab.write(NETWORK, &(lab.read(NETWORK) + "# mine\n"));
    lab.edit("lab.yaml", "192.168.177.21", "192.168.177.22");
    let before = lab.snapshot(&[]);
    lab.seedbed("render").exits(1).says(&format!("{NETWORK} was edited by hand"));
    assert_eq!(lab.snapshot(&[]), before);
}

#[test]
fn a_damaged_or_newer_lock_is_refused_and_kept() {
    let lab = Lab::example("minimal");
    for (lock, words) in [
        ("<<<<<<< HEAD\nversion: 1\n", "lab.lock is damaged"),
        ("version: 3\nnew: {}\n", "install a newer one"),
    ] {
        lab.write("lab.lock", lock);
        for command in ["check", "render", "plan", "up --yes"] {
            lab.seedbed(command).exits(1).says(words);
        }
        assert_eq!(lab.read("lab.lock"), lock);
    }
}

#[test]
fn plan_names_each_disk_until_its_machine_is_installed() {
    let lab = Lab::example("minimal");
    lab.seedbed("plan")
        .ok()
        .says("/dev/nvme0n1 (500GB) of brain")
        .says("/dev/nvme0n1 (1TB) of hci")
        .says("hand out addresses by DHCP");
    lab.write("lab.lock", "version: 1\ninstalls:\n  old-name: { system: harvester, version: 1.8.2, mac: '02:00:00:00:02:01' }\n");
    let plan = lab.seedbed("plan --format json").ok().json();
    let erased = plan["steps"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|step| step["erases"].as_array().unwrap());
    assert_eq!(
        erased.collect::<Vec<_>>(),
        [&json!({ "machine": "brain", "disk": "/dev/nvme0n1", "size": "500GB" })]
    );
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        Lab::example("minimal").seedbed_command("plan").stdout(writer).status().unwrap().success()
    );
}
