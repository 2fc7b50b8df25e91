//! A platform of three machines, each with a real member of etcd.

use base64::prelude::{BASE64_STANDARD, Engine};
use seedbed_testkit::need;
use serde_json::json;

use super::{assert_plans, assert_refused, cause, interrupt, kubectl, listens, plan};
use crate::support::{Lab, eventually, fault, practice_lab};
use crate::up::UP;
use crate::up::interruption::ETCD_WAS_TOLD;

const LAB: &str = include_str!("platform.yaml");
const RELEASES: &str = "get nodes --no-headers --output=custom-columns=:.metadata.name,:.status.nodeInfo.osImage,:.status.nodeInfo.kubeletVersion";

fn releases(lab: &Lab) -> String {
    kubectl(lab, "platform", RELEASES).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn upgraded_one_node_at_a_time_and_then_switched_off_and_on() {
    need!(practice_lab());
    Lab::with(LAB).rehearse(None, |lab| {
        lab.seedbed(UP).ok();
        assert_eq!(plan(lab, ""), "");
        a_patch_is_a_change_until_the_file_loses_it(lab);
        an_old_certificate_is_replaced(lab);
        assert_refused(
            lab,
            "10.71.0.12",
            "10.71.0.22",
            "cannot move from 10.71.0.12 to 10.71.0.22",
        );
        assert_refused(lab, "talos: 1.12.6", "talos: 1.14.0", "one minor release at a time");
        assert_refused(
            lab,
            "  vip:",
            "  podSubnet: 10.200.0.0/16\n  vip:",
            "built as 10.244.0.0/16",
        );
        kubectl(lab, "platform", "cordon three");
        assert_refused(lab, "talos: 1.12.6", "talos: 1.12.7", "three is cordoned");
        kubectl(lab, "platform", "uncordon three");

        lab.edit("lab.yaml", "talos: 1.12.6", "talos: 1.13.2");
        lab.edit("lab.yaml", "kubernetes: 1.34.3", "kubernetes: 1.35.1");
        assert_plans(
            lab,
            "--recorded",
            &["upgrade platform.talos: Talos 1.12.6 to 1.13.2; restarts each node"],
        );
        fault("upgrade-fails.elm");
        interrupt(lab, "up", &["upgrade/talos", "one to restart"]);
        let cause = lab.seedbed(UP).failure_of("upgrade/talos");
        assert!(cause.starts_with("two came back with Talos (v1.12.6)"), "{cause}");
        assert_eq!(
            releases(lab),
            "one Talos (v1.13.2) v1.34.3 three Talos (v1.12.6) v1.34.3 two Talos (v1.12.6) v1.34.3"
        );

        interrupt(lab, "up", &["upgrade/kubernetes", "the control plane of three"]);
        assert!(!releases(lab).contains("v1.35"), "a kubelet overtook an API server");
        lab.seedbed(UP).ok();
        assert_refused(lab, "kubernetes: 1.35.1", "kubernetes: 1.34.3", "cannot go back");
        assert_eq!(releases(lab).matches("Talos (v1.13.2) v1.35.1").count(), 3);
        kubectl(lab, "platform", "get --namespace=kube-system configmap/kubeconfig-in-cluster");
        assert_eq!(
            lab.root.join("backups").read_dir().unwrap().count(),
            2,
            "one backup, and .gitignore"
        );
        assert_eq!(lab.output("git", &["status", "--porcelain"]), "");

        lab.seedbed("shutdown").exits(1).says("pass --yes");
        interrupt(lab, "shutdown --yes", &["machines to be off"]);
        lab.seedbed("shutdown --yes").ok();
        lab.seedbed("power status elm").ok().says("off");
        assert!(!listens("10.71.0.13:50000"));
        interrupt(lab, "start", &["Talos to be at work"]);
        lab.seedbed("start").ok();
        eventually(|| lab.seedbed("status").code == Some(0));
    });
}

fn a_patch_is_a_change_until_the_file_loses_it(lab: &Lab) {
    let before = ["lab.yaml", "lab.lock"].map(|file| (file, lab.read(file)));
    let patched = |patch| format!("address: 10.71.0.13, patches: [{{ machine: {patch} }}]");
    lab.edit("lab.yaml", "address: 10.71.0.13", &patched("{ env: { TZ: UTC } }"));
    assert_eq!(
        plan(lab, ""),
        "change node/three: its config changes in env, TZ; restarts the node"
    );
    lab.edit("lab.yaml", "{ env: { TZ: UTC } }", "{ nodeLabels: { rack: a } }");
    assert_eq!(plan(lab, ""), "change node/three: its config changes in rack");
    lab.seedbed("up --until configure/three").ok();
    // To a folder that knows nothing of that run, somebody has been at the node.
    for (file, text) in before {
        lab.write(file, &text);
    }
    assert_eq!(plan(lab, ""), "drift node/three: its config was changed by hand, in rack");
}

fn an_old_certificate_is_replaced(lab: &Lab) {
    const KEPT: &str = ".seedbed/credentials/platform.kubeconfig";
    let mut soon = rcgen::CertificateParams::default();
    let day = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(29 * 24))
        .to_zoned(jiff::tz::TimeZone::UTC);
    soon.not_after = rcgen::date_time_ymd(
        day.year().into(),
        day.month().cast_unsigned(),
        day.day().cast_unsigned(),
    );
    let key = rcgen::KeyPair::generate().expect("a key");
    let old = BASE64_STANDARD.encode(soon.self_signed(&key).expect("a certificate").pem());
    let kept =
        json!({ "users": [{ "name": "admin", "user": { "client-certificate-data": old } }] });
    lab.write(KEPT, &kept.to_string());
    kubectl(lab, "platform", "get nodes");
    assert!(!lab.read(KEPT).contains(&old));
}

