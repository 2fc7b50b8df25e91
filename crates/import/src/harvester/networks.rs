//! The networks that VMs attach to, and which of them the nodes are on.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_model::{Host, MANAGEMENT_UPLINK, Vlan};
use serde_json::{Map, Value};

use super::cluster::{ATTACHMENTS, annotation, name};
use super::{Guess, cloud_init};
use crate::draft::Network;
use crate::lab_file::{free_name, is_taken};
use crate::tree::{list, text};
use crate::yaml::open;

pub(super) fn add_attachments(guess: &mut Guess<'_>, uplinks: &Map<String, Value>) {
    let mut of_guests = cloud_init::networks(guess.cluster);
    guess.each(ATTACHMENTS, |guess, attachment| {
        let config: Value =
            serde_json::from_str(text(attachment, "/spec/config")).unwrap_or_default();
        let uplink =
            text(&config, "/bridge").strip_suffix("-br").filter(|_| config["type"] == "bridge");
        let uplink = uplink.ok_or("a lab's network is a bridge on a cluster network")?;
        // Harvester notes what DHCP offered there, or what it was told.
        let route: Value =
            serde_json::from_str(annotation(attachment, "network.harvesterhci.io/route"))
                .unwrap_or_default();
        let mut network = of_guests.remove(name(attachment)).unwrap_or_default();
        network.complete(Network {
            name: Some(name(attachment).to_owned()),
            subnet: text(&route, "/cidr").parse::<Ipv4Net>().ok().map(|it| it.trunc()),
            gateway: text(&route, "/gateway").parse().ok(),
            mtu: config["mtu"].as_u64().and_then(|mtu| mtu.try_into().ok()).filter(|it| *it != 0),
            ..Network::default()
        });
        add(guess, network, &config["vlan"], uplink, uplinks)
    });
}

/// Adds a network that an uplink carries, or completes one that another source has told of.
pub(super) fn add(
    guess: &mut Guess<'_>,
    mut new: Network,
    vlan: &Value,
    uplink: &str,
    uplinks: &Map<String, Value>,
) -> Result<(), String> {
    if uplink != MANAGEMENT_UPLINK && !uplinks.contains_key(uplink) {
        return Err(format!("its cluster network {uplink} is left out"));
    }
    new.uplink = Some(uplink.to_owned());
    new.vlan = match vlan.as_u64() {
        None | Some(0) => None,
        Some(1) => return Err("a lab has no tagged VLAN 1".to_owned()),
        Some(id) => Some(id.to_string().parse::<Vlan>()?.id()),
    };
    let machines = &guess.draft.machines;
    let has_nodes = |network: &Network| {
        machines.iter().filter_map(|it| it.role.as_ref()?.address).any(|it| network.holds(it))
    };
    let shares_subnet = |known: &Network| new.subnet.is_some() && known.subnet == new.subnet;
    let shares_wire = |known: &Network| match (known.vlan, new.vlan) {
        (None, None) if known.uplink.is_some() => known.uplink == new.uplink,
        (None, None) => uplink == MANAGEMENT_UPLINK && has_nodes(known),
        (one, other) => one == other,
    };
    let networks = &mut guess.draft.networks;
    let Some(index) = networks.iter().position(|it| shares_subnet(it) || shares_wire(it)) else {
        networks.push(new);
        return Ok(());
    };
    let known = &mut networks[index];
    let agrees =
        known.vlan == new.vlan && (shares_subnet(known) || known.subnet.and(new.subnet).is_none());
    match &known.name {
        Some(other) => {
            Err(format!("a lab cannot have it beside {other}, which has its VLAN or subnet"))
        }
        None if !agrees => {
            Err("another source gives its VLAN another subnet, or its subnet another VLAN".into())
        }
        None => {
            known.complete(new);
            Ok(())
        }
    }
}

/// The value of `harvester.network`. `address` is any node's.
pub(super) fn management(guess: &mut Guess<'_>, address: Option<Ipv4Addr>) -> Value {
    let (cluster, networks) = (guess.cluster, &guess.draft.networks);
    let is_beside = |it: &Network| it.uplink.as_deref() == Some(MANAGEMENT_UPLINK);
    let by_address = networks.iter().position(|it| {
        address.is_some_and(|address| it.holds(address)) && (is_beside(it) || it.uplink.is_none())
    });
    let unsure: Vec<_> = (0..networks.len())
        .filter(|it| is_beside(&networks[*it]) && networks[*it].subnet.is_none())
        .collect();
    let named = |index: usize| networks[index].name.clone().unwrap_or_default();
    // Seedbed always gives the management network an attachment.
    let is_seedbeds = |index| {
        let attachment = cluster.get(ATTACHMENTS, &named(index));
        attachment.is_some_and(|it| !annotation(it, "argocd.argoproj.io/sync-wave").is_empty())
    };
    let index = match (by_address, &unsure[..]) {
        (Some(index), _) => index,
        (None, [only]) if is_seedbeds(*only) => *only,
        (None, []) => networks.len(),
        (None, [first, ..]) => {
            let choices: Vec<_> = unsure.iter().map(|index| named(*index)).collect();
            let hint = format!(
                "the network that the nodes are on: {}, or one that you add",
                choices.join(", ")
            );
            return open(hint, named(*first));
        }
    };
    let mtu = networks.iter().filter(|it| is_beside(it)).find_map(|it| it.mtu);
    let name = fresh_name(guess, MANAGEMENT_UPLINK);
    let ntp = time_servers(guess);
    if index == guess.draft.networks.len() {
        guess.draft.networks.push(Network::default());
        guess.draft.caution(
            format!("network {name}"),
            "Harvester does not tell whether its nodes tag it. If they do, give it its `vlan`, and \
             make the untagged network `boot.network`",
        );
    }
    let network = &mut guess.draft.networks[index];
    let uplink = Some(MANAGEMENT_UPLINK.to_owned());
    network.complete(Network { name: Some(name), mtu, uplink, ..Network::default() });
    network.has_harvester = true;
    if !network.has_platform {
        network.ntp = ntp;
    }
    network.name.clone().into()
}

/// One that is neither in the lab nor an attachment's, which `up` would then overwrite.
pub(super) fn fresh_name(guess: &Guess<'_>, stem: &str) -> String {
    free_name(stem, |name| {
        is_taken(&guess.draft.networks, name) || guess.cluster.get(ATTACHMENTS, name).is_some()
    })
}

pub(super) fn time_servers(guess: &Guess<'_>) -> Vec<String> {
    let (_, setting) = guess.setting("ntp-servers").unwrap_or((&Value::Null, Value::Null));
    let servers = list(&setting, "/ntpServers").iter().map(|it| text(it, "").parse::<Host>());
    let servers = servers.map(|host| host.map(|host| host.to_string()));
    servers.collect::<Result<_, _>>().unwrap_or_default()
}
