//! Allocates the addresses, MACs and backup times that the lab file leaves open, and never moves one.

use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;

use sha2::{Digest, Sha256};

use super::{Lock, LockError};
use crate::{
    AddressRange, DhcpMode, Item, Lab, Mac, Machine, Network, Power, Tenant, Vm, VmInstall,
};

impl Lock {
    /// Gives an address or MAC to whatever lacks one, and forgets owners that are gone.
    ///
    /// An allocation moves only when the lab file has since claimed it or changed its subnet.
    pub fn allocate(&mut self, lab: &Lab) -> Result<(), LockError> {
        self.addresses = addresses(lab, &self.addresses)?;
        self.macs = macs(lab, &self.macs);
        self.backup_slots = backup_slots(lab, &self.backup_slots);
        Ok(())
    }

    /// The address that DHCP reserves for a machine on the boot network. There is none where
    /// somebody else's server hands out addresses.
    pub fn boot_address(&self, lab: &Lab, machine: &Item<Machine>) -> Option<Ipv4Addr> {
        let allocated = self.addresses.get(&boot_owner(machine)).copied();
        allocated.or_else(|| own_boot_addresses(lab).remove(machine.name.as_str()))
    }

    /// The address of a tenant's Kubernetes API.
    pub fn tenant_vip(&self, tenant: &Item<Tenant>) -> Option<Ipv4Addr> {
        tenant.vip.map(|vip| vip.value).or(self.addresses.get(&tenant_owner(tenant)).copied())
    }

    /// Tells whether neither the lab file nor this lock has a use for an address.
    pub fn unclaimed(&self, lab: &Lab) -> impl Fn(Ipv4Addr) -> bool + use<> {
        let mut space = Space::of(lab);
        space.taken.extend(self.addresses.values());
        move |address| space.pool_of(address).is_none() && !space.taken.contains(&address)
    }

    /// The MAC of a VM's NIC, counted from 0.
    pub fn vm_mac(&self, vm: &Item<Vm>, nic: usize) -> Option<Mac> {
        let written = vm.nics.get(nic)?.mac.map(|mac| mac.value);
        written.or(self.macs.get(&vm_owner(vm, nic)).copied())
    }

    /// A VM's place in the day's queue of backups, if it is backed up.
    pub fn backup_slot(&self, vm: &Item<Vm>) -> Option<u32> {
        self.backup_slots.get(vm.name.as_str()).copied()
    }

    /// The MAC of a platform node that is a VM.
    pub fn node_mac(&self, node: &str) -> Option<Mac> {
        self.macs.get(&node_owner(node)).copied()
    }

    /// The MAC that a platform VM netboots from: a second NIC's, unless it lives on the boot network.
    pub fn node_boot_mac(&self, node: &str) -> Option<Mac> {
        self.macs.get(&node_boot_owner(node)).copied().or_else(|| self.node_mac(node))
    }

    /// The address that DHCP reserves for that second NIC.
    pub fn node_boot_address(&self, node: &str) -> Option<Ipv4Addr> {
        self.addresses.get(&node_boot_owner(node)).copied()
    }
}

fn boot_owner(machine: &Item<Machine>) -> String {
    format!("boot/{}", machine.name)
}

fn tenant_owner(tenant: &Item<Tenant>) -> String {
    format!("tenant/{}", tenant.name)
}

fn vm_owner(vm: &Item<Vm>, nic: usize) -> String {
    format!("vm/{}/{nic}", vm.name)
}

fn node_owner(node: &str) -> String {
    format!("node/{node}")
}

fn node_boot_owner(node: &str) -> String {
    format!("node/{node}/boot")
}

/// The platform VMs that netboot, and have to be given a NIC on the boot network to do so.
fn second_nic_owners(lab: &Lab) -> impl Iterator<Item = String> {
    let elsewhere = lab.platform.iter().filter(|platform| !lab.boot.network.is(&platform.network));
    elsewhere
        .flat_map(|platform| &platform.nodes)
        .filter(|node| node.host.vm().is_some_and(|vm| *vm.install == VmInstall::Netboot))
        .map(|node| node_boot_owner(node.name.as_str()))
}

