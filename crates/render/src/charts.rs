//! The values of the charts that come before any Composition: Cilium, Argo CD and Crossplane.

mod catalogue;

pub(crate) use catalogue::{Source, merge, overridden, pinned, source, values};
use seedbed_model::{Chart, Lab, Platform, Service};
use serde_json::{Value, json};

use crate::manifest::tidy;
use crate::{Repository, entrance};

pub(crate) const CROSSPLANE_VALUES: &str = "infrastructure/charts/crossplane.yaml";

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

pub fn cilium(lab: &Lab) -> Release {
    let Source { repository, version, namespace, .. } = source(lab, Chart::Cilium);
    Release {
        name: "cilium",
        namespace,
        archive: format!("{repository}/cilium-{version}.tgz"),
        values: "infrastructure/charts/cilium.yaml".to_owned(),
    }
}

pub fn argocd(lab: &Lab) -> Release {
    let Source { version, namespace, .. } = source(lab, Chart::ArgoCd);
    let tag = format!("argo-cd-{version}");
    Release {
        name: "argocd",
        namespace,
        archive: format!("https://github.com/argoproj/argo-helm/releases/download/{tag}/{tag}.tgz"),
        values: "infrastructure/charts/argocd.yaml".to_owned(),
    }
}

pub(crate) fn render(lab: &Lab, repository: &mut Repository) {
    repository.add_yaml(
        cilium(lab).values,
        "Values of the Cilium chart, as Talos needs them.",
        [values(lab, Chart::Cilium, platform_cilium_values(lab))],
    );
    repository.add_yaml(
        argocd(lab).values,
        "Values of the Argo CD chart.",
        [values(lab, Chart::ArgoCd, argocd_values(lab))],
    );
    if lab.uses_crossplane() {
        repository.add_yaml(
            CROSSPLANE_VALUES,
            "Values of the Crossplane chart, whose defaults are enough.",
            [values(lab, Chart::Crossplane, json!({}))],
        );
    }
}

/// What Cilium needs on any Talos cluster.
pub(crate) fn cilium_values() -> Value {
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
        // Cilium reads its settings only as it starts.
        "rollOutCiliumPods": true,
        // Two replicas refuse to share a node, and every cluster starts as one.
        "operator": { "replicas": 1, "rollOutPods": true },
        // With Hubble the chart makes new private keys at each render.
        "hubble": { "enabled": false },
    })
}

fn platform_cilium_values(lab: &Lab) -> Value {
    let has = |wanted: fn(&Platform) -> bool| lab.platform.as_deref().is_some_and(wanted);
    let mut values = cilium_values();
    if has(|platform| platform.load_balancer.is_some()) {
        merge(&mut values, json!({ "bgpControlPlane": { "enabled": true } }));
    }
    if has(|platform| platform.runs(Service::Istio)) {
        // Istio chains its own CNI plugin, and must see a Service's address before Cilium resolves it.
        let beside_istio =
            json!({ "cni": { "exclusive": false }, "socketLB": { "hostNamespaceOnly": true } });
        merge(&mut values, beside_istio);
    }
    values
}

fn argocd_values(lab: &Lab) -> Value {
    let hosts: Vec<_> =
        lab.git.iter().flat_map(|git| &git.known_hosts).map(|line| line.as_str()).collect();
    let mut values = tidy(json!({
        "global": { "domain": entrance::host(lab, entrance::ARGOCD) },
        "dex": { "enabled": false },
        "notifications": { "enabled": false },
        "configs": (!hosts.is_empty()).then(|| json!({ "ssh": { "extraHosts": hosts.join("\n") + "\n" } })),
    }));
    merge(&mut values, entrance::argocd_values(lab));
    crate::argocd::add_settings(lab, &mut values["configs"]);
    values
}
