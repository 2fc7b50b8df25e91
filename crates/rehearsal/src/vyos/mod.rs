//! VyOS, after vyos-1x: its installer, its API, and a router that does what its config says.

mod api;
mod bgp;
mod config;
mod firewall;
pub(crate) mod image;
mod installer;
mod network;
mod person;
mod services;
mod verify;

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
pub(crate) use installer::install;
pub(crate) use person::install_by_hand;

use self::config::Config;
use self::network::Network;
use crate::machine::dhcp::{self, Client};
use crate::machine::{Addressing, Exit, Machine, Port};
use crate::record::locked;

/// What the disk holds.
pub(crate) struct Install {
    /// `/config/config.boot`.
    saved: Mutex<Config>,
}

/// A running router.
struct Router {
    machine: Arc<Machine>,
    disk: Arc<Install>,
    port_names: Vec<String>,
    /// Held while the network changes.
    turn: tokio::sync::Mutex<()>,
    network: Mutex<Arc<Network>>,
    leases: Mutex<BTreeMap<Port, Addressing>>,
    sessions: Mutex<BTreeMap<Ipv4Addr, bgp::Session>>,
    /// Where a service has its sockets already.
    served: Mutex<BTreeSet<services::Place>>,
    /// The timer of a commit that is not confirmed yet.
    unconfirmed: Mutex<Option<tokio::task::AbortHandle>>,
    restart: tokio::sync::Notify,
}

impl Install {
    fn new(config: Config) -> Arc<Self> {
        Arc::new(Self { saved: Mutex::new(config) })
    }
}

pub(crate) async fn boot_disk(machine: &Arc<Machine>, disk: Arc<Install>) -> Result<Exit> {
    let config = locked(&disk.saved).clone();
    let router = Arc::new(Router {
        port_names: network::port_names(&config, &machine.hardware),
        machine: machine.clone(),
        disk,
        turn: tokio::sync::Mutex::default(),
        network: Mutex::default(),
        leases: Mutex::default(),
        sessions: Mutex::default(),
        served: Mutex::default(),
        unconfirmed: Mutex::default(),
        restart: tokio::sync::Notify::new(),
    });
    router.check(&config).context("Configuration error")?;
    router.take_leases(&config).await;
    router.commit(config).await?;
    bgp::listen(&router).await?;
    api::listen(&router).await?;
    machine.console.say("Configuration success");
    loop {
        tokio::select! {
            () = router.restart.notified() => return Ok(Exit::Reboot),
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
        }
        if router.take_leases(&router.network().config).await {
            router.refresh(None).await?;
        }
    }
}

impl Router {
    fn network(&self) -> Arc<Network> {
        locked(&self.network).clone()
    }

    fn check(&self, config: &Config) -> Result<()> {
        verify::paths(config, self.machine.world.supplies.upstream.as_deref())?;
        verify::commit(config, &self.port_names)
    }

    async fn commit(self: &Arc<Self>, mut config: Config) -> Result<()> {
        config.hash_passwords();
        self.refresh(Some(config)).await
    }

    /// Brings the machine in line with a new config, or with new leases and routes.
    async fn refresh(self: &Arc<Self>, config: Option<Config>) -> Result<()> {
        let _turn = self.turn.lock().await;
        let before = self.network();
        let config = config.unwrap_or_else(|| before.config.clone());
        let learned = bgp::routes(&config, &locked(&self.sessions));
        let network = Network::new(config, &self.port_names, &locked(&self.leases), learned);
        network.apply(&self.machine, &before).await?;
        *locked(&self.network) = Arc::new(network);
        services::start(self)
    }

    /// Says whether a port has got a lease that it lacked.
    async fn take_leases(&self, config: &Config) -> bool {
        let mut is_new = false;
        for (_, port, link) in network::links(config, &self.port_names) {
            if link.has("address dhcp")
                && !locked(&self.leases).contains_key(&port)
                && let Ok(lease) = dhcp::lease(&self.machine, port, Client::System).await
            {
                locked(&self.leases).insert(port, lease.addressing);
                is_new = true;
            }
        }
        is_new
    }
}
