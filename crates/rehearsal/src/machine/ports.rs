//! A machine's network ports, and the addresses that its running system puts on them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Mutex;

use anyhow::Result;
use ipnet::Ipv4Net;

use crate::net::sheet::Sheet;
use crate::net::{Host, Link};
use crate::record::locked;
use crate::site::Hardware;
use crate::world::World;

/// The link for frames that the switch drops.
const NOWHERE: &str = "nowhere";

pub(crate) struct Ports {
    pub host: Host,
    links: BTreeMap<Port, Link>,
    nowhere: Link,
    macs: Vec<[u8; 6]>,
    sheet: Sheet,
    current: Mutex<Addressing>,
}

/// One NIC, by its place in the hardware, with or without a VLAN tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Port {
    pub nic: usize,
    pub vlan: Option<u16>,
}

#[derive(Clone, Default)]
pub(crate) struct Addressing {
    pub addresses: Vec<(Port, Ipv4Net)>,
    pub gateway: Option<Ipv4Addr>,
    pub dns: Vec<Ipv4Addr>,
}

impl Port {
    pub(crate) fn untagged(nic: usize) -> Self {
        Self { nic, vlan: None }
    }

    fn link_name(self) -> String {
        format!("nic{}v{}", self.nic, self.vlan.unwrap_or(0))
    }
}

impl Addressing {
    pub(crate) fn extend(&mut self, other: Self) {
        self.addresses.extend(other.addresses);
        self.gateway = self.gateway.or(other.gateway);
        self.dns.extend(other.dns);
    }
}

impl Ports {
    /// Cables every NIC for every tag that the switch could be told to let through.
    pub(super) async fn new(hardware: &Hardware, world: &World) -> Result<Self> {
        let (host, mut links) = (Host::new().await?, BTreeMap::new());
        for (place, nic) in hardware.nics.iter().enumerate() {
            for (vlan, network) in world.site.networks_on(nic) {
                let port = Port { nic: place, vlan };
                let name = port.link_name();
                links.insert(
                    port,
                    world.switch.plug(&host, &name, Some(nic.mac), Some(network)).await?,
                );
            }
        }
        let nowhere = world.switch.plug(&host, NOWHERE, None, None).await?;
        let (macs, sheet) =
            (hardware.nics.iter().map(|nic| nic.mac).collect(), world.sheet.clone());
        Ok(Self { host, links, nowhere, macs, sheet, current: Mutex::default() })
    }

    /// Makes these the machine's addresses. One that it already has is not disturbed, nor is a VIP.
    pub(crate) async fn connect(&self, addressing: &Addressing) -> Result<()> {
        let mut wanted = Vec::new();
        for &(port, address) in &addressing.addresses {
            let link = self.link(port);
            self.host.add_address(link, address).await?;
            wanted.push((link, address));
        }
        let is_stale =
            |link, held: Ipv4Net| held.prefix_len() < 32 && !wanted.contains(&(link, held));
        self.host.remove_addresses(is_stale).await?;
        *locked(&self.current) = addressing.clone();
        self.host.set_gateway(addressing.gateway).await
    }

    pub(crate) async fn hold_vip(&self, port: Port, vip: Ipv4Addr) -> Result<()> {
        self.host.add_address(self.link(port), vip.into()).await?;
        // In place of a gratuitous ARP: a question from the VIP also tells everyone where it is.
        let held = locked(&self.current).addresses.clone();
        if let Some(anyone) =
            held.iter().find_map(|(_, net)| net.hosts().next_back().filter(|_| net.contains(&vip)))
        {
            let _ = self.host.udp(vip, 0)?.send_to(&[], (anyone, 9)).await;
        }
        Ok(())
    }

    pub(crate) async fn release_vip(&self, vip: Ipv4Addr) -> Result<()> {
        self.host.remove_addresses(|_, held| held == vip.into()).await
    }

    pub(crate) fn addresses(&self) -> Vec<Ipv4Addr> {
        locked(&self.current).addresses.iter().map(|(_, address)| address.addr()).collect()
    }

    pub(crate) fn dns(&self) -> Vec<Ipv4Addr> {
        locked(&self.current).dns.clone()
    }

    /// The name of the link that carries this port's frames.
    pub(crate) fn link_name(&self, port: Port) -> String {
        if self.link(port) == self.nowhere { NOWHERE.to_owned() } else { port.link_name() }
    }

    fn link(&self, port: Port) -> Link {
        let is_let_through = |tag| self.sheet.carries(self.macs[port.nic], tag);
        let link = self.links.get(&port).filter(|_| port.vlan.is_none_or(is_let_through));
        link.copied().unwrap_or(self.nowhere)
    }
}
