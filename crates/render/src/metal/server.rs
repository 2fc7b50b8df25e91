//! Tinkerbell and the NGINX beside it, both on one node's own network.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use seedbed_model::{Lock, Platform, Version};
use serde_json::{Value, json};

use super::NAMESPACE;
use crate::manifest::Manifest;
use crate::talos::Schematic;

/// The folder under which the keys of the Secret that arms machines are served.
pub(super) const CONFIGS: &str = "configs";
/// That Secret.
pub const ARMED: &str = "armed";
/// The two Deployments.
pub const SERVERS: [&str; 2] = ["tinkerbell", "files"];
/// Tinkerbell's own, as its chart has it.
pub const HTTP_PORT: u16 = 7080;
pub const FILES_PORT: u16 = 7173;
const NGINX: &str = "docker.io/library/nginx:1.29.5-alpine";
/// Takes a path, an address and a SHA-256 hash or `-` for each file.
const FETCH: &str = r#"cd /files
while [ $# -gt 0 ]; do
  mkdir -p "$(dirname "$1")"
  wget -O "$1" "$2"
  [ "$3" = - ] || echo "$3  $1" | sha256sum -c
  case "$1" in *.tar.gz) tar -xzf "$1" && rm "$1" ;; esac
  shift 3
done
"#;

/// Where they run.
pub(super) struct Server<'a> {
    pub node: &'a str,
    pub address: Ipv4Addr,
}

/// A file that NGINX fetches when it starts. An archive is unpacked.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Download {
    pub path: String,
    pub url: String,
}

impl Download {
    pub(super) fn talos(schematic: &Schematic, version: Version, file: &str) -> Self {
        let path = format!("talos-{version}-{:.8}/{file}", schematic.id());
        Self { path, url: schematic.file(version, file) }
    }
}

impl Server<'_> {
    pub(super) fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.origin())
    }

    /// The values of Tinkerbell's chart.
    pub(super) fn values(&self, platform: &Platform) -> Value {
        json!({
            "publicIP": self.address,
            "artifactsFileServer": self.origin(),
            "trustedProxies": [*platform.pod_subnet],
            "deployment": {
                // DHCP is broadcast. The node hears it on its untagged link, with no address there.
                "hostNetwork": true,
                "init": { "enabled": false },
                "strategy": { "type": "Recreate" },
                "affinity": self.affinity(),
                "tolerations": tolerations(),
                "envs": {
                    // Tootles, the UI and the serial consoles would be open to the whole network.
                    "globals": {
                        "bindAddr": self.address,
                        "enableRufioController": false,
                        "enableSecondstar": false,
                        "enableTootles": false,
                        "enableUI": false,
                    },
                    "smee": {
                        "dhcpMode": "proxy",
                        "ipxeHttpScriptKernelName": "vmlinuz-latest-lts",
                        "ipxeHttpScriptInitrdName": "initramfs-latest-lts",
                    },
                },
            },
            "rbac": { "secrets": { "enabled": false } },
            "service": { "enabled": false },
            "optional": { "hookos": { "enabled": false }, "kubevip": { "enabled": false } },
        })
    }

    pub(super) fn nginx(&self, lock: &Lock, downloads: BTreeSet<Download>) -> [Manifest; 2] {
        let hash = |url: &str| lock.downloads.get(url).map_or("-", String::as_str).to_owned();
        let arguments = downloads.into_iter().flat_map(|Download { path, url }| {
            let hash = hash(&url);
            [path, url, hash]
        });
        let labels = json!({ "app": "files" });
        let files = json!({ "name": "files", "mountPath": "/files" });
        let config = Manifest::new("v1", "ConfigMap", "files")
            .field("data", json!({ "default.conf": nginx_config() }));
        let deployment = Manifest::new("apps/v1", "Deployment", "files").spec(json!({
            "strategy": { "type": "Recreate" },
            "selector": { "matchLabels": labels },
            "template": {
                "metadata": { "labels": labels },
                "spec": {
                    "hostNetwork": true,
                    "automountServiceAccountToken": false,
                    "affinity": self.affinity(),
                    "tolerations": tolerations(),
                    "initContainers": [{
                        "name": "fetch",
                        "image": NGINX,
                        "command": ["sh", "-euc", FETCH, "fetch"],
                        "args": arguments.collect::<Vec<_>>(),
                        "volumeMounts": [files],
                    }],
                    "containers": [{
                        "name": "nginx",
                        "image": NGINX,
                        "readinessProbe": { "tcpSocket": { "port": FILES_PORT } },
                        "volumeMounts": [
                            files,
                            { "name": "config", "mountPath": "/etc/nginx/conf.d", "readOnly": true },
                            { "name": "armed", "mountPath": "/armed", "readOnly": true },
                        ],
                    }],
                    "volumes": [
                        { "name": "files", "emptyDir": {} },
                        { "name": "config", "configMap": { "name": "files" } },
                        { "name": "armed", "secret": { "secretName": ARMED, "optional": true } },
                    ],
                },
            },
        }));
        [config, deployment].map(|manifest| manifest.namespace(NAMESPACE))
    }

    fn origin(&self) -> String {
        format!("http://{}:{FILES_PORT}", self.address)
    }

    fn affinity(&self) -> Value {
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{ "matchExpressions": [
                { "key": "kubernetes.io/hostname", "operator": "In", "values": [self.node] },
            ] }],
        }}})
    }
}

fn tolerations() -> Value {
    json!([{ "key": "node-role.kubernetes.io/control-plane", "operator": "Exists", "effect": "NoSchedule" }])
}

/// A config's address is its only protection, so it is neither listed nor logged.
fn nginx_config() -> String {
    format!(
        "server {{
  listen {FILES_PORT};
  root /files;
  location /{CONFIGS}/ {{
    alias /armed/;
    access_log off;
    log_not_found off;
  }}
}}
"
    )
}