#[test]
fn restored_after_losing_two_of_three_and_then_its_machines_are_replaced() {
    need!(practice_lab());
    let report = Lab::with(LAB).rehearse(None, |lab| {
        lab.seedbed(UP).ok();
        kubectl(lab, "platform", "create configmap kept --from-literal=word=before");
        let backup = lab.seedbed("backup --format json").ok().json();
        kubectl(lab, "platform", "create configmap lost");
        let file = std::fs::read(backup["file"].as_str().unwrap()).unwrap();
        assert!(
            file.starts_with(b"age-encryption.org/v1")
                && !lab.root.join(".seedbed/backup").exists()
        );

        cause("dies.elm");
        cause("dies.oak");
        lab.seedbed("up --yes --reinstall elm").exits(1).says("`seedbed restore`");
        // A second workstation has only the clone, the age key and the backup.
        std::fs::remove_dir_all(lab.root.join(".seedbed")).unwrap();
        lab.seedbed("restore").exits(1).says("empties every local volume").says("pass --yes");
        interrupt(lab, "restore --yes", &["is being emptied"]);
        assert_plans(lab, "--recorded", &["refused platform: a restore of its etcd was stopped"]);
        interrupt(lab, "restore --yes", &["etcd to form"]);
        lab.seedbed("restore --yes").ok();
        assert_eq!(
            kubectl(lab, "platform", "get configmap/kept --output=jsonpath={.data.word}"),
            "before"
        );
        assert_eq!(kubectl(lab, "platform", "get configmap/lost --ignore-not-found"), "");
        lab.seedbed("up --yes --reinstall elm --reinstall oak").ok();
        lab.seedbed("status").ok().says("3 voting");

        the_first_node_dies_and_moves_to_the_spare(lab);
        a_node_is_drained_and_removed(lab);
    });
    if let Some(report) = report {
        let installs =
            ["ash", "elm", "oak", "yew"].map(|machine| &report["machines"][machine]["installs"]);
        assert_eq!(installs, [1, 2, 2, 1]);
        assert_eq!(
            report["clusters"]["platform"]["bootstraps"], 3,
            "the first, the restore that was killed, and the restore"
        );
    }
}

fn the_first_node_dies_and_moves_to_the_spare(lab: &Lab) {
    cause("dies.ash");
    lab.edit("lab.yaml", "machine: ash", "machine: yew");
    lab.seedbed(UP).exits(1).says("it runs on ash, and cannot move; `seedbed up --reinstall yew`");
    // It held the VIP, which is still on its way to another node.
    assert_plans(lab, "--reinstall yew", &["change node/one: it leaves the platform"]);
    lab.seedbed("up --yes --reinstall oak")
        .exits(1)
        .says("would lose its quorum, with no answer from one");
    interrupt(lab, "up --yes --reinstall yew", &["leave/one", ETCD_WAS_TOLD]);
    lab.seedbed("up --yes --reinstall yew").ok();
    lab.seedbed("status").ok().says("3 voting");
    kubectl(lab, "platform", "get configmap/kept");
}

fn a_node_is_drained_and_removed(lab: &Lab) {
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": { "name": "data", "annotations": { "volume.kubernetes.io/selected-node": "three" } },
        "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } },
    });
    lab.write(".seedbed/claim.json", &claim.to_string());
    kubectl(lab, "platform", "apply --filename=.seedbed/claim.json");
    lab.seedbed("up --yes --remove node/three").exits(1).says("lab.yaml still has it");
    lab.edit("lab.yaml", "    three: { machine: oak, address: 10.71.0.13 }\n", "");
    lab.seedbed("up --yes --remove node/three").exits(1).says("the only copy of default/data");
    let remove = "--remove node/three --remove volume/default/data";
    lab.seedbed(&format!("up {remove}"))
        .exits(1)
        .says("erases the system disk of oak")
        .says("pass --yes");
    interrupt(lab, &format!("up --yes {remove}"), &["leave/three", ETCD_WAS_TOLD]);
    lab.seedbed(&format!("up --yes {remove}")).ok();
    lab.seedbed("status").ok().says("2 voting");
    assert_eq!(kubectl(lab, "platform", "get nodes,pvc --output=name"), "node/one\nnode/two\n");
    assert!(!listens("10.71.0.13:50000") && !lab.read("lab.lock").contains("\n  oak:"));
}
