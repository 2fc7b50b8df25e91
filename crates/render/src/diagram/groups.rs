//! Sorts the lab's machines, VMs and equipment into groups.

use std::collections::{BTreeMap, HashMap, HashSet};

use seedbed_model::{
    Harvester, Item, Lab, Machine, Network, NodeHost, NodePool, Platform, Role, Size, Tenant,
    VmInstall,
};

use super::{Group, Kind, Link, Member};
use crate::wiring::{Device, Port, Routing, ports};

type Links = BTreeMap<usize, Link>;

pub(super) fn of(lab: &Lab) -> Vec<Group> {
    let ports = ports(lab);
    let wires = Wires::of(lab, &ports);
    let router = lab.router.iter().map(|router| {
        let detail = router.asn.map_or("VyOS".to_owned(), |asn| format!("VyOS · AS {}", *asn));
        group("router", "Router", detail, [wires.machine(&router.machine)])
    });
    let used: HashSet<_> =
        lab.installed_nodes().iter().map(|node| &node.machine.name.value).collect();
    let spare = lab.machines.iter().filter(|machine| !used.contains(&machine.name.value));
    let groups = router
        .chain(lab.platform.iter().map(|cluster| platform(lab, cluster, &wires)))
        .chain(lab.harvester.iter().map(|cluster| harvester(cluster, &wires)))
        .chain(lab.tenants.iter().map(|cluster| tenant(cluster, &wires)))
        .chain(lab.harvester.iter().map(|cluster| vms(cluster, &wires)))
        .chain([
            group("spare", "Spare machines", "", spare.map(|machine| wires.machine(machine))),
            group("equipment", "Equipment", "", equipment(lab, &ports, &wires)),
        ]);
    groups.filter(|group| !group.members.is_empty()).collect()
}

fn group(
    key: &str,
    title: &str,
    detail: impl Into<String>,
    members: impl IntoIterator<Item = Member>,
) -> Group {
    let members = members.into_iter().collect();
    Group { key: key.to_owned(), title: title.to_owned(), detail: detail.into(), members }
}

fn platform(lab: &Lab, platform: &Platform, wires: &Wires) -> Group {
    let announced = (platform.load_balancer.iter().map(|balancer| &balancer.network))
        .filter(|network| Routing::of(lab, network) == Routing::Announced);
    let announced: Links = announced
        .filter_map(|network| wires.link(network.name.as_str(), Link::Announces))
        .collect();
    let members = platform.nodes.iter().map(|node| {
        let (host, mut member) = match &node.host {
            NodeHost::Machine(machine) => (machine.name.as_str(), wires.machine(machine)),
            NodeHost::Vm(vm) => {
                let boot = (*vm.install == VmInstall::Netboot).then_some(&*lab.boot.network);
                let networks = boot.into_iter().chain([&*platform.network]);
                ("VM", wires.guest(Kind::Nodes, "", size(*vm.cpu, *vm.memory), networks))
            }
        };
        let role = if *node.role == Role::Worker { "worker · " } else { "" };
        member.name = node.name.to_string();
        member.detail = format!("{role}{host} · {}", member.detail);
        member.links.extend(&announced);
        member
    });
    let api = platform.endpoint().map(|address| format!(" · {address}")).unwrap_or_default();
    group("platform", "Platform", format!("Talos {}{api}", *platform.talos), members)
}

fn harvester(harvester: &Harvester, wires: &Wires) -> Group {
    let members = harvester.nodes.iter().map(|node| wires.machine(&node.machine));
    group("harvester", "Harvester", format!("{} · {}", *harvester.version, *harvester.vip), members)
}

fn tenant(tenant: &Item<Tenant>, wires: &Wires) -> Group {
    let pool = |name, pool: &NodePool| {
        let noun = if *pool.count == 1 { "VM" } else { "VMs" };
        let detail = format!("{} {noun} · {}", *pool.count, size(*pool.cpu, *pool.memory));
        wires.guest(Kind::Nodes, name, detail, [&*tenant.network])
    };
    let workers = tenant.workers.iter().map(|workers| pool("workers", workers));
    let members = std::iter::once(pool("control plane", &tenant.control_plane)).chain(workers);
    let name = &tenant.name;
    group(&format!("tenant/{name}"), &format!("Tenant {name}"), "on Harvester", members)
}