/// A node that lives on the boot network boots at the address that it will keep.
fn own_boot_addresses(lab: &Lab) -> BTreeMap<&str, Ipv4Addr> {
    let nodes = lab.physical_nodes().into_iter().filter(|node| lab.boot.network.is(node.network));
    nodes.map(|node| (node.machine.name.as_str(), node.address)).collect()
}

fn addresses(
    lab: &Lab,
    before: &BTreeMap<String, Ipv4Addr>,
) -> Result<BTreeMap<String, Ipv4Addr>, LockError> {
    let mut wanted: Vec<(String, &Item<Network>)> = Vec::new();
    if *lab.boot.dhcp == DhcpMode::Server || lab.router.is_some() {
        let settled = own_boot_addresses(lab);
        let open =
            lab.machines.iter().filter(|machine| !settled.contains_key(machine.name.as_str()));
        wanted.extend(open.map(|machine| (boot_owner(machine), &*lab.boot.network)));
        wanted.extend(second_nic_owners(lab).map(|owner| (owner, &*lab.boot.network)));
    }
    let tenants = lab.tenants.iter().filter(|tenant| tenant.vip.is_none());
    wanted.extend(tenants.map(|tenant| (tenant_owner(tenant), &*tenant.network)));

    let mut space = Space::of(lab);
    let mut allocated = BTreeMap::new();
    // Everything that can stay is settled before anything new is placed.
    wanted.retain(|(owner, network)| match before.get(owner) {
        Some(&address) if space.take(network, address) => {
            allocated.insert(owner.clone(), address);
            false
        }
        _ => true,
    });
    for (owner, network) in wanted {
        let address = space.take_highest(network).ok_or_else(|| LockError::NoAddress {
            network: network.name.to_string(),
            owner: owner.clone(),
        })?;
        allocated.insert(owner, address);
    }
    Ok(allocated)
}

/// The addresses that are spoken for.
struct Space {
    taken: HashSet<Ipv4Addr>,
    pools: Vec<AddressRange>,
    /// For each network, the next address worth trying.
    cursors: BTreeMap<String, u32>,
}

impl Space {
    fn of(lab: &Lab) -> Self {
        let mut taken = HashSet::from([*lab.boot.address]);
        let mut pools = Vec::new();
        taken.extend(lab.boot.seed.iter().map(|seed| *seed.address));
        for network in &lab.networks {
            taken.insert(*network.gateway);
            taken.extend(network.dns.iter().map(|server| server.value));
            taken.extend(network.ntp.iter().filter_map(|server| server.address()));
            pools.extend(network.dhcp.map(|pool| pool.value));
        }
        taken.extend(lab.machines.iter().filter_map(|machine| match &*machine.power {
            Power::Redfish(address) => address.url().host_str()?.parse().ok(),
            Power::Ipmi(endpoint) | Power::Amt(endpoint) => endpoint.host.address(),
            Power::Manual | Power::WakeOnLan => None,
        }));
        if let Some(platform) = &lab.platform {
            taken.extend(platform.vip.map(|vip| vip.value));
            taken.extend(platform.nodes.iter().map(|node| *node.address));
            taken.extend(platform.external_dns.iter().filter_map(|dns| dns.rfc2136.host.address()));
            pools.extend(platform.load_balancer.as_ref().and_then(|balancer| balancer.addresses()));
        }
        if let Some(harvester) = &lab.harvester {
            taken.insert(*harvester.vip);
            taken.extend(harvester.nodes.iter().map(|node| *node.address));
            let nics = harvester.vms.iter().flat_map(|vm| &vm.nics);
            taken.extend(nics.filter_map(|nic| nic.address).map(|address| address.value));
            pools
                .extend(harvester.storage_network.as_ref().and_then(|storage| storage.addresses()));
        }
        taken.extend(lab.tenants.iter().filter_map(|tenant| tenant.vip).map(|vip| vip.value));
        taken.extend(lab.backup.iter().filter_map(|backup| backup.nfs.server.address()));
        Self { taken, pools, cursors: BTreeMap::new() }
    }

