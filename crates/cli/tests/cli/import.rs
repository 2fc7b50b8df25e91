//! `seedbed import`: from files, and from a rehearsed Harvester.

mod folders;
mod talos;

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use seedbed_testkit::{need, shared};
use serde_json::{Value, json};

use crate::support::{Lab, practice_lab};

const PASSWORD: &str = "a \"hard\", pass:word";
const HARDWARE: &str = "\
hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk
one,10.71.1.101,root,\"a \"\"hard\"\", pass:word\",02:00:00:00:71:01,10.71.1.11,255.255.255.0,10.71.1.1,10.71.1.1|1.1.1.1,,/dev/nvme0n1
";
const BY_HAND: &str = "\
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: by-hand }
provisioner: driver.longhorn.io
parameters: { numberOfReplicas: '1', dataLocality: disabled, staleReplicaTimeout: '2880' }
";
const KINDS: &str = "settings,addons,clusternetworks,vlanconfigs,network-attachment-definitions,\
    storageclasses,nodes.longhorn.io,virtualmachineimages,pcideviceclaims,virtualmachines,pvc,\
    schedulevmbackups,secrets,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings";

#[test]
fn a_rehearsed_harvester_is_imported_and_adopted_as_it_is() {
    let upstream = need!(practice_lab().and_then(|()| shared("upstream")));
    let report = Lab::with(include_str!("import/source.yaml")).rehearse(Some(&upstream), |lab| {
        lab.seedbed("up --yes").ok();
        let scratch = tempfile::tempdir().unwrap();
        let [kubeconfig, hardware, by_hand, root] =
            ["kubeconfig", "hardware.csv", "by-hand.yaml", "adopted"]
                .map(|name| scratch.path().join(name).display().to_string());
        fs::write(&kubeconfig, lab.seedbed("kubeconfig harvester").ok().stdout).unwrap();
        fs::write(&hardware, HARDWARE).unwrap();
        fs::write(&by_hand, BY_HAND).unwrap();
        lab.kubectl("harvester", &["create", "--filename", &by_hand]);
        let before = live_objects(lab);

        let import = format!(
            "import --harvester {kubeconfig} --hardware {hardware} --bmc ipmi {root} --format json"
        );
        for moment in [".seedbed/import/secrets.sops.yaml", "lab.yaml"] {
            kill_at(lab, &import, &Path::new(&root).join(moment));
        }
        let imported = lab.seedbed(&import).ok().json();
        assert_eq!(imported["installed"], json!(["one"]));
        assert_eq!(imported["secrets"], json!(["harvesterClusterToken", "bmcLogin.one"]));
        assert_eq!(subjects(&imported["leftOut"]), ["StorageClass by-hand"], "{imported:#}");
        fill_in(Path::new(&root), &imported, |key| match key {
            "boot.address" => "10.71.1.5",
            "machines.one.disks.system.size" => "2TB",
            "machines.one.nics.eno2.mac" => "02:00:00:00:71:02",
            "harvester.podSubnet" => "10.52.0.0/16",
            "harvester.serviceSubnet" => "10.53.0.0/16",
            other => panic!("{other} is open"),
        });

        lab.seedbed(&format!("-C {root} render")).ok();
        let manifests = format!("{root}/clusters/harvester");
        assert_eq!(file_count(&manifests), file_count(lab.root.join("clusters/harvester")));
        let apply = ["apply", "--server-side", "--force-conflicts", "--field-manager=seedbed"];
        lab.kubectl(
            "harvester",
            &[&apply[..], &["--recursive", "--filename", &manifests]].concat(),
        );
        assert_eq!(differing(&before, &live_objects(lab)), [""; 0]);

        // With no `--yes`, it would stop to ask before it erased anything.
        let changed = lab.seedbed(&format!("-C {root} up --format json")).ok().changed();
        assert!(!changed.iter().any(|step| step.starts_with("install")), "{changed:?}");
        assert_eq!(differing(&before, &live_objects(lab)), ["Secret web-cloud-init"]);
        assert!(subjects(&imported["cautions"]).contains(&"Secret default/web-cloud-init"));
        lab.seedbed(&format!("-C {root} status")).ok();

        let secret = |root: &str, name: &str| {
            let (key, file) = (format!("[\"{name}\"]"), format!("{root}/secrets.sops.yaml"));
            lab.output("sops", &["decrypt", "--extract", &key, &file])
        };
        assert_eq!(secret(&root, "bmcLogin.one"), format!("root:{PASSWORD}"));
        assert_eq!(secret(&root, "harvesterClusterToken"), secret(".", "harvesterClusterToken"));
    });
    if let Some(report) = report {
        assert_eq!(report["machines"], json!({ "one": { "installs": 1 } }));
        assert_eq!(report["clusters"]["harvester"]["bootstraps"], 1);
    }
}

/// Kills an import once a file is there. Its output is a full pipe, so it cannot end first.
fn kill_at(lab: &Lab, import: &str, file: &Path) {
    let (unread, mut output) = std::io::pipe().expect("a pipe");
    let mut command = lab.seedbed_command(import);
    command.stdout(Stdio::from(output.try_clone().expect("a second end")));
    std::thread::spawn(move || output.write_all(&vec![0; 1 << 21]));
    let mut child = command.spawn().expect("it starts");
    while !file.exists() {
        assert!(
            child.try_wait().expect("it can be asked").is_none(),
            "it ended before {}",
            file.display()
        );
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    child.kill().expect("it is still running");
    assert_eq!(child.wait().expect("it ends").code(), None);
    drop(unread);
}

/// Does what the user must: gives each open value.
fn fill_in(root: &Path, imported: &Value, value_of: impl Fn(&str) -> &'static str) {
    let text = fs::read_to_string(root.join("lab.yaml")).expect("it was written");
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    for open in imported["open"].as_array().expect("a list") {
        let line = &mut lines
            [usize::try_from(open["line"].as_u64().expect("a number")).expect("a line") - 1];
        *line = line.replacen("<fill in>", value_of(open["key"].as_str().expect("text")), 1);
    }
    fs::write(root.join("lab.yaml"), lines.join("\n")).expect("it is written");
}

fn subjects(notes: &Value) -> Vec<&str> {
    notes
        .as_array()
        .expect("a list")
        .iter()
        .map(|note| note["subject"].as_str().expect("text"))
        .collect()
}

fn file_count(folder: impl AsRef<Path>) -> usize {
    walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
        .count()
}

/// Each without what its controller may yet write.
fn live_objects(lab: &Lab) -> Vec<Value> {
    let listed = lab.kubectl("harvester", &["get", KINDS, "--all-namespaces", "--output=json"]);
    let mut objects = serde_json::from_str::<Value>(&listed).expect("JSON")["items"]
        .as_array()
        .expect("a list")
        .clone();
    for object in &mut objects {
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
    }
    objects
}

fn differing(before: &[Value], after: &[Value]) -> Vec<String> {
    assert_eq!(before.len(), after.len());
    let changed = after.iter().filter(|object| !before.contains(object));
    changed.map(seedbed_drivers::kubernetes::describe).collect()
}
