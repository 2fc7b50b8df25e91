//! The passthrough lab, through every mishap that is particular to it, in one rehearsal.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use seedbed_testkit::need;
use serde_json::{Value, json};

use super::{UP, upstream};
use crate::support::{Lab, fault, is_held, run};

const TERRAFORM: &str = "--kubeconfig=.seedbed/credentials/terraform.kubeconfig";
const IMAGE_BYTES: u64 = 24 << 20;

#[test]
fn builds_the_passthrough_lab() {
    let upstream = need!(upstream());
    let report = Lab::example("passthrough").rehearse(Some(&upstream), |lab| {
        // The card's other function must then be found through its group.
        lab.edit("lab.yaml", r#", "10de:10fa""#, "");
        infisical(lab);
        installs_that_go_wrong(lab);
        upload_that_is_cut_off(lab);
        all_is_there(lab);
        nothing_changes(lab);
        later_changes(lab);
    });
    if let Some(report) = report {
        let once = json!({ "installs": 1 });
        assert_eq!(report["machines"], json!({ "epyc": once, "mid": once, "thin": once }));
        assert_eq!(report["clusters"]["harvester"]["bootstraps"], 1);
    }
}

fn infisical(lab: &Lab) {
    let with =
        |variable, value, command| run(lab.seedbed_command(command).env(variable, value), "");
    with("INFISICAL_PROJECT_ID", "", UP).exits(1).says("set INFISICAL_PROJECT_ID");
    // A third failure would lock the identity, so neither command has tried twice.
    for command in [UP, "doctor"] {
        with("INFISICAL_CLIENT_SECRET", "wrong", command).exits(1).says("refused the login");
    }
    let troubles = ["infisical-limits", "infisical-expires"].map(fault);
    lab.set_secret("harvesterAdminPassword", "an earlier password").ok();
    assert!(troubles.iter().all(|trouble| !trouble.exists()));
    lab.set_secret("harvesterAdminPassword", "a password of my own").ok();
    lab.set_secret("harvesterNodePassword", "a${b}").exits(1).says("would change this value");
}

fn installs_that_go_wrong(lab: &Lab) {
    let [shared, _, held] = ["iommu-shared.epyc", "install-fails.thin", "iso-slow.mid"].map(fault);
    kill_up_when(lab, || is_held(&held) && failures(lab).len() == 2);
    let failures = failures(lab).join("\n");
    assert!(failures.contains("the host's own NIC eno1"), "{failures}");
    assert!(failures.contains("the installer on thin reported that it failed"), "{failures}");
    [shared, held].iter().try_for_each(fs::remove_file).expect("both are there");
}

fn upload_that_is_cut_off(lab: &Lab) {
    // More than the sockets hold, so that the kill falls in the middle of it.
    let file = fs::File::create(lab.root.join("images/truenas.iso")).expect("it is made");
    file.set_len(IMAGE_BYTES + 1).expect("it grows");
    lab.seedbed("doctor").exits(1).says("Longhorn takes only whole sectors");
    file.set_len(IMAGE_BYTES).expect("it shrinks");

    let held = fault("upload-slow.truenas");
    kill_up_when(lab, || is_held(&held) && lab.read("lab.lock").contains("windows-server-2022:"));
    let uid = |image| get(lab, &format!("virtualmachineimage/{image}"), "{.metadata.uid}");
    let (cut, whole) = (uid("truenas"), uid("windows-server-2022"));
    fs::remove_file(held).expect("it is there");

    lab.seedbed(UP).ok();
    assert_ne!(uid("truenas"), cut);
    assert_eq!(uid("windows-server-2022"), whole);
    assert_eq!(get(lab, "virtualmachineimage/truenas", "{.status.size}"), IMAGE_BYTES.to_string());
    assert_eq!(
        get(lab, "pvc/nas-installer", "{.spec.storageClassName} {.status.phase}"),
        format!("lh-{} Bound", uid("truenas"))
    );
}

fn all_is_there(lab: &Lab) {
    let status = lab.seedbed("status").ok().says("3 Ready").says("1 running, 1 halted");
    status
        .says("https://10.60.1.10")
        .says("epyc/gpu, epyc/hba passed through")
        .says("authenticates");
    lab.seedbed("doctor").says("10.60.65.1 answers on the storage network");
    let storage = get(lab, "settings/storage-network", "{.value}");
    assert_eq!(serde_json::from_str::<Value>(&storage).expect("it is JSON")["vlan"], 65);
    let gpu = "epyc-000004000 epyc-000004001";
    assert_eq!(get(lab, "virtualmachine/gaming", "{..hostDevices[*].name}"), gpu);
    assert_eq!(
        get(lab, "pcideviceclaims", "{.items[*].metadata.name}"),
        format!("{gpu} epyc-000005000")
    );

    let whoami = lab.output("kubectl", &[TERRAFORM, "auth", "whoami"]);
    assert!(whoami.contains("system:serviceaccount:default:terraform"), "{whoami}");
    run(lab.command("kubectl").args([TERRAFORM, "get", "nodes"]), "").exits(1).says("forbidden");

    let client_secret = std::env::var("INFISICAL_CLIENT_SECRET").expect("the rehearsal sets it");
    for (path, bytes) in lab.snapshot(&["images"]) {
        let text = String::from_utf8_lossy(&bytes);
        let leaks = text.contains(&client_secret) || text.contains("password of my own");
        assert!(!leaks && !path.ends_with("secrets.sops.yaml"), "{}", path.display());
    }
}

fn nothing_changes(lab: &Lab) {
    let kinds = "settings,addons,pcideviceclaims,virtualmachineimages,virtualmachines,pvc,secrets";
    let state = || {
        let versions = get(lab, kinds, "{.items[*].metadata.resourceVersion}");
        (lab.snapshot(&[".seedbed", "images"]), versions)
    };
    let before = state();
    assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);
    fs::remove_dir_all(lab.root.join(".seedbed")).expect("it is there");
    lab.seedbed("status").ok();
    assert_eq!(lab.seedbed(UP).ok().changed(), ["harvester/terraform"]);
    assert!(state() == before);
}

