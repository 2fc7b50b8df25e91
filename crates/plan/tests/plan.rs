//! The graphs of the example labs.

use seedbed_model::Lab;
use seedbed_plan::{Cluster, Leaver, Plan, Product, Upkeep, requirements, unsupported};

const MINIMAL: &str = include_str!("../../../examples/minimal/lab.yaml");
const HOMELAB: &str = include_str!("../../../examples/homelab/lab.yaml");
const NAS: &str = include_str!("../../../examples/homelab-nas/lab.yaml");
const PASSTHROUGH: &str = include_str!("../../../examples/passthrough/lab.yaml");

fn lab(text: &str) -> Lab {
    seedbed_model::read(&mut seedbed_source::Sources::default(), "lab.yaml", text, &mut Vec::new())
        .expect("the lab is read")
}

fn ids(plan: &Plan) -> Vec<String> {
    plan.steps().iter().map(|step| step.action.id()).collect()
}

#[test]
fn ids_are_unique_and_each_step_follows_all_that_it_needs() {
    for text in [MINIMAL, HOMELAB, NAS, PASSTHROUGH] {
        let mut seen = Vec::new();
        for step in Plan::of(&lab(text)).steps() {
            assert!(step.after.iter().all(|before| seen.contains(&before.id())), "{step:?}");
            assert!(!seen.contains(&step.action.id()), "{step:?}");
            seen.push(step.action.id());
        }
    }
}

#[test]
fn the_platform_and_harvester_do_not_wait_for_each_other() {
    let plan = Plan::of(&lab(MINIMAL));
    assert!(
        !ids(&plan.until("platform/root").unwrap())
            .iter()
            .any(|id| id.contains("harvester") || id.contains("hci"))
    );
    assert_eq!(
        ids(&plan.until("install/hci").unwrap()),
        [
            "programs",
            "secrets",
            "repository/render",
            "doctor",
            "download/ipxe",
            "download/probe",
            "download/harvester",
            "install/hci"
        ]
    );
}

#[test]
fn the_longest_path_runs_through_whichever_install_is_slower() {
    let plan = Plan::of(&lab(MINIMAL));
    for slow in ["install/hci", "install/brain"] {
        let path = plan.longest_path(|step| if step.action.id() == slow { 100 } else { 1 });
        assert!(path.iter().any(|step| step.action.id() == slow));
        assert!(
            path[0].after.is_empty()
                && path.windows(2).all(|pair| pair[1].after.contains(&pair[0].action))
        );
    }
}

#[test]
fn harvester_erases_its_data_disk_too() {
    let plan = Plan::of(&lab(PASSTHROUGH));
    let erased = plan
        .steps()
        .iter()
        .flat_map(|step| &step.erases)
        .filter(|erasure| erasure.machine == "epyc");
    let disks: Vec<_> = erased.map(|erasure| erasure.disk.as_str()).collect();
    assert_eq!(
        disks,
        ["/dev/disk/by-id/nvme-EXAMPLE_SN0001", "/dev/disk/by-id/nvme-EXAMPLE_SN0002"]
    );
}

#[test]
fn what_the_user_must_provide() {
    let homelab = requirements(&lab(HOMELAB));
    assert!(
        homelab.router.is_empty()
            && homelab.routes.contains(&"10.10.30.0/24 via 10.10.20.1".to_owned())
    );
    assert!(!homelab.routes.iter().any(|route| route.starts_with("10.10.60.")));
    assert_eq!(unsupported(&lab(MINIMAL)), [""; 0]);
}

#[test]
fn the_router_comes_before_every_other_machine_and_needs_no_way_out() {
    let plan = Plan::of(&lab(HOMELAB));
    let before = |id: &str| -> Vec<_> {
        plan.until(id).unwrap().steps().iter().map(|step| step.action.id()).collect()
    };
    for id in ["install/um760", "install/ms02-3", "repository/publish"] {
        assert!(before(id).contains(&"router/config".to_owned()), "{id}");
    }
    for id in ["repository/publish", "download/harvester", "download/talos", "doctor/network"] {
        assert!(!before("router/config").contains(&id.to_owned()), "{id}");
    }
}

