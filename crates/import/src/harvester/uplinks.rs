//! Cluster networks, and the NICs that carry them.

use seedbed_model::{MANAGEMENT_UPLINK, Name, System};
use serde_json::{Map, Value, json};

use super::cluster::{CLUSTER_NETWORKS, Cluster, VLAN_CONFIGS, name};
use super::{Guess, nodes};
use crate::draft::{Draft, Machine, Nic};
use crate::tree::{list, text};
use crate::yaml::{compact, open};

const BOND_MODES: [&str; 6] =
    ["802.3ad", "balance-rr", "balance-xor", "broadcast", "balance-tlb", "balance-alb"];

/// Those that are not the installer's own, as yet without their networks.
pub(super) fn of(guess: &mut Guess<'_>) -> Map<String, Value> {
    let uplinks = guess.each(CLUSTER_NETWORKS, |guess, network| {
        let mut configs = guess
            .cluster
            .all(VLAN_CONFIGS)
            .filter(|it| it["spec"]["clusterNetwork"] == name(network));
        let config = match (configs.next(), configs.next()) {
            (Some(only), None)
                if name(only) == name(network) && name(only) != MANAGEMENT_UPLINK =>
            {
                only
            }
            _ => {
                return Err(
                    "a lab's cluster network has one VlanConfig, of the same name".to_owned()
                );
            }
        };
        let nics = list(config, "/spec/uplink/nics");
        let names =
            nics.iter().map(|nic| text(nic, "").parse()).collect::<Result<Vec<Name>, _>>()?;
        for machine in nodes_of(&mut guess.draft) {
            for name in &names {
                machine.add_nic(Nic { name: Some(name.clone()), ..Nic::default() });
            }
        }
        let mode = text(config, "/spec/uplink/bondOptions/mode");
        Ok(json!({ "nics": nics, "bond": BOND_MODES.contains(&mode).then_some(mode) }))
    });
    uplinks.into_iter().collect()
}

/// The MTU that all networks of an uplink have, where Harvester tells it.
pub(super) fn mtu(cluster: &Cluster, uplink: &str) -> Option<u16> {
    let mtu = cluster.get(VLAN_CONFIGS, uplink)?.pointer("/spec/uplink/linkAttributes/mtu")?;
    u16::try_from(mtu.as_u64()?).ok().filter(|mtu| *mtu != 0)
}

/// Gives each uplink its networks, and spells out the installer's own if it is more than a boot NIC.
pub(super) fn wire(guess: &mut Guess<'_>, uplinks: &mut Map<String, Value>) {
    let cluster = guess.cluster;
    let bonds: Vec<_> = nodes_of(&mut guess.draft)
        .map(|it| nodes::management_nics(cluster, it.name.as_str()))
        .collect();
    let is_bond = bonds.iter().any(|nics| nics.len() > 1);
    let common =
        bonds.first().filter(|first| !first.is_empty() && bonds.iter().all(|it| it == *first));
    match common {
        Some(nics) => {
            let bond = is_bond.then(|| {
                open(
                    "the mode of the management bond, such as active-backup or 802.3ad",
                    Value::Null,
                )
            });
            uplinks.shift_insert(
                0,
                MANAGEMENT_UPLINK.to_owned(),
                json!({ "nics": nics, "bond": bond }),
            );
        }
        None if is_bond => {
            guess.draft.leave_out("the management bond", "its NICs' names differ between nodes");
        }
        None => {}
    }
    for (name, uplink) in uplinks {
        uplink["networks"] = carried_by(&guess.draft, name);
        *uplink = compact(uplink.take());
    }
}

pub(super) fn carried_by(draft: &Draft, uplink: &str) -> Value {
    let networks = draft.networks.iter().filter(|it| it.uplink.as_deref() == Some(uplink));
    networks.filter_map(|network| network.name.clone()).collect()
}

fn nodes_of(draft: &mut Draft) -> impl Iterator<Item = &mut Machine> {
    let is_node =
        |it: &&mut Machine| it.role.as_ref().is_some_and(|it| it.system == System::Harvester);
    draft.machines.iter_mut().filter(is_node)
}
