//! A kubelet's outward signs: an open port, and a Node. It runs nothing.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Api, NODES};
use crate::machine::Machine;
use crate::net::http;
use crate::pki::Identity;

pub(crate) const PORT: u16 = 10250;
pub(crate) const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";

pub(crate) struct Node<'a> {
    pub name: &'a str,
    pub address: Ipv4Addr,
    pub system: String,
    pub version: &'a str,
    pub labels: Value,
    pub taints: Value,
}

pub(crate) async fn listen(name: &str) -> Result<()> {
    let routes = Router::new().fallback(async || (StatusCode::UNAUTHORIZED, "Unauthorized"));
    http::listen(PORT, Identity::self_signed(name)?.server(None)?, routes).await
}

/// Tries until the Node exists.
pub(crate) async fn register(machine: &Machine, api: &Api, mut node: Node<'_>) {
    node.labels["kubernetes.io/hostname"] = node.name.into();
    node.labels["kubernetes.io/os"] = "linux".into();
    node.labels["kubernetes.io/arch"] = "amd64".into();
    let hardware = &machine.hardware;
    let object = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": node.labels},
        "spec": {"taints": node.taints},
        "status": {
            "addresses": [
                {"type": "InternalIP", "address": node.address},
                {"type": "Hostname", "address": node.name},
            ],
            "capacity": {"cpu": hardware.cpu.to_string(), "memory": format!("{}Ki", hardware.memory >> 10)},
            "nodeInfo": {"osImage": node.system, "kubeletVersion": node.version},
        },
    });
    for attempt in 1_u32.. {
        match api.create(NODES, object.to_string()).await {
            Ok(()) => return machine.console.say(format_args!("registered as node {}", node.name)),
            // Its API server is expected to take a moment.
            Err(error) if attempt > 30 => machine.console.say_once(error.context("kubelet")),
            Err(_) => {}
        }
        sleep(Duration::from_millis(300)).await;
    }
}
