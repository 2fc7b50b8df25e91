//! Sets the boot server up for a lab.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, bail};
use seedbed_engine::{Advise, Failure};
use seedbed_model::{DhcpMode, Loader as LoaderChoice};
use seedbed_netboot::{Config, Drivers, Machine, Mode, Server, Subnet, host_addresses};

use crate::Site;
use crate::downloads::{fetch_loaders, loaders};

impl Site {
    /// Succeeds if this host holds exactly `boot.address`. It sends no packet.
    ///
    /// This is what keeps a copied example from answering DHCP on somebody's real network.
    pub fn holds_boot_address(&self) -> Result<()> {
        let boot = &self.lab.boot;
        let held = host_addresses()?;
        if held.iter().any(|held| held.address.addr() == *boot.address) {
            return Ok(());
        }
        let others = held.iter().filter(|held| !held.address.addr().is_loopback());
        let others: Vec<_> =
            others.map(|held| format!("{} on {}", held.address, held.interface)).collect();
        bail!(
            "this host does not hold the lab's boot address, {address} (it has {}), so no packet was sent; \
             set `boot.address` to this host's address on network `{}`, or add it with \
             `sudo ip address add {address}/{} dev INTERFACE`",
            if others.is_empty() { "only loopback".to_owned() } else { others.join(", ") },
            boot.network.name,
            boot.network.subnet.prefix_len(),
            address = boot.address,
        )
    }

    /// Starts a boot server with nothing armed, and with whichever builds of iPXE are cached.
    pub fn start_boot_server(&self, files: Option<PathBuf>) -> Result<Server> {
        self.holds_boot_address()?;
        let (lab, lock) = (&self.lab, self.lock());
        let network = &lab.boot.network;
        let machines = lab.machines.iter().map(|machine| Machine {
            name: machine.name.to_string(),
            mac: *machine.boot_nic.mac,
            address: lock.boot_address(lab, machine),
            drivers: match *machine.loader {
                LoaderChoice::Snponly => Drivers::Firmware,
                LoaderChoice::Ipxe => Drivers::Ipxe,
            },
        });
        Ok(Server::start(Config {
            address: *lab.boot.address,
            http_port: *lab.boot.port,
            mode: match *lab.boot.dhcp {
                DhcpMode::Server => Mode::Server,
                DhcpMode::Proxy => Mode::Proxy,
            },
            subnets: vec![Subnet {
                cidr: *network.subnet,
                gateway: Some(*network.gateway),
                dns: network.dns.iter().map(|server| **server).collect(),
                ntp: network.ntp.iter().filter_map(|server| server.address()).collect(),
                mtu: *network.mtu,
                domain: Some(lab.domain.to_string()),
            }],
            machines: machines.collect(),
            loaders: loaders(self).filter(|(_, path)| path.exists()).collect::<BTreeMap<_, _>>(),
            files,
        })?)
    }

    /// Gets iPXE into the cache for [`start_boot_server`](Self::start_boot_server).
    pub async fn fetch_ipxe(&self) -> Result<()> {
        fetch_loaders(self, &|_| {}).await.map(drop)
    }

    /// The one boot server of this run.
    pub(crate) fn boot_server(&self) -> Result<&Server, Failure> {
        if let Some(server) = self.boot_server.get() {
            return Ok(server);
        }
        let server = self
            .start_boot_server(None)
            .advise("mend that on this workstation; no machine was touched")?;
        Ok(self.boot_server.get_or_init(|| server))
    }
}
