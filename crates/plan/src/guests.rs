//! The steps for the clusters' nodes that are VMs on Harvester.

use seedbed_model::{Lab, Platform};

use crate::build::Graph;
use crate::{Action, Cluster};

impl Graph {
    pub(crate) fn guests(&mut self, lab: &Lab) {
        let Some(platform) = lab.platform.as_ref().filter(|_| lab.harvester.is_some()) else {
            return;
        };
        if platform.nodes.iter().any(|node| node.host.vm().is_some()) {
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
