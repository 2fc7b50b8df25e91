//! The platform cluster and the tenant clusters that it makes.

mod charts;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

pub use charts::{Chart, ChartOverride};
use ipnet::Ipv4Net;

use crate::read::{choice, resolved, section};
use crate::{
    AddressRange, At, Endpoint, Free, Host, Item, Machine, Named, Network, Ref, Size, Version,
};

const TALOS: Version = Version::new(1, 12, 6);
const KUBERNETES: Version = Version::new(1, 34, 3);
// Talos's own defaults.
const POD_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 244, 0, 0), 16);
const SERVICE_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 96, 0, 0), 12);

section! {
    /// The Talos cluster that runs Argo CD and the lab's services.
    pub struct Platform {
        /// The Talos release.
        talos as "talos": At<Version> = TALOS,
        /// The Kubernetes release.
        kubernetes as "kubernetes": At<Version> = KUBERNETES,
        /// The network that its nodes are on.
        network as "network": Ref<Network>,
        /// An address for the Kubernetes API that moves between control-plane nodes.
        vip as "vip": Option<At<Ipv4Addr>>,
        /// The addresses of pods.
        pod_subnet as "podSubnet": At<Ipv4Net> = POD_SUBNET,
        /// The addresses of services.
        service_subnet as "serviceSubnet": At<Ipv4Net> = SERVICE_SUBNET,
        /// The nodes, by host name. The first physical control-plane node founds the cluster.
        nodes as "nodes": Named<PlatformNode>,
        /// Talos system extensions from the Image Factory, such as `siderolabs/intel-ucode`.
        extensions as "extensions": Vec<At<String>>,
        /// Your own strategic merge patches for every node's Talos config.
        patches as "patches": Vec<At<Free>>,
        /// Addresses for services, announced to the router by BGP.
        load_balancer as "loadBalancer": Option<At<LoadBalancer>>,
        /// Optional services.
        services as "services": Vec<At<Service>>,
        /// The DNS server in which services' names are published.
        external_dns as "externalDns": Option<At<ExternalDns>>,
        /// Your own versions and values for the Helm charts, by chart.
        charts as "charts": BTreeMap<Chart, At<ChartOverride>>,
    }
}

impl Platform {
    pub fn control_plane(&self) -> impl Iterator<Item = &Item<PlatformNode>> {
        self.nodes.iter().map(|node| &**node).filter(|node| *node.role == Role::ControlPlane)
    }

    /// The node that etcd is bootstrapped on.
    pub fn founder(&self) -> Option<&Item<PlatformNode>> {
        self.control_plane().find(|node| node.host.machine().is_some())
    }

    /// Where the Kubernetes API is reached: the VIP, or else the founder.
    pub fn endpoint(&self) -> Option<Ipv4Addr> {
        self.vip.or(self.founder().map(|node| node.address)).map(|address| address.value)
    }

    pub fn runs(&self, service: Service) -> bool {
        self.services.iter().any(|listed| **listed == service)
    }

    /// Control-plane nodes run workloads when there are no workers.
    pub fn has_workers(&self) -> bool {
        self.nodes.iter().any(|node| *node.role == Role::Worker)
    }
}

/// One node of the platform cluster.
#[derive(Debug)]
pub struct PlatformNode {
    pub host: NodeHost,
    pub address: At<Ipv4Addr>,
    pub role: At<Role>,
    pub patches: Vec<At<Free>>,
}

/// What a platform node runs on.
#[derive(Debug)]
pub enum NodeHost {
    Machine(Ref<Machine>),
    Vm(At<NodeVm>),
}

impl NodeHost {
    pub fn machine(&self) -> Option<&Ref<Machine>> {
        match self {
            Self::Machine(machine) => Some(machine),
            Self::Vm(_) => None,
        }
    }

    pub fn vm(&self) -> Option<&At<NodeVm>> {
        match self {
            Self::Machine(_) => None,
            Self::Vm(vm) => Some(vm),
        }
    }
}

section! {
    struct WrittenNode {
        /// The physical machine that it runs on.
        machine as "machine": Option<Ref<Machine>>,
        /// Or the Harvester VM to make for it.
        vm as "vm": Option<At<NodeVm>>,
        /// Its address on the platform network.
        address as "address": At<Ipv4Addr>,
        /// Control-plane nodes also run workloads when there are no workers.
        role as "role": At<Role> = Role::ControlPlane,
        /// Your own strategic merge patches for this node's Talos config.
        patches as "patches": Vec<At<Free>>,
    }
}

