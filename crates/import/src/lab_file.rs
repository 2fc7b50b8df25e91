//! Turns the draft into the lab file, its lock, and the lists that go with them.

use std::collections::HashSet;

use seedbed_model::MANAGEMENT_UPLINK;
use seedbed_source::MAX_FILE_BYTES;
use serde_json::{Map, Value, json};

use crate::draft::{Draft, Network};
use crate::yaml::{Writer, comment, compact, open, or_open};
use crate::{Credential, Imported, Note, Refusal};

const HEADER: [&str; 2] = [
    "# yaml-language-server: $schema=./lab.schema.json",
    "# Imported. Supply each value that is left open, and read the notes at the end before `seedbed up`.",
];

pub(crate) fn finish(mut draft: Draft) -> Result<Imported, Refusal> {
    settle_machines(&mut draft);
    let mut writer = Writer::default();
    for line in HEADER {
        writer.line(line);
    }
    for (key, value) in document(&draft).as_object().into_iter().flatten() {
        if value.is_object() {
            writer.line("");
        }
        writer.entry(key, value);
    }
    let Draft { lock, credentials, mut left_out, mut cautions, .. } = draft;
    // In the file too, so that they outlast the terminal.
    for (title, notes) in [("Left out:", &mut left_out), ("Before `up`:", &mut cautions)] {
        let mut seen = HashSet::new();
        notes.retain(|note| seen.insert(note.clone()));
        if !notes.is_empty() {
            writer.line("");
            writer.line(&comment(title));
        }
        for Note { subject, message } in notes.iter() {
            writer.line(&comment(&format!("- {subject}: {message}")));
        }
    }
    if writer.text.len() > MAX_FILE_BYTES {
        let limit = MAX_FILE_BYTES >> 20;
        return Err(Refusal(format!("the lab file would be larger than its limit of {limit} MiB")));
    }
    Ok(Imported { lab: writer.text, lock, credentials, open: writer.open, left_out, cautions })
}

/// The whole lab file, with its open values.
pub(crate) fn document(draft: &Draft) -> Value {
    let mut networks = draft.networks.clone();
    let boot = boot_network(&networks).unwrap_or_else(|| {
        let name = free_name("boot", |name| is_taken(&networks, name));
        networks.push(Network { name: Some(name), ..Network::default() });
        networks.len() - 1
    });
    for index in 0..networks.len() {
        if networks[index].name.is_none() {
            let stem = networks[index].vlan.map_or("lan".to_owned(), |id| format!("vlan-{id}"));
            networks[index].name = Some(free_name(&stem, |name| is_taken(&networks, name)));
        }
    }
    let platform = draft.platform.clone().map(|mut platform| {
        let network = networks.iter().find(|network| network.has_platform);
        platform["network"] = json!(network.map(|network| &network.name));
        compact(platform)
    });
    let entries = networks.iter().enumerate().map(|(index, network)| {
        (network.name.clone().unwrap_or_default(), network.entry(index == boot))
    });
    let machines = draft.machines.iter().map(|it| (it.name.to_string(), it.entry()));
    let name = match platform {
        Some(_) => "the name that the Talos cluster has",
        None => "a name for the lab",
    };
    let remote = "the remote that will hold this folder, for Argo CD to read";
    let workstation = "this workstation's address on that network";
    compact(json!({
        "version": 1,
        "name": or_open(draft.name.as_ref(), name, "lab"),
        "git": platform.is_some().then(|| json!({ "url": open(remote, "https://example.com/lab.git") })),
        "sshKeys": draft.ssh_keys,
        "networks": entries.collect::<Map<_, _>>(),
        "boot": { "network": networks[boot].name, "address": open(workstation, "192.0.2.2") },
        "machines": machines.collect::<Map<_, _>>(),
        "platform": platform,
        "harvester": draft.harvester,
        "backup": draft.backup,
    }))
}

/// `stem`, or else the first of `stem-2`, `stem-3` and so on that is free.
pub(crate) fn free_name(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let (mut name, mut number) = (stem.to_owned(), 1);
    while is_taken(&name) {
        number += 1;
        name = format!("{stem}-{number}");
    }
    name
}

pub(crate) fn is_taken(networks: &[Network], name: &str) -> bool {
    networks.iter().any(|network| network.name.as_deref() == Some(name))
}

/// The one that is untagged on the boot ports. The platform's comes first: `up` would make its
/// nodes tag any other.
fn boot_network(networks: &[Network]) -> Option<usize> {
    let is_on_boot_ports = |network: &Network| {
        network.vlan.is_none() && network.uplink.as_deref().is_none_or(|it| it == MANAGEMENT_UPLINK)
    };
    let untagged = networks.iter().enumerate().filter(|(_, network)| is_on_boot_ports(network));
    let rank = |it: &Network| (!it.has_platform, it.uplink.is_none(), it.has_harvester);
    untagged.min_by_key(|(_, network)| rank(network)).map(|(index, _)| index)
}

/// Only now is each machine's name final.
fn settle_machines(draft: &mut Draft) {
    let machines = std::mem::take(&mut draft.machines);
    for machine in &machines {
        let name = &machine.name;
        if let Some(login) = &machine.bmc_login {
            draft.credentials.push((Credential::BmcLogin(name.clone()), login.clone()));
        } else if machine.power.is_some() {
            let message = "its BMC's login is not given; store it with `seedbed secrets set`";
            draft.caution(format!("bmcLogin.{name}"), message);
        }
        match (machine.install(), &machine.role) {
            (Some(install), _) => _ = draft.lock.installs.insert(name.to_string(), install),
            (None, Some(_)) => draft.caution(
                format!("machine {name}"),
                "lab.lock cannot record its install without a MAC, so have it running: `up` then records it",
            ),
            (None, None) => draft.caution(
                format!("machine {name}"),
                "it is in no cluster, so `up` leaves it alone; once you add it to one, `up` offers to erase it",
            ),
        }
        let own = machine.role.as_ref().map(|role| role.address);
        if let Some(listed) = machine.listed_address.filter(|it| own.flatten() != Some(*it)) {
            let reason = match own {
                Some(_) => "its cluster gives it another",
                None => "in a lab, only the node of a cluster has an address",
            };
            draft.leave_out(format!("address {listed} of {name}"), reason);
        }
    }
    draft.machines = machines;
}
