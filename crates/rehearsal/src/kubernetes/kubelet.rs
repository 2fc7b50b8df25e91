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
    pub boot: &'a str,
    pub labels: Value,
    pub annotations: Value,
    pub taints: Value,
}

pub(crate) async fn listen(name: &str) -> Result<()> {
    let routes = Router::new().fallback(async || (StatusCode::UNAUTHORIZED, "Unauthorized"));
    http::listen(PORT, Identity::self_signed(name)?.server(None)?, routes).await
}

/// Tries until the Node exists, and says what it runs now.
pub(crate) async fn register(machine: &Machine, api: &Api, mut node: Node<'_>) {
    node.labels["kubernetes.io/hostname"] = node.name.into();
    node.labels["kubernetes.io/os"] = "linux".into();
    node.labels["kubernetes.io/arch"] = "amd64".into();
    let hardware = &machine.hardware;
    let object = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": node.name, "labels": node.labels, "annotations": node.annotations},
        "spec": {"taints": node.taints},
        "status": {
            "addresses": [
                {"type": "InternalIP", "address": node.address},
                {"type": "Hostname", "address": node.name},
            ],
            "capacity": {"cpu": hardware.cpu.to_string(), "memory": format!("{}Ki", hardware.memory >> 10)},
            "nodeInfo": {"osImage": node.system, "kubeletVersion": node.version, "bootID": node.boot},
        },
    });
    let path = format!("{NODES}/{}", node.name);
    let register = async || {
        let Some(seen) = api.get(&path).await? else { return api.create(NODES, &object).await };
        api.update(&path, &seen, &json!({"metadata": object["metadata"]})).await?;
        let status = json!({"status": object["status"]});
        api.update(&format!("{path}/status"), &seen, &status).await.map(drop)
    };
    for attempt in 1_u32.. {
        match register().await {
            Ok(()) => return machine.console.say(format_args!("registered as node {}", node.name)),
            // Its API server is expected to take a moment.
            Err(error) if attempt > 30 => machine.console.say_once(error.context("kubelet")),
            Err(_) => {}
        }
        sleep(Duration::from_millis(300)).await;
    }
}

/// Shows a static pod as ready with this image, in place of any earlier one.
pub(crate) async fn mirror(api: &Api, node: &str, program: &str, image: &str) -> Result<()> {
    const PODS: &str = "/api/v1/namespaces/kube-system/pods";
    let name = format!("{program}-{node}");
    let path = format!("{PODS}/{name}");
    match api.get(&path).await? {
        Some(pod) if pod["spec"]["containers"][0]["image"] == image => {}
        old => {
            if old.is_some() {
                api.delete(&format!("{path}?gracePeriodSeconds=0")).await?;
            }
            let pod = json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, "annotations": {"kubernetes.io/config.mirror": image}},
                "spec": {"nodeName": node, "containers": [{"name": program, "image": image}]},
            });
            api.create(PODS, pod).await?;
        }
    }
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    api.update(&format!("{path}/status"), &Value::Null, &ready).await.map(drop)
}
