//! The steps that only a lab that is already built can need, and only now and then.

use std::fmt;

use seedbed_model::System;

use crate::build::Graph;
use crate::{Action, Cluster, Plan};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Upkeep {
    /// Empties the etcd of nodes that missed a restore.
    Rejoin,
    /// Makes the backup that an upgrade starts from.
    Snapshot,
    Upgrade(Product),
    /// Finishes what `secrets rotate` began.
    Rotate,
    /// Takes a node out of its cluster.
    Leave(Leaver),
    /// Restarts the VMs that a change has not reached.
    Restart,
    Remove(Removal),
}

/// In the order in which they are upgraded: each runs on the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Product {
    Harvester,
    Talos,
    Kubernetes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Leaver {
    pub cluster: Cluster,
    pub node: String,
    /// Whether it has to be gone before any node joins. Otherwise those that join take over first.
    pub makes_room: bool,
}

/// Something that the user has agreed to lose, written as `vm/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Removal {
    pub kind: Removable,
    pub name: String,
}

/// In the order in which they are deleted: each may use those after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Removable {
    Node,
    /// A claim on the disk of a platform node that leaves, as `NAMESPACE/NAME`.
    Volume,
    Tenant,
    Vm,
    Disk,
    Image,
    Network,
    StorageClass,
}

impl Upkeep {
    pub(crate) fn id(&self) -> String {
        match self {
            Self::Rejoin => "platform/rejoin".to_owned(),
            Self::Snapshot => "upgrade/snapshot".to_owned(),
            Self::Upgrade(product) => format!("upgrade/{product}").to_lowercase(),
            Self::Rotate => "secrets/rotate".to_owned(),
            Self::Leave(leaver) => format!("leave/{}", leaver.node),
            Self::Restart => "harvester/restart".to_owned(),
            Self::Remove(removal) => format!("remove/{removal}"),
        }
    }

    pub(crate) fn title(&self) -> String {
        match self {
            Self::Rejoin => "Take back the nodes that missed a restore".to_owned(),
            Self::Snapshot => "Back the lab up before it is upgraded".to_owned(),
            Self::Upgrade(product) => format!("Upgrade {product}, one node at a time"),
            Self::Rotate => "Put the rotated secrets to use".to_owned(),
            Self::Leave(Leaver { cluster, node, .. }) => {
                format!("Take {node} out of {}", cluster.title())
            }
            Self::Restart => "Restart the VMs that a change needs restarted".to_owned(),
            Self::Remove(removal) => format!("Delete {removal}"),
        }
    }

    fn clears_platform_node(&self) -> bool {
        matches!(self, Self::Leave(Leaver { cluster: Cluster::Platform, makes_room: true, .. }))
    }

    pub(crate) fn minutes(&self) -> u32 {
        match self {
            Self::Rotate | Self::Restart => 0,
            Self::Snapshot | Self::Remove(_) => 2,
            Self::Rejoin | Self::Leave(_) => 10,
            Self::Upgrade(Product::Talos | Product::Kubernetes) => 20,
            Self::Upgrade(Product::Harvester) => 120,
        }
    }
}

