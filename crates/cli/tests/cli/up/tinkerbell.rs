//! Tinkerbell takes over network boot, and a seed comes and goes.
//!
//! A rehearsal fails if any machine hears two boot servers, so every test here asserts that too.

use seedbed_testkit::need;
use serde_json::json;

use super::interruption::{ETCD_WAS_TOLD, kill, start_until};
use super::{UP, upstream};
use crate::support::Lab;

fn known_to_tinkerbell(lab: &Lab) -> String {
    let names = "--output=jsonpath={.items[*].metadata.name}";
    lab.kubectl("platform", &["get", "hardware.tinkerbell.org", "--all-namespaces", names])
}

#[test]
fn a_machine_is_taken_back_from_tinkerbell_to_be_reinstalled() {
    let upstream = need!(upstream());
    let lab = Lab::example("minimal");
    lab.edit("lab.yaml", "platform:\n", "platform:\n  services: [tinkerbell]\n");
    let report = lab.rehearse(Some(&upstream), |lab| {
        lab.seedbed(UP).ok();
        assert_eq!(known_to_tinkerbell(lab), "brain hci");
        lab.seedbed("status").ok().says("it answers 2 machines");

        // Taking it out of the lab file uninstalls nothing.
        let (reinstall, listed) =
            ("up --yes --reinstall hci --until install/hci", lab.read("lab.yaml"));
        lab.edit("lab.yaml", "  services: [tinkerbell]\n", "");
        lab.seedbed(reinstall).exits(1).says("another boot server answers");
        lab.write("lab.yaml", &listed);

        lab.seedbed(reinstall).ok();
        assert_eq!(known_to_tinkerbell(lab), "brain");
        lab.seedbed("status").exits(1).says("hci is still booted by a workstation");
    });
    if let Some(report) = report {
        assert_eq!(report["machines"]["hci"]["installs"], 2);
    }
}

/// A pod that only an eviction moves, and one that belongs to the node.
const PODS: &str = "
{ apiVersion: v1, kind: ServiceAccount, metadata: { name: default } }
---
apiVersion: v1
kind: Pod
metadata: { name: lodger }
spec: { nodeName: seed, terminationGracePeriodSeconds: 0, containers: [{ name: a, image: a }] }
---
apiVersion: v1
kind: Pod
metadata:
  name: agent
  ownerReferences: [{ apiVersion: apps/v1, kind: DaemonSet, name: agent, uid: a }]
spec: { nodeName: seed, terminationGracePeriodSeconds: 0, containers: [{ name: a, image: a }] }
";

#[test]
fn the_homelab_grows_from_a_seed_that_it_never_needs_again() {
    let upstream = need!(upstream());
    let lab = Lab::example("homelab-nas");
    // These come after the seed has gone, and would double the time. `xtask kills` builds it whole.
    lab.edit("lab.yaml", ", istio, zitadel, openbao, observability]", "]");
    let whole = lab.read("lab.yaml");
    lab.write("lab.yaml", whole.split_once("\ntenants:").expect("it has tenants").0);
    let report = lab.rehearse(Some(&upstream), |lab| {
        let forget = || std::fs::remove_dir_all(lab.root.join(".seedbed")).expect("it is there");
        kill(start_until(lab, &["install/um760", "allow its network boot"]));
        lab.write("../pods.yaml", PODS);
        lab.kubectl("platform", &["apply", "--filename=../pods.yaml"]);
        kill(start_until(lab, &["seed/retire", ETCD_WAS_TOLD]));
        kill(start_until(lab, &["seed/retire", "the API to move"]));
        kill(start_until(lab, &["install/ms02-1", "workflow to end"]));
        forget();
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok().says("it answers 6 machines").says("3 voting");

        let get = |what: &[&str]| lab.kubectl("platform", &[&["get"], what].concat());
        assert_eq!(get(&["pods", "--output=name"]), "pod/agent\n");
        assert!(
            !get(&["nodes,applications.argoproj.io,appprojects", "-A", "--output=name"])
                .contains("/seed")
        );
        assert_eq!(get(&["secret/armed", "-n", "tinkerbell", "--output=jsonpath={.data}"]), "");

        forget();
        let again = lab.seedbed("up --format json").ok();
        let changed = again.changed();
        assert!(changed.iter().all(|step| step.ends_with("/kubeconfig")), "{changed:?}");
        assert!(again.events().iter().all(|event| event["event"] != "ask"));
        assert!(!again.stderr.contains("erases"), "{}", again.stderr);
    });
    let Some(report) = report else { return };
    for machine in ["seed", "um760", "ms02-1", "ms02-2", "ms02-3", "platform-cp-2", "platform-cp-3"]
    {
        assert_eq!(report["machines"][machine], json!({ "installs": 1 }), "{machine}");
    }
    assert_eq!(report["clusters"]["platform"]["bootstraps"], 1);
}
