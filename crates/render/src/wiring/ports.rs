//! What each port of the lab's switch must carry.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;

use seedbed_model::{
    BondMode, Harvester, Item, Lab, MANAGEMENT_UPLINK, Mac, Machine, Network, Nic, System, Vlan,
    VmInstall,
};
use serde::Serialize;

use super::{addresses, network_of, routed};

/// One cable into the lab's switch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Port {
    pub device: Device,
    /// The network of frames without a tag.
    pub native: Option<Segment>,
    /// In the order of their VLAN ids.
    pub tagged: Vec<Segment>,
    /// The largest MTU of those networks.
    pub mtu: u16,
    pub bond: Option<Bond>,
}

/// What is at the other end of the cable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Device {
    Machine { machine: String, nic: String, mac: Mac },
    Bmc { machine: String },
    Workstation,
    Nas,
    DnsServer,
}

/// A network as a switch knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Segment {
    /// Without one, it is the switch's default VLAN.
    pub vlan: Option<u16>,
    pub network: String,
}

/// The ports of one machine that have the same `uplink` act as one link.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Bond {
    pub uplink: String,
    /// As Linux names it.
    pub mode: String,
}

/// Machines in the order of the file, and then the other equipment. The router's uplink and unused
/// NICs are not on the switch, nor is a device whose address is on none of the lab's networks.
pub fn ports(lab: &Lab) -> Vec<Port> {
    let uplinks = lab.harvester.as_ref().map(|harvester| harvester_uplinks(lab, harvester));
    let nodes: HashMap<_, _> =
        lab.physical_nodes().into_iter().map(|node| (node.machine.name.as_str(), node)).collect();
    let mut ports = Vec::new();
    for machine in &lab.machines {
        let node = nodes.get(machine.name.as_str());
        let router = lab.router.as_ref().filter(|router| router.machine.is(machine));
        for nic in &machine.nics {
            let mut networks = Vec::new();
            let mut bond = None;
            if boots_from(machine, nic) {
                networks.push(&*lab.boot.network);
                networks
                    .extend(node.filter(|node| node.system == System::Talos).map(|n| n.network));
            }
            if router.is_some_and(|router| router.trunk.is(nic)) {
                networks.extend(routed(lab));
            }
            let is_harvester = node.is_some_and(|node| node.system == System::Harvester);
            let mut own = uplinks.iter().flatten().filter(|_| is_harvester);
            if let Some(uplink) = own.find(|uplink| uplink.holds(machine, nic)) {
                networks.extend(&uplink.networks);
                // The ports of a bond must be alike, or the switch will not join them.
                if uplink.holds(machine, &machine.boot_nic) {
                    networks.push(&lab.boot.network);
                }
                bond = (uplink.nics.len() > 1).then(|| Bond {
                    uplink: uplink.name.to_owned(),
                    mode: uplink.mode.to_string(),
                });
            }
            let (machine, mac) = (machine.name.to_string(), *nic.mac);
            let device = Device::Machine { machine, nic: nic.name.to_string(), mac };
            ports.extend(trunk(lab, device, &networks).map(|port| Port { bond, ..port }));
        }
    }
    ports.extend(equipment(lab));
    ports
}

fn boots_from(machine: &Machine, nic: &Item<Nic>) -> bool {
    machine.boot_nic.name.value == nic.name.value
}

fn equipment(lab: &Lab) -> impl Iterator<Item = Port> {
    let at = |device, address: Option<Ipv4Addr>| Some(access(device, network_of(lab, address?)?));
    let (nas, dns_server) = (addresses::nas(lab), addresses::dns_server(lab));
    let nas_port = match (&lab.boot.seed, &lab.platform) {
        // The seed VM is a platform node, and boots machines on the untagged network.
        (Some(_), Some(platform)) => {
            let mut networks = vec![&*lab.boot.network, &platform.network];
            networks.extend(nas.and_then(|address| network_of(lab, address)));
            trunk(lab, Device::Nas, &networks)
        }
        _ => at(Device::Nas, nas),
    };
    let controllers = lab.machines.iter().map(move |machine| {
        at(Device::Bmc { machine: machine.name.to_string() }, addresses::controller(machine))
    });
    let workstation = Some(access(Device::Workstation, &lab.boot.network));
    let dns_port = at(Device::DnsServer, dns_server.filter(|_| dns_server != nas));
    [workstation, nas_port, dns_port].into_iter().chain(controllers).flatten()
}

