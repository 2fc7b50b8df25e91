//! Everything in the lab file that takes an address or a range of them.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use seedbed_model::{
    AddressRange, At, Item, Lab, Machine, Network, Power, Provider, Ref, Span, Tenant, WebAddress,
};

#[derive(Default)]
pub(crate) struct Claims<'a> {
    /// In the order of their addresses, and then of the file.
    pub(crate) hosts: Vec<Host<'a>>,
    /// In the order of their addresses.
    pub(crate) servers: Vec<Server>,
    pub(crate) pools: Vec<Pool<'a>>,
    pools_by_network: HashMap<&'a str, Vec<usize>>,
}

/// Something that answers at one address.
pub(crate) struct Host<'a> {
    pub(crate) address: At<Ipv4Addr>,
    /// Its name in a sentence.
    pub(crate) what: String,
    pub(crate) holder: Holder<'a>,
    /// The network that it must be on, and the place that says so.
    pub(crate) network: Option<At<&'a Item<Network>>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Holder<'a> {
    /// A gateway that the file leaves to its default.
    DefaultGateway,
    Gateway,
    Workstation,
    Vm,
    /// A node or a VIP, which runs nothing but its cluster.
    Cluster(Option<&'a Item<Machine>>),
    /// The BMC of a machine.
    Controller(&'a Item<Machine>),
}

/// A DNS, time or file server. The lab relies on it and does not install it.
pub(crate) struct Server {
    pub(crate) address: At<Ipv4Addr>,
    pub(crate) what: &'static str,
}

/// A range that something hands addresses out of.
pub(crate) struct Pool<'a> {
    /// A range that the file leaves to its default points at the network's name.
    pub(crate) range: At<AddressRange>,
    pub(crate) written: bool,
    pub(crate) kind: PoolKind,
    pub(crate) network: At<&'a Item<Network>>,
    /// The addresses that it should have, with those for passing needs.
    pub(crate) needed: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PoolKind {
    Dhcp,
    LoadBalancer,
    Storage,
}

impl Pool<'_> {
    pub(crate) fn what(&self) -> String {
        match self.kind {
            PoolKind::Dhcp => format!("the DHCP pool of `{}`", self.network.name),
            PoolKind::LoadBalancer => "the load balancer's range".to_owned(),
            PoolKind::Storage => "the storage network's range".to_owned(),
        }
    }
}

impl<'a> Claims<'a> {
    pub(crate) fn of(lab: &'a Lab) -> Self {
        let mut claims = Self::default();
        claims.networks(lab);
        claims.machines(lab);
        claims.platform(lab);
        claims.harvester(lab);
        if let Some(backup) = &lab.backup {
            claims.server(backup.nfs.server.address(), backup.nfs.span, "the backup server");
        }
        claims.hosts.sort_by_key(|host| (*host.address, host.address.span));
        claims.servers.sort_by_key(|server| *server.address);
        claims
    }

    pub(crate) fn pools_on(&self, network: &Item<Network>) -> impl Iterator<Item = &Pool<'a>> {
        let indices = self.pools_by_network.get(network.name.as_str());
        indices.into_iter().flatten().map(|&index| &self.pools[index])
    }

    pub(crate) fn hosts_in(&self, range: AddressRange) -> &[Host<'a>] {
        between(&self.hosts, range, |host| *host.address)
    }

    pub(crate) fn hosts_at(&self, address: Ipv4Addr) -> &[Host<'a>] {
        self.hosts_in(super::space::single(address))
    }

    pub(crate) fn servers_in(&self, range: AddressRange) -> &[Server] {
        between(&self.servers, range, |server| *server.address)
    }

    fn networks(&mut self, lab: &'a Lab) {
        let leases = leases(lab);
        for network in &lab.networks {
            let gateway = network.gateway;
            let by_default = gateway.span == network.subnet.span;
            let place = At::new(&**network, network.name.span);
            self.hosts.push(Host {
                address: gateway,
                what: format!("the gateway of `{}`", network.name),
                holder: if by_default { Holder::DefaultGateway } else { Holder::Gateway },
                network: Some(place),
            });
            for server in network.dns.iter().filter(|server| server.span != gateway.span) {
                self.server(Some(**server), server.span, "a DNS server");
            }
            for server in network.ntp.iter().filter(|server| server.span != gateway.span) {
                self.server(server.address(), server.span, "a time server");
            }
            if let Some(range) = network.dhcp {
                let needed = leases.get(network.name.as_str()).map_or(1, |l| l.steady + l.upgrade);
                let kind = PoolKind::Dhcp;
                self.pool(Pool { range, written: true, kind, network: place, needed });
            }
        }
        let what = "this workstation".to_owned();
        self.host(lab.boot.address, what, Holder::Workstation, &lab.boot.network);
    }

    fn machines(&mut self, lab: &'a Lab) {
        for machine in &lab.machines {
            if let Some(At { value: controller, span }) = controller(machine)
                && let Ok(address) = controller.host.parse()
            {
                self.hosts.push(Host {
                    address: At::new(address, span),
                    what: format!("the BMC of `{}`", machine.name),
                    holder: Holder::Controller(machine),
                    network: None,
                });
            }
        }
    }

    fn platform(&mut self, lab: &'a Lab) {
        for tenant in &lab.tenants {
            if let Some(vip) = tenant.vip {
                let what = format!("the VIP of tenant `{}`", tenant.name);
                self.host(vip, what, Holder::Cluster(None), &tenant.network);
            }
        }
        let Some(platform) = &lab.platform else { return };
        let network = &platform.network;
        if let Some(seed) = &lab.boot.seed {
            self.host(seed.address, "the seed".to_owned(), Holder::Cluster(None), network);
        }
        if let Some(vip) = platform.vip {
            self.host(vip, "the platform's VIP".to_owned(), Holder::Cluster(None), network);
        }
        for node in &platform.nodes {
            let holder = Holder::Cluster(node.host.machine().map(|machine| &**machine));
            self.host(node.address, format!("node `{}`", node.name), holder, network);
        }
        if let Some(dns) = &platform.external_dns {
            self.server(
                dns.rfc2136.host.address(),
                dns.rfc2136.span,
                "the server of `externalDns`",
            );
        }
        if let Some(balancer) = &platform.load_balancer {
            self.pool_or_default(PoolKind::LoadBalancer, &balancer.network, balancer.range, 1);
        }
    }

    fn harvester(&mut self, lab: &'a Lab) {
        let Some(harvester) = &lab.harvester else { return };
        let network = &harvester.network;
        self.host(harvester.vip, "Harvester's VIP".to_owned(), Holder::Cluster(None), network);
        for node in harvester.nodes.iter() {
            let what = format!("node `{}`", node.machine.name);
            self.host(node.address, what, Holder::Cluster(Some(&node.machine)), network);
        }
        for vm in &harvester.vms {
            for nic in &vm.nics {
                if let Some(address) = nic.address {
                    self.host(address, format!("VM `{}`", vm.name), Holder::Vm, &nic.network);
                }
            }
        }
        if let Some(storage) = &harvester.storage_network {
            // Two for each node and two for its one volume disk, as Harvester's webhook counts.
            let needed = 4 * harvester.nodes.len() as u64;
            self.pool_or_default(PoolKind::Storage, &storage.network, storage.range, needed);
        }
    }

    fn host(
        &mut self,
        address: At<Ipv4Addr>,
        what: String,
        holder: Holder<'a>,
        on: &'a Ref<Network>,
    ) {
        self.hosts.push(Host { address, what, holder, network: Some(At::new(on, on.span)) });
    }

    fn server(&mut self, address: Option<Ipv4Addr>, span: Span, what: &'static str) {
        self.servers
            .extend(address.map(|address| Server { address: At::new(address, span), what }));
    }

    fn pool_or_default(
        &mut self,
        kind: PoolKind,
        on: &'a Ref<Network>,
        written: Option<At<AddressRange>>,
        needed: u64,
    ) {
        if let Some(range) = written.or(on.spare_addresses().map(|range| At::new(range, on.span))) {
            let network = At::new(&**on, on.span);
            self.pool(Pool { range, written: written.is_some(), kind, network, needed });
        }
    }

    fn pool(&mut self, pool: Pool<'a>) {
        let network = pool.network.value.name.as_str();
        self.pools_by_network.entry(network).or_default().push(self.pools.len());
        self.pools.push(pool);
    }
}

