//! The addresses that are handed out in the live lab, with no render to settle them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use seedbed_model::{Item, Lab, Lock, Network, Provider};

/// How many hand-written clusters on one network can leave their address open.
const VIPS: usize = 16;
/// Beyond one for each node in the lab file: for rolling updates and hand-written clusters.
const EXTRA_NODES: usize = 16;

/// A network that tenants are on.
pub(super) struct TenantNetwork<'a> {
    pub network: &'a Item<Network>,
    pub vips: Vec<Ipv4Addr>,
    /// For nodes of the Harvester provider, which must know an address before the node has a config.
    pub nodes: Vec<Ipv4Addr>,
}

/// In the order of the lab file.
pub(super) fn networks<'a>(lab: &'a Lab, lock: &Lock) -> Vec<TenantNetwork<'a>> {
    let (mut used, mut nodes) = (Vec::new(), BTreeMap::new());
    for tenant in &lab.tenants {
        let count = nodes.entry(tenant.network.name.as_str()).or_insert_with(|| {
            used.push(&*tenant.network);
            0
        });
        if *tenant.provider == Provider::Harvester {
            let pools = tenant.workers.iter().chain([&tenant.control_plane]);
            *count += pools.map(|pool| usize::from(*pool.count)).sum::<usize>();
        }
    }
    let unclaimed = lock.unclaimed(lab);
    let divide = |network: &'a Item<Network>| {
        // People number from the bottom of a subnet and the lock from the top, so this starts
        // in the middle.
        let spare = network.spare_addresses().into_iter().flat_map(|run| {
            let (first, last) = (run.first().to_bits(), run.last().to_bits());
            let middle = first.midpoint(last);
            (middle..=last).chain((first..middle).rev()).map(Ipv4Addr::from)
        });
        let wanted = match nodes[network.name.as_str()] {
            0 => 0,
            count => count + EXTRA_NODES,
        };
        // Divided before it is filtered, so that claiming an address moves no other.
        let vips = spare.clone().take(VIPS).filter(|address| unclaimed(*address)).collect();
        let nodes = spare.skip(VIPS).filter(|address| unclaimed(*address)).take(wanted).collect();
        TenantNetwork { network, vips, nodes }
    };
    used.into_iter().map(divide).collect()
}

impl TenantNetwork<'_> {
    /// The name of the pool of `nodes` on Harvester.
    pub(super) fn pool(&self) -> Option<String> {
        (!self.nodes.is_empty()).then(|| format!("tenants-{}", self.network.name))
    }

    /// The first and last of each unbroken run of `nodes`.
    pub(super) fn runs(&self) -> Vec<(Ipv4Addr, Ipv4Addr)> {
        let mut nodes = self.nodes.clone();
        nodes.sort_unstable();
        let runs = nodes.chunk_by(|before, after| after.to_bits() - before.to_bits() == 1);
        runs.map(|run| (run[0], run[run.len() - 1])).collect()
    }
}
