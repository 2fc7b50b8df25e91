//! The steps for what runs in VMs on Harvester: nodes of the platform, and tenant clusters.

use seedbed_model::{Lab, Name, Platform};

use crate::build::Graph;
use crate::{Action, Cluster, Stage, Step};

/// A step on the way to tenant clusters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tenancy {
    /// Gives Cluster API a kubeconfig for Harvester.
    Credential,
    Providers,
    /// Ends when a tenant's nodes are Ready and Argo CD can reach it.
    Cluster(Name),
}

impl Tenancy {
    pub(crate) fn id(&self) -> String {
        match self {
            Self::Credential => "tenants/credential".to_owned(),
            Self::Providers => "tenants/providers".to_owned(),
            Self::Cluster(name) => format!("tenant/{name}"),
        }
    }

    pub(crate) fn title(&self) -> String {
        match self {
            Self::Credential => "Let Cluster API into Harvester".to_owned(),
            Self::Providers => "Wait for Cluster API and its providers".to_owned(),
            Self::Cluster(name) => format!("Wait for tenant cluster {name}"),
        }
    }

    pub(crate) fn minutes(&self) -> u32 {
        match self {
            Self::Credential => 0,
            Self::Providers => 2,
            Self::Cluster(_) => 30,
        }
    }
}

impl Graph {
    pub(crate) fn guests(&mut self, lab: &Lab) {
        let Some(platform) = lab.platform.as_ref().filter(|_| lab.harvester.is_some()) else {
            return;
        };
        if !lab.tenants.is_empty() || platform.nodes.iter().any(|node| node.host.vm().is_some()) {
            self.add(Action::RecordImages, [Action::Images]);
            self.platform_vms(platform);
        }
    }

    /// One at a time: etcd takes one learner, and a change of config may restart a node.
    fn platform_vms(&mut self, platform: &Platform) {
        let mut before = Action::Nodes(Cluster::Platform);
        for node in platform.nodes.iter().filter(|node| node.host.vm().is_some()) {
            let join = Action::Join { node: node.name.value.clone() };
            self.add(join.clone(), [Action::RecordImages, before]);
            before = Action::Configure { node: node.name.value.clone() };
            self.add(before.clone(), [join]);
        }
    }
}

/// Adds the tenants' steps to a finished plan. They write nothing to the lock, so only the
/// platform's last sync waits for them: that is where their apps arrive.
pub(crate) fn add_tenants(lab: &Lab, steps: &mut Vec<Step>) {
    let place = |action: Action| steps.iter().position(|step| step.action == action);
    let last_sync = place(Action::RecordImages).and(place(Action::Sync(Cluster::Platform)));
    let Some(last_sync) = last_sync.filter(|_| !lab.tenants.is_empty()) else { return };
    let step =
        |tenancy, after| Step { action: Action::Tenancy(tenancy), after, erases: Vec::new() };
    let credential = step(Tenancy::Credential, vec![Action::Images]);
    let providers =
        step(Tenancy::Providers, vec![Action::RecordImages, Action::Services(Stage::Core)]);
    let ready = vec![credential.action.clone(), providers.action.clone()];
    let names = lab.tenants.iter().map(|tenant| tenant.name.value.clone());
    let clusters: Vec<_> = names.map(|name| step(Tenancy::Cluster(name), ready.clone())).collect();
    steps[last_sync].after.extend(clusters.iter().map(|step| step.action.clone()));
    steps.splice(last_sync..last_sync, [credential, providers].into_iter().chain(clusters));
}
