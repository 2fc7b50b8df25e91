//! What a Talos node shows of itself in Kubernetes: its Node, and its control plane's mirror pods.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::config::Config;
use super::{Node, Release};
use crate::json::Lenient;
use crate::kubernetes::kubelet::{self, CONTROL_PLANE};
use crate::kubernetes::{Api, NODES};

/// Talos undoes only a cordon of its own.
const CORDONED: &str = "talos.dev/cordoned";

pub(super) struct Kubelet<'a> {
    pub node: &'a Node,
    pub api: &'a Api,
    pub name: &'a str,
    pub address: Ipv4Addr,
    pub release: &'a Release,
}

impl Kubelet<'_> {
    /// Returns only if it cannot start.
    pub(super) async fn run(&self) -> Result<()> {
        let machine = &self.node.machine;
        kubelet::listen(self.name).await?;
        let mut configs = self.node.config.subscribe();
        self.show().await;
        let follow = async {
            while configs.changed().await.is_ok() {
                self.show().await;
            }
        };
        tokio::join!(follow, Box::pin(crate::addons::cilium::agent(self.api, machine)));
        std::future::pending().await
    }

    pub(super) async fn cordon(&self) -> Result<()> {
        let cordon = json!({"metadata": {"annotations": {CORDONED: "true"}}, "spec": {"unschedulable": true}});
        self.api.update(&self.path(), &Value::Null, &cordon).await.map(drop)
    }

    async fn show(&self) {
        let (config, machine) = (self.node.config(), &self.node.machine);
        let is_control_plane = config.is_control_plane();
        let is_tainted =
            is_control_plane && config.cluster["allowSchedulingOnControlPlanes"] != true;
        let schematic =
            self.release.schematic.iter().map(|id| ("extensions.talos.dev/schematic", id.as_str()));
        let description = kubelet::Node {
            name: self.name,
            address: self.address,
            system: format!("Talos ({})", self.release.version),
            version: config.kubernetes_version(),
            boot: &self.node.boot,
            labels: if is_control_plane { json!({CONTROL_PLANE: ""}) } else { json!({}) },
            annotations: schematic.collect(),
            taints: is_tainted
                .then(|| json!([{"key": CONTROL_PLANE, "effect": "NoSchedule"}]))
                .into(),
        };
        kubelet::register(machine, self.api, description).await;
        while let Err(error) = self.settle(&config).await {
            machine.console.say_once(error.context("kubelet"));
            sleep(Duration::from_millis(300)).await;
        }
    }

    async fn settle(&self, config: &Config) -> Result<()> {
        let programs = [
            ("apiServer", "kube-apiserver"),
            ("controllerManager", "kube-controller-manager"),
            ("scheduler", "kube-scheduler"),
        ];
        for (key, program) in programs.into_iter().filter(|_| config.is_control_plane()) {
            kubelet::mirror(self.api, self.name, program, config.cluster[key].text("/image"))
                .await?;
        }
        let seen = self.api.get(&self.path()).await?.unwrap_or_default();
        if !seen.annotation(CORDONED).is_empty() {
            let uncordon = json!({"metadata": {"annotations": {CORDONED: null}}, "spec": {"unschedulable": null}});
            self.api.update(&self.path(), &seen, &uncordon).await?;
        }
        Ok(())
    }

    fn path(&self) -> String {
        format!("{NODES}/{}", self.name)
    }
}
