//! How the nodes of one cluster find each other, in place of the discovery service and trustd.

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;

use super::config::{Config, authority};
use crate::json::Lenient;
use crate::machine::Machine;
use crate::pki::Authority;
use crate::record::locked;

/// The control-plane nodes that have ever booted, with their configs.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<Vec<(Ipv4Addr, Arc<Config>)>>);

/// The authorities that issue a node's certificates.
pub(super) struct Trust {
    pub talos: Authority,
    pub kubernetes: Authority,
}

impl Discovery {
    /// A worker's config has no keys. It waits for a control-plane node that knows its tokens.
    pub(super) async fn enrol(
        &self,
        machine: &Machine,
        config: &Arc<Config>,
        address: Ipv4Addr,
    ) -> Result<Trust> {
        if config.is_control_plane() {
            let mut nodes = locked(&self.0);
            nodes.retain(|(other, _)| *other != address);
            nodes.push((address, config.clone()));
        }
        let is_issuer = |other: &Arc<Config>| {
            [(&config.machine, &other.machine), (&config.cluster, &other.cluster)].iter().all(
                |(own, theirs)| {
                    own["token"] == theirs["token"] && own.at("/ca/crt") == theirs.at("/ca/crt")
                },
            )
        };
        loop {
            if let Some(issuer) =
                locked(&self.0).iter().map(|(_, other)| other).find(|other| is_issuer(other))
            {
                return Ok(Trust {
                    talos: authority(&issuer.machine["ca"]).context("machine.ca")?,
                    kubernetes: authority(&issuer.cluster["ca"]).context("cluster.ca")?,
                });
            }
            machine
                .console
                .say_once("waiting for a control-plane node that accepts this node's tokens");
            sleep(Duration::from_millis(300)).await;
        }
    }

    /// The other control-plane nodes of a config's cluster.
    pub(super) fn peers(&self, config: &Config, own: Ipv4Addr) -> Vec<Ipv4Addr> {
        let nodes = locked(&self.0);
        let peers = nodes.iter().filter(|(address, other)| {
            *address != own && other.cluster["id"] == config.cluster["id"]
        });
        peers.map(|(address, _)| *address).collect()
    }
}
