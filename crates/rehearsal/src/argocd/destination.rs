//! The cluster that an Application names, reached with what its Secret holds and nothing else.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::Argo;
use crate::json::Lenient;
use crate::kubernetes::{Api, Cache, View};
use crate::net::http::{self, Trust};
use crate::pki::Identity;

const IN_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Clone, PartialEq)]
pub(super) struct Destination {
    pub name: String,
    pub server: String,
    config: Value,
}

/// A destination that has answered.
pub(super) struct Connection {
    pub api: Api,
    /// The version of Kubernetes.
    pub version: String,
    view: View,
    is_cache_behind: bool,
}

impl Destination {
    pub(super) async fn find(argo: &Argo, wanted: &Value) -> Result<Self> {
        let mut clusters = argo.secrets("cluster").await?;
        if !clusters.iter().any(|cluster| cluster["server"] == IN_CLUSTER) {
            clusters.push(json!({"name": "in-cluster", "server": IN_CLUSTER}));
        }
        let (name, server) = (wanted.text("/name"), wanted.text("/server").trim_end_matches('/'));
        let is_it = |cluster: &&Value| match name {
            "" => cluster.text("/server").trim_end_matches('/') == server,
            _ => cluster["name"] == name,
        };
        let cluster = match (name, server, &clusters.iter().filter(is_it).collect::<Vec<_>>()[..]) {
            ("", "", _) => bail!("server URL is missing from the destination"),
            ("", _, []) => bail!(
                "error getting cluster by server {server:?}: rpc error: code = NotFound desc = cluster {server:?} not found"
            ),
            ("", _, &[cluster, ..]) | (_, "", &[cluster]) => cluster,
            (_, "", []) => bail!("there are no clusters with this name: {name}"),
            (_, "", several) => {
                bail!("there are {} clusters with the same name: {name}", several.len())
            }
            _ => bail!(
                "application destination can't have both name and server defined: {name} {server}"
            ),
        };
        let config = match cluster.text("/config") {
            "" => Value::Null,
            config => serde_json::from_str(config).context("failed to unmarshal cluster config")?,
        };
        Ok(Self {
            name: cluster.text("/name").into(),
            server: cluster.text("/server").trim_end_matches('/').into(),
            config,
        })
    }

    pub(super) fn client(&self, argo: &Argo) -> Result<Cache> {
        if self.server == IN_CLUSTER {
            return Ok(argo.view.cache.clone());
        }
        let tls = &self.config["tlsClientConfig"];
        let authority = tls.decoded("/caData");
        let trust = if tls["insecure"] == true { Trust::Anyone } else { Trust::Only(&authority) };
        let identity =
            Identity { certificate: tls.decoded("/certData") + "\n", key: tls.decoded("/keyData") };
        Ok(Cache::new(Api {
            http: http::client(trust, Some(&identity).filter(|it| !it.key.is_empty()))?,
            server: self.server.clone(),
            token: self.config["bearerToken"].as_str().map(String::from),
        }))
    }
}

impl Connection {
    pub(super) async fn open(view: View, is_cache_behind: bool) -> Result<Self> {
        let api = view.cache.api.clone();
        let server = &api.server;
        let version = api
            .get("/version")
            .await
            .and_then(|it| it.context("the server could not find the requested resource"));
        let version = version.with_context(|| {
            format!(
                "failed to get cluster version for cluster {server:?}: failed to get cluster info for {server:?}: \
                 error synchronizing cache state : failed to get server version"
            )
        })?;
        Ok(Self { api, version: version.text("/gitVersion").to_owned(), view, is_cache_behind })
    }

    pub(super) async fn live(&self, path: &str) -> Result<Option<Arc<Value>>> {
        let cached = self.view.at(path).await?;
        Ok(if self.is_cache_behind { self.api.get(path).await?.map(Arc::new) } else { cached })
    }

    /// Gives an object its namespace, or takes it away, as its kind requires. Returns its path,
    /// or `None` if the cluster does not serve that kind.
    pub(super) async fn place(
        &self,
        object: &mut Value,
        default_namespace: &str,
    ) -> Result<Option<String>> {
        let kind = self.view.served(object).await?;
        let metadata = object
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
            .context("a manifest has no metadata")?;
        if kind.as_ref().is_some_and(|kind| !kind.is_namespaced) {
            metadata.remove("namespace");
        } else {
            metadata.entry("namespace").or_insert(default_namespace.into());
        }
        Ok(kind.map(|kind| kind.path_of(object)))
    }
}
