//! The platform's network, from the nodes' NICs and from what patches say of name and time servers.
//!
//! Seedbed writes a `ResolverConfig` and a `TimeSyncConfig` from the lab's network. Talos refuses the
//! older keys beside those, so they move out of the patches.

use seedbed_model::Host;
use serde_json::{Value, json};

use super::node::TalosNode;
use super::patches::{Patches, document};
use crate::draft::{Draft, Network};
use crate::tree::{list, text};
use crate::yaml::compact;

#[derive(Clone, Default, PartialEq)]
struct Servers {
    dns: Vec<String>,
    ntp: Vec<String>,
}

/// It is that of the first control-plane node. Nodes on any other are taken out of `nodes`.
pub(super) fn of(nodes: &mut Vec<TalosNode>, global: &mut Patches, draft: &mut Draft) -> Network {
    let mut network = Network { has_platform: true, ..Network::default() };
    let mut leaders = nodes.iter().filter(|node| node.is_control_plane);
    let leader = leaders.clone().find(|node| node.link.address.is_some()).or(leaders.next());
    let Some(leader) = leader.map(|node| node.name.clone()) else { return network };

    let for_all = lift(global);
    let mut servers = Vec::new();
    for node in nodes.iter_mut() {
        let own = lift(&mut node.patches);
        let last = |lists: &[&Vec<String>]| {
            lists.iter().rfind(|list| !list.is_empty()).map_or(Vec::new(), |list| (*list).clone())
        };
        let dns = last(&[&node.nameservers, &own.dns, &for_all.dns]);
        servers.push(Servers { dns, ntp: last(&[&own.ntp, &for_all.ntp]) });
    }
    let index = nodes.iter().position(|node| node.name == leader).unwrap_or_default();
    let (link, chosen) = (&nodes[index].link, servers[index].clone());
    (network.vlan, network.mtu, network.gateway) = (link.vlan, link.mtu, link.gateway);
    network.subnet = link.address.map(|address| address.trunc());
    for server in &chosen.dns {
        match server.parse() {
            Ok(address) => network.dns.push(address),
            Err(_) => draft.leave_out(format!("name server {server}"), "a lab takes only IPv4"),
        }
    }
    for server in &chosen.ntp {
        match server.parse::<Host>() {
            Ok(_) => network.ntp.push(server.clone()),
            Err(_) => {
                draft.leave_out(format!("time server {server}"), "a lab takes a name or IPv4");
            }
        }
    }

    for (node, servers) in nodes.iter_mut().zip(servers) {
        let differences = [
            ("gateway", node.link.gateway.is_some() && node.link.gateway != network.gateway),
            ("MTU", node.link.mtu.unwrap_or(1500) != network.mtu.unwrap_or(1500)),
            ("name servers", servers.dns != chosen.dns),
            ("time servers", servers.ntp != chosen.ntp),
        ];
        for (what, _) in differences.into_iter().filter(|(_, differs)| *differs) {
            let reason =
                format!("the nodes of a platform share those of its network, here {leader}'s");
            node.patches.hold(format!("the {what} of {}", node.name), reason);
        }
    }
    nodes.retain(|node| {
        let is_in_subnet = match (network.subnet, node.link.address, node.address) {
            (Some(subnet), Some(own), _) => own.trunc() == subnet,
            (Some(subnet), None, Some(address)) => subnet.contains(&address),
            _ => true,
        };
        let is_on_it = is_in_subnet && node.link.vlan == network.vlan;
        if !is_on_it {
            let reason =
                format!("a platform has one network, here {leader}'s; `up` leaves this node alone");
            draft.leave_out(format!("node {}", node.name), reason);
        }
        is_on_it
    });
    network
}

/// Takes the servers out of some patches. The last that names any counts.
fn lift(patches: &mut Patches) -> Servers {
    let mut servers = Servers::default();
    patches.rework(|mut patch| {
        let kind = text(&patch, "/kind").to_owned();
        let (dns, ntp, mut rest) = match kind.as_str() {
            "ResolverConfig" => (take(&mut patch, &["nameservers"]), Value::Null, Vec::new()),
            "TimeSyncConfig" => (Value::Null, take(&mut patch, &["ntp", "servers"]), Vec::new()),
            "" => (
                take(&mut patch, &["machine", "network", "nameservers"]),
                take(&mut patch, &["machine", "time", "servers"]),
                newer_documents(&mut patch),
            ),
            _ => return vec![patch],
        };
        for (found, kept) in [(dns, &mut servers.dns), (ntp, &mut servers.ntp)] {
            let names =
                list(&found, "").iter().filter_map(|it| it.get("address").unwrap_or(it).as_str());
            if found.is_array() {
                *kept = names.map(str::to_owned).collect();
            }
        }
        rest.insert(0, patch);
        let says_something = |key: &String| key != "apiVersion" && key != "kind";
        rest.retain(|it| it.as_object().is_some_and(|fields| fields.keys().any(says_something)));
        rest
    });
    servers
}

/// The other keys that clash with those two documents, in their words.
fn newer_documents(patch: &mut Value) -> Vec<Value> {
    let search = compact(json!({
        "domains": take(patch, &["machine", "network", "searchDomains"]),
        "disableDefault": take(patch, &["machine", "network", "disableSearchDomain"]),
    }));
    let time = compact(json!({
        "enabled": (take(patch, &["machine", "time", "disabled"]) == true).then_some(false),
        "bootTimeout": take(patch, &["machine", "time", "bootTimeout"]),
    }));
    let resolver = compact(json!({ "searchDomains": search }));
    vec![document("ResolverConfig", &resolver), document("TimeSyncConfig", &time)]
}

/// Removes a value, and each mapping that this leaves empty.
fn take(value: &mut Value, path: &[&str]) -> Value {
    let (Some(fields), [key, deeper @ ..]) = (value.as_object_mut(), path) else {
        return Value::Null;
    };
    if deeper.is_empty() {
        return fields.shift_remove(*key).unwrap_or_default();
    }
    let taken = fields.get_mut(*key).map_or(Value::Null, |inner| take(inner, deeper));
    if !taken.is_null() && fields.get(*key) == Some(&json!({})) {
        fields.shift_remove(*key);
    }
    taken
}
