//! The account on Harvester that Cluster API works as. It may do what its providers' source does.

use serde_json::{Value, json};

use super::TOKEN_SECRET;
use crate::harvester::{NAMESPACE, Wave};
use crate::manifest::Manifest;

const ACCOUNT: &str = "cluster-api";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub(super) fn manifests(with_harvester_provider: bool) -> impl Iterator<Item = Manifest> {
    let mut rules = vec![
        rule("", &["secrets", "services"], &["get", "create", "update", "delete"]),
        rule("kubevirt.io", &["virtualmachines"], &["get", "list", "create", "update", "delete"]),
        rule("kubevirt.io", &["virtualmachineinstances"], &["get", "delete"]),
        rule("cdi.kubevirt.io", &["datavolumes"], &["get"]),
    ];
    let mut manifests = vec![
        Manifest::new("v1", "ServiceAccount", ACCOUNT).namespace(NAMESPACE),
        Manifest::new("v1", "Secret", TOKEN_SECRET)
            .namespace(NAMESPACE)
            .annotation("kubernetes.io/service-account.name", ACCOUNT)
            .field("type", "kubernetes.io/service-account-token"),
    ];
    if with_harvester_provider {
        rules.extend([
            rule("", &["persistentvolumeclaims"], &["list", "delete"]),
            rule("harvesterhci.io", &["keypairs", "virtualmachineimages"], &["get", "list"]),
            rule("loadbalancer.harvesterhci.io", &["loadbalancers"], &["get", "create", "delete"]),
        ]);
        let mut itself = rule("apps", &["deployments"], &["get"]);
        itself["resourceNames"] = json!(["harvester"]);
        let everywhere = vec![
            itself,
            rule("", &["namespaces", "nodes"], &["get", "list"]),
            // It deletes a pool that it might have made, and gives up if it may not.
            rule("loadbalancer.harvesterhci.io", &["ippools"], &["get", "update", "delete"]),
        ];
        manifests.extend(grant("ClusterRole", "ClusterRoleBinding", everywhere));
    }
    manifests.extend(grant("Role", "RoleBinding", rules).map(|it| it.namespace(NAMESPACE)));
    manifests.into_iter().map(|manifest| manifest.wave(Wave::Foundation as i8))
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({ "apiGroups": [group], "resources": resources, "verbs": verbs })
}

fn grant(role: &'static str, binding: &'static str, rules: Vec<Value>) -> [Manifest; 2] {
    let reference =
        json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": ACCOUNT });
    let subject = json!({ "kind": "ServiceAccount", "name": ACCOUNT, "namespace": NAMESPACE });
    [
        Manifest::new(RBAC, role, ACCOUNT).field("rules", rules),
        Manifest::new(RBAC, binding, ACCOUNT)
            .field("roleRef", reference)
            .field("subjects", [subject]),
    ]
}
