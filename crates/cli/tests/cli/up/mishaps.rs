//! Slow machines and restarts are ridden out, and hold up only the steps that need them.

use std::fs;

use seedbed_testkit::need;

use super::interruption::{read_until, start};
use super::{UP, assert_built_once};
use crate::support::{Lab, eventually, fault, is_held, practice_lab, run};

/// Nothing serves its class, so its phase is the test's to set.
const CLAIM: &str = "
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data }
spec: { storageClassName: none, accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
";

#[test]
fn one_run_outlasts_a_slow_machine_and_a_restart_and_stops_at_a_degraded_application() {
    need!(practice_lab());
    assert_built_once(Lab::example("minimal").rehearse(None, |lab| {
        lab.commit(&[("clusters/platform/apps/own/claim.yaml", CLAIM)]);
        let [silent, slow] = ["never-boots.hci", "install-slow.hci"].map(fault);
        let (mut up, mut events) = start(lab, UP);

        read_until(&mut events, &[r#""finished""#, "install/brain"]);
        assert!(is_held(&silent));
        fs::remove_file(silent).unwrap();
        read_until(&mut events, &[r#""finished""#, "platform/root"]);
        eventually(|| is_held(&slow));
        fs::remove_file(slow).unwrap();

        read_until(&mut events, &[r#""finished""#, "harvester/sync"]);
        eventually(|| lab.read(".seedbed/events.jsonl").contains("own is Synced and Progressing"));
        fault("api-restarts.brain");
        read_until(&mut events, &["platform/sync", "Connection refused"]);

        eventually(|| set_phase(lab, "Lost"));
        let cause = "is Degraded: PersistentVolumeClaim data";
        read_until(&mut events, &[r#""failed""#, "platform/sync", cause, "describe application"]);
        assert_eq!(up.wait().unwrap().code(), Some(1));

        assert!(set_phase(lab, "Bound"));
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok();
    }));
}

#[test]
#[ignore = "it waits out a deadline of half an hour; `cargo xtask kills` runs it"]
fn a_machine_that_never_boots_stops_up_with_the_likely_causes() {
    const INSTALL: &str = "up --yes --format json --until install/hci";
    need!(practice_lab());
    Lab::example("minimal").rehearse(None, |lab| {
        let silent = fault("never-boots.hci");
        let stopped = lab.seedbed(INSTALL).says(r#""event":"stalled""#);
        assert!(stopped.failure_of("install/hci").starts_with("waited 30m for the probe"));
        fs::remove_file(silent).unwrap();
        lab.seedbed(INSTALL).ok();
    });
}

/// Whether the API server took it.
fn set_phase(lab: &Lab, phase: &str) -> bool {
    let mut kubectl = lab.command("kubectl");
    kubectl.env("KUBECONFIG", ".seedbed/credentials/platform.kubeconfig");
    kubectl.args(["patch", "--namespace=own", "pvc/data", "--subresource=status"]);
    run(kubectl.arg(format!(r#"--patch={{"status":{{"phase":"{phase}"}}}}"#)), "").code == Some(0)
}
