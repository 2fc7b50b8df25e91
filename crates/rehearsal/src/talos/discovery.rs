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

/// The control-plane nodes that have ever booted.
#[derive(Default)]
pub(crate) struct Discovery(Mutex<Vec<Member>>);

struct Member {
    address: Ipv4Addr,
    config: Arc<Config>,
    /// What the site calls the cluster of this machine, if it is a physical one.
    cluster: Option<&'static str>,
}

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
            nodes.retain(|other| other.address != address);
            let cluster = machine.hardware.cluster;
            nodes.push(Member { address, config: config.clone(), cluster });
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
                locked(&self.0).iter().map(|other| &other.config).find(|other| is_issuer(other))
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
        let peers = nodes.iter().filter(|other| other.address != own && other.is_in(config));
        peers.map(|other| other.address).collect()
    }

    /// The name of a config's cluster, in the report and on its console.
    pub(super) fn cluster(&self, config: &Config) -> String {
        let nodes = locked(&self.0);
        let known = nodes.iter().filter(|node| node.is_in(config)).find_map(|node| node.cluster);
        known.unwrap_or(config.cluster.text("/clusterName")).to_owned()
    }
}

impl Member {
    fn is_in(&self, config: &Config) -> bool {
        self.config.cluster["id"] == config.cluster["id"]
    }
}
