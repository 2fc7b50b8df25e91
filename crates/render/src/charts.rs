//! The two charts that must run before Argo CD can install anything: Cilium and Argo CD itself.

use seedbed_model::Lab;
use serde_json::{Value, json};

use crate::Repository;
use crate::manifest::tidy;

/// A chart that is installed from the workstation.
#[derive(Clone, Debug)]
pub struct Release {
    pub name: &'static str,
    pub namespace: &'static str,
    /// Where the packaged chart is downloaded from.
    pub archive: String,
    /// Its values, as a path from the lab folder.
    pub values: String,
}

const CILIUM_VERSION: &str = "1.19.6";
const ARGOCD_VERSION: &str = "10.1.1";

pub fn cilium(_lab: &Lab) -> Release {
    Release {
        name: "cilium",
        namespace: "kube-system",
        archive: format!("https://helm.cilium.io/cilium-{CILIUM_VERSION}.tgz"),
        values: "infrastructure/charts/cilium.yaml".to_owned(),
    }
}

pub fn argocd(_lab: &Lab) -> Release {
    let tag = format!("argo-cd-{ARGOCD_VERSION}");
    Release {
        name: "argocd",
        namespace: crate::argocd::NAMESPACE,
        archive: format!("https://github.com/argoproj/argo-helm/releases/download/{tag}/{tag}.tgz"),
        values: "infrastructure/charts/argocd.yaml".to_owned(),
    }
}

pub(crate) fn render(lab: &Lab, repository: &mut Repository) {
    repository.add_yaml(
        cilium(lab).values,
        "Values of the Cilium chart, as Talos needs them.",
        [cilium_values()],
    );
    repository.add_yaml(argocd(lab).values, "Values of the Argo CD chart.", [argocd_values(lab)]);
}

fn cilium_values() -> Value {
    json!({
        "ipam": { "mode": "kubernetes" },
        "kubeProxyReplacement": true,
        // KubePrism, Talos's local balancer for the Kubernetes API.
        "k8sServiceHost": "localhost",
        "k8sServicePort": 7445,
        "cgroup": { "autoMount": { "enabled": false }, "hostRoot": "/sys/fs/cgroup" },
        // The chart's lists without SYS_MODULE, which Talos gives to no workload.
        "securityContext": { "capabilities": {
            "ciliumAgent": [
                "CHOWN", "KILL", "NET_ADMIN", "NET_RAW", "IPC_LOCK", "SYS_ADMIN", "SYS_RESOURCE",
                "DAC_OVERRIDE", "FOWNER", "SETGID", "SETUID",
            ],
            "cleanCiliumState": ["NET_ADMIN", "SYS_ADMIN", "SYS_RESOURCE"],
        }},
        // Two replicas refuse to share a node, and every cluster starts as one.
        "operator": { "replicas": 1 },
        // With Hubble the chart makes new private keys at each render.
        "hubble": { "enabled": false },
    })
}

fn argocd_values(lab: &Lab) -> Value {
    let hosts: Vec<_> =
        lab.git.iter().flat_map(|git| &git.known_hosts).map(|line| line.as_str()).collect();
    tidy(json!({
        "global": { "domain": format!("argocd.{}", lab.domain) },
        "dex": { "enabled": false },
        "notifications": { "enabled": false },
        "configs": (!hosts.is_empty()).then(|| json!({ "ssh": { "extraHosts": hosts.join("\n") + "\n" } })),
    }))
}
