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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restoring: Option<Restoring>,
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

/// A restore of etcd that has begun.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restoring {
    /// The SHA-256 hash of the snapshot.
    pub snapshot: String,
    /// The control-plane nodes that take part. The first gets the snapshot.
    pub nodes: Vec<String>,
    /// Whether all of them were seen without etcd data, so that any there now is the snapshot's.
    pub emptied: bool,
}
