//! Sorts networks into those whose subnet can be trusted and those whose subnet is the mistake.
//!
//! Addresses are judged only against a sound subnet, so one mistyped subnet is one finding.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::net::Ipv4Addr;

use ipnet::{Ipv4Net, Ipv4Subnets};
use seedbed_model::{AddressRange, At, Item, Lab, Network};

use super::space::{Space, single, span_of, within};
use super::{Claims, Holder};

pub(crate) struct Subnets<'a> {
    pub(crate) flawed: Vec<(&'a Item<Network>, Flaw<'a>)>,
    flawed_names: HashSet<&'a str>,
    /// In the order of their addresses. No two overlap.
    sound: Vec<&'a Item<Network>>,
    /// The addresses and ranges that the file puts on each network.
    written: HashMap<&'a str, Vec<At<AddressRange>>>,
    unused: RefCell<Unused>,
}

pub(crate) enum Flaw<'a> {
    /// It is kept for the named purpose.
    Special(&'static str),
    TooSmall,
    HostBits,
    Overlaps(&'a Item<Network>),
    /// The addresses written for it agree with each other and not with it.
    Misses(Vec<At<AddressRange>>),
}

impl<'a> Subnets<'a> {
    pub(super) fn of(lab: &'a Lab, claims: &Claims<'a>) -> Self {
        let mut subnets = Self {
            flawed: Vec::new(),
            flawed_names: HashSet::new(),
            sound: Vec::new(),
            written: written(claims),
            unused: RefCell::new(Unused::of(lab, claims)),
        };
        let mut shapely = Vec::new();
        for network in &lab.networks {
            match flaw_of_shape(*network.subnet) {
                Some(flaw) => subnets.flawed.push((network, flaw)),
                None => shapely.push((&**network, subnets.strays(network).next().is_some())),
            }
        }
        subnets.settle_overlaps(shapely);
        let missing: Vec<_> = subnets.sound.iter().filter_map(|n| subnets.misses(n)).collect();
        subnets.flawed.extend(missing);
        let names: HashSet<_> = subnets.flawed.iter().map(|(n, _)| n.name.as_str()).collect();
        subnets.sound.retain(|network| !names.contains(network.name.as_str()));
        Self { flawed_names: names, ..subnets }
    }

    pub(crate) fn is_sound(&self, network: &Item<Network>) -> bool {
        !self.flawed_names.contains(network.name.as_str())
    }

    /// The sound networks that share an address with `range`.
    pub(crate) fn overlapping(&self, range: AddressRange) -> &[&'a Item<Network>] {
        let start = self.sound.partition_point(|other| other.subnet.broadcast() < range.first());
        let end = self.sound.partition_point(|other| other.subnet.network() <= range.last());
        &self.sound[start..end]
    }

    pub(crate) fn holding(&self, address: Ipv4Addr) -> Option<&'a Item<Network>> {
        self.overlapping(single(address)).first().copied()
    }

    /// A subnet that holds all that is written for the network and is clear of the others.
    pub(crate) fn mended(&self, network: &Item<Network>) -> Option<Ipv4Net> {
        let written = self.written_on(network);
        let first = written.iter().map(|range| range.first()).min();
        let extent = first.zip(written.iter().map(|range| range.last()).max());
        let holds_all = |subnet: &Ipv4Net| {
            extent.is_none_or(|(first, last)| subnet.network() < first && last < subnet.broadcast())
        };
        let around = |address, prefix| Ipv4Net::new_assert(address, prefix).trunc();
        let own = network.subnet.trunc();
        let usual = around(first.unwrap_or(network.subnet.addr()), 24);
        let wider = (16..24).rev().map(|prefix| around(usual.addr(), prefix));
        let narrower = (25..30).map(|prefix| around(first.unwrap_or(own.addr()), prefix));
        let mut candidates = [own, usual].into_iter().chain(wider).chain(narrower);
        let found = candidates.find(|subnet| {
            let others = self.overlapping(span_of(*subnet));
            flaw_of_shape(*subnet).is_none()
                && holds_all(subnet)
                && others.iter().all(|other| other.name.value == network.name.value)
        });
        found.or_else(|| written.is_empty().then(|| self.offer(24))?)
    }

    /// A private subnet that nothing in the lab uses, and that has not been offered before.
    pub(crate) fn offer(&self, prefix: u8) -> Option<Ipv4Net> {
        self.unused.borrow_mut().take(prefix)
    }

    /// Of two that overlap, the one that its own addresses disown is at fault; then the wider; then
    /// the later.
    fn settle_overlaps(&mut self, mut networks: Vec<(&'a Item<Network>, bool)>) {
        networks.sort_by_key(|(network, _)| *network.subnet);
        let mut kept: Vec<(&Item<Network>, bool)> = Vec::new();
        for (network, disowned) in networks {
            if let Some(&(outer, outer_disowned)) = kept.last()
                && outer.subnet.contains(&*network.subnet)
            {
                let wider = *outer.subnet != *network.subnet;
                if (disowned, false) >= (outer_disowned, wider) {
                    self.flawed.push((network, Flaw::Overlaps(outer)));
                    continue;
                }
                self.flawed.push((outer, Flaw::Overlaps(network)));
                kept.pop();
            }
            kept.push((network, disowned));
        }
        self.sound = kept.into_iter().map(|(network, _)| network).collect();
    }

    fn misses(&self, network: &'a Item<Network>) -> Option<(&'a Item<Network>, Flaw<'a>)> {
        let strays: Vec<_> = self.strays(network).collect();
        let most = strays.len() * 2 > self.written_on(network).len();
        let narrow = network.subnet.prefix_len() > 24;
        let blamed = strays.len() > 1 && (most || narrow) && self.mended(network).is_some();
        blamed.then_some((network, Flaw::Misses(strays)))
    }

    fn strays(&self, network: &Item<Network>) -> impl Iterator<Item = At<AddressRange>> {
        let subnet = span_of(*network.subnet);
        let written = self.written_on(network).iter().copied();
        written.filter(move |range| within(subnet, **range) != Some(**range))
    }

    fn written_on(&self, network: &Item<Network>) -> &[At<AddressRange>] {
        self.written.get(network.name.as_str()).map_or(&[], Vec::as_slice)
    }
}

fn written<'a>(claims: &Claims<'a>) -> HashMap<&'a str, Vec<At<AddressRange>>> {
    let hosts = claims.hosts.iter().filter(|host| !matches!(host.holder, Holder::DefaultGateway));
    let hosts = hosts.filter_map(|host| {
        Some((host.network?.value, At::new(single(*host.address), host.address.span)))
    });
    let pools = claims.pools.iter().filter(|pool| pool.written);
    let mut written = HashMap::<_, Vec<_>>::new();
    for (network, range) in hosts.chain(pools.map(|pool| (pool.network.value, pool.range))) {
        written.entry(network.name.as_str()).or_default().push(range);
    }
    written
}

