//! What Harvester's nodes can give, and what the lab asks of them.
//!
//! The figures are those of Harvester 1.8 with its default settings.

mod placement;
mod report;

use std::collections::{BTreeSet, HashMap};

use seedbed_model::{
    At, Disk, Harvester, Item, Lab, Machine, Name, Role, Size, Span, StorageClass,
};

pub(crate) use placement::{Demand, EVERY_NODE, Placement};
pub use report::{Capacity, Consumer, Hardware, NodeUsage, Usage, capacity};

use crate::words::{about, decimal};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The installer's `max-pods`. Each VM is a pod.
pub(crate) const PODS_PER_NODE: u64 = 200;
/// Longhorn's limit for one volume.
pub(crate) const MOST_REPLICAS: u32 = 20;
/// The partitions OEM, state and recovery, and the boot partition.
pub(crate) const SYSTEM_PARTITIONS: u64 = (50 + 15_360 + 8_192 + 64) * MIB;
/// The persistent partition, on a disk that also holds volumes.
const PERSISTENT_PARTITION: u64 = 150 * GIB;
/// What the installer keeps for volumes on a small disk, at the persistent partition's cost.
pub(crate) const LEAST_VOLUME_PARTITION: u64 = 50 * GIB;
/// The kubelet reserves no memory, so what VMs cannot have is what Harvester's own pods request.
/// No setting fixes that: these are rounded from its makers' figures for an empty cluster.
const OWN_PODS_MEMORY: u64 = 7 * GIB;
const OWN_PODS_MILLICPU: u64 = 3_000;

/// One VM, or one of a tenant's pools.
pub(crate) struct Guest<'a> {
    /// Its name in a sentence.
    pub(crate) what: String,
    pub(crate) span: Span,
    pub(crate) count: u16,
    pub(crate) cpu: At<u32>,
    pub(crate) memory: At<Size>,
    pub(crate) running: bool,
    /// The machine whose card it is given.
    pub(crate) host: Option<&'a Item<Machine>>,
    /// Whether it is a control-plane node, if it is a Talos node at all.
    pub(crate) control_plane: Option<bool>,
    pub(crate) disks: Vec<(At<Size>, Option<&'a Item<StorageClass>>)>,
}

/// Everything that the lab runs on Harvester.
pub(crate) fn guests(lab: &Lab) -> Vec<Guest<'_>> {
    let talos = |what, count: At<u16>, control_plane, cpu, memory, disk| Guest {
        what,
        span: count.span,
        count: *count,
        cpu,
        memory,
        running: true,
        host: None,
        control_plane: Some(control_plane),
        disks: vec![(disk, None)],
    };
    let mut guests = Vec::new();
    for node in lab.platform.iter().flat_map(|platform| &platform.nodes) {
        let leads = *node.role == Role::ControlPlane;
        let what = format!("node `{}`", node.name);
        let one = At::new(1, node.name.span);
        guests.extend(node.host.vm().map(|vm| talos(what, one, leads, vm.cpu, vm.memory, vm.disk)));
    }
    for tenant in &lab.tenants {
        let workers = tenant.workers.iter().map(|pool| (pool, "worker", false));
        for (pool, noun, leads) in
            [(&tenant.control_plane, "control-plane node", true)].into_iter().chain(workers)
        {
            let what = format!("a {noun} of `{}`", tenant.name);
            guests.push(talos(what, pool.count, leads, pool.cpu, pool.memory, pool.disk));
        }
    }
    for vm in lab.harvester.iter().flat_map(|harvester| &harvester.vms) {
        let disks = vm.disks.iter().filter_map(|disk| {
            Some((disk.size?, disk.class.as_deref().filter(|_| disk.image.is_none())))
        });
        guests.push(Guest {
            what: format!("VM `{}`", vm.name),
            span: vm.name.span,
            count: 1,
            cpu: vm.cpu,
            memory: vm.memory,
            running: *vm.running,
            host: vm.devices.first().map(|device| &*device.machine),
            control_plane: None,
            disks: disks.collect(),
        });
    }
    guests
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Resource {
    Cpu,
    Memory,
    Storage,
}

