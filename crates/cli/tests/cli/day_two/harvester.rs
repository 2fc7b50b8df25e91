//! Harvester without a platform: two nodes, a spare machine and one VM.

use super::{assert_plans, assert_refused, cause, interrupt, kubectl, listens, plan};
use crate::support::{Lab, eventually, fault, is_held};
use crate::up::UP;

const TWO: &str = "    two: { address: 10.70.20.12 }\n";
const THREE: &str = "    three: { address: 10.70.20.13 }\n";
const CLASS: &str = "  storageClasses: { single: { replicas: 1 } }\n";
const IMAGE: &str = "    alpine: { url: \"https://images.example.com/alpine.qcow2\" }\n";
const VM: &str = "    db:
      cpu: 1
      memory: 1Gi
      disks: { root: { image: alpine, size: 10Gi }, data: { size: 5Gi, class: single } }
      nics: [{ network: guests, address: 10.70.30.50 }]
";

fn get(lab: &Lab, object: &str, path: &str) -> String {
    kubectl(lab, "harvester", &format!("get {object} --output=jsonpath={{{path}}}"))
}

pub(crate) fn change_upgrade_and_remove(lab: &Lab) {
    assert_eq!(plan(lab, ""), "");
    add_and_resize(lab);
    assert_refused(lab, "10.70.20.12", "10.70.20.22", "cannot move from 10.70.20.12");
    assert_refused(lab, "size: 20Gi", "size: 15Gi", "cannot shrink from 20Gi to 15Gi");
    assert_refused(lab, "vlan: 30", "vlan: 31", "under running VMs: db");
    let storage =
        "  storageNetwork: { network: guests, range: 10.70.30.128-10.70.30.191 }\n  images:";
    assert_refused(
        lab,
        "  images:",
        storage,
        "the storage network cannot change under running VMs",
    );
    assert_refused(
        lab,
        "harvester:",
        "harvester:\n  version: 1.10.0",
        "one minor release at a time",
    );
    assert_refused(
        lab,
        "harvester:",
        "harvester:\n  version: 1.8.3",
        "db-data is in use, and has one replica",
    );
    replace_a_dead_node(lab);
    remove_a_node(lab);
    upgrade(lab);
    switch_off_and_on(lab);
}

fn add_and_resize(lab: &Lab) {
    let instance = get(lab, "virtualmachineinstance/web", ".metadata.uid");
    kubectl(
        lab,
        "harvester",
        r#"patch virtualmachine/web --type=merge --patch={"spec":{"template":{"spec":{"domain":{"cpu":{"cores":8}}}}}}"#,
    );
    assert_eq!(
        plan(lab, ""),
        "drift vm/web: kubectl-patch has changed it; `up` sets cpu from 8 to 2; restarts the VM"
    );
    lab.edit("lab.yaml", "memory: 2Gi", "memory: 4Gi");
    lab.edit("lab.yaml", "size: 10Gi", "size: 20Gi");
    lab.edit("lab.yaml", "  images:\n", &format!("{THREE}{CLASS}  images:\n{IMAGE}"));
    lab.write("lab.yaml", &(lab.read("lab.yaml") + VM));
    let added = ["node/three", "image/alpine", "network/guests", "storage-class/single", "vm/db"]
        .map(|it| format!("add {it}"));
    assert_plans(lab, "", &added.each_ref().map(String::as_str));
    assert_plans(
        lab,
        "",
        &["memory from 2Gi to 4Gi", "change disk/web-root: size from 10Gi to 20Gi"],
    );
    interrupt(lab, "up --yes", &["harvester/restart", "it is stopping"]);
    lab.seedbed(UP).ok();
    assert_ne!(get(lab, "virtualmachineinstance/web", ".metadata.uid"), instance);
    assert_eq!(
        get(lab, "virtualmachineinstance/web", ".spec.domain.resources.limits.memory"),
        "4Gi"
    );
    assert_eq!(plan(lab, ""), "");
}

fn replace_a_dead_node(lab: &Lab) {
    let holder = || {
        kubectl(lab, "harvester", "get --all-namespaces replicas.longhorn.io --output=name")
            .matches("-r-two")
            .count()
    };
    assert_eq!(holder(), 3, "the played Longhorn puts a lone replica on the last node by name");
    cause("dies.three");
    eventually(|| get(lab, "node/three", ".status.conditions[0].status") != "True");
    interrupt(lab, "up --yes --reinstall three", &["leave/three", "waiting"]);
    lab.seedbed("up --yes --reinstall three").ok();

    cause("power-cut.two");
    eventually(|| get(lab, "node/two", ".status.conditions[0].status") != "True");
    lab.seedbed("up --yes --reinstall two").exits(1).says("holds the last replica of db-data");
    lab.seedbed("start").ok();
}

