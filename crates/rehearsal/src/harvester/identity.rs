//! Where a cluster keeps its VIP and its join token.

use std::net::Ipv4Addr;

use anyhow::Result;
use serde_json::json;

use crate::kubernetes::{Api, NAMESPACES};

/// The ConfigMap is of Harvester's chart, and the Secret is rancherd's.
pub(super) async fn install(api: &Api, vip: Ipv4Addr, token: &str) -> Result<()> {
    let vip = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "vip"},
        "data": {"ip": vip, "mode": "static"},
    });
    api.create("/api/v1/namespaces/harvester-system/configmaps", vip).await?;
    let fleet =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet-local"}});
    api.create(NAMESPACES, fleet).await?;
    let state = json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"name": "local-rke-state"},
        "type": "rke.cattle.io/cluster-state",
        "stringData": {"serverToken": token, "agentToken": token},
    });
    api.create("/api/v1/namespaces/fleet-local/secrets", state).await
}