impl Plan {
    /// The same with these steps in their places. They run one at a time, in the order given.
    pub fn with(&self, due: &[Upkeep]) -> Self {
        let mut graph = Graph { steps: self.steps.clone() };
        let those = |wanted: fn(&Upkeep) -> bool| due.iter().filter(move |step| wanted(step));

        // Nothing new is pushed, or installed, until the lab runs the releases that it is for.
        let mut ground = vec![Action::Render, Action::RouterConfig, Action::Schematics];
        let mends = self.mends_first(due);
        let is_mended = |step: &Upkeep| mends && step.clears_platform_node();
        if mends {
            let left = graph.chain(ground, due.iter().filter(|it| is_mended(it)));
            graph.hold_up(&left, installs_talos);
            ground = self.steps.iter().map(|it| it.action.clone()).filter(installs_talos).collect();
        }
        let first =
            those(|it| matches!(it, Upkeep::Rejoin | Upkeep::Snapshot | Upkeep::Upgrade(_)));
        let upgraded = graph.chain(ground, first);
        graph.hold_up(&upgraded, |action| *action == Action::Publish);

        // Argo CD would otherwise make a leaving node's VM again.
        let early = those(|it| matches!(it, Upkeep::Leave(leaver) if leaver.makes_room));
        let cleared = graph.chain(
            upgraded.into_iter().chain([Action::Publish]),
            early.filter(|it| !is_mended(it)),
        );
        graph.hold_up(&cleared, |action| match action {
            Action::Install { system: System::Talos, .. } => !mends,
            Action::Configure { .. } => mends,
            action => matches!(action, Action::Install { system: System::Harvester, .. }),
        });

        // A new password is pushed before Harvester is given it.
        let login = Action::Kubeconfig(Cluster::Harvester);
        let stored = [Action::Render, Action::RouterConfig, Action::Publish, login];
        let rotated = graph.chain(stored, those(|it| *it == Upkeep::Rotate));
        graph.hold_up(&rotated, |it| matches!(it, Action::RecordInstalls | Action::Update));

        let late = those(|it| matches!(it, Upkeep::Leave(leaver) if !leaver.makes_room));
        let left = graph.chain(graph.before(&Action::Update), late);
        graph.set_before(&Action::Update, left);

        let synced = [Action::Sync(Cluster::Platform), Action::Upkeep(Upkeep::Restart)];
        graph.chain(synced, those(|it| matches!(it, Upkeep::Remove(_))));
        Self { steps: graph.sorted() }
    }

    /// An upgrade that has had its backup goes no further than a dead node, so that is replaced first.
    fn mends_first(&self, due: &[Upkeep]) -> bool {
        let is_resumed = !due.contains(&Upkeep::Snapshot)
            && due.iter().any(|it| matches!(it, Upkeep::Upgrade(_)));
        // A seed boots its node from what is pushed, and that comes after the upgrade.
        let has_seed = self.steps.iter().any(|step| matches!(step.action, Action::Seed(_)));
        is_resumed && due.iter().any(Upkeep::clears_platform_node) && !has_seed
    }
}

fn installs_talos(action: &Action) -> bool {
    matches!(action, Action::Install { system: System::Talos, .. })
}

impl Graph {
    /// Adds steps in a row, after those of `ground` that the lab has. Gives what ends the row.
    fn chain<'a>(
        &mut self,
        ground: impl IntoIterator<Item = Action>,
        steps: impl Iterator<Item = &'a Upkeep>,
    ) -> Vec<Action> {
        let mut last: Vec<_> = ground.into_iter().filter(|action| self.has(action)).collect();
        for step in steps.cloned().map(Action::Upkeep) {
            self.add(step.clone(), std::mem::replace(&mut last, vec![step]));
        }
        last
    }

    /// Has some steps wait for the end of a row, if that row has any step.
    fn hold_up(&mut self, end: &[Action], waits: impl Fn(&Action) -> bool) {
        for step in self.steps.iter_mut().filter(|step| waits(&step.action)) {
            step.after.extend(end.iter().filter(|it| matches!(it, Action::Upkeep(_))).cloned());
        }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

impl Removable {
    const WORDS: [(Self, &str); 8] = [
        (Self::Node, "node"),
        (Self::Volume, "volume"),
        (Self::Tenant, "tenant"),
        (Self::Vm, "vm"),
        (Self::Disk, "disk"),
        (Self::Image, "image"),
        (Self::Network, "network"),
        (Self::StorageClass, "storage-class"),
    ];

    pub fn named(self, name: &str) -> Removal {
        Removal { kind: self, name: name.to_owned() }
    }
}

impl fmt::Display for Removal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = Removable::WORDS.iter().find(|(kind, _)| *kind == self.kind);
        write!(formatter, "{}/{}", word.map_or("", |(_, word)| word), self.name)
    }
}

impl std::str::FromStr for Removal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (word, name) = text.trim().split_once('/').unwrap_or_default();
        let kind = Removable::WORDS.iter().find(|(_, known)| known.eq_ignore_ascii_case(word));
        kind.filter(|_| !name.is_empty()).map(|(kind, _)| kind.named(name)).ok_or_else(|| {
            let words = Removable::WORDS.map(|(_, word)| word).join(", ");
            format!("write KIND/NAME as `plan` shows it, such as vm/web; the kinds are {words}")
        })
    }
}
