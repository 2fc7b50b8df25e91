//! The Harvester cluster: its nodes, wiring, storage and images.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use seedbed_source::Node;
use serde_json::Value;

use crate::read::{Declared, Read, Reader, choice, read_all, resolved, section};
use crate::{
    AddressRange, At, Item, Lab, Machine, Name, Named, Network, Ref, Span, Version, Vm, WebAddress,
};

const VERSION: Version = Version::new(1, 8, 2);
// The installer's own defaults.
const POD_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 52, 0, 0), 16);
const SERVICE_SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(10, 53, 0, 0), 16);

/// The cluster network that Harvester's installer makes, and the uplink of that name.
pub const MANAGEMENT_UPLINK: &str = "mgmt";

section! {
    /// The Harvester cluster.
    pub struct Harvester {
        /// The Harvester release.
        version as "version": At<Version> = VERSION,
        /// The management network, which the nodes and the VIP are on.
        network as "network": Ref<Network>,
        /// The cluster's address, which moves between its nodes.
        vip as "vip": At<Ipv4Addr>,
        /// The addresses of pods.
        pod_subnet as "podSubnet": At<Ipv4Net> = POD_SUBNET,
        /// The addresses of services.
        service_subnet as "serviceSubnet": At<Ipv4Net> = SERVICE_SUBNET,
        /// Install on machines below Harvester's production minimums.
        skip_hardware_checks as "skipHardwareChecks": At<bool> = false,
        /// The nodes, by machine name. The first creates the cluster and the rest join it.
        nodes as "nodes": HarvesterNodes,
        /// Which NICs carry which networks. `mgmt` is the installer's own; without it, each node's
        /// boot NIC carries every network that no other uplink does.
        uplinks as "uplinks": Named<Uplink>,
        /// A network of its own for the replication of volumes.
        storage_network as "storageNetwork": Option<At<StorageNetwork>>,
        /// Storage classes, by name.
        storage_classes as "storageClasses": Named<StorageClass>,
        /// Whether to write a Terraform folder with a kubeconfig of its own.
        terraform as "terraform": At<bool> = false,
        /// Disk images, by name.
        images as "images": Named<Image>,
        /// Virtual machines, by name.
        vms as "vms": Named<Vm>,
    }
}

impl Harvester {
    /// The replicas of a volume of this class, or of one that names none.
    pub fn replicas(&self, class: Option<&StorageClass>) -> u32 {
        let default = self.nodes.iter().take(3).fold(0, |count, _| count + 1);
        class.and_then(|class| class.replicas).map_or(default, |replicas| replicas.value)
    }

    /// The name of the uplink that carries a network; nothing if `mgmt` is spelt out without it.
    pub fn uplink_of(&self, network: &Item<Network>) -> Option<&str> {
        let carrier =
            self.uplinks.iter().find(|uplink| uplink.networks.iter().any(|n| n.is(network)));
        let by_default =
            self.network.is(network) || self.uplinks.named(MANAGEMENT_UPLINK).is_none();
        carrier.map(|uplink| uplink.name.as_str()).or(by_default.then_some(MANAGEMENT_UPLINK))
    }

    /// As [`Self::uplink_of`], but the boot network needs no listing: it arrives on the boot NIC.
    pub fn carrier(&self, lab: &Lab, network: &Item<Network>) -> Option<&str> {
        self.uplink_of(network).or_else(|| {
            let node = self.nodes.first().filter(|_| lab.boot.network.is(network))?;
            let boot_nic = node.machine.boot_nic.name.as_str();
            let mut uplinks = self.uplinks.iter();
            let uplink =
                uplinks.find(|uplink| uplink.nics.iter().any(|nic| nic.as_str() == boot_nic));
            uplink.map(|uplink| uplink.name.as_str())
        })
    }

    /// The NICs that the installer bonds for management on one machine.
    pub fn management_nics<'a>(&self, machine: &'a Machine) -> Vec<&'a Item<crate::Nic>> {
        match self.uplinks.named(MANAGEMENT_UPLINK) {
            Some(uplink) => {
                let present = uplink.nics.iter().filter_map(|nic| machine.nics.named(nic.as_str()));
                present.map(|nic| &**nic).collect()
            }
            None => vec![&machine.boot_nic],
        }
    }
}

/// One node of Harvester. Its host name is its machine's name.
#[derive(Debug)]
pub struct HarvesterNode {
    pub machine: Ref<Machine>,
    pub address: At<Ipv4Addr>,
}

/// Harvester's nodes in the order of the file.
#[derive(Debug)]
pub struct HarvesterNodes(Vec<HarvesterNode>);

