//! `seedbed up` against the practice lab. Each test's body runs inside a rehearsal.

mod faults;
mod gitops;
mod homelab;
pub(crate) mod interruption;
mod killer;
mod kills;
mod leaks;
mod mishaps;
mod passthrough;
mod router;
mod safety;
mod services;
mod tinkerbell;

use std::os::unix::fs::PermissionsExt;

use seedbed_testkit::{Lack, need, shared};
use serde_json::{Value, json};

use crate::support::{Lab, eventually, practice_lab};

pub(crate) const UP: &str = "up --yes --format json";
/// The probe's and the installer's.
const TWO_BOOTS: &str = "asked address loader ipxe script kernel initrd linux reported \
    asked address loader ipxe script kernel initrd linux config reported";

pub(crate) fn upstream() -> Result<std::path::PathBuf, Lack> {
    practice_lab().and_then(|()| shared("upstream"))
}

#[track_caller]
fn assert_built_once(report: Option<Value>) {
    let Some(report) = report else { return };
    assert_eq!(report["machines"], json!({ "brain": { "installs": 1 }, "hci": { "installs": 1 } }));
    assert_eq!(report["clusters"]["platform"]["bootstraps"], 1);
}

/// The identity and generation of everything that `up` or Argo CD applies.
fn live_state(lab: &Lab) -> String {
    let columns = "--output=custom-columns=:.kind,:.metadata.name,:.metadata.uid,:.metadata.generation,:.data";
    let platform = "secrets,deployments,daemonsets,statefulsets,appprojects";
    lab.kubectl("platform", &["get", "--all-namespaces", platform, columns])
        + &lab.kubectl("harvester", &["get", "virtualmachines,virtualmachineimages,pvc", columns])
}

/// Each secret, and each key inside one, as strings that are long enough to search for.
fn secret_strings(lab: &Lab) -> Vec<String> {
    let clear: Value = serde_json::from_str(
        &lab.output("sops", &["decrypt", "--output-type=json", "secrets.sops.yaml"]),
    )
    .expect("JSON");
    let kubeconfigs = ["platform", "harvester"]
        .map(|cluster| lab.seedbed(&format!("kubeconfig {cluster}")).ok().stdout);
    let credentials = kubeconfigs
        .iter()
        .flat_map(|text| text.lines())
        .filter(|line| line.contains("token:") || line.contains("key-data:"));
    let stored = clear
        .as_object()
        .expect("a mapping")
        .values()
        .filter_map(Value::as_str)
        .flat_map(str::lines);
    let values = stored
        .chain(credentials)
        .filter(|line| !line.starts_with("-----"))
        .filter_map(|line| line.rsplit([' ', ':']).next());
    values
        .map(|value| value.trim_matches('"').to_owned())
        .filter(|value| value.len() >= 12)
        .collect()
}