/// A port for a device that knows nothing of VLANs.
fn access(device: Device, network: &Item<Network>) -> Port {
    let native = Some(segment(network));
    Port { device, native, tagged: Vec::new(), mtu: *network.mtu, bond: None }
}

/// A port for a host that tags as [`Lab::tag`] says. There is none for no networks.
fn trunk(lab: &Lab, device: Device, networks: &[&Item<Network>]) -> Option<Port> {
    let mtu = networks.iter().map(|network| *network.mtu).max()?;
    let (tagged, untagged): (Vec<_>, Vec<_>) =
        networks.iter().copied().partition(|network| lab.tag(network).is_some());
    let tagged: BTreeSet<_> = tagged.into_iter().map(segment).collect();
    let native = untagged.into_iter().next().map(segment);
    Some(Port { device, native, tagged: tagged.into_iter().collect(), mtu, bond: None })
}

fn segment(network: &Item<Network>) -> Segment {
    Segment { vlan: network.vlan.map(|vlan| Vlan::id(*vlan)), network: network.name.to_string() }
}

/// One of Harvester's uplinks, with all that really rides it.
struct Uplink<'a> {
    name: &'a str,
    /// None stands for each node's boot NIC.
    nics: Vec<&'a str>,
    mode: BondMode,
    networks: Vec<&'a Item<Network>>,
}

impl Uplink<'_> {
    fn holds(&self, machine: &Machine, nic: &Item<Nic>) -> bool {
        self.nics.contains(&nic.name.as_str()) || (self.nics.is_empty() && boots_from(machine, nic))
    }
}

fn harvester_uplinks<'a>(lab: &'a Lab, harvester: &'a Harvester) -> Vec<Uplink<'a>> {
    let node_vms = lab.platform.iter().flat_map(|platform| {
        platform.nodes.iter().filter_map(|node| Some((&platform.network, node.host.vm()?)))
    });
    let of_nodes = node_vms.flat_map(|(network, vm)| {
        [Some(network), (*vm.install == VmInstall::Netboot).then_some(&lab.boot.network)]
    });
    let used: BTreeSet<_> = std::iter::once(&harvester.network)
        .chain(harvester.uplinks.iter().flat_map(|uplink| &uplink.networks))
        .chain(harvester.storage_network.iter().map(|storage| &storage.network))
        .chain(harvester.vms.iter().flat_map(|vm| &vm.nics).map(|nic| &nic.network))
        .chain(lab.tenants.iter().map(|tenant| &tenant.network))
        .chain(of_nodes.flatten())
        .map(|network| network.name.as_str())
        .collect();
    let uplink = |name: &'a str, nics, mode| {
        let networks = lab.networks.iter().map(|network| &**network).filter(|network| {
            used.contains(network.name.as_str()) && harvester.uplink_of(network) == Some(name)
        });
        Uplink { name, nics, mode, networks: networks.collect() }
    };
    let written = harvester.uplinks.iter().map(|written| {
        let nics = written.nics.iter().map(|nic| nic.as_str()).collect();
        uplink(written.name.as_str(), nics, *written.bond)
    });
    let implied = (harvester.uplinks.named(MANAGEMENT_UPLINK).is_none())
        .then(|| uplink(MANAGEMENT_UPLINK, Vec::new(), BondMode::ActiveBackup));
    written.chain(implied).collect()
}
