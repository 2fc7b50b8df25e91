//! Whether a pod would run: the scheduler's rules, the kubelet's, and Cilium's own needs.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{CRDS, View, definitions};
use crate::json::Lenient;

/// On a placeholder's pod: the sets of CRDs that the real program would come with.
pub(crate) const DEFINITIONS: &str = "placeholder.invalid/definitions";

pub(crate) fn definition_sets(workload: &Value) -> impl Iterator<Item = &str> {
    workload.at("/spec/template").annotation(DEFINITIONS).split(',').filter(|set| !set.is_empty())
}

/// What a cluster's nodes provide before anything is installed on them.
#[derive(Clone, Copy)]
pub(crate) struct Cluster {
    pub has_cni: bool,
    pub has_kube_proxy: bool,
    /// The port of Talos's local proxy to the API server.
    pub kube_prism: Option<u64>,
    /// Talos lets no container load kernel modules.
    pub forbids_modules: bool,
}

/// The state of the network that pods would find.
#[derive(Clone, Copy)]
pub(super) struct Networking {
    pub pods: bool,
    pub services: bool,
}

/// The nodes on which the scheduler could place a pod.
pub(crate) fn candidates<'a>(pod: &Value, nodes: &'a [Value]) -> Vec<&'a Value> {
    let is_tolerated = |taint: &Value| {
        pod.items("/tolerations").iter().any(|toleration| {
            let matches = |field| {
                toleration.text(field).is_empty() || toleration.at(field) == taint.at(field)
            };
            matches("/key") && matches("/effect")
        })
    };
    let terms = pod.items(
        "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms",
    );
    let is_wanted = |node: &Value| {
        let holds = |it: &Value| {
            it["operator"] != "In"
                || it.texts("/values").any(|value| value == node.label(it.text("/key")))
        };
        terms.is_empty()
            || terms.iter().any(|term| term.items("/matchExpressions").iter().all(holds))
    };
    let fits = |node: &&Value| {
        let mut selector = pod["nodeSelector"].as_object().into_iter().flatten();
        selector.all(|(key, value)| node.at("/metadata/labels")[key] == *value)
            && is_wanted(node)
            && node
                .items("/spec/taints")
                .iter()
                .all(|taint| taint["effect"] == "PreferNoSchedule" || is_tolerated(taint))
    };
    nodes.iter().filter(fits).collect()
}

/// Succeeds if the pod, once placed, would start and reach the API server.
pub(super) async fn starts(
    view: &View,
    cluster: Cluster,
    network: Networking,
    workload: &Value,
) -> Result<()> {
    let (namespace, pod) = (workload.namespace(), workload.at("/spec/template/spec"));
    ensure!(
        network.pods || pod["hostNetwork"] == true,
        "network plugin is not ready: cni plugin not initialized"
    );
    let containers = || pod.items("/containers").iter().chain(pod.items("/initContainers"));
    let variables: Vec<_> = containers().flat_map(|container| container.items("/env")).collect();

    let volumes = || pod.items("/volumes").iter();
    let needs: Vec<_> = variables
        .iter()
        .map(|variable| ("secret", variable.at("/valueFrom/secretKeyRef"), "/name"))
        .chain(volumes().map(|volume| ("secret", &volume["secret"], "/secretName")))
        .chain(volumes().map(|volume| ("configmap", &volume["configMap"], "/name")))
        .filter(|(_, it, _)| it.is_object() && it["optional"] != true)
        .collect();
    for (kind, reference, name) in needs {
        let (name, key) = (reference.text(name), reference.text("/key"));
        let found = view.get(&format!("/api/v1/{kind}s"), namespace, name).await?;
        let found = found.with_context(|| format!("{kind} {name:?} not found"))?;
        ensure!(
            key.is_empty() || found["data"][key].is_string(),
            "couldn't find key {key} in Secret {namespace}/{name}"
        );
    }
    for name in definition_sets(workload).flat_map(definitions::names).collect::<Vec<_>>() {
        let found = view.get(CRDS, "", name).await?;
        ensure!(found.is_some_and(|it| it.is("Established")), "its CRDs are being installed");
    }
    let wants_modules = containers()
        .any(|it| it.texts("/securityContext/capabilities/add").any(|it| it == "SYS_MODULE"));
    ensure!(
        !(cluster.forbids_modules && wants_modules),
        "unable to apply caps: operation not permitted (Talos does not grant SYS_MODULE)"
    );

    let variable =
        |name| variables.iter().find(|it| it["name"] == name).map(|it| it.text("/value"));
    match (
        variable("KUBERNETES_SERVICE_HOST"),
        variable("KUBERNETES_SERVICE_PORT").unwrap_or_default(),
    ) {
        (None, _) if !network.services => {
            bail!(
                "cannot reach the API server by its Service: there is no kube-proxy, and nothing replaces it"
            )
        }
        (Some(host @ ("localhost" | "127.0.0.1")), port)
            if port != "6443" && port.parse().ok() != cluster.kube_prism =>
        {
            bail!("dial tcp {host}:{port}: connect: connection refused")
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_taint_keeps_out_pods_that_do_not_tolerate_it() {
        let nodes =
            [json!({"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}), json!({})];
        let count = |tolerations| candidates(&json!({"tolerations": tolerations}), &nodes).len();
        assert_eq!(count(json!([])), 1);
        assert_eq!(count(json!([{"key": "b"}])), 1);
        assert_eq!(count(json!([{"key": "a"}])), 2);
        assert_eq!(count(json!([{"operator": "Exists"}])), 2);
    }
}