impl Resource {
    pub(crate) const ALL: [Self; 3] = [Self::Cpu, Self::Memory, Self::Storage];

    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Cpu => "CPU",
            Self::Memory => "memory",
            Self::Storage => "storage",
        }
    }

    /// An amount in thousandths of a core, or in bytes.
    pub(crate) fn show(self, amount: impl Into<u128>) -> String {
        match self {
            Self::Cpu => decimal(amount.into() / 100, " cores"),
            Self::Memory | Self::Storage => about(amount),
        }
    }

    /// What one node leaves for VMs, and where the file says what it has.
    pub(crate) fn room(self, machine: &Machine) -> At<u64> {
        match self {
            Self::Cpu => {
                let all = u64::from(*machine.cpu) * 1000;
                // The kubelet reserves 0.96 cores and 0.5% of all past the fourth; Longhorn, 12%.
                let kept =
                    960 + all.saturating_sub(4000) / 200 + all * 12 / 100 + OWN_PODS_MILLICPU;
                At::new(all.saturating_sub(kept), machine.cpu.span)
            }
            Self::Memory => {
                At::new(machine.memory.bytes().saturating_sub(OWN_PODS_MEMORY), machine.memory.span)
            }
            Self::Storage => {
                // The installer sets Longhorn's reserve to nothing, and storage is not overcommitted.
                let size = volume_disk(machine).size;
                let shared = size.bytes().saturating_sub(SYSTEM_PARTITIONS + PERSISTENT_PARTITION);
                let shared = shared.max(LEAST_VOLUME_PARTITION);
                At::new(
                    if machine.data_disk().is_some() { size.bytes() } else { shared },
                    size.span,
                )
            }
        }
    }

    /// What the scheduler sets aside when the file says `written`, in processors or bytes.
    pub(crate) fn request(self, guest: &Guest, written: u64) -> u64 {
        match self {
            // Overcommitted by 1000%.
            Self::Cpu => written * 100,
            Self::Memory => {
                // Overcommitted by 150%, unless a card needs all of it locked, and 1Gi more.
                let (request, card) =
                    if guest.host.is_some() { (written, GIB) } else { (written * 2 / 3, 0) };
                // KubeVirt's estimate for its processes, video memory, processors and page tables,
                // which Harvester multiplies by 1.5.
                let overhead = 280 * MIB + u64::from(*guest.cpu) * 8 * MIB + request / 512 + card;
                request + overhead * 3 / 2
            }
            Self::Storage => written,
        }
    }
}

/// The one disk of a node that Longhorn is given.
pub(crate) fn volume_disk(machine: &Machine) -> &Item<Disk> {
    machine.data_disk().unwrap_or(&machine.system_disk)
}

/// The demands on one resource, each with where it comes from.
pub(crate) struct Load<'g> {
    pub(crate) resource: Resource,
    pub(crate) placement: Placement,
    /// One for each of the placement's demands.
    pub(crate) sources: Vec<Source<'g>>,
}

pub(crate) struct Source<'g> {
    pub(crate) guest: &'g Guest<'g>,
    pub(crate) span: Span,
    /// Processors or bytes, as the file has them.
    pub(crate) written: u64,
}