fn vms(harvester: &Harvester, wires: &Wires) -> Group {
    let members = harvester.vms.iter().map(|vm| {
        let halted = (!*vm.running).then(|| "halted".to_owned());
        let host = vm.devices.first().map(|device| format!("on {}", device.machine.name));
        let detail: Vec<_> =
            halted.into_iter().chain(host).chain([size(*vm.cpu, *vm.memory)]).collect();
        let networks = vm.nics.iter().map(|nic| &*nic.network);
        wires.guest(Kind::Vm, vm.name.as_str(), detail.join(" · "), networks)
    });
    group("vms", "VMs", "on Harvester", members)
}

/// All BMCs share a row, or they would double the picture.
fn equipment(lab: &Lab, ports: &[Port], wires: &Wires) -> Vec<Member> {
    let mut members: Vec<Member> = Vec::new();
    let controllers = ports.iter().filter(|port| matches!(port.device, Device::Bmc { .. })).count();
    for port in ports {
        let (name, detail) = match &port.device {
            Device::Machine { .. } => continue,
            Device::Bmc { machine } if controllers == 1 => ("BMC", format!("of {machine}")),
            Device::Bmc { .. } => ("BMCs", format!("of {controllers} machines")),
            Device::Workstation => ("workstation", format!("boot server · {}", *lab.boot.address)),
            Device::Nas if lab.boot.seed.is_some() => ("NAS", "runs the seed VM".to_owned()),
            Device::Nas => ("NAS", "backups".to_owned()),
            Device::DnsServer => ("DNS server", "for external-dns".to_owned()),
        };
        let links = wires.links(port);
        match members.last_mut().filter(|last| last.name == name) {
            Some(last) => last.links.extend(links),
            None => {
                members.push(Member {
                    kind: Kind::Equipment,
                    name: name.to_owned(),
                    detail,
                    links,
                });
            }
        }
    }
    members
}

fn size(cpu: u32, memory: Size) -> String {
    format!("{cpu} CPU · {memory}")
}

/// Which networks reach what.
struct Wires<'a> {
    positions: HashMap<&'a str, usize>,
    machines: HashMap<&'a str, Links>,
}

impl<'a> Wires<'a> {
    fn of(lab: &'a Lab, ports: &'a [Port]) -> Self {
        let positions = lab.networks.iter().map(|network| network.name.as_str()).zip(0..).collect();
        let mut wires = Self { positions, machines: HashMap::new() };
        for port in ports {
            if let Device::Machine { machine, .. } = &port.device {
                let links = wires.links(port);
                wires.machines.entry(machine).or_default().extend(links);
            }
        }
        wires
    }

    fn link(&self, network: &str, link: Link) -> Option<(usize, Link)> {
        Some((*self.positions.get(network)?, link))
    }

    fn links(&self, port: &Port) -> Links {
        let native = port.native.iter().map(|segment| (segment, Link::Untagged));
        let tagged = port.tagged.iter().map(|segment| (segment, Link::Tagged));
        native
            .chain(tagged)
            .filter_map(|(segment, link)| self.link(&segment.network, link))
            .collect()
    }

    fn machine(&self, machine: &Item<Machine>) -> Member {
        Member {
            kind: Kind::Machine(machine.name.to_string()),
            name: machine.name.to_string(),
            detail: size(*machine.cpu, *machine.memory),
            links: self.machines.get(machine.name.as_str()).cloned().unwrap_or_default(),
        }
    }

    /// Its host does the tagging.
    fn guest<'n>(
        &self,
        kind: Kind,
        name: &str,
        detail: String,
        networks: impl IntoIterator<Item = &'n Item<Network>>,
    ) -> Member {
        let links =
            networks.into_iter().filter_map(|it| self.link(it.name.as_str(), Link::Untagged));
        Member { kind, name: name.to_owned(), detail, links: links.collect() }
    }
}
