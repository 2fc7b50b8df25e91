//! What several rules need to know about a lab, worked out once.

mod claims;
mod links;
mod space;
mod subnets;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use seedbed_model::{AddressRange, DhcpMode, Item, Lab, Network, NodeVm, Vm, VmInstall};

pub(crate) use claims::{Claims, Holder, Host, Pool, PoolKind, controller, leases};
pub(crate) use links::Links;
use space::Space;
pub(crate) use space::{span_of, within};
pub(crate) use subnets::{Flaw, Subnets, special_use};

pub(crate) struct Survey<'a> {
    pub(crate) lab: &'a Lab,
    pub(crate) file_exists: &'a dyn Fn(&str) -> bool,
    pub(crate) claims: Claims<'a>,
    pub(crate) subnets: Subnets<'a>,
    pub(crate) links: Links<'a>,
    /// For each network, how many addresses `lab.lock` has to allocate on it.
    to_allocate: HashMap<&'a str, u64>,
    /// The addresses of single hosts.
    fixed: Space,
    /// Those, the pools, and every address that a finding has offered.
    offered: RefCell<Space>,
}

impl<'a> Survey<'a> {
    pub(crate) fn of(lab: &'a Lab, file_exists: &'a dyn Fn(&str) -> bool) -> Self {
        let claims = Claims::of(lab);
        let hosts = claims.hosts.iter().map(|host| *host.address);
        let servers = claims.servers.iter().map(|server| *server.address);
        let fixed: Space = hosts.chain(servers).map(space::single).collect();
        let mut offered = fixed.clone();
        for pool in &claims.pools {
            offered.insert(*pool.range);
        }
        Self {
            lab,
            file_exists,
            subnets: Subnets::of(lab, &claims),
            links: Links::of(lab),
            to_allocate: to_allocate(lab),
            claims,
            fixed,
            offered: RefCell::new(offered),
        }
    }

    /// Harvester's own VMs, if there is a Harvester.
    pub(crate) fn vms(&self) -> &'a [Arc<Item<Vm>>] {
        self.lab.harvester.as_ref().map_or(&[], |harvester| &harvester.vms)
    }

    /// The first free address from `near` on. No address is offered twice, so that all the fixes
    /// of one run can be taken together.
    pub(crate) fn offer_address(&self, network: &Network, near: Ipv4Addr) -> Option<Ipv4Addr> {
        let hosts = network.hosts()?;
        let mut offered = self.offered.borrow_mut();
        let onwards = AddressRange::new(near.max(hosts.first()), hosts.last());
        let free = onwards.into_iter().chain([hosts]).find_map(|run| offered.gaps(run).next())?;
        offered.insert(space::single(free.first()));
        Some(free.first())
    }

    /// A range of at least `needed` addresses for a pool, as near to `wish` as is free.
    pub(crate) fn offer_range(
        &self,
        network: &Item<Network>,
        kind: PoolKind,
        wish: Option<AddressRange>,
        needed: u64,
    ) -> Option<AddressRange> {
        let runs = self.free_runs(network, |pool| pool.written && pool.kind != kind);
        let free: u64 = runs.iter().map(|run| run.count()).sum();
        let most = free.saturating_sub(self.to_allocate(network));
        let kept = runs.iter().filter_map(|run| within(*run, wish?)).max_by_key(|run| run.count());
        if let Some(kept) = kept.filter(|kept| (needed.max(1)..=most).contains(&kept.count())) {
            return Some(kept);
        }
        let longest = runs.into_iter().max_by_key(|run| run.count())?;
        let ample = wish.map_or(100, AddressRange::count).max(needed * 2).min(longest.count() / 2);
        let count = ample.min(most).max(needed).max(1);
        let first = u64::from(longest.last().to_bits()).checked_sub(count - 1)?;
        let range = AddressRange::new(u32::try_from(first).ok()?.into(), longest.last());
        range.filter(|_| count <= longest.count().min(most))
    }

    /// The runs of a network that hold no host, and none of the pools that `counts`.
    pub(crate) fn free_runs(
        &self,
        network: &Item<Network>,
        counts: impl Fn(&Pool) -> bool,
    ) -> Vec<AddressRange> {
        let runs = network.hosts().into_iter().flat_map(|hosts| self.fixed.gaps(hosts)).collect();
        self.claims.pools_on(network).filter(|pool| counts(pool)).fold(
            runs,
            |runs: Vec<_>, pool| {
                runs.into_iter().flat_map(|run: AddressRange| run.without(*pool.range)).collect()
            },
        )
    }

    pub(crate) fn to_allocate(&self, network: &Item<Network>) -> u64 {
        self.to_allocate.get(network.name.as_str()).copied().unwrap_or(0)
    }
}

/// The platform's VMs that Tinkerbell installs.
pub(crate) fn netbooted(lab: &Lab) -> impl Iterator<Item = &NodeVm> {
    let nodes = lab.platform.iter().flat_map(|platform| &platform.nodes);
    let vms = nodes.filter_map(|node| Some(&node.host.vm()?.value));
    vms.filter(|vm| *vm.install == VmInstall::Netboot)
}

/// Tenants that name no VIP get one, and machines and VMs that boot from the boot network and live
/// elsewhere get an address to boot at.
fn to_allocate(lab: &Lab) -> HashMap<&str, u64> {
    let mut counts = HashMap::new();
    if *lab.boot.dhcp == DhcpMode::Server || lab.router.is_some() {
        let nodes = lab.physical_nodes();
        let settled = nodes.iter().filter(|node| lab.boot.network.is(node.network));
        let settled: HashSet<_> = settled.map(|node| node.machine.name.as_str()).collect();
        let at_home = lab.platform.iter().any(|platform| lab.boot.network.is(&platform.network));
        let vms = if at_home { 0 } else { netbooted(lab).count() };
        let visitors = lab.machines.len() - settled.len() + vms;
        counts.insert(lab.boot.network.name.as_str(), visitors as u64);
    }
    for tenant in lab.tenants.iter().filter(|tenant| tenant.vip.is_none()) {
        *counts.entry(tenant.network.name.as_str()).or_default() += 1;
    }
    counts
}
