//! The kinds of document that are checked.

use std::fmt;

use seedbed_source::Node;

use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Addon,
    Backup,
    BackupSchedule,
    Claim,
    ClusterNetwork,
    Device,
    DeviceClaim,
    Image,
    InstallConfig,
    Instance,
    KeyPair,
    LoadBalancer,
    LonghornNode,
    Network,
    Pool,
    Restore,
    Secret,
    Setting,
    StorageClass,
    Upgrade,
    Version,
    VlanConfig,
    Vm,
}

const HARVESTER: &str = "harvesterhci.io/v1beta1";
const NETWORK: &str = "network.harvesterhci.io/v1beta1";
const DEVICES: &str = "devices.harvesterhci.io/v1beta1";
const LOAD_BALANCER: &str = "loadbalancer.harvesterhci.io/v1beta1";

/// Each kind of manifest with its `apiVersion` and `kind`, which also names its field table.
pub(crate) const MANIFESTS: [(Kind, &str, &str); 22] = [
    (Kind::Addon, HARVESTER, "Addon"),
    (Kind::Backup, HARVESTER, "VirtualMachineBackup"),
    (Kind::BackupSchedule, HARVESTER, "ScheduleVMBackup"),
    (Kind::Claim, "v1", "PersistentVolumeClaim"),
    (Kind::ClusterNetwork, NETWORK, "ClusterNetwork"),
    (Kind::Device, DEVICES, "PCIDevice"),
    (Kind::DeviceClaim, DEVICES, "PCIDeviceClaim"),
    (Kind::Image, HARVESTER, "VirtualMachineImage"),
    (Kind::Instance, "kubevirt.io/v1", "VirtualMachineInstance"),
    (Kind::KeyPair, HARVESTER, "KeyPair"),
    (Kind::LoadBalancer, LOAD_BALANCER, "LoadBalancer"),
    (Kind::LonghornNode, "longhorn.io/v1beta2", "Node"),
    (Kind::Network, "k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition"),
    (Kind::Pool, LOAD_BALANCER, "IPPool"),
    (Kind::Restore, HARVESTER, "VirtualMachineRestore"),
    (Kind::Secret, "v1", "Secret"),
    (Kind::Setting, HARVESTER, "Setting"),
    (Kind::StorageClass, "storage.k8s.io/v1", "StorageClass"),
    (Kind::Upgrade, HARVESTER, "Upgrade"),
    (Kind::Version, HARVESTER, "Version"),
    (Kind::VlanConfig, NETWORK, "VlanConfig"),
    (Kind::Vm, "kubevirt.io/v1", "VirtualMachine"),
];

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        MANIFESTS.iter().find(|(kind, ..)| *kind == self).map_or("InstallConfig", |row| row.2)
    }

    /// Whether every Kubernetes cluster has this kind, so that it may be meant for another.
    pub(crate) fn is_built_in(self) -> bool {
        matches!(self, Self::Claim | Self::Secret | Self::StorageClass)
    }

    pub(crate) fn is_namespaced(self) -> bool {
        !matches!(
            self,
            Self::ClusterNetwork
                | Self::Device
                | Self::DeviceClaim
                | Self::Pool
                | Self::Setting
                | Self::StorageClass
                | Self::VlanConfig
        )
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

/// One manifest or install config.
#[derive(Debug)]
pub(crate) struct Object {
    pub kind: Kind,
    pub node: Node,
    /// Empty where it is left to kubectl or Kustomize, and for kinds that have none.
    pub namespace: String,
    /// Whether it is a claim that a VM's annotation describes.
    pub embedded: bool,
}

impl Object {
    pub(crate) fn new(kind: Kind, node: Node) -> Self {
        let namespace = Value::of(&node).get("metadata.namespace").text();
        let namespace = namespace.filter(|_| kind.is_namespaced()).unwrap_or_default().to_owned();
        Self { kind, node, namespace, embedded: false }
    }

    pub(crate) fn root(&self) -> Value<'_> {
        Value::of(&self.node)
    }

    pub(crate) fn get(&self, path: &str) -> Value<'_> {
        self.root().get(path)
    }

    pub(crate) fn name(&self) -> &str {
        self.get("metadata.name").written().unwrap_or_default()
    }

    pub(crate) fn label(&self, key: &str) -> Value<'_> {
        self.get("metadata.labels").key(key)
    }

    pub(crate) fn annotation(&self, key: &str) -> Value<'_> {
        self.get("metadata.annotations").key(key)
    }

    /// What a VM runs: its template's spec, or an instance's own.
    pub(crate) fn instance(&self) -> Value<'_> {
        self.get(if self.kind == Kind::Vm { "spec.template.spec" } else { "spec" })
    }

    /// Whether both describe one object of the cluster, as a base and its overlay do.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        let named = !self.name().is_empty() && self.name() == other.name();
        std::ptr::eq(self, other)
            || named && self.kind == other.kind && self.namespace == other.namespace
    }
}
