//! A tenant's nodes: their Talos configs, judged by talosctl, and their VMs.

use std::process::Command;

use seedbed_lint::Linter;
use seedbed_source::Sources;
use seedbed_testkit::{fetched, need};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::clusters::{both_providers, tenant};
use super::compose::server;
use crate::support::{documents, run};

#[test]
fn talosctl_accepts_each_config_as_the_bootstrap_provider_builds_it() {
    let (talosctl, rendered) = (need!(fetched("talosctl")), both_providers());
    for (name, uses_dhcp) in [("media", true), ("dev", false)] {
        let cluster = need!(tenant(&rendered, name));
        let control_plane = &cluster.the("TalosControlPlane")["spec"]["controlPlaneConfig"];
        let workers = &cluster.the("TalosConfigTemplate")["spec"]["template"]["spec"];
        for spec in [&control_plane["controlplane"], workers] {
            let text = |key: &str| spec[key].as_str().unwrap();
            let host_name =
                "{apiVersion: v1alpha1, kind: HostnameConfig, hostname: node, auto: 'off'}";
            let patches = spec["strategicPatches"].as_array().unwrap().iter();
            let patches = patches.map(|patch| patch.as_str().unwrap()).chain([host_name]);
            let folder = tempfile::tempdir().unwrap();
            let mut generate = Command::new(&talosctl);
            generate.current_dir(&folder).args(["gen", "config", name, "https://10.10.40.11:6443"]);
            generate.args(["--talos-version", text("talosVersion"), "--output=config"]);
            generate.args(["--output-types", text("generateType")]);
            for (number, patch) in patches.enumerate() {
                std::fs::write(folder.path().join(number.to_string()), patch).unwrap();
                generate.arg(format!("--config-patch=@{number}"));
            }
            run(&mut generate, "").unwrap();
            let validate = ["validate", "--strict", "--mode=cloud", "--config=config"];
            run(Command::new(&talosctl).current_dir(&folder).args(validate), "").unwrap();

            let config = documents(&std::fs::read_to_string(folder.path().join("config")).unwrap());
            let has = |kind: &str| config.iter().any(|document| document["kind"] == kind);
            assert_eq!(has("Layer2VIPConfig"), text("generateType") == "controlplane");
            assert_eq!(has("DHCPv4Config"), uses_dhcp);
            assert_eq!(config[0]["cluster"]["network"]["cni"]["name"], "none");
        }
    }
}

#[test]
fn each_api_has_the_routers_name_for_it_in_its_certificate() {
    let rendered = both_providers();
    let cluster = need!(tenant(&rendered, "media"));
    let config = &cluster.the("TalosControlPlane")["spec"]["controlPlaneConfig"]["controlplane"];
    let tenants = documents(config["strategicPatches"][0].as_str().unwrap());
    let platforms = rendered.documents("infrastructure/talos/control-plane.yaml");
    for (patch, address) in [(&tenants[0], "10.10.40.254"), (&platforms[0], "10.10.30.5")] {
        let name = patch["cluster"]["apiServer"]["certSANs"][0].as_str().unwrap();
        let mapping = format!("host-name {name} inet '{address}'");
        assert!(rendered.text("infrastructure/router/commands.txt").contains(&mapping), "{name}");
    }
}

/// Even a changed space in a Talos patch makes Cluster API replace nodes, and their disks with them.
#[test]
fn upgrading_seedbed_replaces_no_node() {
    let rendered = both_providers();
    let mut hash = Sha256::new();
    for name in ["media", "dev"] {
        let cluster = need!(tenant(&rendered, name));
        hash.update(cluster.the("TalosControlPlane")["spec"].to_string());
        hash.update(cluster.the("MachineDeployment")["spec"]["template"].to_string());
    }
    assert_eq!(
        format!("{:.16}", hex::encode(hash.finalize())),
        "a34c4509acc7c485",
        "unless the example changed, this would replace the nodes of every tenant that exists"
    );
}