impl std::ops::Deref for HarvesterNodes {
    type Target = [HarvesterNode];

    fn deref(&self) -> &[HarvesterNode] {
        &self.0
    }
}

section! {
    struct WrittenNode {
        /// Its address on the management network.
        address as "address": At<Ipv4Addr>,
    }
}

impl Read for HarvesterNodes {
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self> {
        let keys = node.entries().iter().map(|entry| &entry.key);
        let machines = read_all(keys.map(|key| reader.resolve::<Machine>(key, key.span)));
        let written = Named::<WrittenNode>::read(node, owner, reader)?;
        if written.is_empty() {
            return reader.missing(
                owner,
                "Harvester has no node",
                "add `MACHINE: { address: ... }`",
            );
        }
        let nodes = machines?.into_iter().zip(&written);
        Some(Self(
            nodes.map(|(machine, node)| HarvesterNode { machine, address: node.address }).collect(),
        ))
    }

    fn schema() -> Value {
        Named::<WrittenNode>::schema()
    }
}

section! {
    /// NICs bonded on every node, and the networks that they carry.
    pub struct Uplink {
        /// The NICs, which every node must have.
        nics as "nics": Vec<At<Name>>,
        /// The networks.
        networks as "networks": Vec<Ref<Network>>,
        /// The bonding mode.
        bond as "bond": At<BondMode> = BondMode::ActiveBackup,
    }
}

choice! {
    /// A Linux bonding mode.
    pub enum BondMode {
        ActiveBackup = "active-backup",
        Lacp = "802.3ad",
        BalanceRoundRobin = "balance-rr",
        BalanceXor = "balance-xor",
        Broadcast = "broadcast",
        BalanceTransmit = "balance-tlb",
        BalanceAdaptive = "balance-alb",
    }
}

section! {
    /// The network that volumes replicate over.
    pub struct StorageNetwork {
        /// The network.
        network as "network": Ref<Network>,
        /// The addresses that Longhorn may take. By default the longest run clear of gateway and pool.
        range as "range": Option<At<AddressRange>>,
    }
}

impl StorageNetwork {
    /// The addresses that it takes.
    pub fn addresses(&self) -> Option<AddressRange> {
        self.range.map(|range| range.value).or(self.network.spare_addresses())
    }
}

section! {
    /// A Longhorn storage class.
    pub struct StorageClass {
        /// Copies of each volume. By default the smaller of 3 and the number of nodes.
        replicas as "replicas": Option<At<u32>>,
        /// Whether to keep one copy on the node that runs the VM.
        data_locality as "dataLocality": At<DataLocality> = DataLocality::Disabled,
        /// Use only disks that have all of these tags.
        disk_tags as "diskTags": Vec<At<Name>>,
    }
}

impl Declared for StorageClass {
    const NOUN: &'static str = "storage class";
    const PLACE: &'static str = "harvester.storageClasses";
}

choice! {
    /// The values of Longhorn's `dataLocality` that Harvester admits.
    pub enum DataLocality {
        Disabled = "disabled",
        BestEffort = "best-effort",
    }
}

/// A disk image.
#[derive(Debug)]
pub struct Image {
    pub source: ImageSource,
    pub sha512: Option<At<String>>,
}

/// Where an image comes from.
#[derive(Debug)]
pub enum ImageSource {
    /// Harvester downloads it.
    Url(At<WebAddress>),
    /// Seedbed uploads it. The path is relative to the lab folder.
    File(At<String>),
}

section! {
    struct WrittenImage {
        /// Where Harvester downloads it from: raw, qcow2 or ISO, not compressed.
        url as "url": Option<At<WebAddress>>,
        /// Or a file to upload, relative to the lab folder.
        file as "file": Option<At<String>>,
        /// Its SHA-512 hash in hexadecimal, for Harvester to check.
        sha512 as "sha512": Option<At<String>>,
    }
}

resolved!(Image from WrittenImage, |written, owner, reader| {
    let source = match (written.url, written.file) {
        (Some(url), None) => ImageSource::Url(url),
        (None, Some(file)) => ImageSource::File(file),
        (Some(url), Some(file)) => {
            return reader.exclusive(url.span, file.span, "an image has a `url` or a `file`, not both");
        }
        (None, None) => return reader.missing(owner, "this image has no source", "add `url` or `file`"),
    };
    Some(Image { source, sha512: written.sha512 })
});

impl Declared for Image {
    const NOUN: &'static str = "image";
    const PLACE: &'static str = "harvester.images";
}
