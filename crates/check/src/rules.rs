//! The table of rules.
//!
//! To add one, put its [`Rule`] and its check in the file of its topic, and list them in that
//! file's `CHECKS`. Its examples are fragments that the tests lay over `tests/check/base.yaml`.
//!
//! Help that starts ``use `X` `` promises that `X` in place of the marked text mends the fault, and
//! ``set `key: X` `` promises the same of that key beside it. The tests hold help to both.

mod access;
mod addresses;
mod bgp;
mod capacity;
mod cluster_ranges;
mod clusters;
mod devices;
mod disks;
mod images;
mod machines;
mod name_clashes;
mod names;
mod networks;
mod passed_on;
mod pools;
pub(crate) mod reader;
mod router;
mod servers;
mod settings;
mod storage;
mod survival;
mod tenant_nodes;
mod uplinks;
mod versions;
mod vlans;
mod vms;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use seedbed_source::{Diagnostic, Rule, Span};

use crate::survey::Survey;

/// Causes come before their effects, so that a later check can keep quiet about an earlier fault.
const TOPICS: &[&[Check]] = &[
    names::CHECKS,
    name_clashes::CHECKS,
    settings::CHECKS,
    clusters::CHECKS,
    passed_on::CHECKS,
    versions::CHECKS,
    networks::CHECKS,
    cluster_ranges::CHECKS,
    addresses::CHECKS,
    servers::CHECKS,
    storage::NETWORK_CHECKS,
    pools::CHECKS,
    tenant_nodes::CHECKS,
    machines::CHECKS,
    uplinks::CHECKS,
    vlans::CHECKS,
    router::CHECKS,
    access::CHECKS,
    bgp::CHECKS,
    disks::CHECKS,
    images::CHECKS,
    vms::CHECKS,
    devices::CHECKS,
    storage::CHECKS,
    capacity::CHECKS,
    survival::CHECKS,
];

pub(crate) fn checks() -> impl Iterator<Item = &'static Check> {
    TOPICS.iter().copied().flatten()
}

/// One pass over the lab, and the rules that it reports.
pub(crate) struct Check {
    pub(crate) rules: &'static [Rule],
    pub(crate) find: fn(&Survey, &mut Findings),
}

/// What has been found so far.
#[derive(Default)]
pub(crate) struct Findings {
    all: Vec<Diagnostic>,
    errors_at: HashSet<Span>,
    rules_at: HashSet<(Span, &'static str)>,
    rules: HashSet<&'static str>,
}

impl Findings {
    /// Text that already has an error gets nothing more, and text that aliases repeat is reported
    /// once.
    fn add(&mut self, finding: Diagnostic) {
        if self.has_error_at(finding.span) || !self.rules_at.insert((finding.span, finding.rule)) {
            return;
        }
        if finding.is_error() {
            self.errors_at.insert(finding.span);
        }
        self.rules.insert(finding.rule);
        self.all.push(finding);
    }

    fn has(&self, rule: &Rule) -> bool {
        self.rules.contains(rule.name)
    }

    fn has_error_at(&self, span: Span) -> bool {
        self.errors_at.contains(&span)
    }

    pub(crate) fn in_file_order(mut self) -> Vec<Diagnostic> {
        self.all.sort_by_key(|finding| finding.span);
        self.all
    }
}

/// Points a finding at the first few of some other places.
fn with_related<L: Into<String>>(
    finding: Diagnostic,
    places: impl IntoIterator<Item = (Span, L)>,
) -> Diagnostic {
    let places = places.into_iter().take(crate::words::SHOWN);
    places.fold(finding, |finding, (span, label)| finding.related(span, label))
}

/// Each item whose key an earlier item has, as `(earlier, later)`.
fn repeats<T: Clone, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<(T, T)> {
    let mut first = HashMap::<K, T>::new();
    let mut found = Vec::new();
    for item in items {
        match first.entry(key(&item)) {
            Entry::Occupied(earlier) => {
                found.push((earlier.get().clone(), item));
            }
            Entry::Vacant(slot) => _ = slot.insert(item),
        }
    }
    found
}
