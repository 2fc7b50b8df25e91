//! Addresses for the nodes of the Harvester provider, which takes them from outside the DHCP pool.

use std::collections::HashMap;

use seedbed_model::{AddressRange, Item, Network, Provider};

use super::pools::{NO_ROOM_TO_UPGRADE, POOL_TOO_SMALL};
use super::{Check, Findings};
use crate::survey::{Survey, within};
use crate::words::counted;

/// Its rules are listed with the other pools'.
pub(super) const CHECKS: &[Check] = &[Check { rules: &[], find: room }];

/// The addresses in the middle of the spare run that are kept for hand-written clusters' VIPs.
const KEPT_VIPS: u32 = 16;

fn room(survey: &Survey, found: &mut Findings) {
    let tenants = || survey.lab.tenants.iter().filter(|it| *it.provider == Provider::Harvester);
    // For each network: its nodes, and the extra node of each pool that is being upgraded.
    let mut wanted = HashMap::<_, (u64, u64)>::new();
    for tenant in tenants() {
        let (steady, upgrade) = wanted.entry(tenant.network.name.as_str()).or_default();
        for pool in std::iter::once(&tenant.control_plane).chain(&tenant.workers) {
            *steady += u64::from(*pool.count);
            *upgrade += 1;
        }
    }
    for tenant in tenants().filter(|tenant| survey.subnets.is_sound(&tenant.network)) {
        let network = &tenant.network;
        let Some((steady, upgrade)) = wanted.remove(network.name.as_str()) else { continue };
        if survey.claims.pools_on(network).any(|pool| found.has_error_at(pool.range.span)) {
            continue;
        }
        let free = free_addresses(survey, network);
        let (rule, needed, note) = if free < steady {
            (POOL_TOO_SMALL, steady, "some nodes would get no address")
        } else if free < steady + upgrade {
            let note = "a rolling upgrade makes each new node before it removes the old one";
            (NO_ROOM_TO_UPGRADE, steady + upgrade, note)
        } else {
            continue;
        };
        let (name, free) = (&network.name, counted(free, "address"));
        let message = format!("`{name}` has {free} for this provider's nodes, and needs {needed}");
        let span = network.dhcp.map_or(network.subnet.span, |pool| pool.span);
        found.add(
            rule.at(tenant.provider.span, message)
                .related(span, "they come from the longest run outside the DHCP pool")
                .note(note)
                .help(format!(
                    "shrink the pool or widen the subnet; {KEPT_VIPS} of that run are kept for VIPs"
                )),
        );
    }
}

fn free_addresses(survey: &Survey, network: &Item<Network>) -> u64 {
    let Some(spare) = network.spare_addresses() else { return 0 };
    let (first, last) = (spare.first().to_bits(), spare.last().to_bits());
    let start = first.midpoint(last).min(last.saturating_sub(KEPT_VIPS - 1));
    let Some(kept) = AddressRange::new(start.into(), (start + KEPT_VIPS - 1).into()) else {
        return 0;
    };
    let runs = survey.free_runs(network, |_| true).into_iter();
    let runs = runs.filter_map(|run| within(run, spare)).flat_map(|run| run.without(kept));
    runs.map(AddressRange::count).sum()
}
