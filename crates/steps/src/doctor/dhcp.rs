//! Who else would answer the machines when they boot.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use seedbed_drivers::queries::dhcp::{Offer, offers};
use seedbed_engine::Failure;
use seedbed_model::{DhcpMode, Item, Machine, Service};

use super::{Examination, Found, Needs, host};
use crate::Site;

pub(super) fn examination<'a>(
    site: &'a Site,
    machines: &[&'a Item<Machine>],
) -> Option<Examination<'a>> {
    let machines = machines.to_vec();
    (!machines.is_empty())
        .then(|| Examination::new("dhcp", Needs::Link, host::GRANT, survey(site, machines)))
}

async fn survey(site: &Site, machines: Vec<&Item<Machine>>) -> Result<Found, Failure> {
    let boot = &site.lab.boot;
    let held =
        host::held(site).map_err(|cause| Failure::new(cause, "mend `host/address` first"))?;
    let beside_theirs = *boot.dhcp == DhcpMode::Proxy && site.lab.router.is_none();
    let unserved = |offers: &[Offer]| -> Vec<&str> {
        let leased = |mac| offers.iter().any(|offer| offer.mac == mac && offer.address.is_some());
        let left = machines.iter().filter(|machine| !leased(machine.boot_nic.mac.octets()));
        left.map(|machine| machine.name.as_str()).collect()
    };
    let macs: Vec<_> = machines.iter().map(|machine| machine.boot_nic.mac.octets()).collect();
    let is_expected = |offers: &[Offer]| beside_theirs && unserved(offers).is_empty();
    let mut heard = offers(&held.interface, &macs, is_expected).await?;
    let ours = own_servers(site);
    heard.retain(|offer| !ours.contains(&offer.server));

    let servers = |wanted: fn(&Offer) -> bool| -> BTreeSet<_> {
        heard.iter().filter(|offer| wanted(offer)).map(|offer| offer.server).collect()
    };
    let (leasing, booting) =
        (servers(|offer| offer.address.is_some()), servers(|offer| offer.boots));
    let network = &boot.network.name;
    if !booting.is_empty() {
        return Err(Failure::new(
            format!("another boot server answers on `{network}`, at {}", list(&booting)),
            "switch its network boot off, or have it ignore the lab's machines",
        ));
    }
    if *boot.dhcp == DhcpMode::Server && !leasing.is_empty() {
        let or_proxy = if site.lab.router.is_none() { ", or set `boot.dhcp: proxy`" } else { "" };
        return Err(Failure::new(
            format!("another DHCP server answers on `{network}`, at {}", list(&leasing)),
            format!("switch it off on this network{or_proxy}"),
        ));
    }
    if !beside_theirs {
        return Ok(Found::Well(format!("no rival answers on `{network}`")));
    }
    let unserved = unserved(&heard);
    if !unserved.is_empty() {
        return Err(Failure::new(
            format!("no DHCP server offers an address to {}", unserved.join(", ")),
            format!("have your router lease addresses on `{network}`, or set `boot.dhcp: server`"),
        ));
    }
    let mut offered = heard.iter().filter_map(|offer| Some((offer.server, offer.address?)));
    if let Some((server, address)) = offered.find(|(_, to)| !boot.network.subnet.contains(to)) {
        return Err(Failure::new(
            format!("{server} offers {address}, which is outside {}", boot.network.subnet),
            format!(
                "switch that server off, or put this workstation's port on `{network}`, untagged"
            ),
        ));
    }
    let detail = format!("leases come from {}", list(&leasing));
    Ok(if leasing.len() > 1 {
        Found::Doubtful { detail, cure: "keep one DHCP server, unless these are a pair".to_owned() }
    } else {
        Found::Well(detail)
    })
}

/// This host, and what the lab itself runs once it is that far: its router and its Tinkerbell.
fn own_servers(site: &Site) -> Vec<Ipv4Addr> {
    let (lab, lock) = (&site.lab, site.lock());
    let mut ours = vec![*lab.boot.address];
    ours.extend(lab.router.iter().map(|_| *lab.boot.network.gateway));
    let with_tinkerbell = (lab.platform.iter())
        .filter(|platform| platform.runs(Service::Tinkerbell) || lab.boot.seed.is_some());
    for node in with_tinkerbell.flat_map(|platform| &platform.nodes) {
        ours.push(*node.address);
        ours.extend(node.host.machine().and_then(|machine| lock.boot_address(lab, machine)));
    }
    ours.extend(lab.boot.seed.iter().map(|seed| *seed.address));
    ours
}

fn list(servers: &BTreeSet<Ipv4Addr>) -> String {
    servers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
}
