//! The whole homelab, built once: from five blank machines to tenant clusters with their apps.

use std::fs;

use seedbed_testkit::need;
use serde_json::{Value, json};

use super::leaks::Witness;
use super::{UP, live_state, upstream};
use crate::support::{Lab, eventually, run};

const APP: &str =
    "{ apiVersion: v1, kind: ConfigMap, metadata: { name: greeting }, data: { to: you } }";
const BY_HAND: &str = "\
apiVersion: infrastructure.seedbed.dev/v1alpha1
kind: TenantCluster
metadata: { name: own }
spec:
  controlPlane: { count: 1, cpu: 2, memory: 4Gi }
";

#[test]
fn builds_the_homelab_and_then_git_alone_makes_another_cluster() {
    let upstream = need!(upstream());
    let report = Lab::example("homelab").rehearse(Some(&upstream), |lab| {
        let mut witness = Witness::new(lab);
        lab.commit(&[("clusters/dev/apps/hello/greeting.yaml", APP)]);

        let events = witness.seedbed(UP).ok().events();
        assert_order(&events);
        assert_eq!(lab.kubectl("dev", &GREETING), "you");
        let status = witness.seedbed("status").ok();
        status.says("3 voting").says("dev: 3 Ready; media: 6 Ready");
        assert_eq!(lab.output("git", &["status", "--porcelain"]), "");
        lab.seedbed("render --check").ok();
        assert_cluster_api_is_confined(lab);

        make_a_tenant_by_hand(lab);

        let state = || {
            (
                lab.snapshot(&[".git", ".seedbed"]),
                lab.output("git", &["rev-parse", "HEAD"]),
                live_state(lab),
            )
        };
        eventually(|| lab.seedbed("status").code == Some(0));
        let before = state();
        assert_eq!(witness.seedbed(UP).ok().changed(), [""; 0]);

        // A second workstation has only the clone and the age key.
        witness.read_logs();
        fs::remove_dir_all(lab.root.join(".seedbed")).unwrap();
        witness.seedbed("status").ok().says("own: 1 Ready");
        assert_eq!(witness.seedbed(UP).ok().changed(), [""; 0]);
        assert!(state() == before);

        witness.assert_no_leak(&["dev", "media", "own"]);

        crate::day_two::tenants::remove_scale_and_upgrade(lab);
    });
    let Some(report) = report else { return };
    let once = |names: &[&str], what: &str| -> Value {
        names.iter().map(|name| (*name, json!({ what: 1 }))).collect()
    };
    assert_eq!(
        report["machines"],
        once(&["vp6630", "um760", "ms02-1", "ms02-2", "ms02-3"], "installs")
    );
    assert_eq!(
        report["clusters"],
        once(&["platform", "harvester", "dev", "media", "own"], "bootstraps")
    );
}

const GREETING: [&str; 4] =
    ["get", "--namespace=hello", "configmap/greeting", "--output=jsonpath={.data.to}"];

fn assert_order(events: &[Value]) {
    let at = |event: &str, step: &str| {
        let found = events.iter().position(|it| it["event"] == event && it["step"] == step);
        found.unwrap_or_else(|| panic!("{step} has no event `{event}`"))
    };
    for (earlier, later) in [
        ("router/config", "install/um760"),
        ("router/config", "install/ms02-1"),
        ("harvester/storage-network", "harvester/images"),
        ("join/platform-cp-2", "join/platform-cp-3"),
        ("tenant/media", "platform/sync"),
    ] {
        assert!(
            at("finished", earlier) < at("started", later),
            "{later} did not wait for {earlier}"
        );
    }
    assert!(at("acting", "install/ms02-3") < at("finished", "install/um760"));
}

/// Harvester's own API server judges the account.
fn assert_cluster_api_is_confined(lab: &Lab) {
    let kubeconfig = lab.beside("cluster-api.kubeconfig");
    let given =
        ["get", "-n=tenants", "secret/harvester", "--template={{.data.kubeconfig | base64decode}}"];
    fs::write(&kubeconfig, lab.kubectl("platform", &given)).expect("it is written");
    for (question, answer) in
        [("create virtualmachines", 0), ("get secrets -n kube-system", 1), ("delete nodes", 1)]
    {
        let mut kubectl = lab.command("kubectl");
        kubectl.args(["auth", "can-i"]);
        run(kubectl.args(question.split(' ')).env("KUBECONFIG", &kubeconfig), "")
            .exits(answer)
            .says(["yes", "no"][usize::from(answer != 0)]);
    }
}

/// Between the push and the app's arrival, only `kubectl` runs.
fn make_a_tenant_by_hand(lab: &Lab) {
    let [platform, own] = ["platform", "own"].map(|name| lab.beside(&format!("{name}.kubeconfig")));
    fs::write(&platform, lab.seedbed("kubeconfig platform").ok().stdout).expect("it is written");
    let kubectl = |kubeconfig, arguments: &[&str]| {
        run(lab.command("kubectl").env("KUBECONFIG", kubeconfig).args(arguments), "")
    };

    lab.commit(&[
        ("clusters/own/cluster.yaml", BY_HAND),
        ("clusters/own/apps/hello/greeting.yaml", APP),
    ]);
    let standing = lab.output("git", &["status", "--short", "--branch"]);
    assert_eq!(standing.lines().next(), Some("## main...origin/main [ahead 1]"));
    lab.output("git", &["push", "--quiet"]);

    let arrival = ["--namespace=argocd", "application/own.hello"];
    for condition in ["--for=create", "--for=jsonpath={.status.sync.status}=Synced"] {
        kubectl(&platform, &[&["wait", "--timeout=15m", condition], &arrival[..]].concat()).ok();
    }
    let issued = [
        "get",
        "--namespace=tenants",
        "secret/own-kubeconfig",
        "--template={{.data.value | base64decode}}",
    ];
    fs::write(&own, kubectl(&platform, &issued).ok().stdout).expect("it is written");
    assert_eq!(kubectl(&own, &GREETING).ok().stdout, "you");
}
