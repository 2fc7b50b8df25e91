//! The detour through a seed: it founds the platform, boots the first node, and leaves.

use seedbed_model::{Lab, System};

use crate::Cluster::Platform as Hub;
use crate::build::Graph;
use crate::{Action, Chart, Erasure, Step};

/// The one disk of the seed VM.
pub const SEED_DISK: SeedDisk = SeedDisk { path: "/dev/sda", gigabytes: 40 };

pub struct SeedDisk {
    pub path: &'static str,
    pub gigabytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Seed {
    Vm,
    Etcd,
    Tinkerbell,
    Drain,
    Retire,
}

impl Seed {
    /// Its id, its title and its minutes.
    pub(crate) fn describe(self) -> (&'static str, &'static str, u32) {
        match self {
            Self::Vm => ("seed/vm", "Have the seed VM made, and install Talos on it", 13),
            Self::Etcd => ("seed/etcd", "Bootstrap the platform's etcd on the seed", 2),
            Self::Tinkerbell => ("seed/tinkerbell", "Start Tinkerbell on the seed", 7),
            Self::Drain => ("seed/drain", "Move the seed's workloads to the platform's nodes", 10),
            Self::Retire => ("seed/retire", "Take the seed out of etcd and switch it off", 2),
        }
    }
}

impl Graph {
    /// Rearranges the platform's steps, which are all there.
    pub(crate) fn seed(&mut self, lab: &Lab) {
        let Some(first) = lab.boot.seed.as_ref().and_then(|_| lab.first_node()) else { return };
        let [vm, etcd, tinkerbell, drain, retire] =
            [Seed::Vm, Seed::Etcd, Seed::Tinkerbell, Seed::Drain, Seed::Retire].map(Action::Seed);
        let install =
            Action::Install { machine: first.machine.name.value.clone(), system: System::Talos };

        let mut ground = self.before(&install);
        ground.retain(|action| !matches!(action, Action::Download(_)));
        let disk = Erasure {
            machine: "seed".to_owned(),
            disk: SEED_DISK.path.to_owned(),
            size: format!("{}GB", SEED_DISK.gigabytes),
        };
        self.steps.push(Step { action: vm.clone(), after: ground, erases: vec![disk] });
        self.add(etcd.clone(), [vm]);

        // The platform's own bootstrap stays, and finds one on record.
        self.set_before(&Action::Kubeconfig(Hub), vec![etcd]);
        self.order(&Action::BootstrapEtcd, &Action::Nodes(Hub));
        self.set_before(&Action::Chart(Chart::ArgoCd), vec![Action::Chart(Chart::Cilium)]);
        self.add(tinkerbell.clone(), [Action::Register(Hub), Action::Publish]);
        self.order(&tinkerbell, &install);
        self.add(drain.clone(), [Action::Nodes(Hub)]);
        self.add(retire.clone(), [drain]);
        self.order(&retire, &Action::RootApplication);
    }
}
