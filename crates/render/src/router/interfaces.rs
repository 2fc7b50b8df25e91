//! The router's ports, the VLANs on its trunk, and its way out.

use ipnet::Ipv4Net;
use seedbed_model::{Item, Lab, Network, Nic, Router, UplinkAddress, Vlan};

use super::tree::Tree;
use crate::wiring::{self, DEFAULT_MTU};

/// What VyOS calls each port, and where each network arrives.
pub(super) struct Interfaces<'a> {
    ports: Vec<(String, &'a Item<Nic>)>,
    pub(super) uplink: String,
    trunk: String,
    pub(super) attached: Vec<Attachment<'a>>,
}

/// A network on which the router holds the gateway's address.
pub(super) struct Attachment<'a> {
    pub(super) network: &'a Item<Network>,
    tag: Option<Vlan>,
    /// Such as `eth1.30`.
    pub(super) interface: String,
}

impl<'a> Interfaces<'a> {
    pub(super) fn of(lab: &'a Lab, router: &'a Router) -> Self {
        let ports = port_names(router);
        let name_of = |nic: &seedbed_model::Ref<Nic>| {
            let port = ports.iter().find(|(_, other)| nic.is(other));
            port.map_or_else(|| nic.name.to_string(), |(name, _)| name.clone())
        };
        let (uplink, trunk) = (name_of(&router.uplink), name_of(&router.trunk));
        let attach = |network| {
            let tag = lab.tag(network);
            let interface = tag.map_or_else(|| trunk.clone(), |tag| format!("{trunk}.{tag}"));
            Attachment { network, tag, interface }
        };
        let attached = wiring::routed(lab).map(attach).collect();
        Self { ports, uplink, trunk, attached }
    }

    pub(super) fn networks(&self) -> impl Iterator<Item = &'a Item<Network>> {
        self.attached.iter().map(|attachment| attachment.network)
    }

    pub(super) fn configure(&self, router: &Router, tree: &mut Tree) {
        let all = tree.section("interfaces");
        all.instance("loopback", "lo");
        for (name, nic) in &self.ports {
            all.instance("ethernet", name).set("hw-id", *nic.mac);
        }
        all.instance("ethernet", &self.uplink)
            .set("description", "Home network")
            .set("address", *router.uplink_address);

        // A VLAN's MTU may not exceed its port's, so the untagged network gets the largest of all.
        let largest = self.networks().map(|network| *network.mtu).max().unwrap_or(DEFAULT_MTU);
        let trunk = all.instance("ethernet", &self.trunk);
        trunk.set("description", "Lab trunk").set("mtu", largest);
        for Attachment { network, tag, .. } in &self.attached {
            let link = match tag {
                Some(tag) => trunk
                    .instance("vif", tag)
                    .set("description", &network.name)
                    .set("mtu", *network.mtu),
                None => &mut *trunk,
            };
            link.set("address", Ipv4Net::new_assert(*network.gateway, network.subnet.prefix_len()));
        }

        tree.instance("nat source rule", 10)
            .set("description", "The lab goes out under one address")
            .set("outbound-interface name", &self.uplink)
            .set("translation address", "masquerade");
        if let (UplinkAddress::Static(_), Some(gateway)) =
            (*router.uplink_address, router.uplink_gateway)
        {
            tree.instance("protocols static route", "0.0.0.0/0").instance("next-hop", *gateway);
        }
    }
}

/// Several VyOS settings take only names like `eth0`, and `hw-id` gives a port whichever name it is
/// listed under. A NIC that has such a name keeps it; the others take the lowest that are free.
fn port_names(router: &Router) -> Vec<(String, &Item<Nic>)> {
    let nics = &router.machine.nics;
    let mut free = (0..=u16::MAX)
        .map(|number| format!("eth{number}"))
        .filter(|name| nics.named(name).is_none());
    let named = nics.iter().filter_map(|nic| {
        let number = nic.name.as_str().strip_prefix("eth");
        let keeps = number.is_some_and(|number| number.parse::<u8>().is_ok());
        Some((if keeps { nic.name.to_string() } else { free.next()? }, &**nic))
    });
    named.collect()
}