resolved!(PlatformNode from WrittenNode, |written, owner, reader| {
    let host = match (written.machine, written.vm) {
        (Some(machine), None) => NodeHost::Machine(machine),
        (None, Some(vm)) => NodeHost::Vm(vm),
        (Some(machine), Some(vm)) => {
            return reader.exclusive(machine.span, vm.span, "a node is a machine or a VM, not both");
        }
        (None, None) => {
            return reader.missing(owner, "this node has nothing to run on", "add `machine` or `vm`");
        }
    };
    Some(PlatformNode { host, address: written.address, role: written.role, patches: written.patches })
});

section! {
    /// The VM of a platform node.
    pub struct NodeVm {
        /// Virtual processors.
        cpu as "cpu": At<u32>,
        /// Memory.
        memory as "memory": At<Size>,
        /// The size of its disk.
        disk as "disk": At<Size>,
        /// Whether it is cloned from an image or booted by Tinkerbell.
        install as "install": At<VmInstall> = VmInstall::Image,
    }
}

choice! {
    /// How Talos gets onto a VM.
    pub enum VmInstall {
        Image = "image",
        Netboot = "netboot",
    }
}

choice! {
    /// What a platform node does.
    pub enum Role {
        ControlPlane = "control-plane",
        Worker = "worker",
    }
}

choice! {
    /// An optional service of the platform.
    pub enum Service {
        Tinkerbell = "tinkerbell",
        Istio = "istio",
        Zitadel = "zitadel",
        OpenBao = "openbao",
        Observability = "observability",
    }
}

section! {
    /// Addresses for services, announced by BGP.
    pub struct LoadBalancer {
        /// The network that the addresses come from.
        network as "network": Ref<Network>,
        /// The part of that network to use. By default its longest run clear of gateway and pool.
        range as "range": Option<At<AddressRange>>,
        /// The cluster's BGP number.
        asn as "asn": At<u32>,
        /// The BGP number of the platform network's gateway. By default `router.asn`, or else the cluster's own.
        peer_asn as "peerAsn": Option<At<u32>>,
    }
}

impl LoadBalancer {
    /// The addresses that it takes.
    pub fn addresses(&self) -> Option<AddressRange> {
        self.range.map(|range| range.value).or(self.network.spare_addresses())
    }
}

section! {
    /// Where services' names are published.
    pub struct ExternalDns {
        /// A DNS server that takes RFC 2136 updates.
        rfc2136 as "rfc2136": At<Endpoint>,
        /// The name of the HMAC-SHA256 key that signs the updates. Without it they go unsigned.
        tsig_key as "tsigKey": Option<At<Host>>,
    }
}

section! {
    /// A Kubernetes cluster made of Harvester VMs.
    pub struct Tenant {
        /// The network that its nodes are on. They take their addresses from its DHCP pool.
        network as "network": Ref<Network>,
        /// The address of its Kubernetes API. By default one is allocated.
        vip as "vip": Option<At<Ipv4Addr>>,
        /// The Talos release. By default the platform's.
        talos as "talos": Option<At<Version>>,
        /// The Kubernetes release. By default the platform's.
        kubernetes as "kubernetes": Option<At<Version>>,
        /// The Cluster API provider that makes its VMs.
        provider as "provider": At<Provider> = Provider::KubeVirt,
        /// The addresses of pods.
        pod_subnet as "podSubnet": At<Ipv4Net> = POD_SUBNET,
        /// The addresses of services.
        service_subnet as "serviceSubnet": At<Ipv4Net> = SERVICE_SUBNET,
        /// The control-plane nodes.
        control_plane as "controlPlane": At<NodePool>,
        /// The workers. Without any, the control-plane nodes run workloads.
        workers as "workers": Option<At<NodePool>>,
        /// Whether it runs Istio's ambient mesh.
        mesh as "mesh": At<bool> = false,
    }
}

section! {
    /// Several VMs of one size.
    pub struct NodePool {
        /// How many.
        count as "count": At<u16>,
        /// Virtual processors of each.
        cpu as "cpu": At<u32>,
        /// Memory of each.
        memory as "memory": At<Size>,
        /// The size of each one's disk.
        disk as "disk": At<Size>,
    }
}

choice! {
    /// A Cluster API infrastructure provider.
    pub enum Provider {
        KubeVirt = "kubevirt",
        Harvester = "harvester",
    }
}
