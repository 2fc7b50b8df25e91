//! Every fixed address of the lab, with its holder and its DNS names.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::net::Ipv4Addr;

use seedbed_model::{DhcpMode, Host, Item, Lab, Lock, Machine, Power};

use crate::entrance;

/// An address that something keeps.
pub(crate) struct Fixed {
    pub(crate) address: Ipv4Addr,
    /// In Markdown.
    pub(crate) holder: String,
    pub(crate) names: Vec<Host>,
}

/// Where two holders want one name the earlier has it, so no VM can take the name of a service.
pub(crate) fn fixed(lab: &Lab, lock: &Lock) -> Vec<Fixed> {
    let mut list = List { lab, fixed: Vec::new(), taken: HashSet::new() };
    if let Some(address) = entrance::address(lab) {
        list.add(address, "the Gateway", entrance::names(lab));
    }
    if let Some(router) = &lab.router {
        let holder = format!("the router, `{}`", router.machine.name);
        list.add(*lab.boot.network.gateway, holder, ["router"]);
    }
    list.clusters(lock);
    for vm in lab.harvester.iter().flat_map(|harvester| &harvester.vms) {
        for address in vm.nics.iter().filter_map(|nic| nic.address) {
            list.add(*address, format!("the VM `{}`", vm.name), [&vm.name]);
        }
    }
    list.equipment(lock);
    list.fixed
}

struct List<'a> {
    lab: &'a Lab,
    fixed: Vec<Fixed>,
    taken: HashSet<Host>,
}

impl List<'_> {
    fn clusters(&mut self, lock: &Lock) {
        let lab = self.lab;
        if let Some(platform) = &lab.platform {
            if let Some(endpoint) = platform.endpoint() {
                self.add(endpoint, "the platform's Kubernetes API", ["api.platform"]);
            }
            for node in &platform.nodes {
                self.add(*node.address, format!("the platform node `{}`", node.name), [&node.name]);
                if let Some(address) = lock.node_boot_address(node.name.as_str()) {
                    self.add(address, format!("`{}` while it boots", node.name), None::<&str>);
                }
            }
        }
        if let Some(harvester) = &lab.harvester {
            self.add(*harvester.vip, "Harvester's web page and API", ["harvester"]);
            for node in harvester.nodes.iter() {
                let name = &node.machine.name;
                self.add(*node.address, format!("the Harvester node `{name}`"), [name]);
            }
        }
        // Not the tenant's bare name: the router would then hide every name below it.
        for tenant in &lab.tenants {
            if let Some(vip) = lock.tenant_vip(tenant) {
                let name = &tenant.name;
                self.add(vip, format!("the Kubernetes API of `{name}`"), [format!("api.{name}")]);
            }
        }
    }

    fn equipment(&mut self, lock: &Lock) {
        let lab = self.lab;
        let servers = [
            (Some(*lab.boot.address), "the workstation"),
            (lab.boot.seed.as_ref().map(|seed| *seed.address), "the seed VM"),
            (nas(lab), "the NAS"),
            (dns_server(lab), "the DNS server that external-dns writes to"),
        ];
        for (address, holder) in servers {
            if let Some(address) = address {
                self.add(address, holder, None::<&str>);
            }
        }
        for machine in &lab.machines {
            let name = &machine.name;
            if let Some(address) = controller(machine) {
                self.add(address, format!("the BMC of `{name}`"), [format!("{name}-bmc")]);
            }
        }
        let held: HashSet<_> = self.fixed.iter().map(|fixed| fixed.address).collect();
        for (machine, address) in booting(lab, lock).filter(|(_, own)| !held.contains(own)) {
            self.add(address, format!("`{}` while it boots", machine.name), None::<&str>);
        }
    }

    /// A label that DNS does not allow, such as one with `_`, gives no name.
    fn add(
        &mut self,
        address: Ipv4Addr,
        holder: impl Into<String>,
        labels: impl IntoIterator<Item = impl Display>,
    ) {
        let domain = &self.lab.domain;
        let names = labels.into_iter().filter_map(|label| format!("{label}.{domain}").parse().ok());
        let names = names.filter(|name: &Host| self.taken.insert(name.clone())).collect();
        self.fixed.push(Fixed { address, holder: holder.into(), names });
    }
}

/// Each machine with its [`Lock::boot_address`]. That searches the whole lab for a machine with no
/// allocation, so it is asked only about those that have one.
pub(crate) fn booting<'a>(
    lab: &'a Lab,
    lock: &Lock,
) -> impl Iterator<Item = (&'a Item<Machine>, Ipv4Addr)> {
    let nodes = lab.physical_nodes().into_iter().filter(|node| lab.boot.network.is(node.network));
    let own: HashMap<_, _> = nodes.map(|node| (&node.machine.name.value, node.address)).collect();
    let reserves = *lab.boot.dhcp == DhcpMode::Server || lab.router.is_some();
    lab.machines.iter().filter_map(move |machine| {
        let allocated = || reserves.then(|| lock.boot_address(lab, machine))?;
        Some((&**machine, own.get(&machine.name.value).copied().or_else(allocated)?))
    })
}

/// A machine's BMC, if the lab file gives it by address.
pub(crate) fn controller(machine: &Machine) -> Option<Ipv4Addr> {
    match &*machine.power {
        Power::Redfish(address) => address.url().host_str()?.parse().ok(),
        Power::Ipmi(endpoint) | Power::Amt(endpoint) => endpoint.host.address(),
        Power::Manual | Power::WakeOnLan => None,
    }
}

pub(crate) fn nas(lab: &Lab) -> Option<Ipv4Addr> {
    lab.backup.as_ref()?.nfs.server.address()
}

pub(crate) fn dns_server(lab: &Lab) -> Option<Ipv4Addr> {
    lab.platform.as_ref()?.external_dns.as_ref()?.rfc2136.host.address()
}