fn between<T>(sorted: &[T], range: AddressRange, address: impl Fn(&T) -> Ipv4Addr) -> &[T] {
    let start = sorted.partition_point(|item| address(item) < range.first());
    &sorted[start..sorted.partition_point(|item| address(item) <= range.last())]
}

/// Where a machine's BMC is reached. One BMC can serve several machines, by port or by path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Controller<'a> {
    pub(crate) host: &'a str,
    pub(crate) port: Option<u16>,
    pub(crate) path: &'a str,
}

pub(crate) fn controller(machine: &Machine) -> Option<At<Controller<'_>>> {
    fn of_redfish(address: &WebAddress) -> Option<Controller<'_>> {
        let url = address.url();
        let path = url.path().trim_end_matches('/');
        Some(Controller { host: url.host_str()?, port: url.port(), path })
    }
    match &*machine.power {
        Power::Manual | Power::WakeOnLan => None,
        Power::Redfish(address) => Some(At::new(of_redfish(address)?, address.span)),
        Power::Ipmi(at) | Power::Amt(at) => {
            Some(At::new(Controller { host: at.host.as_str(), port: at.port, path: "" }, at.span))
        }
    }
}

/// The DHCP leases that one network has to give.
#[derive(Default)]
pub(crate) struct Leases<'a> {
    pub(crate) steady: u64,
    /// A rolling upgrade makes each pool's next node before it removes the last.
    pub(crate) upgrade: u64,
    pub(crate) tenants: Vec<&'a Item<Tenant>>,
}

/// Leases by the name of the network.
pub(crate) fn leases(lab: &Lab) -> HashMap<&str, Leases<'_>> {
    let mut leases = HashMap::<_, Leases>::new();
    for tenant in &lab.tenants {
        if *tenant.provider == Provider::Harvester {
            // Its nodes have fixed addresses. The lease is its load balancer's.
            if let Some(harvester) = &lab.harvester {
                leases.entry(harvester.network.name.as_str()).or_default().steady += 1;
            }
            continue;
        }
        let entry = leases.entry(tenant.network.name.as_str()).or_default();
        for pool in std::iter::once(&tenant.control_plane).chain(&tenant.workers) {
            entry.steady += u64::from(*pool.count);
            entry.upgrade += 1;
        }
        entry.tenants.push(tenant);
    }
    let vms = lab.harvester.iter().flat_map(|harvester| &harvester.vms).filter(|vm| *vm.running);
    for nic in vms.flat_map(|vm| &vm.nics).filter(|nic| nic.address.is_none()) {
        leases.entry(nic.network.name.as_str()).or_default().steady += 1;
    }
    leases
}
