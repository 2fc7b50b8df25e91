//! The one of a node's `networkInterfaces` that has its address, which Seedbed configures itself.

use std::net::Ipv4Addr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};
use seedbed_model::{Mac, Name, Vlan};
use seedbed_source::Node;

use super::reader::{Given, Reader, other_keys};
use crate::Refusal;

/// The keys of a device, or of one of its VLANs, that a lab's network has too.
const ADDRESSING: [&str; 6] = ["addresses", "routes", "mtu", "vip", "dhcp", "vlanId"];

#[derive(Default)]
pub(super) struct Link {
    pub(super) name: Option<Name>,
    pub(super) mac: Option<Mac>,
    pub(super) address: Option<Ipv4Net>,
    pub(super) gateway: Option<Ipv4Addr>,
    pub(super) vlan: Option<u16>,
    pub(super) mtu: Option<u16>,
    pub(super) vip: Option<Ipv4Addr>,
    /// What else the device has, which Seedbed's config for it lacks.
    pub(super) rest: Vec<String>,
    /// The node's other devices.
    pub(super) others: Vec<Node>,
}

impl Link {
    /// `reached_at` is the address at which talhelper reaches the node.
    pub(super) fn read(
        reader: &Reader<'_>,
        devices: &[Node],
        reached_at: Option<Ipv4Addr>,
    ) -> Result<Self, Refusal> {
        let mut candidates = Vec::new();
        for (index, device) in devices.iter().enumerate() {
            if reader.flag(device, "ignore")? || reader.flag(device, "dummy")? {
                continue;
            }
            for holder in std::iter::once(device).chain(reader.list(device, "vlans")?) {
                let addresses = addresses(reader, holder)?;
                let own = addresses.iter().find(|it| Some(it.addr()) == reached_at);
                let rank = (own.is_none(), !reader.flag(holder, "dhcp")?, addresses.is_empty());
                candidates.push((rank, index, holder, own.or(addresses.first()).copied()));
            }
        }
        let mut link = Self { others: devices.to_vec(), ..Self::default() };
        if let Some((_, index, holder, address)) = candidates.into_iter().min_by_key(|it| it.0) {
            link.others.remove(index);
            link.address = address;
            link.read_device(reader, &devices[index], holder)?;
            link.read_addressing(reader, holder)?;
        }
        Ok(link)
    }

    fn read_device(
        &mut self,
        reader: &Reader<'_>,
        device: &Node,
        holder: &Node,
    ) -> Result<(), Refusal> {
        let is_tagged = !std::ptr::eq(device, holder);
        let mut known = vec!["interface", "deviceSelector", "vlans", "mtu"];
        known.extend(ADDRESSING.iter().filter(|_| !is_tagged));
        self.rest.extend(other_keys(device, &known).iter().map(|key| format!("`{key}`")));
        if is_tagged {
            self.rest.extend(other_keys(holder, &ADDRESSING).iter().map(|key| format!("`{key}`")));
            self.mtu = self.take(reader, device, "mtu", "a number")?;
        }
        if reader.list(device, "vlans")?.len() > is_tagged.into() {
            self.rest.push("other VLANs".to_owned());
        }
        if device.get("bond").or(device.get("bridge")).is_none() {
            self.name = reader.given(device, "interface", "a NIC's name")?.known();
        }
        let of_bond = device.get("bond").and_then(|it| it.get("deviceSelectors")?.items().first());
        if let Some(selector) = device.get("deviceSelector").or(of_bond) {
            for key in ["hardwareAddr", "permanentAddr"] {
                // It may be a pattern, which names no one NIC.
                let written = reader.given::<String>(selector, key, "a MAC address")?.known();
                if !written.is_some_and(|text| text.contains('*')) {
                    self.mac = reader.given(selector, key, "a MAC address")?.known().or(self.mac);
                }
            }
        }
        Ok(())
    }

    fn read_addressing(&mut self, reader: &Reader<'_>, holder: &Node) -> Result<(), Refusal> {
        self.vlan = self.take(reader, holder, "vlanId", "a VLAN id")?.map(Vlan::id);
        self.mtu = self.take(reader, holder, "mtu", "a number")?.or(self.mtu).filter(|it| *it != 0);
        if let Some(vip) = holder.get("vip") {
            self.vip = self.take(reader, reader.mapping(vip)?, "ip", "an IPv4 address")?;
            self.rest.extend(other_keys(vip, &["ip"]).iter().map(|key| format!("`vip.{key}`")));
        }
        if self.address.is_some() && reader.flag(holder, "dhcp")? {
            self.rest.push("DHCP beside a fixed address".to_owned());
        }
        if reader.list(holder, "addresses")?.len() > 1 {
            self.rest.push("other addresses".to_owned());
        }
        for route in reader.list(holder, "routes")? {
            let to = reader.given::<String>(reader.mapping(route)?, "network", "a subnet")?;
            let is_default =
                matches!(to, Given::Absent) || to.known().is_some_and(|it| it == "0.0.0.0/0");
            match reader.given(route, "gateway", "an address")? {
                Given::Known(std::net::IpAddr::V4(gateway))
                    if is_default && self.gateway.is_none() =>
                {
                    self.gateway = Some(gateway);
                    let others = other_keys(route, &["network", "gateway"]);
                    self.rest.extend(others.iter().map(|key| format!("its route's `{key}`")));
                }
                // The network's gateway is then left open.
                Given::Unset(_) if is_default => {}
                _ => self.rest.push(format!("the route at line {}", reader.line(route))),
            }
        }
        Ok(())
    }

    /// A value that would otherwise go missing unseen if its variable is not set.
    fn take<T: FromStr + Clone>(
        &mut self,
        reader: &Reader<'_>,
        parent: &Node,
        key: &str,
        kind: &str,
    ) -> Result<Option<T>, Refusal> {
        let given = reader.given(parent, key, kind)?;
        if let Given::Unset(cause) = &given {
            self.rest.push(format!("`{key}` ({cause})"));
        }
        Ok(given.known())
    }
}

fn addresses(reader: &Reader<'_>, holder: &Node) -> Result<Vec<Ipv4Net>, Refusal> {
    let mut found = Vec::new();
    for entry in reader.list(holder, "addresses")? {
        let kind = "an address with its prefix length, such as 10.0.0.5/24";
        if let Given::Known(IpNet::V4(address)) = reader.value(entry, "addresses", kind)? {
            found.push(address);
        }
    }
    Ok(found)
}
