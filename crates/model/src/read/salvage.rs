//! Finds the faults that another fault hides.
//!
//! What holds between keys is checked on typed values, and a section with a fault has none. So once
//! reading has failed, those questions are put to the bare tree, which always has an answer or is
//! plainly unreadable. A fault that is found both ways has one message, and is reported once.

use std::collections::{HashMap, HashSet};

use seedbed_source::{At, Entry, Kind, Node, Span, closest};

use super::Reader;
use super::scalar::boolean;
use super::section::bare_key;

pub(super) fn hidden_faults(lab: &Node, reader: &mut Reader) {
    let mut machines = HashMap::new();
    for machine in entries_at(lab, &["machines"]) {
        system_disk(machine, reader);
        boot_nic(machine, reader);
        if let Some(power) = key(&machine.value, "power") {
            one_of(power, &["redfish", "ipmi", "amt"], "a machine is powered in one way", reader);
        }
        machines.insert(&**machine.key, Parts::of(machine));
    }
    for node in entries_at(lab, &["platform", "nodes"]) {
        if one_of(node, &["machine", "vm"], "a node is a machine or a VM, not both", reader) {
            let message = "this node has nothing to run on";
            reader.missing::<()>(node.key.span, message, "add `machine` or `vm`");
        }
    }
    for image in entries_at(lab, &["harvester", "images"]) {
        if one_of(image, &["url", "file"], "an image has a `url` or a `file`, not both", reader) {
            reader.missing::<()>(image.key.span, "this image has no source", "add `url` or `file`");
        }
    }
    router_nics(lab, &machines, reader);
    uplink_nics(lab, &machines, reader);
    devices(lab, &machines, reader);
}

fn system_disk(machine: &Entry, reader: &mut Reader) {
    let Some(disks) = parts(machine, "disks") else { return };
    if disks.iter().all(|disk| &**disk.key != "system") {
        let help = "name the disk to install on: `disks: { system: { path: ..., size: ... } }`";
        reader.missing::<()>(machine.key.span, "this machine has no disk named `system`", help);
    }
}

fn boot_nic(machine: &Entry, reader: &mut Reader) {
    let Some(nics) = parts(machine, "nics") else { return };
    let mut marks = Vec::new();
    for nic in nics {
        match value_at(&nic.value, &["boot"]).map(|boot| (boot.span, boot.text().map(boolean))) {
            Some((span, Some(Ok(true)))) => marks.push(span),
            Some((_, Some(Ok(false)))) => {}
            None if is_mapping(&nic.value) => {}
            // It may have been meant as the mark.
            _ => return,
        }
    }
    let owner = machine.key.span;
    let _: Option<()> = match (marks.as_slice(), nics.len()) {
        ([first, second, ..], _) => {
            reader.exclusive(*first, *second, "two NICs are marked to boot from")
        }
        ([], 0) => {
            reader.missing(owner, "this machine has no NIC", "add `nics: { eth0: { mac: ... } }`")
        }
        ([], 2..) => reader.missing(
            owner,
            "this machine has several NICs and none is marked to boot from",
            "add `boot: true` to the one on the boot network",
        ),
        _ => None,
    };
}

/// Reports a section that has two of `keys`, and says whether it has none.
fn one_of(section: &Entry, keys: &[&str], message: &str, reader: &mut Reader) -> bool {
    let place = |entry: &Entry| -> Span {
        if entry.value.entries().is_empty() { entry.value.span } else { entry.key.span }
    };
    // A slip such as `machine:a` holds its own value.
    let has_value = |entry: &&Entry| !entry.value.is_null() || entry.key.contains(':');
    let given = keys.iter().filter_map(|name| key(&section.value, name));
    let mut given: Vec<_> = given.filter(has_value).map(place).collect();
    given.dedup();
    if let [first, second, ..] = given[..] {
        reader.exclusive::<()>(first, second, message);
    }
    given.is_empty() && is_mapping(&section.value)
}

/// The names of a machine's parts. Nothing for those that cannot be told.
struct Parts<'a> {
    machine: At<&'a str>,
    nics: Option<Names<'a>>,
    cards: Option<Names<'a>>,
}

struct Names<'a> {
    in_order: &'a [Entry],
    all: HashSet<&'a str>,
}

type Machines<'a> = HashMap<&'a str, Parts<'a>>;

impl<'a> Parts<'a> {
    fn of(machine: &'a Entry) -> Self {
        let names = |key| {
            let in_order = parts(machine, key)?;
            Some(Names { in_order, all: in_order.iter().map(|part| &**part.key).collect() })
        };
        // A machine with no NIC at all has been reported for that.
        let nics = names("nics").filter(|nics| !nics.all.is_empty());
        Self { machine: At::new(&machine.key, machine.key.span), nics, cards: names("pci") }
    }

