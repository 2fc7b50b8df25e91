//! What a cluster was built as, so that an edit to the lab file can be judged without asking it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

/// One cluster, as the last `up` left it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Built {
    /// What only an upgrade changes, by its key in the lab file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub releases: BTreeMap<String, String>,
    /// What nothing changes in place, by its key in the lab file.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fixed: BTreeMap<String, String>,
    /// By node name. One that has left the lab file stays here until it is taken out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub nodes: BTreeMap<String, Member>,
    /// Whether a node has been taken out, so that even the first in the lab file has to join.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub joins: bool,
    /// Nodes that were silent during a restore, and may come back with the old etcd.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub behind: BTreeSet<String>,
    /// The control-plane nodes that an unfinished restore of etcd has begun to empty.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub restoring: BTreeSet<String>,
    /// The keys of `releases` whose upgrade has begun, and not ended.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub upgrading: BTreeSet<String>,
}

/// One node of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Member {
    pub address: Ipv4Addr,
    /// Nothing for a VM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Whether it is a Talos worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub worker: bool,
    /// The SHA-256 hash of the Talos config that it was last given, which tells drift from an edit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<String>,
}