fn later_changes(lab: &Lab) {
    lab.kubectl(
        "harvester",
        &["delete", "pcideviceclaim/epyc-000005000", "secret/terraform-token"],
    );
    lab.seedbed("status").exits(1).says("epyc-000005000 does not exist");

    lab.edit("lab.yaml", "size: 2TB }", "size: 2TB, tags: [nvme] }");
    let class = "  storageClasses: { fast: { replicas: 1, diskTags: [nvme] } }\n  images:";
    lab.edit("lab.yaml", "  images:", class);
    lab.edit(
        "lab.yaml",
        "{ size: 64Gi }",
        "{ size: 64Gi }\n        cache: { size: 1Gi, class: fast }",
    );
    lab.write("lab.yaml", &(lab.read("lab.yaml") + "backup: { nfs: \"10.60.1.2:/backups\" }\n"));
    lab.seedbed(UP).ok();
    assert_eq!(get(lab, "pvc/nas-cache", "{.status.phase}"), "Bound");
    lab.seedbed("status").ok().says("not yet due");
    lab.output("kubectl", &[TERRAFORM, "get", "virtualmachines"]);
}

fn get(lab: &Lab, objects: &str, path: &str) -> String {
    lab.kubectl("harvester", &["get", objects, &format!("--output=jsonpath={path}")])
}

/// The cause of each step's failure so far.
fn failures(lab: &Lab) -> Vec<String> {
    let log = fs::read_to_string(lab.root.join(".seedbed/events.jsonl")).unwrap_or_default();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    events.filter_map(|event| event["cause"].as_str().map(str::to_owned)).collect()
}

fn kill_up_when(lab: &Lab, reached: impl Fn() -> bool) {
    let mut up = lab.seedbed_command(UP);
    let mut up = up.stdout(Stdio::null()).process_group(0).spawn().expect("up starts");
    let give_up = Instant::now() + Duration::from_mins(5);
    while !reached() {
        let is_running = up.try_wait().is_ok_and(|ended| ended.is_none());
        assert!(is_running && Instant::now() < give_up, "{:#?}", failures(lab));
        std::thread::sleep(Duration::from_millis(100));
    }
    killpg(Pid::from_raw(up.id().cast_signed()), Signal::SIGKILL).expect("it is still running");
    up.wait().expect("it ends");
}
