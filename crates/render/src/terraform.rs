//! A Terraform folder for Harvester, and the account that it works as.

use seedbed_model::{Harvester, Lab};

use crate::account::{Account, rule};
use crate::harvester::{self, NAMESPACE};
use crate::manifest::Manifest;
use crate::{Repository, Syntax};

/// The Secret on Harvester in which Kubernetes puts the account's `token` and the cluster's `ca.crt`.
pub const TOKEN_SECRET: &str = "terraform-token";
/// The file under `.seedbed/` from which the provider reads that token, as a kubeconfig.
pub const KUBECONFIG: &str = "credentials/terraform.kubeconfig";

const FOLDER: &str = "infrastructure/terraform";

pub(crate) fn render(lab: &Lab, harvester: &Harvester, repository: &mut Repository) {
    if !*harvester.terraform {
        return;
    }
    let networks =
        harvester::attached(lab, harvester).into_iter().map(|(network, _)| &network.name);
    let images = harvester.images.iter().map(|image| &image.name);
    // A `Name` holds nothing that HCL would read as more than text.
    let list = |names: Vec<String>| format!("[{}]", names.join(", "));
    let data = include_str!("terraform/lab.tf")
        .replace("@NAMESPACE@", NAMESPACE)
        .replace("@NETWORKS@", &list(networks.map(|name| format!("\"{name}\"")).collect()))
        .replace("@IMAGES@", &list(images.map(|name| format!("\"{name}\"")).collect()));
    let provider = include_str!("terraform/provider.tf").replace("@KUBECONFIG@", KUBECONFIG);
    let ignored = "# State can hold secrets.\n*.tfstate\n*.tfstate.*\n.terraform/\n".to_owned();
    for (name, text) in [("provider.tf", provider), ("lab.tf", data), (".gitignore", ignored)] {
        repository.add(format!("{FOLDER}/{name}"), Syntax::Hash, text);
    }
    repository.add_yaml(
        format!("{}/config/terraform.yaml", harvester::FOLDER),
        "The account that Terraform works as. To let it into another namespace, bind\n\
         terraform-workloads there. To revoke its token, delete the Secret.",
        account(),
    );
}

/// It may manage each kind that the provider has a resource for.
fn account() -> Vec<Manifest> {
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    let rule = |group, resources: &[&str]| rule(group, resources, &verbs);
    let workloads = [
        rule("", &["persistentvolumeclaims", "secrets"]),
        rule("kubevirt.io", &["virtualmachines", "virtualmachineinstances"]),
        rule("subresources.kubevirt.io", &["virtualmachines/restart"]),
        rule(
            "harvesterhci.io",
            &["keypairs", "schedulevmbackups", "virtualmachinebackups", "virtualmachineimages"],
        ),
        rule("k8s.cni.cncf.io", &["network-attachment-definitions"]),
        rule("loadbalancer.harvesterhci.io", &["loadbalancers"]),
    ];
    let cluster = [
        rule("harvesterhci.io", &["settings"]),
        rule("network.harvesterhci.io", &["clusternetworks", "vlanconfigs"]),
        rule("loadbalancer.harvesterhci.io", &["ippools"]),
        rule("storage.k8s.io", &["storageclasses"]),
    ];
    let account = Account("terraform");
    let [granted, binding] =
        account.grant(("ClusterRole", "RoleBinding"), "terraform-workloads", &workloads);
    let everywhere =
        account.grant(("ClusterRole", "ClusterRoleBinding"), "terraform-cluster", &cluster);
    let all =
        [account.with_token(TOKEN_SECRET), [granted, binding.namespace(NAMESPACE)], everywhere];
    all.into_iter().flatten().collect()
}
