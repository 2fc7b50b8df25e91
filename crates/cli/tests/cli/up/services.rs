//! Crossplane and the services, on one machine.

use std::time::{Duration, Instant};

use seedbed_testkit::need;
use serde_json::Value;

use super::{UP, upstream};
use crate::support::Lab;

/// Waits until one check fails with these words.
#[track_caller]
fn until_status_fails(lab: &Lab, id: &str, words: &str) {
    let give_up = Instant::now() + Duration::from_mins(2);
    loop {
        let status = lab.seedbed("status --format json").json();
        let checks = status["checks"].as_array().expect("a list");
        let check = checks.iter().find(|check| check["id"] == id).expect("it is checked");
        if check["ok"] == false && check["detail"].as_str().is_some_and(|it| it.contains(words)) {
            return;
        }
        assert!(Instant::now() < give_up, "{check}");
    }
}

#[test]
fn the_services_come_up_past_a_refused_value_and_keep_their_keys() {
    let upstream = need!(upstream());
    Lab::with(include_str!("services.yaml")).rehearse(Some(&upstream), |lab| {
        let kubectl = |line: &str| lab.kubectl("platform", &line.split(' ').collect::<Vec<_>>());

        // The chart's own schema refuses this, deep below an Application that only says "waiting".
        let mistake = "  charts: { cert-manager: { values: { replicaCount: many } } }\n  services:";
        lab.edit("lab.yaml", "  services:", mistake);
        let cause = lab.seedbed(UP).failure_of("platform/services");
        assert!(cause.contains("cert-manager failed") && cause.contains("replicaCount"), "{cause}");

        lab.edit("lab.yaml", mistake, "  services:");
        lab.seedbed(UP).ok();
        lab.seedbed("status")
            .ok()
            .says("2 providers, 2 functions, 7 kinds")
            .says("14 releases")
            .says("openbao-0 initialised and unsealed")
            .says("argocd, auth, vault, grafana at 192.168.178.")
            .says("etcd not due yet, openbao not due yet")
            .says("the first to expire is");

        let stored = lab.output("sops", &["decrypt", "--output-type=json", "secrets.sops.yaml"]);
        let stored: Value = serde_json::from_str(&stored).unwrap();
        let public = lab.output("git", &["log", "--patch"]) + &lab.read(".seedbed/events.jsonl");
        for name in
            ["zitadelMasterKey", "zitadelAdminPassword", "openbaoUnsealKey", "externalDnsTsigKey"]
        {
            assert!(!public.contains(stored[name].as_str().unwrap()), "{name}");
        }
        std::fs::remove_dir_all(lab.root.join(".seedbed")).unwrap();
        assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);

        // Either of two keys may be the one that the data needs, so neither replaces the other.
        let other = format!(r#"{{"stringData":{{"key":"{}"}}}}"#, "0".repeat(64));
        kubectl(&format!("-n openbao patch secret openbao-unseal --patch={other}"));
        kubectl("-n external-dns delete secret tsig");
        until_status_fails(lab, "platform/services", "external-dns has 0 of 1 pods");
        kubectl("-n openbao delete pod openbao-0 --wait=false");
        until_status_fails(lab, "platform/openbao", "openbao-0 is sealed");
        until_status_fails(lab, "platform/gateway", "vault.lab.internal/v1/sys/health answers 503");
        let cause =
            lab.seedbed(&format!("{UP} --until platform/secrets")).failure_of("platform/secrets");
        assert!(cause.contains("another key than `openbaoUnsealKey`"), "{cause}");

        kubectl("-n openbao delete secret openbao-unseal");
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok();

        crate::day_two::openbao::back_up_and_restore(lab);
    });
}
