//! Which of Harvester's uplinks carries each network.

use std::collections::HashSet;

use seedbed_model::{Harvester, Lab, MANAGEMENT_UPLINK, Network, Ref};

use super::netbooted;

#[derive(Default)]
pub(crate) struct Links<'a> {
    /// Every uplink, with `mgmt` whether or not the file spells it out.
    pub(crate) all: Vec<Link<'a>>,
    /// The first use of each network that no uplink carries, and who uses it.
    pub(crate) uncarried: Vec<(&'a Ref<Network>, String)>,
    /// The boot network, if VMs are on it only while they boot, when its MTU does not matter.
    visited: Option<&'a Ref<Network>>,
}

pub(crate) struct Link<'a> {
    pub(crate) name: &'a str,
    /// No network is on two links. The management network is the first of `mgmt`.
    pub(crate) networks: Vec<&'a Ref<Network>>,
    /// Whether some node boots from one of its NICs.
    pub(crate) has_boot_port: bool,
}

impl<'a> Links<'a> {
    pub(super) fn of(lab: &'a Lab) -> Self {
        let Some(harvester) = &lab.harvester else { return Self::default() };
        let boot_nics: HashSet<_> =
            harvester.nodes.iter().map(|node| node.machine.boot_nic.name.as_str()).collect();
        let mut seen = HashSet::from([harvester.network.name.as_str()]);
        let mut is_new = |network: &'a Ref<Network>| seen.insert(network.name.as_str());
        let mut management = Link {
            name: MANAGEMENT_UPLINK,
            networks: vec![&harvester.network],
            has_boot_port: true,
        };
        let mut links = Self::default();
        for uplink in &harvester.uplinks {
            let name = uplink.name.as_str();
            let networks = uplink.networks.iter().filter(|network| is_new(network));
            let has_boot_port = uplink.nics.iter().any(|nic| boot_nics.contains(nic.as_str()));
            if name == MANAGEMENT_UPLINK {
                management.networks.extend(networks);
                management.has_boot_port = has_boot_port;
            } else {
                links.all.push(Link { name, networks: networks.collect(), has_boot_port });
            }
        }
        links.all.insert(0, management);
        for (network, noun, name) in uses(lab, harvester).filter(|(network, ..)| is_new(network)) {
            let carrier = harvester.carrier(lab, network);
            if let Some(link) = links.all.iter_mut().find(|link| Some(link.name) == carrier) {
                link.networks.push(network);
            } else {
                let user = name.map_or(noun.to_owned(), |name| format!("{noun} `{name}`"));
                links.uncarried.push((network, user));
            }
        }
        let boot = &lab.boot.network;
        if netbooted(lab).next().is_some() && is_new(boot) {
            match harvester.carrier(lab, boot) {
                Some(_) => links.visited = Some(boot),
                None => links.uncarried.push((boot, "a VM with `install: netboot`".to_owned())),
            }
        }
        links
    }

    /// Every network that Harvester carries or is asked to.
    pub(crate) fn networks(&self) -> impl Iterator<Item = &'a Ref<Network>> {
        let carried = self.all.iter().flat_map(|link| &link.networks);
        let uncarried = self.uncarried.iter().map(|(network, _)| network);
        carried.chain(uncarried).chain(&self.visited).copied()
    }
}

fn uses<'a>(
    lab: &'a Lab,
    harvester: &'a Harvester,
) -> impl Iterator<Item = (&'a Ref<Network>, &'static str, Option<&'a str>)> {
    let storage = harvester.storage_network.iter().map(|s| (&s.network, "Longhorn", None));
    let platform = lab.platform.iter().filter_map(|platform| {
        let node = platform.nodes.iter().find(|node| node.host.vm().is_some())?;
        Some((&platform.network, "node", Some(node.name.as_str())))
    });
    let tenants = lab.tenants.iter().map(|t| (&t.network, "tenant", Some(t.name.as_str())));
    let vms = harvester
        .vms
        .iter()
        .flat_map(|vm| vm.nics.iter().map(move |nic| (&nic.network, "VM", Some(vm.name.as_str()))));
    storage.chain(platform).chain(tenants).chain(vms)
}
