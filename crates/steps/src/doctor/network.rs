//! What the machines will ask of the network: gateways, packet sizes, names and the time.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, anyhow};
use futures::future::{FutureExt, select_ok};
use seedbed_drivers::queries::{dns, ntp, ping};
use seedbed_engine::Failure;
use seedbed_model::{Host, Item, Lab, Network};
use seedbed_plan::routed_networks;
use seedbed_render::wiring::Routing;

use super::{Examination, Found, Needs, host};
use crate::Site;

/// Any public name would do. Every node of a lab pulls images from this one.
const PUBLIC_NAME: &str = "ghcr.io";
/// Certificates are made here and are valid from that moment, so a machine that is behind this
/// host refuses them until it catches up.
const SKEW_THAT_FAILS_MS: i64 = 60_000;
const SKEW_THAT_WARNS_MS: i64 = 5_000;

pub(super) fn examinations(site: &Site) -> Vec<Examination<'_>> {
    let lab = &site.lab;
    let mut all = Vec::new();
    // Each server once, with the first network that names it.
    let (mut name_servers, mut time_servers) = (BTreeMap::new(), BTreeMap::new());
    // A network that only holds the load balancer's addresses has no gateway and no servers.
    let attached = routed_networks(lab).filter(|it| Routing::of(lab, it) != Routing::Announced);
    for network in std::iter::once(&*lab.boot.network).chain(attached) {
        let id = format!("gateway/{}", network.name);
        all.push(Examination::new(id, Needs::Router, wiring(lab, network), gateway(lab, network)));
        for server in &network.dns {
            name_servers.entry(**server).or_insert(network);
        }
        for server in &network.ntp {
            time_servers.entry(server.as_str()).or_insert((&**server, network));
        }
    }
    let storage = lab.harvester.iter().filter_map(|harvester| harvester.storage_network.as_ref());
    for network in storage.map(|storage| &*storage.network).filter(|_| lab.router.is_none()) {
        let (id, run) = (format!("storage/{}", network.name), storage_vlan(lab, network));
        all.push(Examination::new(id, Needs::Router, wiring(lab, network), run));
    }
    for (server, network) in name_servers {
        let cure =
            format!("have it resolve public names, or change `networks.{}.dns`", network.name);
        all.push(Examination::new(format!("dns/{server}"), Needs::Router, cure, async move {
            let address = dns::resolve(server, PUBLIC_NAME).await?;
            Ok(Found::Well(format!("{PUBLIC_NAME} is {address}")))
        }));
    }
    for (name, (server, network)) in time_servers {
        let cure = format!(
            "let UDP 123 reach a time server there, or change `networks.{}.ntp`; no cluster starts without the time",
            network.name
        );
        all.push(Examination::new(
            format!("ntp/{name}"),
            Needs::Router,
            cure,
            time(server, network),
        ));
    }
    all
}

fn wiring(lab: &Lab, network: &Item<Network>) -> String {
    match lab.tag(network) {
        Some(vlan) => format!(
            "check that VLAN {vlan} is trunked, tagged, on the router's switch port, and that the router holds {} there and answers ping",
            network.gateway
        ),
        None => format!(
            "check that this host's switch port has `{}` untagged, and that the router holds {} and answers ping",
            network.name, network.gateway
        ),
    }
}

async fn gateway(lab: &Lab, network: &Item<Network>) -> Result<Found, Failure> {
    let (gateway, mtu) = (*network.gateway, *network.mtu);
    // Every packet from here first crosses the boot network.
    let wanted = mtu.min(*lab.boot.network.mtu);
    let largest = match ping::largest_packet(gateway, wanted).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            return Err(Failure::new("this user may not send a ping", host::GRANT));
        }
        Err(error) if error.kind() == ErrorKind::NetworkUnreachable => {
            return Err(Failure::new(format!("no route to {gateway}"), "mend `host/routes` first"));
        }
        result => result?.ok_or_else(|| anyhow!("{gateway} does not answer ping"))?,
    };
    if largest < wanted {
        return Err(Failure::new(
            format!("packets of {largest} bytes reach {gateway}, and packets of {wanted} do not"),
            format!(
                "raise the MTU to {wanted} on this host, the switch and the router, or lower `networks.{}.mtu`",
                network.name
            ),
        ));
    }
    let untested =
        if wanted < mtu { format!("; {mtu} cannot be sent from here") } else { String::new() };
    Ok(Found::Well(format!("{gateway} answers packets of {largest} bytes{untested}")))
}

/// Replication is never routed, so silence proves nothing. An answer shows that the VLAN exists.
async fn storage_vlan(lab: &Lab, network: &Item<Network>) -> Result<Found, Failure> {
    let gateway = *network.gateway;
    if let Ok(Some(_)) =
        ping::largest_packet(gateway, (*network.mtu).min(*lab.boot.network.mtu)).await
    {
        return Ok(Found::Well(format!("{gateway} answers on the storage network")));
    }
    Ok(Found::Doubtful {
        detail: format!("{gateway} does not answer, so nothing shows that this network exists"),
        cure: "it needs no gateway, but check that its VLAN is tagged on each Harvester node's switch port"
            .to_owned(),
    })
}

async fn time(server: &Host, network: &Network) -> Result<Found, Failure> {
    // A pool always has members that are down, and machines ask several.
    let members = locate(server, network).await?.into_iter().take(4);
    let (ahead, _) = select_ok(members.map(|member| ntp::skew(member).boxed_local())).await?;
    let side = if ahead < 0 { "behind" } else { "ahead" };
    let detail =
        format!("this host's clock is {}.{:03} s {side}", ahead.abs() / 1000, ahead.abs() % 1000);
    let cure = "set whichever clock is wrong; here, `sudo timedatectl set-ntp true`".to_owned();
    match ahead.abs() {
        SKEW_THAT_FAILS_MS.. => Err(Failure::new(detail, cure)),
        SKEW_THAT_WARNS_MS.. => Ok(Found::Doubtful { detail, cure }),
        _ => Ok(Found::Well(detail)),
    }
}

/// As the network's machines would look it up.
async fn locate(server: &Host, network: &Network) -> Result<Vec<Ipv4Addr>> {
    if let Some(address) = server.address() {
        return Ok(vec![address]);
    }
    let lookups =
        network.dns.iter().map(|dns| dns::resolve_all(**dns, server.as_str()).boxed_local());
    Ok(select_ok(lookups).await.with_context(|| format!("cannot look up {server}"))?.0)
}