    /// Reports a NIC that it lacks, and says whether it did.
    fn lacks_nic(&self, rule: &'static str, name: &Node, reader: &mut Reader) -> bool {
        let name = name.text().map(|text| At::new(text.trim(), name.span));
        name.is_some_and(|name| self.lacks(rule, "NIC", self.nics.as_ref(), name, reader))
    }

    fn lacks(
        &self,
        rule: &'static str,
        noun: &str,
        names: Option<&Names<'_>>,
        name: At<&str>,
        reader: &mut Reader,
    ) -> bool {
        let is_name = || name.parse::<crate::Name>().is_ok();
        let Some(names) = names.filter(|names| !names.all.contains(*name) && is_name()) else {
            return false;
        };
        let known = names.in_order.iter().map(|part| &**part.key);
        reader.unknown_part::<()>(rule, self.machine, noun, name, known);
        true
    }
}

fn router_nics(lab: &Node, machines: &Machines<'_>, reader: &mut Reader) {
    let name = value_at(lab, &["router", "machine"]).and_then(Node::text);
    let Some(machine) = name.and_then(|name| machines.get(name.trim())) else { return };
    for path in [&["router", "uplink", "nic"][..], &["router", "trunk"]] {
        if let Some(nic) = value_at(lab, path) {
            machine.lacks_nic("unknown-name", nic, reader);
        }
    }
}

/// In a lab that can be read, the rule of this name reports it.
fn uplink_nics(lab: &Node, machines: &Machines<'_>, reader: &mut Reader) {
    let nodes = entries_at(lab, &["harvester", "nodes"]).iter();
    let nodes = nodes.filter_map(|node| machines.get(&**node.key));
    let nodes: Vec<_> = nodes.filter(|machine| machine.nics.is_some()).collect();
    let mut seen = HashSet::new();
    for uplink in entries_at(lab, &["harvester", "uplinks"]) {
        for nic in items_at(&uplink.value, "nics").iter().filter(|nic| seen.insert(nic.text())) {
            // The first node that lacks it stands for all.
            let _ = nodes.iter().any(|node| node.lacks_nic("missing-uplink-nic", nic, reader));
        }
    }
}

fn devices(lab: &Node, machines: &Machines<'_>, reader: &mut Reader) {
    let vms = entries_at(lab, &["harvester", "vms"]).iter();
    for device in vms.flat_map(|vm| items_at(&vm.value, "devices")) {
        if let Some((machine, card)) = device.text().and_then(|text| text.trim().split_once('/'))
            && let Some(machine) = machines.get(machine)
        {
            let card = At::new(card, device.span);
            machine.lacks("unknown-name", "PCI card", machine.cards.as_ref(), card, reader);
        }
    }
}

/// The entry of a section under `name`, or under a slip for it.
fn key<'a>(section: &'a Node, name: &str) -> Option<&'a Entry> {
    /// No section has this many keys, and comparing spellings is slow.
    const MOST: usize = 100;
    let entries = || section.entries().iter().take(MOST);
    let is_slip = |entry: &&Entry| closest(bare_key(&entry.key), [name]).is_some();
    entries().find(|entry| &**entry.key == name).or_else(|| entries().find(is_slip))
}

fn value_at<'a>(node: &'a Node, path: &[&str]) -> Option<&'a Node> {
    path.iter().try_fold(node, |node, name| Some(&key(node, name)?.value))
}

fn entries_at<'a>(node: &'a Node, path: &[&str]) -> &'a [Entry] {
    value_at(node, path).map_or(&[], Node::entries)
}

fn items_at<'a>(node: &'a Node, name: &str) -> &'a [Node] {
    match value_at(node, &[name]) {
        Some(lone) if lone.text().is_some() => std::slice::from_ref(lone),
        list => list.map_or(&[], Node::items),
    }
}

/// A machine's disks, NICs or cards; nothing if it or they are not a mapping.
fn parts<'a>(machine: &'a Entry, name: &str) -> Option<&'a [Entry]> {
    let parts = value_at(&machine.value, &[name]).filter(|parts| !parts.is_null());
    (is_mapping(&machine.value) && parts.is_none_or(is_mapping))
        .then(|| parts.map_or(&[][..], Node::entries))
}

fn is_mapping(node: &Node) -> bool {
    matches!(node.kind, Kind::Mapping(_))
}
