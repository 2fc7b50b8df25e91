//! A controller's ways into other clusters, each from a Secret and nothing else.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::kubernetes::{Api, Cache, NODES, SECRETS, View, path_of};

/// Those for one Cluster.
#[derive(Default)]
pub(super) struct Clients {
    workload: Option<Cache>,
    /// With the kubeconfig that it was made from.
    infrastructure: Option<(String, Api)>,
}

impl Clients {
    /// The cluster that is being made, once there is a kubeconfig for it.
    pub(super) async fn workload(
        &mut self,
        view: &View,
        cluster: &Value,
    ) -> Result<Option<&Cache>> {
        let name = format!("{}-kubeconfig", cluster.name());
        if self.workload.is_none()
            && let Some(secret) = view.get(SECRETS, cluster.namespace(), &name).await?
        {
            self.workload = Some(Cache::new(Api::from_kubeconfig(&secret.decoded("/data/value"))?));
        }
        Ok(self.workload.as_ref())
    }

    /// `None` while its API server does not answer.
    pub(super) async fn nodes(
        &mut self,
        view: &View,
        cluster: &Value,
    ) -> Result<Option<Vec<Arc<Value>>>> {
        let Some(cache) = self.workload(view, cluster).await? else { return Ok(None) };
        Ok(view.of(cache).list(NODES).await.ok())
    }

    /// Gives a provider's machine's id to the Node of its name. Returns whether there is one yet.
    pub(super) async fn name_node(
        &mut self,
        view: &View,
        cluster: &Value,
        host: &Value,
    ) -> Result<bool> {
        if *cluster.at("/status/initialization/controlPlaneInitialized") != true {
            return Ok(false);
        }
        let Some(cache) = self.workload(view, cluster).await? else { return Ok(false) };
        let Ok(Some(node)) = view.of(cache).get(NODES, "", host.name()).await else {
            return Ok(false);
        };
        let change = json!({"spec": {"providerID": host.at("/spec/providerID")}});
        cache.api.update(&path_of(NODES, &node), &node, &change).await?;
        Ok(true)
    }

    /// Harvester, by the kubeconfig in the Secret that `reference` names.
    pub(super) async fn infrastructure(&mut self, view: &View, reference: &Value) -> Result<Api> {
        let (namespace, name) = (reference.text("/namespace"), reference.text("/name"));
        let found = view.get(SECRETS, namespace, name).await?;
        let found = found.with_context(|| {
            format!("failed to fetch infra kubeconfig secret {namespace}/{name}")
        })?;
        let kubeconfig = found.decoded("/data/kubeconfig");
        let api = match self.infrastructure.take() {
            Some((known, api)) if known == kubeconfig => api,
            _ => Api::from_kubeconfig(&kubeconfig)
                .context("failed to create K8s-API client config")?,
        };
        self.infrastructure = Some((kubeconfig, api.clone()));
        Ok(api)
    }
}
