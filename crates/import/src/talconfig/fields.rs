//! How a node inherits from `controlPlane` or `worker`, as talhelper's `mergeNodeConfigs` has it.

use seedbed_source::Node;

use super::reader::{Reader, is_set};
use crate::Refusal;

/// A node's keys, each of which falls back on its role's.
pub(super) struct Fields<'a> {
    pub(super) own: &'a Node,
    pub(super) role: Option<&'a Node>,
}

impl<'a> Fields<'a> {
    /// The mapping whose value for a key counts.
    pub(super) fn owner(&self, key: &str) -> &'a Node {
        self.role.filter(|_| !self.own.get(key).is_some_and(is_set)).unwrap_or(self.own)
    }

    pub(super) fn get(&self, key: &str) -> Option<&'a Node> {
        self.owner(key).get(key).filter(|node| is_set(node))
    }

    pub(super) fn list(&self, reader: &Reader<'_>, key: &str) -> Result<&'a [Node], Refusal> {
        reader.list(self.owner(key), key)
    }

    /// The role's entries and then the node's, unless the node has `overrides` set.
    pub(super) fn joined(
        &self,
        reader: &Reader<'_>,
        key: &str,
        overrides: &str,
    ) -> Result<Vec<Node>, Refusal> {
        match self.role {
            Some(role) if !reader.flag(self.own, overrides)? => {
                Ok([reader.list(role, key)?, reader.list(self.own, key)?].concat())
            }
            _ => Ok(self.list(reader, key)?.to_vec()),
        }
    }
}