#[test]
fn the_seed_comes_after_the_router_and_has_left_before_the_platform_grows() {
    let plan = Plan::of(&lab(NAS));
    let route = [
        "boot/hold",
        "router/config",
        "seed/vm",
        "seed/etcd",
        "platform/argocd",
        "seed/tinkerbell",
        "install/um760",
        "seed/drain",
        "seed/retire",
        "platform/services",
        "install/ms02-1",
        "install/platform-cp-2",
        "join/platform-cp-2",
        "install/platform-cp-3",
        "repository/update",
        "tinkerbell/ready",
    ];
    for pair in route.windows(2) {
        assert!(ids(&plan.until(pair[1]).unwrap()).iter().any(|id| id == pair[0]), "{pair:?}");
    }
    let without_vip = lab(&NAS.replace("  vip: 10.10.30.5\n", ""));
    assert!(unsupported(&without_vip).concat().contains("`platform.vip`"));
}

#[test]
fn vms_join_in_turn_and_only_the_last_sync_waits_for_tenants() {
    let plan = Plan::of(&lab(HOMELAB));
    let needs = |step: &str, other: &str| ids(&plan.until(step).unwrap()).contains(&other.into());
    assert!(needs("join/platform-cp-3", "configure/platform-cp-2"));
    assert!(needs("tenant/dev", "tenants/credential") && needs("platform/sync", "tenant/dev"));
    assert!(!needs("tenant/dev", "tenant/media") && !needs("harvester/sync", "tenant/dev"));
    assert_eq!(unsupported(&lab(HOMELAB)), [""; 0]);
}

#[test]
fn estimates_are_those_of_the_same_work_by_hand() {
    let plan = Plan::of(&lab(NAS));
    for (by_hand, steps) in [
        (2, "secrets repository/render"),
        (15, "seed/vm seed/etcd"),
        (5, "platform/cilium platform/argocd"),
        (2 + 5, "seed/tinkerbell"),
        (6, "install/vp6630 router/config"),
        (10, "seed/drain"),
        (2, "seed/retire"),
        (5, "platform/root platform/crossplane"),
        (10, "platform/services tinkerbell/handover"),
        (90, "install/ms02-1 harvester/kubeconfig harvester/nodes"),
        (5, "harvester/register"),
        (5, "harvester/storage-network harvester/images"),
        (5, "repository/images"),
        (20, "join/platform-cp-2 join/platform-cp-3"),
        (15, "platform/observability"),
        (10, "platform/gateway"),
        (30, "tenant/dev"),
    ] {
        let minutes = |id| plan.until(id).unwrap().steps().last().unwrap().action.minutes();
        assert_eq!(steps.split(' ').map(minutes).sum::<u32>(), by_hand, "{steps}");
    }
}

#[test]
fn no_service_waits_for_harvester() {
    let plan = Plan::of(&lab(HOMELAB));
    let needed = ids(&plan.until("platform/gateway").unwrap());
    assert!(needed.contains(&"platform/observability".into()));
    assert!(!needed.iter().any(|id| id.contains("ms02") || id.contains("harvester")), "{needed:?}");
}

#[test]
fn a_node_is_replaced_after_a_new_upgrade_and_before_one_that_has_begun() {
    let leave = Leaver { cluster: Cluster::Platform, node: "old".into(), makes_room: true };
    let due = [Upkeep::Snapshot, Upkeep::Upgrade(Product::Talos), Upkeep::Leave(leave)];
    let needs = |due: &[Upkeep], step: &str, earlier: &str| {
        let plan = Plan::of(&lab(MINIMAL)).with(due);
        let step = ids(&plan).into_iter().find(|id| id.contains(step)).unwrap();
        ids(&plan.until(&step).unwrap()).iter().any(|id| id.contains(earlier))
    };
    assert!(needs(&due, "leave/old", "upgrade/talos") && needs(&due, "brain", "leave/old"));
    let resumed = &due[1..];
    assert!(needs(resumed, "brain", "leave/old") && needs(resumed, "upgrade/talos", "brain"));
    assert!(needs(resumed, "platform-cp-1", "upgrade/talos"));
}
