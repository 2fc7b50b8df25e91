//! What is read of a Harvester cluster.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

use crate::tree::text;

/// A kind of object to list.
#[derive(Debug)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// The one namespace to list, if not all.
    pub namespace: Option<&'static str>,
}

macro_rules! kinds {
    ($($constant:ident = $api_version:expr, $name:literal, $plural:literal, $namespace:expr;)*) => {
        $(pub(super) const $constant: &Kind =
            &Kind { api_version: $api_version, name: $name, plural: $plural, namespace: $namespace };)*
        /// All that an import reads.
        pub const KINDS: &[&Kind] = &[$($constant),*];
    };
}

const HARVESTER: &str = "harvesterhci.io/v1beta1";
const NETWORK: &str = "network.harvesterhci.io/v1beta1";
const DEVICE: &str = "devices.harvesterhci.io/v1beta1";
const BALANCER: &str = "loadbalancer.harvesterhci.io/v1beta1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

kinds! {
    NODES = "v1", "Node", "nodes", None;
    CONFIG_MAPS = "v1", "ConfigMap", "configmaps", Some("harvester-system");
    FLEET_SECRETS = "v1", "Secret", "secrets", Some("fleet-local");
    SECRETS = "v1", "Secret", "secrets", Some(NAMESPACE);
    VOLUMES = "v1", "PersistentVolumeClaim", "persistentvolumeclaims", None;
    ACCOUNTS = "v1", "ServiceAccount", "serviceaccounts", Some(NAMESPACE);
    ROLES = RBAC, "Role", "roles", Some(NAMESPACE);
    BINDINGS = RBAC, "RoleBinding", "rolebindings", Some(NAMESPACE);
    CLUSTER_ROLES = RBAC, "ClusterRole", "clusterroles", None;
    CLUSTER_BINDINGS = RBAC, "ClusterRoleBinding", "clusterrolebindings", None;
    CLASSES = "storage.k8s.io/v1", "StorageClass", "storageclasses", None;
    STORAGE_NODES = "longhorn.io/v1beta2", "Node", "nodes", Some("longhorn-system");
    SETTINGS = HARVESTER, "Setting", "settings", None;
    ADDONS = HARVESTER, "Addon", "addons", None;
    IMAGES = HARVESTER, "VirtualMachineImage", "virtualmachineimages", None;
    KEY_PAIRS = HARVESTER, "KeyPair", "keypairs", None;
    SCHEDULES = HARVESTER, "ScheduleVMBackup", "schedulevmbackups", None;
    TEMPLATES = HARVESTER, "VirtualMachineTemplate", "virtualmachinetemplates", None;
    CLUSTER_NETWORKS = NETWORK, "ClusterNetwork", "clusternetworks", None;
    VLAN_CONFIGS = NETWORK, "VlanConfig", "vlanconfigs", None;
    LINK_MONITORS = NETWORK, "LinkMonitor", "linkmonitors", None;
    ATTACHMENTS = "k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", "network-attachment-definitions", None;
    PCI_DEVICES = DEVICE, "PCIDevice", "pcidevices", None;
    PCI_CLAIMS = DEVICE, "PCIDeviceClaim", "pcideviceclaims", None;
    POOLS = BALANCER, "IPPool", "ippools", None;
    BALANCERS = BALANCER, "LoadBalancer", "loadbalancers", None;
    VMS = "kubevirt.io/v1", "VirtualMachine", "virtualmachines", None;
}

/// The objects of a Harvester cluster. Secrets are among them, so it cannot be printed.
#[derive(Default)]
pub struct Cluster {
    objects: BTreeMap<Key, Value>,
}

/// What tells an object from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    api_version: String,
    pub(super) kind: String,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Cluster {
    pub fn add(&mut self, kind: &Kind, objects: Vec<Value>) {
        self.objects.extend(objects.into_iter().map(|object| (kind.key(&object), object)));
    }

    pub(super) fn find(&self, key: &Key) -> Option<&Value> {
        self.objects.get(key)
    }

    pub(super) fn get_in(&self, kind: &Kind, namespace: &str, name: &str) -> Option<&Value> {
        self.find(&kind.key_of(namespace, name))
    }

    /// One that has no namespace, or has the lab's.
    pub(super) fn get(&self, kind: &Kind, name: &str) -> Option<&Value> {
        self.get_in(kind, "", name).or_else(|| self.get_in(kind, NAMESPACE, name))
    }

    pub(super) fn all(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        let first = kind.key_of("", "");
        let later = self.objects.range(first.clone()..);
        later
            .take_while(move |(key, _)| {
                key.api_version == first.api_version && key.kind == first.kind
            })
            .map(|(_, object)| object)
    }

    /// Those that have no namespace, or have the lab's.
    pub(super) fn own(&self, kind: &Kind) -> impl Iterator<Item = &Value> + use<'_> {
        self.all(kind)
            .filter(|object| ["", NAMESPACE].contains(&text(object, "/metadata/namespace")))
    }
}

impl Kind {
    /// The items of a list do not always say what kind they are.
    pub(super) fn key(&self, object: &Value) -> Key {
        self.key_of(text(object, "/metadata/namespace"), name(object))
    }

    pub(super) fn key_of(&self, namespace: &str, name: &str) -> Key {
        let (api_version, kind) = (self.api_version.to_owned(), self.name.to_owned());
        Key { api_version, kind, namespace: namespace.to_owned(), name: name.to_owned() }
    }
}

impl Key {
    pub(super) fn of(manifest: &Value) -> Self {
        let [api_version, kind, namespace, name] =
            ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"]
                .map(|pointer| text(manifest, pointer).to_owned());
        Self { api_version, kind, namespace, name }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(formatter, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

pub(super) fn name(object: &Value) -> &str {
    text(object, "/metadata/name")
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

pub(super) fn secret_text(secret: &Value, key: &str) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
}
