//! What the three XRDs accept and refuse, once a real API server has them as CRDs.

use seedbed_testkit::{need, shared};
use serde_json::{Value, json};

use super::clusters::by_hand;
use super::compose::{Composed, server};
use crate::support::{Rendered, documents, example};

/// Sets the field at a dotted path.
fn with(mut object: Value, path: &str, value: Value) -> Value {
    *path.split('.').fold(&mut object, |inner, key| &mut inner[key]) = value;
    object
}

#[test]
fn the_original_designs_two_clusters_are_accepted_and_made() {
    let text =
        std::fs::read_to_string(need!(shared("background/003_d0e06507136e008f.txt"))).unwrap();
    let examples: Vec<_> = text.split("\nkind: TenantCluster\n").skip(1).collect();
    assert_eq!(examples.len(), 2);
    for rest in examples {
        let body = rest.lines().take_while(|line| !["```", "EOF"].contains(line));
        let mut written = documents(&body.collect::<Vec<_>>().join("\n")).remove(0);
        written["apiVersion"] = "infrastructure.seedbed.dev/v1alpha1".into();
        written["kind"] = "TenantCluster".into();
        let mut cluster = need!(Composed::new(&Rendered::built(&example("homelab")), &written));
        cluster.reconcile().unwrap();
        cluster.reconcile().unwrap();
        cluster.judge();
        assert_eq!(cluster.the("TalosControlPlane")["spec"]["replicas"], 3);
        assert_eq!(cluster.composite["status"]["network"], "cluster");
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let (server, rendered) = (need!(server()), Rendered::fresh(&example("homelab")));
    let file = |path| rendered.documents(&format!("clusters/platform/apps/tinkerbell/{path}.yaml"));
    let cluster = by_hand("toy");
    let (hardware, workflow) =
        (file("hardware/um760").remove(0), file("workflows/ms02-1").remove(0));
    server.judge(&[cluster.clone(), hardware.clone(), workflow.clone()]).unwrap();
    for (good, path, value, cause) in [
        (&cluster, "spec.controlPlane.count", json!(2), "odd number"),
        (&cluster, "spec.controlPlane.count", json!(-1), "greater than or equal to 1"),
        (&cluster, "spec.controlPlane.memory", json!("8GB"), "such as 8Gi"),
        (&cluster, "spec.controlPlane.memory", json!("8"), "at least 1Gi"),
        (&cluster, "spec.controlPlane.disk", json!("2Gi"), "at least 10G"),
        (&cluster, "spec.workers.count", json!(1), "memory"),
        (&cluster, "spec.worker", json!({}), "spec.worker"),
        (&cluster, "spec.network.vlan", json!(4095), "4094"),
        (&cluster, "spec.network.subnet", json!("10.10.40.9/24"), "no host bits"),
        (&cluster, "spec.podSubnet", json!("pods"), "IPv4 subnet"),
        (&cluster, "spec.vip", json!("10.10.40.300"), "IPv4 address"),
        (&cluster, "spec.provider", json!("aws"), "kubevirt"),
        (&cluster, "spec.talos", json!("1.9.0"), "spec.talos"),
        (&cluster, "spec.kubernetes", json!("1.34"), "spec.kubernetes"),
        (&cluster, "metadata.name", json!("platform"), "already knows"),
        (&cluster, "metadata.name", json!("a.b"), "no dot"),
        (&cluster, "metadata.name", json!("a".repeat(41)), "at most 40"),
        (&hardware, "spec.mac", json!("02:00:00:00:01"), "spec.mac"),
        (&hardware, "spec.disk.path", json!("/dev/{{ .sda }}"), "spec.disk.path"),
        (&hardware, "spec.disk.bytes", json!(500), "spec.disk.bytes"),
        (&workflow, "spec.image", json!("http://files/talos.raw.xz"), "exactly one"),
        (&workflow, "spec.harvester.rootfs", json!("http://files/a b"), "spec.harvester.rootfs"),
    ] {
        let refusal = server.judge(&[with(good.clone(), path, value)]).expect_err(path);
        assert!(refusal.contains(cause), "{path}: {refusal}");
    }
}

#[test]
fn what_would_strand_a_running_cluster_cannot_be_changed() {
    let server = need!(server());
    let stored = with(by_hand("stored"), "spec.vip", json!("10.10.40.20"));
    let stored = with(stored, "spec.provider", json!("kubevirt"));
    server.store(std::slice::from_ref(&stored));
    server.judge(&[with(stored.clone(), "spec.controlPlane.count", json!(3))]).unwrap();
    for (path, value) in [
        ("spec.vip", "10.10.40.21"),
        ("spec.provider", "harvester"),
        ("spec.podSubnet", "10.200.0.0/16"),
    ] {
        let refusal = server.judge(&[with(stored.clone(), path, value.into())]).expect_err(path);
        assert!(refusal.contains("cannot change"), "{refusal}");
    }
}

#[test]
fn each_package_depends_on_what_is_installed() {
    let rendered = Rendered::fresh(&example("homelab"));
    let manifests = rendered.manifests();
    for package in ["infrastructure", "platform"] {
        let metadata = &rendered.documents(&format!("packages/{package}/crossplane.yaml"))[0];
        for needed in metadata["spec"]["dependsOn"].as_array().unwrap() {
            let text = |key: &str| needed[key].as_str().unwrap();
            let image = format!("{}:{}", text("package"), text("version").trim_start_matches(">="));
            let installs = |object: &Value| {
                object["kind"] == needed["kind"] && object["spec"]["package"] == image
            };
            assert!(manifests.iter().any(|(_, object)| installs(object)), "{image}");
        }
    }
    // A function's input is opaque to the Composition's own schema.
    let compositions = manifests.iter().filter(|(_, object)| object["kind"] == "Composition");
    let inputs = compositions.map(|(_, object)| {
        with(object["spec"]["pipeline"][0]["input"].clone(), "metadata.name", json!("input"))
    });
    need!(server()).judge(&inputs.collect::<Vec<_>>()).unwrap();
}
