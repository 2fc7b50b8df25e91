//! The ways in which a machine can be switched from afar.

mod amt;
mod digest;
mod ipmi;
mod ipmitool;
mod redfish;
mod rmcp;
mod wake;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::sync::Arc;

use anyhow::{Context, Result};
use nix::mount::{MsFlags, mount};
use seedbed_model::Power;
use tokio::net::{TcpListener, UdpSocket};

pub(crate) use self::ipmitool::is_played as ipmitool_is_played;
pub(crate) use self::wake::Woken;
use super::Machine;
use crate::net::http;
use crate::pki::{self, Identity};
use crate::world::World;

/// Addresses for BMCs that the lab file knows by name: a range for benchmarks (RFC 2544).
const NAMED_BMCS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const USER: &str = "admin";

#[derive(Clone, Default)]
pub(crate) enum Control {
    #[default]
    Button,
    WakeOnLan,
    Bmc(Bmc),
}

#[derive(Clone)]
pub(crate) struct Bmc {
    pub host: String,
    port: u16,
    pub protocol: Protocol,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Protocol {
    Redfish { tls: bool, path: String },
    Ipmi,
    Amt,
}

impl Control {
    pub(crate) fn new(power: &Power) -> Self {
        let (host, port, protocol) = match power {
            Power::Manual => return Self::Button,
            Power::WakeOnLan => return Self::WakeOnLan,
            Power::Ipmi(at) => (at.host.as_str(), at.port.unwrap_or(623), Protocol::Ipmi),
            Power::Amt(at) => (at.host.as_str(), at.port.unwrap_or(amt::TLS_PORT), Protocol::Amt),
            Power::Redfish(at) => {
                let url = at.url();
                let (tls, path) = (url.scheme() == "https", url.path().to_owned());
                let port = url.port_or_known_default().unwrap_or(443);
                (url.host_str().unwrap_or_default(), port, Protocol::Redfish { tls, path })
            }
        };
        Self::Bmc(Bmc { host: host.to_owned(), port, protocol })
    }

    pub(crate) fn bmc(&self) -> Option<&Bmc> {
        if let Self::Bmc(bmc) = self { Some(bmc) } else { None }
    }
}

/// Starts whatever each machine has, and returns the logins under their names as secrets.
pub(crate) async fn start(
    world: &World,
    machines: &[Arc<Machine>],
    woken: &Woken,
) -> Result<BTreeMap<String, String>> {
    let (mut logins, mut named, mut by_ipmi) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (machine, spare) in machines.iter().zip(NAMED_BMCS.to_bits()..) {
        let name = &machine.hardware.name;
        match &machine.hardware.power {
            Control::Button => {}
            Control::WakeOnLan => wake::listen(machine.clone(), woken.clone())?,
            Control::Bmc(bmc) => {
                let address = bmc.host.parse().unwrap_or_else(|_| {
                    *named.entry(&bmc.host).or_insert(Ipv4Addr::from_bits(spare))
                });
                // Short enough for IPMI.
                let password = pki::token().split_off(16);
                let at = SocketAddrV4::new(address, bmc.port);
                let started = serve(world, machine, bmc, at, &password).await;
                by_ipmi.extend(started.with_context(|| format!("cannot play the BMC of {name}"))?);
                logins.insert(format!("bmcLogin.{name}"), format!("{USER}:{password}"));
            }
        }
    }
    ipmitool::provide(world, by_ipmi).context("cannot play ipmitool")?;
    if !named.is_empty() {
        let mut hosts = "127.0.0.1 localhost\n".to_owned();
        named.iter().try_for_each(|(host, address)| writeln!(hosts, "{address} {host}"))?;
        let (file, none) = (world.scratch.join("hosts"), None::<&str>);
        std::fs::write(&file, hosts)?;
        mount(Some(&file), "/etc/hosts", none, MsFlags::MS_BIND, none)
            .context("cannot mount a private /etc/hosts")?;
    }
    Ok(logins)
}

/// Gives back a BMC that speaks IPMI, which a played `ipmitool` must be able to find.
async fn serve(
    world: &World,
    machine: &Arc<Machine>,
    bmc: &Bmc,
    at: SocketAddrV4,
    password: &str,
) -> Result<Option<Arc<ipmi::Chassis>>> {
    let (routes, tls) = match &bmc.protocol {
        Protocol::Ipmi => {
            let socket = bind(world, at, std::net::UdpSocket::bind).await?;
            socket.set_nonblocking(true)?;
            let chassis = Arc::new(ipmi::Chassis::new(machine.clone(), password));
            tokio::spawn(rmcp::serve(UdpSocket::from_std(socket)?, chassis.clone()));
            return Ok(Some(chassis));
        }
        Protocol::Amt => (amt::routes(machine.clone(), password), at.port() != amt::PLAIN_PORT),
        Protocol::Redfish { tls, path } => {
            (redfish::routes(machine.clone(), path, &format!("{USER}:{password}")), *tls)
        }
    };
    let listener = bind(world, at, std::net::TcpListener::bind).await?;
    listener.set_nonblocking(true)?;
    let listener = TcpListener::from_std(listener)?;
    if tls {
        http::serve(listener, Identity::self_signed("bmc")?.server(None)?, routes);
    } else {
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    Ok(None)
}

async fn bind<Socket: Send>(
    world: &World,
    at: SocketAddrV4,
    open: fn(SocketAddrV4) -> std::io::Result<Socket>,
) -> Result<Socket> {
    // A virtual BMC is a program on the workstation, which is where this thread is.
    if *at.ip() == world.site.workstation || at.ip().is_loopback() {
        return Ok(open(at)?);
    }
    world.router.hold(*at.ip()).await?;
    world.router.host.inside(|| Ok(open(at)?))
}
