//! What one object names, and what comes of it.

use seedbed_model::Lock;
use serde_json::Value;

use super::rollout::{items, text};

/// Something that can be named, as `Kind namespace/name on cluster`.
pub(super) fn thing(cluster: &str, kind: &str, namespace: &str, name: &str) -> String {
    const CLUSTER_WIDE: [&str; 10] = [
        "ClusterIssuer",
        "ClusterNetwork",
        "ClusterProviderConfig",
        "DeploymentRuntimeConfig",
        "Function",
        "IPPool",
        "Kind",
        "Namespace",
        "PCIDeviceClaim",
        "StorageClass",
    ];
    if CLUSTER_WIDE.contains(&kind) || name.contains('/') {
        format!("{kind} {name} on {cluster}")
    } else {
        format!("{kind} {namespace}/{name} on {cluster}")
    }
}

fn group(object: &Value) -> &str {
    text(&object["apiVersion"]).split('/').next().unwrap_or_default()
}

/// The things that exist once an object is ready: itself, and what its controller or chart adds.
pub(super) fn made(object: &Value, cluster: &str, namespace: &str, lock: &Lock) -> Vec<String> {
    let (kind, name, spec) =
        (text(&object["kind"]), text(&object["metadata"]["name"]), &object["spec"]);
    let here = |kind, name: &str| thing(cluster, kind, namespace, name);
    let more = match (group(object), kind) {
        (group, "ClusterProviderConfig") => vec![here(kind, &format!("{name} of {group}"))],
        (_, "CompositeResourceDefinition") => {
            vec![here(
                "Kind",
                &format!("{}.{}", text(&spec["names"]["kind"]), text(&spec["group"])),
            )]
        }
        (_, "VirtualMachineImage") => {
            let facts = lock.harvester.images.get(name);
            facts.map(|facts| here("StorageClass", &facts.storage_class)).into_iter().collect()
        }
        (_, "Certificate") => vec![here("Secret", text(&spec["secretName"]))],
        ("postgresql.cnpg.io", "Cluster") => vec![here("Secret", &format!("{name}-app"))],
        ("cluster.x-k8s.io", "Cluster") => vec![here("Secret", &format!("{name}-kubeconfig"))],
        ("talos.dev", "ServiceAccount") => vec![here("Secret", name)],
        (_, "Chart") if name == "zitadel" => vec![here("Secret", "iam-admin-pat")],
        (_, "Chart") if name == "local-path-provisioner" => {
            vec![here("StorageClass", "local-path")]
        }
        // The sign-in Job may read only the Secrets that it writes.
        (_, "Role") if name == "sign-in" => {
            let written = items(&object["rules"]).iter().flat_map(|it| items(&it["resourceNames"]));
            written.map(|secret| here("Secret", text(secret))).collect()
        }
        _ => Vec::new(),
    };
    [vec![here(kind, name)], more].concat()
}

/// Every thing that an object names, wherever in it the name is.
pub(super) fn named(object: &Value, cluster: &str, namespace: &str) -> Vec<String> {
    let (kind, mut found) = (text(&object["kind"]), Vec::new());
    if group(object).ends_with(".seedbed.dev") {
        found.push(thing(cluster, "Kind", "", &format!("{kind}.{}", group(object))));
    }
    if let Some(own) = object["metadata"]["namespace"].as_str() {
        found.push(thing(cluster, "Namespace", "", own));
    }
    // Schemas and templates hold such keys without meaning them. A set means them once filled in.
    if ["CompositeResourceDefinition", "ApplicationSet"].contains(&kind) {
        return found;
    }
    // These describe VMs, and so name things on Harvester.
    let vms = if kind.ends_with("MachineTemplate") || kind == "EnvironmentConfig" {
        "harvester"
    } else {
        cluster
    };
    let namespace = if kind == "ClusterIssuer" { "cert-manager" } else { namespace };
    let mut pending = vec![object];
    while let Some(value) = pending.pop() {
        pending.extend(items(value));
        for (key, inner) in value.as_object().into_iter().flatten() {
            // A wrapped manifest, and a chart's values, are judged on the cluster that gets them.
            if key == "forProvider" || inner["optional"] == true {
                continue;
            }
            pending.push(inner);
            let one = if inner.is_array() { &inner[0] } else { inner };
            let (on, kind) = match key.as_str() {
                "secretName" if kind == "Certificate" => continue,
                "secretName"
                | "masterkeySecretName"
                | "existingSecret"
                | "envFromSecret"
                | "secretRef"
                | "secretKeyRef"
                | "networkDataSecretRef"
                | "certificateRefs"
                | "identitySecret"
                | "infraClusterSecretRef" => (cluster, "Secret"),
                "configMap" | "configMapRef" | "configMapKeyRef" => (cluster, "ConfigMap"),
                "project" => (cluster, "AppProject"),
                "providerConfigRef" => (cluster, "ClusterProviderConfig"),
                "runtimeConfigRef" => (cluster, "DeploymentRuntimeConfig"),
                "functionRef" => (cluster, "Function"),
                "issuerRef" | "parentRefs" => (cluster, one["kind"].as_str().unwrap_or("Gateway")),
                "claimName" => (cluster, "PersistentVolumeClaim"),
                "clusterNetwork" => (cluster, "ClusterNetwork"),
                "hostDevices" => (cluster, "PCIDeviceClaim"),
                "storageClassName" | "storageClass" => (vms, "StorageClass"),
                "networks" if one.is_string() => (vms, "NetworkAttachmentDefinition"),
                "networkName" => (vms, "NetworkAttachmentDefinition"),
                "harvesterhci.io/imageId" | "imageName" if vms == "harvester" => {
                    (vms, "VirtualMachineImage")
                }
                "sshKeyPair" => (vms, "KeyPair"),
                "ipPoolRef" => ("harvester", "IPPool"),
                _ => continue,
            };
            for one in inner.as_array().map_or(std::slice::from_ref(inner), Vec::as_slice) {
                let Some(name) = one.as_str().or(one["name"].as_str()) else { continue };
                let name = match kind {
                    "ClusterProviderConfig" => format!("{name} of {}", group(object)),
                    _ => name.to_owned(),
                };
                found.push(thing(on, kind, one["namespace"].as_str().unwrap_or(namespace), &name));
            }
        }
    }
    found
}
