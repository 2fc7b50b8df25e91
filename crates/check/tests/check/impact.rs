//! What `impact` says about the reference labs.

use seedbed_check::{Outcome, impact};

use crate::labs::{BASE, Checked, HOMELAB, MINIMAL, PASSTHROUGH, overlay};

fn lab(text: &str, fragment: &str) -> seedbed_model::Lab {
    Checked::of(&overlay(text, fragment).unwrap()).lab.unwrap()
}

fn text(lab: &seedbed_model::Lab, part: &str) -> String {
    impact(lab, Some(part)).unwrap()[0].to_string()
}

fn outcome(lab: &seedbed_model::Lab, part: &str, subject: &str) -> Option<Outcome> {
    let effects = impact(lab, Some(part)).unwrap().remove(0).effects;
    effects.iter().find(|effect| effect.subject.starts_with(subject)).map(|effect| effect.outcome)
}

#[test]
fn losing_harvester_stops_the_homelabs_platform() {
    let expected = "\
If harvester fails (3 nodes):
  stops     Harvester's API: no node is left
  stops     the platform's API: etcd keeps 1 member of 3, and needs 2
  stops     Argo CD, Crossplane and Cluster API: they need that API, so nothing is synced, made or repaired
  stops     tenant `media`: all of its nodes are VMs
  stops     tenant `dev`: all of its nodes are VMs
  stops     VM `toolbox`: it runs on Harvester
  stops     every volume: if the disks are lost, restore from 10.10.20.2:/volume1/lab
  may stop  the platform's services: pods on a lost node cannot move without the API";
    assert_eq!(text(&lab(HOMELAB, "{}"), "harvester"), expected);
}

#[test]
fn the_homelab_rides_out_one_harvester_node() {
    let expected = "\
If ms02-1 fails (a Harvester node):
  may stop  the API of `dev`: a quorum can be on this node, and waits for a restart
  may stop  volumes of `longhorn-single` (`toolbox-scratch`): the only replica can be on this node
  survives  Harvester's API: etcd keeps 2 members of 3, and needs 2
  survives  VMs that run on it: they restart on the other nodes
  survives  the platform's API: etcd keeps 2 members of 3, and needs 2
  survives  volumes of the default class: they keep 2 replicas of 3; no other node can take the lost one";
    assert_eq!(text(&lab(HOMELAB, "{}"), "ms02-1"), expected);
}

#[test]
fn outcomes_follow_the_design() {
    use Outcome::{MayStop, Stops, Survives};
    let (api, vms) = ("the platform's API", "VMs that run on it");
    let two_nodes = "harvester: { nodes: { hv-3: null } }";
    let cases = [
        (HOMELAB, "{}", "vp6630", "routing", Some(Stops)),
        (HOMELAB, "{}", "vp6630", "the load balancer", Some(Stops)),
        (HOMELAB, "{}", "um760", api, Some(Survives)),
        (HOMELAB, "platform: { vip: null }", "um760", api, Some(Stops)),
        (HOMELAB, "platform: { nodes: { platform-cp-3: null } }", "um760", api, Some(Stops)),
        (
            HOMELAB,
            "tenants: { media: { workers: { memory: 32Gi } } }",
            "ms02-2",
            vms,
            Some(MayStop),
        ),
        (MINIMAL, "{}", "brain", "the platform's services", Some(Stops)),
        (MINIMAL, "{}", "hci", "VM `sandbox`", Some(Stops)),
        (MINIMAL, "{}", "hci", api, Some(Survives)),
        (PASSTHROUGH, "{}", "epyc", "VM `nas`", Some(Stops)),
        (PASSTHROUGH, "{}", "epyc", "VM `gaming`", None),
        (PASSTHROUGH, "{}", "thin", "VM `nas`", None),
        (BASE, two_nodes, "hv-1", vms, Some(Stops)),
        (BASE, two_nodes, "hv-2", "Harvester's API", Some(Survives)),
    ];
    for (text, fragment, part, subject, expected) in cases {
        let found = outcome(&lab(text, fragment), part, subject);
        assert_eq!(found, expected, "{subject} without {part}, given {fragment}");
    }
}

#[test]
fn with_no_part_named_every_part_is_answered() {
    let impacts = impact(&lab(MINIMAL, "{}"), None).unwrap();
    let json = serde_json::to_value(&impacts).unwrap();
    assert_eq!(
        impacts.iter().map(|it| &it.part).collect::<Vec<_>>(),
        ["brain", "hci", "harvester"]
    );
    assert_eq!(json[2]["kind"], "cluster");
    let effect = serde_json::json!({
        "outcome": "stops",
        "subject": "the platform's API",
        "reason": "this is its only control-plane node",
    });
    assert_eq!(json[0]["effects"][0], effect);
}

#[test]
fn an_unknown_part_gets_a_suggestion() {
    let lab = lab(HOMELAB, "{}");
    let error = |part| impact(&lab, Some(part)).unwrap_err().to_string();
    assert_eq!(error("um670"), "this lab has no part named `um670`; did you mean `um760`?");
    assert!(error("platform-cp-1").ends_with("that node runs on `um760`"));
}
