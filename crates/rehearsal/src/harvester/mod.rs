//! Harvester: its installer, an installed node, Rancher's API and the cluster's controllers.

mod admission;
mod agent;
mod config;
mod controllers;
mod host;
mod identity;
mod images;
mod installer;
mod maintenance;
mod node;
mod pci;
mod rancher;
mod settings;
mod storage;
mod tokens;
mod upgrades;
mod vms;
mod volumes;

pub(crate) use installer::install;
pub(crate) use node::{Install, boot_disk};
pub(crate) use vms::Guests;

use crate::kubernetes::CLAIMS;

const ADDONS: &str = "/apis/harvesterhci.io/v1beta1/addons";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";
const CLUSTER_NETWORKS: &str = "/apis/network.harvesterhci.io/v1beta1/clusternetworks";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const IMAGES: &str = "/apis/harvesterhci.io/v1beta1/virtualmachineimages";
const INSTANCES: &str = "/apis/kubevirt.io/v1/virtualmachineinstances";
const NETWORKS: &str = "/apis/k8s.cni.cncf.io/v1/network-attachment-definitions";
const SETTINGS: &str = "/apis/harvesterhci.io/v1beta1/settings";
const STORAGE_NODES: &str = "/apis/longhorn.io/v1beta2/namespaces/longhorn-system/nodes";
const UPGRADES: &str = "/apis/harvesterhci.io/v1beta1/upgrades";
const UPLINK_STATUSES: &str = "/apis/network.harvesterhci.io/v1beta1/vlanstatuses";
const UPLINKS: &str = "/apis/network.harvesterhci.io/v1beta1/vlanconfigs";
const VMS: &str = "/apis/kubevirt.io/v1/virtualmachines";

/// The cluster network that the installer makes.
const MANAGEMENT: &str = "mgmt";
const IS_DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
