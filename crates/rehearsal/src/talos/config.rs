//! A machine config: judged by real `talosctl validate`, then read for what the node needs.

use std::io::Write;
use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail, ensure};
use seedbed_drivers::Program;
use serde_json::Value;
use tokio::process::Command;

use crate::internet::release;
use crate::json::{Lenient, documents};
use crate::kubernetes::Cluster;
use crate::pki::Authority;
use crate::world::World;

/// What Talos applies at once, under `machine`. Any other change there takes a reboot.
const IMMEDIATE: [&str; 17] = [
    "ca",
    "acceptedCAs",
    "time",
    "certSANs",
    "install",
    "network",
    "sysfs",
    "sysctls",
    "logging",
    "controlPlane",
    "kubelet",
    "kernel",
    "registries",
    "pods",
    "nodeAnnotations",
    "nodeLabels",
    "nodeTaints",
];

#[derive(Default)]
pub(super) struct Config {
    pub machine: Value,
    pub cluster: Value,
    documents: Vec<Value>,
}

impl Config {
    pub(super) async fn load(world: &World, talos: &str, text: &[u8]) -> Result<Self> {
        let mut file = tempfile::NamedTempFile::new_in(&world.scratch)?;
        file.write_all(text)?;
        let mut validate = Command::new(world.supplies.program(Program::Talosctl));
        validate.args(["validate", "--mode=metal", "--config"]).arg(file.path());
        let verdict =
            validate.env_clear().env("HOME", &world.scratch).kill_on_drop(true).output().await?;
        ensure!(verdict.status.success(), "{}", String::from_utf8_lossy(&verdict.stderr).trim());

        let documents = documents(text)?;
        let main = documents.iter().find(|document| document["version"] == "v1alpha1");
        let main =
            main.context("the applied machine configuration doesn't contain v1alpha1 config")?;
        let config =
            Self { machine: main["machine"].clone(), cluster: main["cluster"].clone(), documents };
        config.check_kubernetes(talos)?;
        Ok(config)
    }

    /// Only the node checks this. Each Talos release takes six of Kubernetes's.
    fn check_kubernetes(&self, talos: &str) -> Result<()> {
        let version = self.kubernetes_version();
        let (Some([_, own, _]), Some([_, minor, _])) = (release(talos), release(version)) else {
            return Ok(());
        };
        let fault = match minor {
            _ if minor < own + 18 => "old",
            _ if minor > own + 23 => "new",
            _ => return Ok(()),
        };
        bail!(
            "kubelet image is not valid: version of Kubernetes {} is too {fault} to be used with Talos {}",
            &version[1..],
            &talos[1..]
        )
    }

    pub(super) fn of_kind<'a>(&'a self, kind: &str) -> impl Iterator<Item = &'a Value> {
        self.documents.iter().filter(move |document| document["kind"] == kind)
    }

    pub(super) fn is_control_plane(&self) -> bool {
        self.machine["type"] != "worker"
    }

    pub(super) fn hostname(&self) -> Option<String> {
        let names = self.of_kind("HostnameConfig").map(|document| document.text("/hostname"));
        let name =
            names.chain([self.machine.text("/network/hostname")]).find(|name| !name.is_empty());
        name?.split('.').next().map(String::from)
    }

    pub(super) fn node_name(&self, address: Ipv4Addr) -> String {
        self.hostname()
            .unwrap_or_else(|| format!("talos-{}", address.to_string().replace('.', "-")))
    }

    pub(super) fn endpoint(&self) -> &str {
        self.cluster.text("/controlPlane/endpoint")
    }

    pub(super) fn kubernetes_version(&self) -> &str {
        self.machine.text("/kubelet/image").rsplit(':').next().unwrap_or_default()
    }

    /// `None` when the node is told not to keep time.
    pub(super) fn time_servers(&self) -> Option<Vec<String>> {
        let document = self.of_kind("TimeSyncConfig").next().unwrap_or(&Value::Null);
        let stated = document.texts("/ntp/servers").chain(self.machine.texts("/time/servers"));
        let mut servers: Vec<_> = stated.map(String::from).collect();
        if servers.is_empty() {
            servers.push("time.cloudflare.com".into());
        }
        (document["enabled"] != false && *self.machine.at("/time/disabled") != true)
            .then_some(servers)
    }

    pub(super) fn provides(&self) -> Cluster {
        let prism = self.machine.at("/features/kubePrism");
        Cluster {
            has_cni: self.cluster.text("/network/cni/name") != "none",
            has_kube_proxy: *self.cluster.at("/proxy/disabled") != true,
            kube_prism: prism["port"].as_u64().filter(|_| prism["enabled"] == true),
            forbids_modules: true,
        }
    }

    pub(super) fn needs_reboot_for(&self, new: &Self) -> bool {
        let rest = |config: &Self| {
            let mut machine = config.machine.as_object().cloned().unwrap_or_default();
            machine.retain(|key, _| !IMMEDIATE.contains(&key.as_str()));
            machine
        };
        rest(self) != rest(new)
    }

    /// The lines that differ, empty if none does. Comments and layout do not count.
    pub(super) fn difference(&self, new: &Self) -> Result<String> {
        if self.documents == new.documents {
            return Ok(String::new());
        }
        let old = serde_saphyr::to_string_multiple(&self.documents)?;
        let new = serde_saphyr::to_string_multiple(&new.documents)?;
        let only_in = |sign: char, text: &str, other: &str| -> Vec<String> {
            let lines = text.lines().filter(|line| !other.lines().any(|it| it == *line));
            lines.map(|line| format!("{sign}{line}\n")).collect()
        };
        Ok(format!(
            "--- a\n+++ b\n{}{}",
            only_in('-', &old, &new).concat(),
            only_in('+', &new, &old).concat()
        ))
    }
}

/// Reads a `crt` and `key` pair.
pub(super) fn authority(pair: &Value) -> Result<Authority> {
    Authority::load(pair.decoded("/crt"), &pair.decoded("/key"))
}
