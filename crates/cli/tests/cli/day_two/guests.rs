//! A platform whose second and third nodes are VMs, and so loses its quorum with Harvester.

use seedbed_testkit::need;
use serde_json::json;

use super::{assert_plans, cause, interrupt, kubectl};
use crate::support::{Lab, eventually, practice_lab};
use crate::up::UP;

const FIRST: &str = "    platform-cp-1: { machine: brain, address: 192.168.177.10 }\n";
const VMS: &str = "    two: { vm: { cpu: 2, memory: 4Gi, disk: 40Gi }, address: 192.168.177.11 }
    three: { vm: { cpu: 2, memory: 4Gi, disk: 40Gi }, address: 192.168.177.12 }
";

#[test]
fn nodes_that_are_vms_are_added_resized_and_survived() {
    need!(practice_lab());
    Lab::example("minimal").rehearse(None, |lab| {
        lab.seedbed(UP).ok();
        lab.edit("lab.yaml", FIRST, &format!("{FIRST}{VMS}"));
        assert_plans(lab, "", &["add node/two", "add node/three"]);
        lab.seedbed(UP).ok();
        lab.seedbed("up --yes --reinstall hci").exits(1).says("etcd needs three, two");

        lab.edit("lab.yaml", "three: { vm: { cpu: 2", "three: { vm: { cpu: 4");
        assert_plans(lab, "", &["change vm/three: cpu from 2 to 4; restarts the VM"]);
        assert!(lab.seedbed(UP).ok().changed().contains(&"harvester/restart".to_owned()));

        // Harvester is away for a while, and its VMs then come back with a quorum of the old etcd.
        lab.seedbed("backup").ok();
        kubectl(lab, "platform", "create configmap lost");
        cause("power-cut.two");
        cause("power-cut.three");
        lab.seedbed("restore --yes").ok().says("two was silent");
        for vm in ["two", "three"] {
            let uid = kubectl(lab, "harvester", &format!("get virtualmachineinstance/{vm} --output=jsonpath={{.metadata.uid}}"));
            let restart = json!({ "status": { "stateChangeRequests": [{ "action": "Stop", "uid": uid }, { "action": "Start" }] } });
            kubectl(lab, "harvester", &format!("patch virtualmachine/{vm} --subresource=status --type=merge --patch={restart}"));
        }
        eventually(|| ["11", "12"].iter().all(|it| super::listens(&format!("192.168.177.{it}:2379"))));
        interrupt(lab, "up", &["platform/rejoin", "has no vote"]);
        eventually(|| ["11", "12"].iter().all(|it| super::listens(&format!("192.168.177.{it}:50000"))));
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok().says("3 voting");

        // Now it is lost for good.
        for machine in ["hci", "two", "three"] {
            cause(&format!("dies.{machine}"));
        }
        lab.seedbed("restore --yes").ok();
        lab.seedbed("up --yes --reinstall hci").ok();
        lab.seedbed("status").ok().says("3 voting");
        assert_eq!(kubectl(lab, "platform", "get configmap/lost --ignore-not-found"), "");

        lab.edit("lab.yaml", &VMS.replace("three: { vm: { cpu: 2", "three: { vm: { cpu: 4"), "");
        interrupt(lab, "up --yes --remove node/two --remove node/three", &["remove/node/", "is being deleted"]);
        lab.seedbed("up --yes --remove node/two --remove node/three").ok();
        lab.seedbed("status").ok().says("1 voting");
        assert_eq!(kubectl(lab, "harvester", "get pvc --output=name"), "persistentvolumeclaim/sandbox-root\n");
    });
}
