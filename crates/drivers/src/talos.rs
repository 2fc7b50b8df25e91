//! Makes Talos's secrets and configs, and calls its API, through `talosctl`.

mod etcd;

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
pub use etcd::{EtcdMember, EtcdState, verify_snapshot};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::process::Process;

pub const API_PORT: u16 = 50000;
/// `talosctl` waits for ever on a node whose etcd has not started.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// What a cluster's configs are generated from.
pub struct Blueprint {
    pub program: PathBuf,
    pub name: String,
    pub endpoint: Ipv4Addr,
    pub talos: String,
    pub kubernetes: String,
    pub secrets: SecretString,
}

/// A new cluster's keys and tokens.
pub async fn generate_secrets(program: &Path) -> Result<SecretString> {
    Ok(Process::new(program, &["gen", "secrets", "--output-file=-"]).run().await?.into())
}

/// Whether some text has the shape of what [`generate_secrets`] gives.
pub fn is_bundle(text: &SecretString) -> bool {
    let bundle =
        serde_saphyr::from_str::<serde_json::Value>(text.expose_secret()).unwrap_or_default();
    ["etcd", "k8s", "os"].iter().all(|name| bundle["certs"][name]["key"].is_string())
}

/// Whether a node understood a request and refused it, so that asking again is no use.
pub fn is_refusal(error: &anyhow::Error) -> bool {
    error.to_string().contains("code = InvalidArgument")
}

impl Blueprint {
    /// One node's machine config, once `talosctl validate --strict` has passed it.
    pub async fn machine_config(
        &self,
        control_plane: bool,
        patches: &[PathBuf],
    ) -> Result<SecretString> {
        // A patch for both roles fails if it deletes a key that the other role lacks.
        let (output_type, role) =
            if control_plane { ("controlplane", "control-plane") } else { ("worker", "worker") };
        let mut process = self.generate(output_type);
        for patch in patches {
            process = process.arg(format!("--config-patch-{role}=@{}", patch.display()));
        }
        let config = process.run().await?;
        let validate = ["validate", "--strict", "--mode=metal", "--config=/dev/stdin"];
        Process::new(&self.program, &validate).input(config.as_str()).run().await?;
        Ok(config.into())
    }

    /// A talosconfig with a new admin certificate, for the given control-plane nodes.
    pub async fn client_config(&self, endpoints: &[Ipv4Addr]) -> Result<SecretString> {
        let mut config: serde_json::Value =
            serde_saphyr::from_str(&self.generate("talosconfig").run().await?)
                .ok()
                .context("talosctl made a talosconfig that cannot be read")?;
        config["contexts"][&self.name]["endpoints"] = serde_json::to_value(endpoints)?;
        Ok(serde_saphyr::to_string(&config)?.into())
    }

    fn generate(&self, output_type: &str) -> Process {
        let fixed = ["gen", "config", "--output=-", "--with-docs=false", "--with-examples=false"];
        Process::new(&self.program, &fixed)
            .arg(&self.name)
            .arg(format!("https://{}:6443", self.endpoint))
            .arg(format!("--output-types={output_type}"))
            .arg(format!("--talos-version=v{}", self.talos))
            .arg(format!("--kubernetes-version={}", self.kubernetes))
            .arg("--with-secrets=/dev/stdin")
            .input(self.secrets.expose_secret())
    }
}

/// One node, always called at its own address: the VIP exists only while etcd does.
#[derive(Clone, Debug)]
pub struct Node {
    pub program: PathBuf,
    pub talosconfig: PathBuf,
    pub address: Ipv4Addr,
}

/// A network port as Talos sees it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    #[serde(default)]
    pub hardware_addr: String,
}

/// A disk as Talos sees it.
#[derive(Debug, Deserialize)]
pub struct Disk {
    pub dev_path: String,
    pub size: u64,
    #[serde(default)]
    pub symlinks: Vec<String>,
}

/// What a config does to a running node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Nothing,
    InPlace,
    Restart,
}

impl Node {
    /// Answers only in maintenance mode, so it is also how to tell that mode.
    pub async fn maintenance_links(&self) -> Result<Vec<Link>> {
        self.resources(&["get", "links", "--insecure"]).await
    }

    pub async fn maintenance_disks(&self) -> Result<Vec<Disk>> {
        self.resources(&["get", "disks", "--insecure"]).await
    }

    /// Gives a node in maintenance mode its config, upon which it erases its disk and installs.
    pub async fn install(&self, config: &SecretString) -> Result<()> {
        self.apply(config).arg("--insecure").run().await.map(drop)
    }

    /// Succeeds only on a node that has one of this cluster's configs.
    pub async fn answers(&self) -> Result<()> {
        self.call(&["version"]).run().await.map(drop)
    }

