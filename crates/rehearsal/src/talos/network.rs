//! A node's addresses, from its kernel arguments or from the network documents of its config.

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::config::Config;
use crate::json::Lenient;
use crate::machine::dhcp::{self, Client};
use crate::machine::{Addressing, CommandLine, Disk, Machine, Port};
use crate::router::PUBLIC_DNS;
use crate::site::Hardware;

pub(super) async fn from_arguments(machine: &Machine, arguments: &CommandLine) -> Result<()> {
    let (mut addressing, mut leased) = (Addressing::default(), Vec::new());
    for ip in arguments.ip()? {
        // `vlan=eth0.30:eth0` makes the link that `ip=` then names.
        let vlan = arguments.get("vlan").and_then(|it| it.strip_prefix(ip.link)?.strip_prefix(':'));
        let tag = vlan.and_then(|_| ip.link.split_once('.')?.1.parse().ok());
        let nic = match vlan.unwrap_or(ip.link) {
            "" => machine.hardware.boot_nic(),
            name => machine
                .hardware
                .nic_named(name)
                .with_context(|| format!("ip= names {name}, and there is no such link"))?,
        };
        match ip.address {
            Some(address) => {
                let addresses = vec![(Port { nic, vlan: tag }, address)];
                addressing.extend(Addressing { addresses, gateway: ip.gateway, dns: ip.dns });
            }
            None => leased.push(Port::untagged(nic)),
        }
    }
    if addressing.addresses.is_empty() && leased.is_empty() {
        leased.push(Port::untagged(machine.hardware.boot_nic()));
    }
    connect(machine, addressing, leased).await
}

pub(super) async fn from_config(machine: &Machine, config: &Config) -> Result<()> {
    let given = match machine.disk() {
        Disk::Talos(install) => install.given.clone(),
        _ => Addressing::default(),
    };
    let (addressing, leased) = read(&machine.hardware, config, given)?;
    connect(machine, addressing, leased).await
}

/// The addresses that follow the cluster's leader, with their ports.
pub(super) fn vips(hardware: &Hardware, config: &Config) -> Result<Vec<(Port, Ipv4Addr)>> {
    let vip = |document: &Value| {
        Ok((port(hardware, config, document.text("/link"))?, document.text("/name").parse()?))
    };
    config.of_kind("Layer2VIPConfig").map(vip).collect()
}

async fn connect(machine: &Machine, mut addressing: Addressing, leased: Vec<Port>) -> Result<()> {
    for port in leased {
        addressing.extend(dhcp::lease(machine, port, Client::System).await?.addressing);
    }
    if addressing.dns.is_empty() {
        addressing.dns = PUBLIC_DNS.into();
    }
    machine.ports.connect(&addressing).await
}

/// Returns the fixed addresses, and the ports that use DHCP.
fn read(
    hardware: &Hardware,
    config: &Config,
    given: Addressing,
) -> Result<(Addressing, Vec<Port>)> {
    ensure!(
        config.machine.items("/network/interfaces").is_empty(),
        "machine.network.interfaces is not played"
    );
    let mut addressing = Addressing::default();
    let links: Vec<_> = config.of_kind("LinkConfig").chain(config.of_kind("VLANConfig")).collect();
    for link in links.iter().filter(|link| link["up"] != false) {
        for address in link.items("/addresses") {
            if let Ok(address) = address.text("/address").parse() {
                addressing.addresses.push((port(hardware, config, link.text("/name"))?, address));
            }
        }
        let default = link.items("/routes").iter().find(|route| route["destination"].is_null());
        addressing.gateway =
            addressing.gateway.or(default.and_then(|route| route.text("/gateway").parse().ok()));
    }
    let resolvers =
        config.of_kind("ResolverConfig").flat_map(|document| document.items("/nameservers"));
    let resolvers = resolvers
        .map(|server| server.text("/address"))
        .chain(config.machine.texts("/network/nameservers"));
    addressing.dns = resolvers.filter_map(|server| server.parse().ok()).collect();

    let leased = config
        .of_kind("DHCPv4Config")
        .map(|document| port(hardware, config, document.text("/name")));
    let mut leased = leased.collect::<Result<Vec<_>>>()?;
    if links.is_empty() && leased.is_empty() && given.addresses.is_empty() {
        leased.push(Port::untagged(hardware.boot_nic()));
    }
    addressing.extend(given);
    Ok((addressing, leased))
}

fn port(hardware: &Hardware, config: &Config, link: &str) -> Result<Port> {
    match config.of_kind("VLANConfig").find(|vlan| vlan["name"] == link) {
        None => Ok(Port::untagged(nic(hardware, config, link)?)),
        Some(vlan) => Ok(Port {
            nic: nic(hardware, config, vlan.text("/parent"))?,
            vlan: vlan["vlanID"].as_u64().and_then(|id| id.try_into().ok()),
        }),
    }
}

fn nic(hardware: &Hardware, config: &Config, link: &str) -> Result<usize> {
    let Some(alias) = config.of_kind("LinkAliasConfig").find(|alias| alias["name"] == link) else {
        return hardware
            .nic_named(link)
            .with_context(|| format!("the config names the link {link}, and there is none"));
    };
    let selector = alias.text("/selector/match");
    let compact: String = selector.split_whitespace().collect();
    let found = match compact.split_once("==") {
        // CEL compares text, so upper case matches nothing.
        Some(("mac(link.permanent_addr)" | "mac(link.hardware_addr)", mac)) => {
            hardware.nics.iter().position(|nic| nic.mac_text() == mac.trim_matches(['"', '\'']))
        }
        None if compact == "true" => (hardware.nics.len() == 1).then_some(0),
        _ => bail!("the link selector `{selector}` is not played"),
    };
    found.with_context(|| format!("the link selector `{selector}` matches no single link"))
}
