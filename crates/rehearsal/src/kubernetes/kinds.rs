//! Discovery: where a cluster serves each kind.

use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{View, path_in};
use crate::json::Lenient;
use crate::record::locked;

#[derive(Clone)]
pub(crate) struct Kind {
    /// Across all namespaces.
    pub collection: String,
    pub is_namespaced: bool,
}

impl Kind {
    pub(crate) fn path_of(&self, object: &Value) -> String {
        let namespace = if self.is_namespaced { object.namespace() } else { "" };
        path_in(&self.collection, namespace, object.name())
    }
}

impl View {
    /// The kind that `apiVersion` and `kind` name.
    pub(crate) async fn kind_of(&self, object: &Value) -> Result<Kind> {
        self.served(object).await?.with_context(|| {
            format!("no matches for kind {} in version {}", object["kind"], object["apiVersion"])
        })
    }

    /// The same, or `None` if it is not served yet.
    pub(crate) async fn served(&self, object: &Value) -> Result<Option<Kind>> {
        let version = object.text("/apiVersion");
        let key = |kind: &Value| format!("{version} {kind}");
        if let Some(known) = locked(&self.cache.kinds).get(&key(&object["kind"])) {
            return Ok(Some(known.clone()));
        }
        let group = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
        let answer = self.cache.api.get(&group).await?.unwrap_or_default();
        let mut kinds = locked(&self.cache.kinds);
        for resource in
            answer.items("/resources").iter().filter(|it| !it.text("/name").contains('/'))
        {
            let collection = format!("{group}/{}", resource.text("/name"));
            kinds.insert(
                key(&resource["kind"]),
                Kind { collection, is_namespaced: resource["namespaced"] == true },
            );
        }
        let found = kinds.get(&key(&object["kind"])).cloned();
        if found.is_none() {
            self.again_in(Duration::from_millis(500));
        }
        Ok(found)
    }
}
