//! The servers on the home network that the lab file itself tells the lab to use.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use seedbed_model::{GitUrl, ImageSource, Lab, Power, WebAddress};

/// One use of servers. It gets one rule and one group of addresses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Service {
    pub(super) rule: u16,
    pub(super) group: &'static str,
    pub(super) protocol: &'static str,
    pub(super) about: &'static str,
}

const DNS: Service = service(200, "HOME-DNS", "tcp_udp", "Name servers at home");
const NTP: Service = service(210, "HOME-NTP", "udp", "Time servers at home");
const NFS: Service = service(220, "HOME-NFS", "tcp", "The backup server at home");
const GIT: Service = service(230, "HOME-GIT", "tcp", "The git remote at home");
const IMAGES: Service = service(240, "HOME-IMAGES", "tcp", "Image servers at home");
const BMC: Service = service(250, "HOME-BMC", "tcp_udp", "BMCs at home");

const fn service(
    rule: u16,
    group: &'static str,
    protocol: &'static str,
    about: &'static str,
) -> Service {
    Service { rule, group, protocol, about }
}

#[derive(Default)]
pub(super) struct Servers {
    pub(super) addresses: BTreeSet<Ipv4Addr>,
    pub(super) ports: BTreeSet<u16>,
}

/// Only a server that is given by address can be known here.
pub(super) fn servers(
    lab: &Lab,
    at_home: impl Fn(&Ipv4Addr) -> bool,
) -> BTreeMap<Service, Servers> {
    let mut all = BTreeMap::<_, Servers>::new();
    let mut add = |service, (address, port): (Option<Ipv4Addr>, u16)| {
        if let Some(address) = address.filter(&at_home) {
            let servers = all.entry(service).or_default();
            servers.addresses.insert(address);
            servers.ports.insert(port);
        }
    };
    for network in &lab.networks {
        network.dns.iter().for_each(|server| add(DNS, (Some(**server), 53)));
        network.ntp.iter().for_each(|server| add(NTP, (server.address(), 123)));
    }
    if let Some(dns) = lab.platform.as_ref().and_then(|platform| platform.external_dns.as_ref()) {
        add(DNS, (dns.rfc2136.host.address(), dns.rfc2136.port.unwrap_or(53)));
    }
    if let Some(backup) = &lab.backup {
        add(NFS, (backup.nfs.server.address(), 2049));
    }
    if let Some(git) = &lab.git {
        add(GIT, git_server(&git.url));
    }
    for image in lab.harvester.iter().flat_map(|harvester| &harvester.images) {
        if let ImageSource::Url(address) = &image.source {
            add(IMAGES, web_server(address));
        }
    }
    for machine in &lab.machines {
        match &*machine.power {
            Power::Redfish(address) => add(BMC, web_server(address)),
            Power::Ipmi(bmc) => add(BMC, (bmc.host.address(), bmc.port.unwrap_or(623))),
            Power::Amt(bmc) => add(BMC, (bmc.host.address(), bmc.port.unwrap_or(16993))),
            Power::Manual | Power::WakeOnLan => {}
        }
    }
    all
}

fn web_server(address: &WebAddress) -> (Option<Ipv4Addr>, u16) {
    let url = address.url();
    (url.host_str().and_then(|host| host.parse().ok()), url.port_or_known_default().unwrap_or(443))
}

fn git_server(remote: &GitUrl) -> (Option<Ipv4Addr>, u16) {
    if let Ok(address) = remote.as_str().parse() {
        return web_server(&address);
    }
    // `ssh://user@host:port/path`, or `user@host:path`, which cannot name a port.
    let (server, port) = match remote.as_str().split_once("://") {
        Some((_, rest)) => {
            let authority = rest.split('/').next().unwrap_or(rest);
            authority.split_once(':').unwrap_or((authority, ""))
        }
        None => (remote.as_str().split(':').next().unwrap_or_default(), ""),
    };
    (server.rsplit('@').next().and_then(|host| host.parse().ok()), port.parse().unwrap_or(22))
}
