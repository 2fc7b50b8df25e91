//! Sets the boot server up for a lab.

mod follow;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use seedbed_engine::{Advise, Failure};
use seedbed_model::{
    DhcpMode, Item, Lab, Loader as LoaderChoice, Lock, Machine as LabMachine, Network,
};
use seedbed_netboot::{Config, Drivers, Machine, Mode, Server, Subnet, host_addresses};

pub(crate) use self::follow::tell;
use crate::Site;
use crate::downloads::{fetch_loaders, loaders};

/// The boot server of one run, started by the first step that needs it.
#[derive(Default)]
pub(crate) struct BootServer {
    running: OnceCell<Server>,
    router_is_up: Cell<bool>,
    delegated: RefCell<BTreeSet<String>>,
}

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
        let lab = &self.lab;
        let server = Server::start(Config {
            address: *lab.boot.address,
            http_port: *lab.boot.port,
            mode: match self.dhcp_mode() {
                DhcpMode::Server => Mode::Server,
                DhcpMode::Proxy => Mode::Proxy,
            },
            subnets: lab.networks.iter().map(|network| subnet(lab, network)).collect(),
            machines: machines(lab, &self.lock()),
            loaders: loaders(self).collect(),
            files,
        })?;
        for machine in self.tinkerbells_machines() {
            server.delegate(machine);
        }
        Ok(server)
    }

    /// `boot.dhcp`, until a router of ours is up. It then owns every address.
    pub fn dhcp_mode(&self) -> DhcpMode {
        let stays_installed = |machine: &Item<LabMachine>| {
            self.lock().install_on(machine).is_some()
                && !self.replaced.contains(machine.name.as_str())
        };
        let has_router = self.boot_server.router_is_up.get()
            || self.lab.router.iter().any(|router| stays_installed(&router.machine));
        if has_router { DhcpMode::Proxy } else { *self.lab.boot.dhcp }
    }

    /// Makes this run's boot server a proxy, whether or not it has started.
    pub fn leave_dhcp_to_router(&self) {
        self.boot_server.router_is_up.set(true);
        if let Some(server) = self.boot_server.running.get() {
            server.set_mode(Mode::Proxy);
        }
    }

    /// Leaves it to another boot server to tell a machine what to boot, for the rest of this run.
    pub fn delegate_boot(&self, machine: &str) {
        self.boot_server.delegated.borrow_mut().insert(machine.to_owned());
        if let Some(server) = self.boot_server.running.get() {
            server.delegate(machine);
        }
    }

    /// Gets iPXE into the cache for [`start_boot_server`](Self::start_boot_server).
    pub async fn fetch_ipxe(&self) -> Result<()> {
        fetch_loaders(self, &|_| {}).await.map(drop)
    }

    /// The one boot server of this run.
    pub(crate) fn boot_server(&self) -> Result<&Server, Failure> {
        if let Some(server) = self.boot_server.running.get() {
            return Ok(server);
        }
        let server = self
            .start_boot_server(None)
            .advise("mend that on this workstation; no machine was touched")?;
        tokio::spawn(follow::log(server.events(), self.folder.state().append("boot.log")?));
        for machine in &*self.boot_server.delegated.borrow() {
            server.delegate(machine);
        }
        Ok(self.boot_server.running.get_or_init(|| server))
    }
}

fn subnet(lab: &Lab, network: &Network) -> Subnet {
    Subnet {
        cidr: *network.subnet,
        gateway: Some(*network.gateway),
        dns: network.dns.iter().map(|server| **server).collect(),
        ntp: network.ntp.iter().filter_map(|server| server.address()).collect(),
        mtu: *network.mtu,
        domain: Some(lab.domain.to_string()),
    }
}

/// A node that asks through a relay on its own network is given the address that it has there.
fn machines(lab: &Lab, lock: &Lock) -> Vec<Machine> {
    let nodes = lab.physical_nodes().into_iter();
    let own: BTreeMap<_, _> =
        nodes.map(|node| (node.machine.name.as_str(), node.address)).collect();
    let machine = |machine: &Item<LabMachine>| {
        let (mac, own) = (*machine.boot_nic.mac, own.get(machine.name.as_str()).copied());
        let mut addresses: Vec<_> =
            lock.boot_address(lab, machine).into_iter().chain(own).collect();
        addresses.dedup();
        Machine {
            name: machine.name.to_string(),
            mac,
            other_ports: machine
                .nics
                .iter()
                .map(|nic| *nic.mac)
                .filter(|&one| one != mac)
                .collect(),
            addresses,
            drivers: match *machine.loader {
                LoaderChoice::Snponly => Drivers::Firmware,
                LoaderChoice::Ipxe => Drivers::Ipxe,
            },
        }
    };
    lab.machines.iter().map(|one| machine(one)).collect()
}
