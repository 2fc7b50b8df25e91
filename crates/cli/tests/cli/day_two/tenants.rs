//! The homelab's tenants.

use super::{assert_plans, assert_refused, interrupt, kubectl};
use crate::support::Lab;
use crate::up::UP;

const MEDIA: &str = "  media:
    network: cluster
    controlPlane: { count: 3, cpu: 4, memory: 8Gi, disk: 100Gi }
    workers: { count: 3, cpu: 8, memory: 16Gi, disk: 200Gi }
";

pub(crate) fn remove_scale_and_upgrade(lab: &Lab) {
    assert_refused(lab, "vip: 10.10.40.11", "vip: 10.10.40.12", "made with vip 10.10.40.11");
    lab.edit("lab.yaml", MEDIA, "");
    lab.edit("lab.yaml", "workers: { count: 2", "kubernetes: 1.35.1\n    workers: { count: 1");
    let remove = "--remove tenant/media";
    assert_plans(
        lab,
        remove,
        &[
            "upgrade tenant/dev: Kubernetes 1.34.3 to 1.35.1; restarts",
            "change tenant/dev: workers from 2 to 1 nodes; erases the local volumes",
            "remove tenant/media: it has left lab.yaml; erases cluster media",
        ],
    );
    interrupt(lab, &format!("up --yes {remove}"), &["remove/tenant/media", "is being deleted"]);
    lab.seedbed(&format!("{UP} {remove}")).ok();
    assert_eq!(
        kubectl(lab, "dev", "get nodes --output=jsonpath={..kubeletVersion}"),
        "v1.35.1 v1.35.1"
    );
    assert!(
        !kubectl(lab, "harvester", "get --all-namespaces virtualmachines --output=name")
            .contains("media")
    );
    assert_eq!(
        lab.root.join("backups").read_dir().expect("it was made").count(),
        2,
        "one backup, and .gitignore"
    );
}