#[test]
fn a_vm_made_from_the_template_is_one_that_harvester_admits() {
    let rendered = both_providers();
    let cluster = need!(tenant(&rendered, "media"));
    let template = &cluster.the("KubevirtMachineTemplate")["spec"]["template"]["spec"];
    let mut vm = template["virtualMachineTemplate"].clone();
    vm["apiVersion"] = "kubevirt.io/v1".into();
    vm["kind"] = "VirtualMachine".into();
    vm["metadata"]["name"] = "media-control-plane-abcde".into();
    need!(server()).judge(std::slice::from_ref(&vm)).unwrap();

    let (mut sources, mut linter) = (Sources::default(), Linter::new(None));
    for (path, text) in rendered.repository.under("clusters/harvester/config") {
        linter.add_context(&mut sources, path, text);
    }
    linter.add(&mut sources, "vm.yaml", &serde_saphyr::to_string(&vm).unwrap());
    let report = linter.finish();
    let found: Vec<_> = report.diagnostics.iter().map(|it| sources.to_text(it, false)).collect();
    assert_eq!((report.checked, found), (1, vec![]));

    let disk = &vm["spec"]["dataVolumeTemplates"][0];
    let image = disk["metadata"]["annotations"]["harvesterhci.io/imageId"].as_str().unwrap();
    assert!(image.contains("openstack"), "only this build reads a config drive");
    let facts = &rendered.lock.harvester.images[image.strip_prefix("default/").unwrap()];
    assert_eq!(disk["spec"]["pvc"]["storageClassName"], facts.storage_class);
}

#[test]
fn the_harvester_provider_finds_what_it_names() {
    let rendered = both_providers();
    let cluster = need!(tenant(&rendered, "dev"));
    let made = rendered.documents("clusters/harvester/config/tenants.yaml");
    need!(server()).judge(&made).unwrap();
    let [pool, key_pair] = &made[..] else { panic!("{made:?}") };
    let network = &cluster.the("HarvesterCluster")["spec"]["vmNetworkConfig"];
    assert_eq!(network["ipPoolRef"], pool["metadata"]["name"]);
    let vm = &cluster.the("HarvesterMachineTemplate")["spec"]["template"]["spec"];
    assert_eq!(
        vm["sshKeyPair"],
        format!("default/{}", key_pair["metadata"]["name"].as_str().unwrap())
    );
    assert_eq!(vm["networks"][0], pool["spec"]["selector"]["network"]);
    // Clear of the DHCP pool, which starts at .100, and of the 16 addresses from .50.
    let range = &pool["spec"]["ranges"][0];
    assert_eq!([&range["rangeStart"], &range["rangeEnd"]], ["10.10.40.66", "10.10.40.84"]);
}

#[test]
fn each_node_of_the_harvester_provider_is_handed_its_config_once() {
    let mut cluster = need!(tenant(&both_providers(), "dev"));
    let object = |version: &str, kind: &str, name: &str, uid: &str| {
        let labels = json!({ "cluster.x-k8s.io/cluster-name": "dev" });
        json!({ "apiVersion": version, "kind": kind, "metadata": { "name": name, "uid": uid, "labels": labels } })
    };
    let mut machine = object("cluster.x-k8s.io/v1beta2", "Machine", "dev-a", "1");
    machine["spec"] = json!({ "infrastructureRef": { "name": "dev-vm" }, "bootstrap": { "dataSecretName": "dev-a-data" } });
    let vm = object("infrastructure.cluster.x-k8s.io/v1beta1", "HarvesterMachine", "dev-vm", "2");
    cluster.world.extend([machine, vm]);
    let mut jobs_after = |change: fn(&mut Vec<Value>)| -> Vec<Value> {
        change(&mut cluster.world);
        cluster.reconcile().unwrap();
        cluster.judge();
        cluster.wrapped().filter(|made| made["kind"] == "Job").cloned().collect()
    };
    assert!(jobs_after(|_| {}).is_empty(), "the VM has no address yet");
    let jobs = jobs_after(|world| {
        world.last_mut().unwrap()["status"]["allocatedIPAddress"] = "10.10.40.66".into();
    });
    let pod = &jobs[0]["spec"]["template"]["spec"];
    assert_eq!(pod["containers"][0]["args"][3], "10.10.40.66");
    assert_eq!(pod["volumes"][0]["secret"]["secretName"], "dev-a-data");
    assert_eq!(jobs_after(|world| _ = world.pop()), jobs, "the Machine is still there");
    assert!(jobs_after(|world| _ = world.pop()).is_empty());
}