fn remove_a_node(lab: &Lab) {
    lab.edit("lab.yaml", TWO, "");
    assert_plans(lab, "", &["left node/two"]);
    assert_eq!(get(lab, "virtualmachineinstance/db", ".status.nodeName"), "two");
    interrupt(lab, "up --yes --remove node/two", &["leave/two", "two to stop"]);
    lab.seedbed("up --yes --remove node/two").ok();
    assert_eq!(kubectl(lab, "harvester", "get nodes --output=name"), "node/one\nnode/three\n");
    assert_eq!(get(lab, "virtualmachineinstance/db", ".status.nodeName"), "three");
    assert!(!get(lab, "--all-namespaces volumes.longhorn.io", "..robustness").contains("faulted"));

    for part in [VM, IMAGE, CLASS] {
        lab.edit("lab.yaml", part, "");
    }
    lab.seedbed("up --yes --remove image/alpine").exits(1).says("it is used by disk/db-root");
    let all = "--remove vm/db --remove image/alpine --remove network/guests --remove storage-class/single";
    lab.seedbed(&format!("up {all}"))
        .exits(1)
        .says("erases vm db, disk db-data (5Gi), disk db-root (10Gi)");
    interrupt(lab, &format!("up --yes {all}"), &["remove/vm/db", "is being deleted"]);
    lab.seedbed(&format!("up --yes {all}")).ok();
    let left = "get virtualmachines,pvc,secrets,virtualmachineimages,network-attachment-definitions --output=jsonpath={..metadata.name}";
    assert!(
        !["db", "alpine", "guests"]
            .iter()
            .any(|name| kubectl(lab, "harvester", left).contains(name))
    );
    lab.seedbed("plan --remove vm/db")
        .ok()
        .says("There is no vm/db to remove")
        .says("No difference");
}

fn upgrade(lab: &Lab) {
    lab.edit("lab.yaml", "harvester:", "backup: { nfs: \"10.70.20.2:/lab\" }\nharvester:");
    lab.seedbed("secrets rotate").ok().says("harvesterAdminPassword");
    interrupt(lab, "up", &["secrets/rotate", "waiting"]);
    lab.seedbed(UP).ok();
    assert!(!lab.read("secrets.sops.yaml").contains(".former"));
    std::fs::remove_dir_all(lab.root.join(".seedbed")).expect("up made it");

    lab.edit("lab.yaml", "harvester:", "harvester:\n  version: 1.8.3");
    assert_plans(
        lab,
        "",
        &["upgrade harvester.version: Harvester 1.8.2 to 1.8.3; restarts each node"],
    );
    let slow = fault("upgrade-slow.three");
    interrupt(lab, "up", &["upgrade/harvester", "one Succeeded"]);
    eventually(|| is_held(&slow));
    assert_eq!(get(lab, "schedulevmbackup/web", ".spec.suspend"), "true");
    std::fs::remove_file(slow).expect("it is there");
    lab.seedbed(UP).ok();
    assert_eq!(get(lab, "nodes", "..osImage"), "Harvester v1.8.3 Harvester v1.8.3");
    assert_eq!(
        get(lab, "--all-namespaces upgrades", ".items[*].metadata.name"),
        "seedbed-v1-8-3-1"
    );
    assert_eq!(get(lab, "schedulevmbackup/web", ".spec.suspend"), "false");
}

/// The rehearsal fails if a node is switched off under a VM.
fn switch_off_and_on(lab: &Lab) {
    interrupt(lab, "shutdown --yes", &["shutdown/vms", "has not stopped"]);
    interrupt(lab, "shutdown --yes", &["shutdown/harvester", "machines to be off"]);
    lab.seedbed("shutdown --yes").ok();
    assert!(!listens("10.70.20.11:10250") && !listens("10.70.20.13:10250"));
    interrupt(lab, "start", &["start/vms", "waiting"]);
    lab.seedbed("start").ok();
    eventually(|| lab.seedbed("status").code == Some(0));
    assert_eq!(plan(lab, ""), "");
}
