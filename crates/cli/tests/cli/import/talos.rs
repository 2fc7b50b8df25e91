//! A talhelper folder, of whose import the real `sops` and `talosctl` are the judges.

use std::fs;

use seedbed_drivers::kubernetes::parse;
use seedbed_testkit::{fetched, need};
use serde_json::json;

use super::fill_in;
use crate::support::Lab;

const PATCH: &str = "\
machine:
  network: { nameservers: [10.72.0.53], disableSearchDomain: true }
  time: { disabled: false, servers: [time.example.com] }
  sysctls: { vm.swappiness: 10 }
";

#[test]
fn talosctl_makes_the_clusters_own_config_from_an_imported_talconfig() {
    let [talosctl, sops, keygen] = ["talosctl", "sops", "age-keygen"].map(fetched);
    let [talosctl, sops, keygen] =
        [need!(talosctl), need!(sops), need!(keygen)].map(|it| it.display().to_string());
    let lab = Lab::with("");
    lab.write("talconfig.yaml", include_str!("talconfig.yaml"));
    lab.write("patches/all.yaml", PATCH);
    lab.write("patches/note.txt", "no: # way\n");
    lab.write("talenv.yaml", "talosVersion: v1.12.6\n");
    lab.write("talenv.sops.yaml", "kubernetesVersion: v1.33.2\n");
    lab.output(&talosctl, &["gen", "secrets", "--output-file=talsecret.sops.yaml"]);
    let bundle = parse(&lab.read("talsecret.sops.yaml")).unwrap().remove(0);
    let key = lab.output(&keygen, &[]);
    let recipient = key.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    for file in ["talenv.sops.yaml", "talsecret.sops.yaml"] {
        lab.output(&sops, &["encrypt", "--in-place", "--age", recipient, file]);
    }
    let import = "import --talconfig talconfig.yaml new --format json";
    lab.seedbed(import).exits(1).says("cannot open talenv.sops.yaml with the age key");

    fs::write(lab.beside("age.key"), &key).unwrap();
    let imported = lab.seedbed(import).ok().json();
    assert_eq!(imported["leftOut"], json!([]));
    fill_in(&lab.root.join("new"), &imported, |key| match key {
        "git.url" => "https://git.example.com/attic.git",
        "networks.boot.subnet" => "10.72.1.0/24",
        "boot.address" => "10.72.1.5",
        "machines.first.cpu" => "8",
        "machines.first.memory" => "32Gi",
        "machines.first.disks.system.size" => "1TB",
        other => panic!("{other} is open"),
    });
    lab.seedbed("-C new render").ok();

    let stored = ["decrypt", "--extract", "[\"talosSecrets\"]", "new/secrets.sops.yaml"];
    lab.write("stored.yaml", &lab.output(&sops, &stored));
    let (text, mut sources) = (lab.read("new/lab.yaml"), seedbed_source::Sources::default());
    let model = seedbed_model::read(&mut sources, "", &text, &mut Vec::new()).unwrap();
    let platform = model.platform.as_ref().unwrap();
    let patches = seedbed_render::talos::patches(platform, &platform.nodes[0]);
    let patches: Vec<_> =
        patches.iter().map(|it| format!("--config-patch-control-plane=@new/{it}")).collect();
    let mut generate =
        vec!["gen", "config", "attic", "https://10.72.20.10:6443", "--output=config.yaml"];
    generate.extend(["--output-types=controlplane", "--with-secrets=stored.yaml"]);
    generate.extend(patches.iter().map(String::as_str));
    lab.output(&talosctl, &generate);
    lab.output(&talosctl, &["validate", "--strict", "--mode=metal", "--config=config.yaml"]);

    let documents = parse(&lab.read("config.yaml")).unwrap();
    let of_kind = |kind: &str| documents.iter().find(|it| it["kind"] == kind).unwrap();
    let (machine, cluster) = (&documents[0]["machine"], &documents[0]["cluster"]);
    assert_eq!(platform.kubernetes.to_string(), "1.33.2");
    assert!(machine["ca"] == bundle["certs"]["os"] && cluster["id"] == bundle["cluster"]["id"]);
    assert_eq!(cluster["controlPlane"]["endpoint"], "https://api.attic.example:6443");
    assert_eq!(cluster["network"]["dnsDomain"], "attic.local");
    assert_ne!(cluster["allowSchedulingOnControlPlanes"], true);
    assert_eq!(machine["nodeLabels"], json!({ "rack": "1" }));
    assert_eq!(machine["files"][0]["content"], "no: # way\n");
    assert_eq!(machine["files"][0]["permissions"], 0o644);
    assert_eq!(machine["network"]["interfaces"][0]["interface"], "eth7");
    assert_eq!(of_kind("ResolverConfig")["nameservers"], json!([{ "address": "10.72.0.53" }]));
    assert_eq!(of_kind("ResolverConfig")["searchDomains"]["disableDefault"], true);
    assert_eq!(of_kind("TimeSyncConfig")["ntp"]["servers"], json!(["time.example.com"]));
    assert_eq!(of_kind("VLANConfig")["routes"], json!([{ "gateway": "10.72.20.254" }]));
    assert_eq!(of_kind("NetworkDefaultActionConfig")["ingress"], "block");
}
