//! The steps by which Tinkerbell takes over network boot.

use seedbed_model::{Lab, Name, Service, System, VmInstall};

use crate::build::Graph;
use crate::{Action, Cluster, Stage};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tinkerbell {
    /// Keeps the machines that this workstation is about to boot from Tinkerbell.
    Hold,
    /// Lets go of them again.
    Handover,
    /// Ends when Tinkerbell would answer every machine.
    Ready,
    InstallVm {
        node: Name,
    },
}

impl Tinkerbell {
    pub(crate) fn id(&self) -> String {
        match self {
            Self::Hold => "boot/hold".to_owned(),
            Self::Handover => "tinkerbell/handover".to_owned(),
            Self::Ready => "tinkerbell/ready".to_owned(),
            Self::InstallVm { node } => format!("install/{node}"),
        }
    }

    pub(crate) fn title(&self) -> String {
        match self {
            Self::Hold => "Keep the machines to be installed from Tinkerbell".to_owned(),
            Self::Handover => "Hand network boot over to Tinkerbell".to_owned(),
            Self::Ready => "Wait for Tinkerbell to know every machine".to_owned(),
            Self::InstallVm { node } => format!("Install Talos on VM {node} through Tinkerbell"),
        }
    }

    pub(crate) fn minutes(&self) -> u32 {
        match self {
            Self::Hold | Self::Handover => 0,
            Self::Ready => 1,
            Self::InstallVm { .. } => 7,
        }
    }
}

impl Graph {
    /// Comes after every install has been added, and before the last commit is.
    pub(crate) fn tinkerbell(&mut self, lab: &Lab) {
        let Some(platform) = &lab.platform else { return };
        if !platform.runs(Service::Tinkerbell) && lab.boot.seed.is_none() {
            return;
        }
        let hold = Action::Tinkerbell(Tinkerbell::Hold);
        self.add(hold.clone(), []);
        self.order(&hold, &Action::Render);

        let nodes = lab.physical_nodes();
        let installs = nodes.iter().map(|node| Action::Install {
            machine: node.machine.name.value.clone(),
            system: node.system,
        });
        self.add(Action::Tinkerbell(Tinkerbell::Handover), installs.clone());
        // Its Application is the last wave of the platform's own.
        let served = Action::Services(Stage::Core);
        for install in installs.filter(|_| lab.boot.seed.is_some()) {
            if matches!(install, Action::Install { system: System::Harvester, .. }) {
                self.order(&served, &install);
            }
        }
        for node in &platform.nodes {
            let join = Action::Join { node: node.name.value.clone() };
            if node.host.vm().is_some_and(|vm| *vm.install == VmInstall::Netboot) {
                let node = node.name.value.clone();
                let install = Action::Tinkerbell(Tinkerbell::InstallVm { node });
                self.add(install.clone(), self.before(&join).into_iter().chain([served.clone()]));
                self.order(&install, &join);
            }
        }
    }

    pub(crate) fn tinkerbell_ready(&mut self, lab: &Lab) {
        if lab.platform.as_ref().is_some_and(|platform| platform.runs(Service::Tinkerbell)) {
            self.add(Action::Tinkerbell(Tinkerbell::Ready), [Action::Sync(Cluster::Platform)]);
        }
    }
}