    fn take(&mut self, network: &Network, address: Ipv4Addr) -> bool {
        network.hosts().is_some_and(|hosts| hosts.contains(address))
            && self.pool_of(address).is_none()
            && self.taken.insert(address)
    }

    /// People number from the bottom of a subnet, so allocation works down from the top.
    fn take_highest(&mut self, network: &Item<Network>) -> Option<Ipv4Addr> {
        let hosts = network.hosts()?;
        let mut next = *self.cursors.get(network.name.as_str()).unwrap_or(&hosts.last().to_bits());
        while hosts.contains(next.into()) {
            if self.take(network, next.into()) {
                self.cursors.insert(network.name.to_string(), next);
                return Some(next.into());
            }
            next = self
                .pool_of(next.into())
                .map_or(next, |pool| pool.first().to_bits())
                .checked_sub(1)?;
        }
        None
    }

    fn pool_of(&self, address: Ipv4Addr) -> Option<AddressRange> {
        self.pools.iter().copied().find(|pool| pool.contains(address))
    }
}

fn macs(lab: &Lab, before: &BTreeMap<String, Mac>) -> BTreeMap<String, Mac> {
    let physical = lab.machines.iter().flat_map(|machine| &machine.nics);
    let mut taken: HashSet<Mac> = physical.map(|nic| *nic.mac).collect();
    let mut wanted = Vec::new();
    for vm in lab.harvester.iter().flat_map(|harvester| &harvester.vms) {
        for (index, nic) in vm.nics.iter().enumerate() {
            match nic.mac {
                Some(mac) => _ = taken.insert(*mac),
                None => wanted.push(vm_owner(vm, index)),
            }
        }
    }
    let nodes = lab.platform.iter().flat_map(|platform| &platform.nodes);
    let virtual_nodes = nodes.filter(|node| node.host.vm().is_some());
    wanted.extend(virtual_nodes.map(|node| node_owner(node.name.as_str())));
    wanted.extend(second_nic_owners(lab));

    let kept = |owner: &String| Some((owner.clone(), *before.get(owner)?));
    let mut allocated: BTreeMap<_, _> =
        wanted.iter().filter_map(kept).filter(|(_, mac)| taken.insert(*mac)).collect();
    for owner in wanted {
        allocated.entry(owner).or_insert_with_key(|owner| {
            let mut hash = Sha256::digest(format!("{}/{owner}", lab.name));
            // 02 marks an address as unicast and locally administered.
            loop {
                let mac = Mac::from([0x02, hash[0], hash[1], hash[2], hash[3], hash[4]]);
                if taken.insert(mac) {
                    return mac;
                }
                hash = Sha256::digest(hash);
            }
        });
    }
    allocated
}

/// Harvester refuses a schedule at another's time, so a VM's time must not shift when others come or go.
fn backup_slots(lab: &Lab, before: &BTreeMap<String, u32>) -> BTreeMap<String, u32> {
    let vms = lab.harvester.iter().filter(|_| lab.backup.is_some()).flat_map(|its| &its.vms);
    let wanted: Vec<_> = vms.filter(|vm| *vm.backup).map(|vm| vm.name.to_string()).collect();
    let mut taken = HashSet::new();
    let kept = wanted.iter().filter_map(|vm| Some((vm.clone(), *before.get(vm)?)));
    let mut slots: BTreeMap<_, _> = kept.filter(|(_, slot)| taken.insert(*slot)).collect();
    let new: Vec<_> = wanted.into_iter().filter(|vm| !slots.contains_key(vm)).collect();
    slots.extend(new.into_iter().zip((0..).filter(|slot| !taken.contains(slot))));
    slots
}
