//! The switch: a bridge for each network, so that it needs no VLAN support from the kernel.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use rtnetlink::{LinkBridge, LinkUnspec, LinkVeth};

use super::{Host, Link};

pub(crate) struct Switch {
    host: Host,
    bridges: BTreeMap<String, Link>,
    ports: AtomicU32,
}

impl Switch {
    pub(crate) async fn new(networks: Vec<String>) -> Result<Self> {
        let host = Host::new().await?;
        let mut bridges = BTreeMap::new();
        for (number, network) in networks.into_iter().enumerate() {
            let name = format!("bridge{number}");
            let request = host.netlink.link().add(LinkBridge::new(&name).up().build());
            request
                .execute()
                .await
                .context("cannot make a bridge; is the kernel module loaded?")?;
            bridges.insert(network, host.link(&name).await?);
        }
        Ok(Self { host, bridges, ports: AtomicU32::new(0) })
    }

    /// Gives `host` a link called `name` on `network`. On no network, the link leads nowhere.
    pub(crate) async fn plug(
        &self,
        host: &Host,
        name: &str,
        mac: Option<[u8; 6]>,
        network: Option<&str>,
    ) -> Result<Link> {
        let number = self.ports.fetch_add(1, Ordering::Relaxed);
        let (port, cable) = (format!("port{number}"), format!("cable{number}"));
        let mut links = self.host.netlink.link();
        let pair = links.add(LinkVeth::new(&port, &cable).build());
        pair.execute().await.context("cannot make a veth pair; is the kernel module loaded?")?;

        let mut near = LinkUnspec::new_with_name(&port).up();
        if let Some(bridge) = network.and_then(|network| self.bridges.get(network)) {
            near = near.controller(bridge.0);
        }
        links.set(near.build()).execute().await?;
        let moved = LinkUnspec::new_with_name(&cable).setns_by_fd(host.descriptor());
        links.set(moved.build()).execute().await?;

        let link = host.link(&cable).await?;
        let mut far = LinkUnspec::new_with_index(link.0).name(name);
        if let Some(mac) = mac {
            far = far.address(mac.to_vec());
        }
        links = host.netlink.link();
        links.set(far.build()).execute().await?;
        links.set(LinkUnspec::new_with_index(link.0).up().build()).execute().await?;
        // Nothing announces a VIP that has moved, so neighbours must look again soon.
        host.set(&format!("neigh/{name}/base_reachable_time_ms"), "2000")?;
        host.set(&format!("neigh/{name}/delay_first_probe_time"), "1")?;
        Ok(link)
    }
}
