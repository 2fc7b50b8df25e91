//! This workstation: its address, routes, ports and privileges. None of it sends a packet.

use anyhow::anyhow;
use seedbed_drivers::queries::source_for;
use seedbed_engine::Failure;
use seedbed_netboot::{HostAddress, StartError, host_addresses, try_ports};
use seedbed_plan::routed_networks;

use super::{Examination, Found, Needs};
use crate::Site;

pub(super) const GRANT: &str = "grant the rights with \
    `sudo setcap cap_net_bind_service,cap_net_raw+ep \"$(command -v seedbed)\"`, or run as root";

pub(super) fn examinations(site: &Site) -> Vec<Examination<'_>> {
    let boot = &site.lab.boot;
    let add = format!(
        "set `boot.address` to this host's address on network `{}`, or run `sudo ip address add {}/{} dev INTERFACE`",
        boot.network.name,
        boot.address,
        boot.network.subnet.prefix_len()
    );
    vec![
        Examination::new("host/address", Needs::Nothing, add, async { address(site) }),
        Examination::new("host/routes", Needs::Link, "see `seedbed plan`", async { routes(site) }),
        Examination::new("host/ports", Needs::Link, GRANT, async { ports(site) }),
    ]
}

/// The boot address as this host holds it.
pub(super) fn held(site: &Site) -> Result<HostAddress, Failure> {
    let address = *site.lab.boot.address;
    let held = host_addresses()?.into_iter().find(|held| held.address.addr() == address);
    Ok(held.ok_or_else(|| anyhow!("no interface of this host holds {address}"))?)
}

fn address(site: &Site) -> Result<Found, Failure> {
    let (HostAddress { interface, address }, network) = (held(site)?, &site.lab.boot.network);
    if address.trunc() != *network.subnet {
        return Err(Failure::new(
            format!("{interface} holds {address}, but `{}` is {}", network.name, network.subnet),
            format!("give that address the prefix length {}", network.subnet.prefix_len()),
        ));
    }
    Ok(Found::Well(format!("{address} on {interface}")))
}

fn routes(site: &Site) -> Result<Found, Failure> {
    let (lab, boot) = (&site.lab, &site.lab.boot);
    let astray = routed_networks(lab).filter_map(|network| {
        let source = source_for(*network.gateway).ok();
        (source != Some((*boot.address).into())).then_some((network, source.is_some()))
    });
    let (networks, has_another_way): (Vec<_>, Vec<_>) = astray.unzip();
    if networks.is_empty() {
        return Ok(Found::Well(format!("every network is reached from {}", boot.address)));
    }
    let subnets: Vec<_> = networks.iter().map(|network| network.subnet.to_string()).collect();
    let detail = format!("no route from {} to {}", boot.address, subnets.join(", "));
    let add = |subnet| format!("sudo ip route add {subnet} via {}", boot.network.gateway);
    let cure = format!("run `{}`", subnets.iter().map(add).collect::<Vec<_>>().join(" && "));
    // The user's own router may well lead there from another interface; ours keeps others out.
    if lab.router.is_none() && has_another_way.iter().all(|found| *found) {
        return Ok(Found::Doubtful { detail, cure });
    }
    Err(Failure::new(detail, cure))
}

fn ports(site: &Site) -> Result<Found, Failure> {
    let port = *site.lab.boot.port;
    match try_ports(*site.lab.boot.address, port) {
        Ok(()) => Ok(Found::Well(format!("UDP 67, 69 and 4011 and TCP {port} can be bound"))),
        Err(StartError::PortForbidden { protocol, port, .. }) => {
            Err(anyhow!("this user may not bind {protocol} port {port}").into())
        }
        Err(StartError::PortInUse { service, protocol, port }) => Err(Failure::new(
            format!("{protocol} port {port} ({service}) is in use"),
            format!(
                "stop the program that `sudo ss -lnp --{} 'sport = :{port}'` names",
                protocol.to_lowercase()
            ),
        )),
        Err(other) => Err(Failure::new(anyhow!(other), "mend `host/address` first")),
    }
}