impl<'g> Load<'g> {
    /// Leaves out what no node may hold, such as a disk whose tags no node has.
    pub(crate) fn of(resource: Resource, harvester: &Harvester, guests: &'g [Guest]) -> Self {
        let nodes = &harvester.nodes;
        let room = nodes.iter().map(|node| *resource.room(&node.machine)).collect();
        let mut load = Self { resource, placement: Placement::new(room), sources: Vec::new() };
        if resource == Resource::Storage {
            load.volumes(harvester, guests);
            return load;
        }
        let index: HashMap<&Name, usize> =
            nodes.iter().enumerate().map(|(index, node)| (&*node.machine.name, index)).collect();
        for guest in guests {
            let among = match guest.host.map(|host| index.get(&*host.name)) {
                None => EVERY_NODE,
                Some(Some(&node)) => load.placement.group(vec![node]),
                Some(None) => continue,
            };
            let (span, written) = match resource {
                Resource::Cpu => (guest.cpu.span, u64::from(*guest.cpu)),
                _ => (guest.memory.span, guest.memory.bytes()),
            };
            let count = if guest.running { guest.count } else { 0 };
            load.add(Source { guest, span, written }, count, 1, among);
        }
        load
    }

    fn volumes(&mut self, harvester: &Harvester, guests: &'g [Guest]) {
        let mut tags = Tags::of(harvester);
        let mut groups = HashMap::new();
        for guest in guests {
            for &(size, class) in &guest.disks {
                let among = class.map_or(EVERY_NODE, |class| {
                    let group = || self.placement.group(tags.nodes_for(class).to_vec());
                    *groups.entry(&*class.name).or_insert_with(group)
                });
                let replicas = harvester.replicas(class.map(|class| &**class));
                let copies = replicas.min(MOST_REPLICAS) as usize;
                if (1..=self.placement.nodes(among).len()).contains(&copies) {
                    let source = Source { guest, span: size.span, written: size.bytes() };
                    self.add(source, guest.count, copies, among);
                }
            }
        }
    }

    fn add(&mut self, source: Source<'g>, count: u16, copies: usize, among: usize) {
        let size = self.resource.request(source.guest, source.written);
        self.placement.demands.push(Demand { size, count, copies, among });
        self.sources.push(source);
    }
}

/// Whether there are more VMs than pods. Nothing is placed then, which also bounds the work.
pub(crate) fn exceeds_pod_limit(harvester: &Harvester, guests: &[Guest]) -> bool {
    running(guests) > harvester.nodes.len() as u64 * PODS_PER_NODE
}

pub(crate) fn running(guests: &[Guest]) -> u64 {
    guests.iter().filter(|guest| guest.running).map(|guest| u64::from(guest.count)).sum()
}

/// Finds the nodes whose volume disk has a class's tags.
pub(crate) struct Tags<'a> {
    every_node: Vec<usize>,
    by_tag: HashMap<&'a Name, BTreeSet<usize>>,
    known: HashMap<BTreeSet<Name>, Vec<usize>>,
}

impl<'a> Tags<'a> {
    pub(crate) fn of(harvester: &'a Harvester) -> Self {
        let mut by_tag = HashMap::<_, BTreeSet<_>>::new();
        for (index, node) in harvester.nodes.iter().enumerate() {
            for tag in &volume_disk(&node.machine).tags {
                by_tag.entry(&**tag).or_default().insert(index);
            }
        }
        Self { every_node: (0..harvester.nodes.len()).collect(), by_tag, known: HashMap::new() }
    }

    pub(crate) fn is_used(&self, tag: &Name) -> bool {
        self.by_tag.contains_key(tag)
    }

    /// Positions in Harvester's list of nodes, in order.
    pub(crate) fn nodes_for(&mut self, class: &StorageClass) -> &[usize] {
        if class.disk_tags.is_empty() {
            return &self.every_node;
        }
        let wanted = class.disk_tags.iter().map(|tag| tag.value.clone()).collect();
        self.known.entry(wanted).or_insert_with_key(|wanted| {
            let sets: Option<Vec<_>> = wanted.iter().map(|tag| self.by_tag.get(tag)).collect();
            let sets = sets.unwrap_or_default();
            let rarest = sets.iter().min_by_key(|set| set.len()).copied().into_iter().flatten();
            rarest.copied().filter(|node| sets.iter().all(|set| set.contains(node))).collect()
        })
    }
}
