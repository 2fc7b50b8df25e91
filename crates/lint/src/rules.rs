//! The rules that need more than the field tables, grouped by kind.

mod addon;
mod backup;
mod claim;
mod device;
mod examples;
mod image;
mod install;
mod install_cluster;
mod install_network;
mod load_balancer;
mod metadata;
mod network;
mod reference;
mod setting;
mod storage_class;
mod storage_network;
mod uplink;
mod vm_device;
mod vm_resource;
mod vm_sharing;
mod vm_start;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use seedbed_source::{Diagnostic, Rule, Span};

pub(crate) use self::examples::{
    claim_example as claim, image_example as image, install_config, network_example as network,
    setting_example as setting, storage_class_example as storage_class, vlan_config, vm,
};
pub(crate) use self::install::server_url_fault;
pub(crate) use self::vm_sharing::{Holding, holdings};
use crate::cluster::Cluster;
use crate::fields;
use crate::load::CLAIM_TEMPLATES;
use crate::object::{Kind, Object};
use crate::value::Value;

const GROUPS: [&[Check]; 20] = [
    metadata::CHECKS,
    reference::CHECKS,
    uplink::CHECKS,
    network::CHECKS,
    setting::CHECKS,
    storage_network::CHECKS,
    image::CHECKS,
    storage_class::CHECKS,
    claim::CHECKS,
    vm_start::CHECKS,
    vm_resource::CHECKS,
    vm_device::CHECKS,
    vm_sharing::CHECKS,
    device::CHECKS,
    addon::CHECKS,
    backup::CHECKS,
    load_balancer::CHECKS,
    install::CHECKS,
    install_network::CHECKS,
    install_cluster::CHECKS,
];

/// What happens to most faults.
const REFUSED: &str = "Harvester refuses the object";

/// A rule, the kinds that it is for, and the function that looks for its fault.
pub(crate) struct Check {
    pub rule: Rule,
    /// Empty for every kind.
    kinds: &'static [Kind],
    run: fn(&Object, &Cluster<'_>, &mut Findings<'_>),
}

/// Where a check puts what it finds.
struct Findings<'a> {
    rule: &'a Rule,
    diagnostics: &'a mut Vec<Diagnostic>,
}

impl Findings<'_> {
    /// Starts a finding of the running rule. Its note is that Harvester refuses the object.
    fn at(&mut self, span: Span, message: impl Into<String>) -> Finding<'_> {
        Finding { diagnostic: self.rule.at(span, message).note(REFUSED), out: self.diagnostics }
    }
}

#[must_use = "a finding is recorded when it gets its help"]
struct Finding<'a> {
    diagnostic: Diagnostic,
    out: &'a mut Vec<Diagnostic>,
}

impl Finding<'_> {
    fn related(self, span: Span, label: impl Into<String>) -> Self {
        Self { diagnostic: self.diagnostic.related(span, label), ..self }
    }

    fn note(self, note: impl Into<String>) -> Self {
        Self { diagnostic: self.diagnostic.note(note), ..self }
    }

    fn help(self, help: impl Into<String>) {
        self.out.push(self.diagnostic.help(help));
    }
}

pub(crate) fn checks() -> impl Iterator<Item = &'static Check> {
    GROUPS.into_iter().flatten()
}

/// Runs the field tables and every rule on one object.
pub(crate) fn check(object: &Object, cluster: &Cluster<'_>, diagnostics: &mut Vec<Diagnostic>) {
    if addon::is_patch(object) {
        fields::check_patch(object, cluster.version, diagnostics);
    } else {
        fields::check(object, cluster.version, diagnostics);
    }
    let embedded = match object.kind {
        Kind::Network => vec![
            ("NetworkConfig", object.get("spec.config")),
            ("Route", object.annotation(network::ROUTE)),
        ],
        Kind::Vm => vec![("ClaimTemplates", object.annotation(CLAIM_TEMPLATES))],
        Kind::StorageClass => vec![("ProfileModes", object.annotation(storage_class::MODES))],
        _ => setting::values(object, cluster),
    };
    for (table, value) in embedded {
        fields::check_embedded(value, table, cluster.version, diagnostics);
    }
    for check in
        checks().filter(|check| check.kinds.is_empty() || check.kinds.contains(&object.kind))
    {
        (check.run)(object, cluster, &mut Findings { rule: &check.rule, diagnostics });
    }
}

/// Each value whose key was seen before, after the first that had it.
fn repeats<'a, Key: Eq + Hash>(
    values: impl Iterator<Item = Value<'a>>,
    key: impl Fn(Value<'a>) -> Option<Key>,
) -> Vec<(Value<'a>, Value<'a>)> {
    let mut seen = HashMap::new();
    let repeat = |value| match seen.entry(key(value)?) {
        Entry::Occupied(first) => Some((*first.get(), value)),
        Entry::Vacant(slot) => {
            slot.insert(value);
            None
        }
    };
    values.filter_map(repeat).collect()
}
