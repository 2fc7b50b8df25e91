//! The loss of some of the platform's nodes.

use seedbed_model::{Item, Platform, PlatformNode, Role};

use super::Impact;
use super::Outcome::{self, MayStop, Stops, Survives};
use crate::words::counted;

const API: &str = "the platform's API";
const SERVICES: &str = "the platform's services";

/// The members that an etcd of this size needs.
pub(crate) fn quorum(members: usize) -> usize {
    members / 2 + 1
}

/// The platform's nodes, counted.
pub(crate) struct Members<'a> {
    pub(crate) etcd: usize,
    pub(crate) etcd_in_vms: usize,
    /// The role of the nodes that run workloads, and how many of them there are.
    working_role: Role,
    working: usize,
    working_in_vms: usize,
    /// Without a VIP, the node whose address is the API's.
    endpoint: Option<&'a Item<PlatformNode>>,
}

impl<'a> Members<'a> {
    pub(crate) fn of(platform: &'a Platform) -> Self {
        let working_role = if platform.has_workers() { Role::Worker } else { Role::ControlPlane };
        let with = |role| platform.nodes.iter().filter(move |node| *node.role == role);
        let in_vms = |role| with(role).filter(|node| node.host.vm().is_some()).count();
        Self {
            etcd: with(Role::ControlPlane).count(),
            etcd_in_vms: in_vms(Role::ControlPlane),
            working_role,
            working: with(working_role).count(),
            working_in_vms: in_vms(working_role),
            endpoint: platform.founder().filter(|_| platform.vip.is_none()),
        }
    }

    pub(crate) fn has_quorum_without(&self, lost: usize) -> bool {
        self.etcd - lost >= quorum(self.etcd)
    }

    /// `worst` is how sure it is that these members are the ones lost.
    fn lose_etcd(&self, lost: usize, worst: Outcome, impact: &mut Impact) {
        let reason = match self.etcd {
            1 => "this is its only control-plane node".to_owned(),
            all => {
                let left = counted(all - lost, "member");
                format!("etcd keeps {left} of {all}, and needs {}", quorum(all))
            }
        };
        if self.has_quorum_without(lost) {
            impact.add(Survives, API, reason);
        } else {
            impact.add(worst, API, reason);
            let reason = "they need that API, so nothing is synced, made or repaired";
            impact.add(worst, "Argo CD, Crossplane and Cluster API", reason);
        }
    }

    fn lose_working(&self, lost: usize, has_quorum: bool, impact: &mut Impact) {
        if lost == self.working {
            impact.add(Stops, SERVICES, "no node is left to run them");
        } else if has_quorum {
            impact.add(
                MayStop,
                SERVICES,
                "pods move, but not those whose volume is on a lost node",
            );
        } else {
            impact.add(MayStop, SERVICES, "pods on a lost node cannot move without the API");
        }
    }
}

pub(super) fn lose_node(members: &Members, node: &Item<PlatformNode>, impact: &mut Impact) {
    impact.roles.push(format!("platform node {}", node.name));
    let votes = *node.role == Role::ControlPlane;
    let has_quorum = members.has_quorum_without(votes.into());
    if has_quorum && members.endpoint.is_some_and(|endpoint| std::ptr::eq(endpoint, node)) {
        impact.add(Stops, API, "with no VIP, it is reached at this node's address");
    } else if votes {
        members.lose_etcd(1, Stops, impact);
    }
    if *node.role == members.working_role {
        members.lose_working(1, has_quorum, impact);
    }
}

/// One of Harvester's `nodes` is lost, with its share of the platform's VMs.
pub(super) fn lose_share_of_vms(members: &Members, nodes: usize, impact: &mut Impact) {
    if members.etcd_in_vms > 0 {
        members.lose_etcd(members.etcd_in_vms.div_ceil(nodes), MayStop, impact);
    }
}

pub(super) fn lose_all_vms(members: &Members, impact: &mut Impact) {
    if members.etcd_in_vms > 0 {
        members.lose_etcd(members.etcd_in_vms, Stops, impact);
    } else {
        impact.add(Survives, API, "none of its control-plane nodes is a VM");
    }
    if members.working_in_vms > 0 {
        let has_quorum = members.has_quorum_without(members.etcd_in_vms);
        members.lose_working(members.working_in_vms, has_quorum, impact);
    }
}
