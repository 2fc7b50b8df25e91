//! The account on Harvester that Cluster API works as. It may do what its providers' source does.

use serde_json::json;

use super::TOKEN_SECRET;
use crate::account::{Account, rule};
use crate::harvester::{NAMESPACE, Wave};
use crate::manifest::Manifest;

const ACCOUNT: &str = "cluster-api";

pub(super) fn manifests(with_harvester_provider: bool) -> impl Iterator<Item = Manifest> {
    let account = Account(ACCOUNT);
    let mut rules = vec![
        rule("", &["secrets", "services"], &["get", "create", "update", "delete"]),
        rule("kubevirt.io", &["virtualmachines"], &["get", "list", "create", "update", "delete"]),
        rule("kubevirt.io", &["virtualmachineinstances"], &["get", "delete"]),
        rule("cdi.kubevirt.io", &["datavolumes"], &["get"]),
    ];
    let mut manifests = Vec::from(account.with_token(TOKEN_SECRET));
    if with_harvester_provider {
        rules.extend([
            rule("", &["persistentvolumeclaims"], &["list", "delete"]),
            rule("harvesterhci.io", &["keypairs", "virtualmachineimages"], &["get", "list"]),
            rule("loadbalancer.harvesterhci.io", &["loadbalancers"], &["get", "create", "delete"]),
        ]);
        let mut itself = rule("apps", &["deployments"], &["get"]);
        itself["resourceNames"] = json!(["harvester"]);
        let everywhere = [
            itself,
            rule("", &["namespaces", "nodes"], &["get", "list"]),
            // It deletes a pool that it might have made, and gives up if it may not.
            rule("loadbalancer.harvesterhci.io", &["ippools"], &["get", "update", "delete"]),
        ];
        manifests.extend(account.grant(
            ("ClusterRole", "ClusterRoleBinding"),
            ACCOUNT,
            &everywhere,
        ));
    }
    let here = account.grant(("Role", "RoleBinding"), ACCOUNT, &rules);
    manifests.extend(here.map(|it| it.namespace(NAMESPACE)));
    manifests.into_iter().map(|manifest| manifest.wave(Wave::Foundation as i8))
}