fn flaw_of_shape(subnet: Ipv4Net) -> Option<Flaw<'static>> {
    match special_use(subnet) {
        Some(purpose) => Some(Flaw::Special(purpose)),
        None if subnet.prefix_len() > 30 => Some(Flaw::TooSmall),
        None => (subnet != subnet.trunc()).then_some(Flaw::HostBits),
    }
}

/// What a subnet's addresses are kept for, if no host may have them (RFC 6890).
pub(crate) fn special_use(subnet: Ipv4Net) -> Option<&'static str> {
    let special = [
        ([0, 0, 0, 0], 8, "hosts that have no address yet"),
        ([127, 0, 0, 0], 8, "loopback"),
        ([169, 254, 0, 0], 16, "link-local use"),
        ([224, 0, 0, 0], 3, "multicast and future use"),
    ];
    special.into_iter().find_map(|(address, prefix, purpose)| {
        let kept = Ipv4Net::new_assert(address.into(), prefix);
        within(span_of(kept), span_of(subnet)).map(|_| purpose)
    })
}

/// Private subnets that can be offered.
struct Unused {
    taken: Space,
    /// For each prefix length, the candidates not yet tried.
    untried: HashMap<u8, std::iter::Chain<Ipv4Subnets, Ipv4Subnets>>,
}

impl Unused {
    fn of(lab: &Lab, claims: &Claims) -> Self {
        let mut subnets: Vec<_> = lab.networks.iter().map(|network| network.subnet).collect();
        subnets.extend(lab.platform.iter().flat_map(|p| [p.pod_subnet, p.service_subnet]));
        subnets.extend(lab.harvester.iter().flat_map(|h| [h.pod_subnet, h.service_subnet]));
        subnets.extend(lab.tenants.iter().flat_map(|t| [t.pod_subnet, t.service_subnet]));
        // A mistyped /0 must not leave nothing to offer.
        let subnets = subnets.into_iter().filter(|subnet| special_use(**subnet).is_none());
        let hosts = claims.hosts.iter().map(|host| *host.address);
        let singles = hosts.chain(claims.servers.iter().map(|server| *server.address));
        let taken = subnets.map(|subnet| span_of(*subnet)).chain(singles.map(single)).collect();
        Self { taken, untried: HashMap::new() }
    }

    fn take(&mut self, prefix: u8) -> Option<Ipv4Net> {
        // Both lie clear of the defaults of Docker, Talos, RKE2 and Harvester.
        let untried = self.untried.entry(prefix).or_insert_with(|| {
            let run =
                |first: [u8; 4], last: [u8; 4]| Ipv4Subnets::new(first.into(), last.into(), prefix);
            run([10, 128, 0, 0], [10, 239, 255, 255])
                .chain(run([172, 20, 0, 0], [172, 31, 255, 255]))
        });
        let taken = &self.taken;
        let subnet =
            untried.find(|s| s.prefix_len() == prefix && taken.is_clear_of(span_of(*s)))?;
        self.taken.insert(span_of(subnet));
        Some(subnet)
    }
}