#[test]
fn builds_the_minimal_lab_and_then_changes_only_what_changed() {
    let upstream = need!(upstream());
    assert_built_once(Lab::example("minimal").rehearse(Some(&upstream), |lab| {
        let first = lab.seedbed(UP).ok();
        let events = first.events();
        let position = |event: &str, step: &str| events.iter().position(|e| e["event"] == event && e["step"] == step).unwrap();
        assert!(position("acting", "install/hci") < position("finished", "install/brain"));
        assert!(position("acting", "install/brain") < position("finished", "install/hci"));
        let asked: Vec<_> = events.iter().filter(|event| event["event"] == "ask").map(|event| &event["subject"]).collect();
        assert_eq!(asked, ["brain"]);
        let stages = events.iter().filter(|event| event["event"] == "reached" && event["subject"] == "hci");
        assert_eq!(stages.filter_map(|event| event["stage"].as_str()).collect::<Vec<_>>().join(" "), TWO_BOOTS);
        assert!(lab.read(".seedbed/boot.log").contains("brain took iPXE (snponly.efi)"));

        let uid = lab.kubectl("harvester", &["get", "virtualmachineimage", "ubuntu-22.04", "--output=jsonpath={.metadata.uid}"]);
        let claim = lab.kubectl("harvester", &["get", "pvc", "sandbox-root", "--output=jsonpath={.spec.storageClassName} {.status.phase}"]);
        assert_eq!(claim, format!("lh-{uid} Bound"));
        assert_eq!(lab.output("git", &["status", "--porcelain"]), "");
        lab.seedbed("render --check").ok();

        let minutes_left = || lab.seedbed("plan --format json").ok().json()["minutes"].clone();
        assert_eq!(minutes_left(), 0);
        lab.write("lab.yaml", &lab.read("lab.yaml"));
        assert_ne!(minutes_left(), 0);

        let secrets = secret_strings(lab);
        assert!(secrets.len() > 20);
        let public = [lab.output("git", &["log", "--patch", "--all"]), lab.read(".seedbed/events.jsonl"), lab.read(".seedbed/boot.log"), first.stdout, first.stderr];
        assert_eq!(secrets.iter().find(|secret| public.iter().any(|text| text.contains(*secret))), None);
        for entry in walkdir::WalkDir::new(lab.root.join(".seedbed")).into_iter().flatten() {
            assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", entry.path().display());
        }

        let state = || (lab.snapshot(&[".git", ".seedbed"]), lab.output("git", &["rev-parse", "HEAD"]), live_state(lab));
        let before = state();
        assert_eq!(lab.seedbed("up --format json").ok().changed(), [""; 0]);
        lab.seedbed("up").ok().says("Nothing to change");
        assert!(state() == before);

        // A second workstation has only the clone and the age key.
        std::fs::remove_dir_all(lab.root.join(".seedbed")).unwrap();
        assert_eq!(lab.seedbed("status --format json").ok().json()["healthy"], true);
        assert_eq!(lab.seedbed("up --format json").ok().changed(), [""; 0]);

        let halted = "    spare: { running: false, cpu: 1, memory: 1Gi, disks: { root: { size: 10Gi } }, nics: [{ network: lan }] }\n";
        lab.write("lab.yaml", &(lab.read("lab.yaml") + halted));
        lab.edit("lab.yaml", "ntp: [pool.ntp.org]", "ntp: [pool.ntp.org, time.example.com]");
        let changed = lab.seedbed("up --format json").ok().changed();
        assert!(changed.iter().any(|step| step == "configure/platform-cp-1"), "{changed:?}");
        lab.seedbed("status").ok().says("1 running, 1 halted");

        lab.edit("lab.yaml", halted, "");
        lab.seedbed("up").ok();
        assert_eq!(lab.output("git", &["ls-files", "*/spare.yaml"]), "");
        lab.kubectl("harvester", &["get", "virtualmachine/spare", "pvc/spare-root"]);
    }));
}

#[test]
fn builds_harvester_alone_as_the_only_dhcp_server_and_runs_it_for_years() {
    let upstream = need!(upstream());
    let report =
        Lab::with(include_str!("up/harvester-alone.yaml")).rehearse(Some(&upstream), |lab| {
            lab.seedbed("up --yes --until install/one").ok();
            eventually(|| std::net::TcpStream::connect("10.70.20.10:443").is_ok());
            let (listed, one) = (lab.read("lab.yaml"), "    one: { address: 10.70.20.11 }\n");
            lab.edit("lab.yaml", one, "");
            lab.edit("lab.yaml", "  images:", &format!("{one}  images:"));
            assert!(
                lab.seedbed(UP).failure_of("install/two").contains("would create a second cluster")
            );
            lab.write("lab.yaml", &listed);

            lab.seedbed(UP).ok();
            lab.seedbed("status").ok().says("2 Ready").says("1 running");
            assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);
            lab.seedbed("up --yes --reinstall one").exits(1).says("etcd cannot do without it");
            lab.seedbed("up --yes --reinstall one --reinstall two")
                .exits(1)
                .says("one still answers");
            crate::day_two::harvester::change_upgrade_and_remove(lab);
        });
    if let Some(report) = report {
        assert_eq!(
            report["machines"],
            json!({ "one": { "installs": 1 }, "two": { "installs": 1 }, "three": { "installs": 2 } })
        );
    }
}