    /// What [`Self::reconfigure`] would do, as the node itself judges.
    pub async fn effect_of(&self, config: &SecretString) -> Result<Effect> {
        Ok(self.difference(config).await?.0)
    }

    /// The same, with the names of the keys that would change.
    pub async fn difference(&self, config: &SecretString) -> Result<(Effect, Vec<String>)> {
        // The summary is a diff that can hold secrets, so no value of it goes further than this.
        let summary = self.apply(config).arg("--dry-run").succeed().await?;
        let texts = [summary.stdout, summary.stderr];
        let effect = if texts.iter().any(|text| text.trim_end().ends_with("No changes.")) {
            Effect::Nothing
        } else if texts.iter().any(|text| text.contains("Applied configuration with a reboot")) {
            Effect::Restart
        } else {
            Effect::InPlace
        };
        Ok((effect, changed_keys(&texts.concat())))
    }

    /// Changes a running node's config. It restarts if the change needs that.
    pub async fn reconfigure(&self, config: &SecretString) -> Result<()> {
        self.apply(config).run().await.map(drop)
    }

    /// Starts the upgrade. The node drains itself and restarts; if that fails, it goes back.
    pub async fn upgrade(&self, installer: &str) -> Result<()> {
        // It pulls the image before it answers.
        let upgrade = self.call(&["upgrade", "--wait=false", "--image", installer]);
        upgrade.deadline(Duration::from_mins(10)).run().await.map(drop)
    }

    /// Changes whenever the node restarts.
    pub async fn boot_id(&self) -> Result<String> {
        self.call(&["read", "/proc/sys/kernel/random/boot_id"]).run().await
    }

    /// Stops its services and switches off. It drains nothing, and does not wait.
    pub async fn shut_down(&self) -> Result<()> {
        self.call(&["shutdown", "--force", "--wait=false"]).run().await.map(drop)
    }

    /// What Talos puts into Kubernetes at a bootstrap, as it would be now. It never updates them.
    pub async fn manifests(&self) -> Result<Vec<serde_json::Value>> {
        Ok(self.resources::<Vec<_>>(&["get", "manifests"]).await?.concat())
    }

    /// Has a node that is in no etcd erase its system disk and switch off. It does not wait.
    pub async fn wipe_and_switch_off(&self) -> Result<()> {
        let reset = ["reset", "--graceful=false", "--wipe-mode=system-disk", "--wait=false"];
        self.call(&reset).run().await.map(drop)
    }

    pub async fn kubeconfig(&self) -> Result<SecretString> {
        Ok(self.call(&["kubeconfig", "-"]).run().await?.into())
    }

    async fn resources<T: DeserializeOwned>(&self, get: &[&str]) -> Result<Vec<T>> {
        #[derive(Deserialize)]
        struct Resource<T> {
            spec: T,
        }
        let listed = self.call(get).arg("--output=json").run().await?;
        let resources = serde_json::Deserializer::from_str(&listed).into_iter::<Resource<T>>();
        resources.map(|resource| Ok(resource?.spec)).collect()
    }

    fn apply(&self, config: &SecretString) -> Process {
        self.call(&["apply-config", "--file=/dev/stdin"]).input(config.expose_secret())
    }

    fn call(&self, arguments: &[&str]) -> Process {
        let mut process = Process::new(&self.program, arguments).deadline(ANSWER_WITHIN);
        let address = self.address.to_string();
        process.command.args(["--nodes", &address, "--endpoints", &address]);
        process.command.env("TALOSCONFIG", &self.talosconfig);
        process
    }
}

/// The keys on the lines that a unified diff of YAML adds or removes, each once.
fn changed_keys(diff: &str) -> Vec<String> {
    let mut keys = Vec::new();
    for line in diff.lines().filter_map(|line| line.strip_prefix(['+', '-'])) {
        let line = line.trim_start_matches([' ', '-']);
        let key = line.split_once(": ").map(|(key, _)| key).or(line.strip_suffix(':'));
        let is_plain =
            |key: &&str| key.chars().all(|it| it.is_alphanumeric() || "._/-".contains(it));
        if let Some(key) = key.filter(is_plain).map(str::to_owned).filter(|key| !keys.contains(key))
        {
            keys.push(key);
        }
    }
    keys
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_keys_are_taken_from_a_diff() {
        let diff = "--- a\n+++ b\n@@ -1,2 +1,3 @@\n machine:\n-    token: old\n+    token: new\n\
                    +    sysctls:\n+        - name: x\n+        - user:password\n+        c2VjcmV0\n";
        assert_eq!(changed_keys(diff), ["token", "sysctls", "name"]);
    }
}
