//! Tenant clusters: the kind that describes one, and a resource of it for each in the lab file.

mod account;
mod addresses;
mod cluster_api;

use seedbed_model::{Item, Lab, Lock, NodePool, Platform, Tenant};
use serde_json::{Value, json};

use crate::crossplane::{CHILDREN, Composite, INFRASTRUCTURE};
use crate::manifest::Manifest;
use crate::provided::Secret;
use crate::services::Wave;
use crate::talos::Image;
use crate::{Repository, harvester};

/// Where every tenant's Cluster API objects and credentials are kept on the platform.
pub const NAMESPACE: &str = "tenants";
/// The Secret there whose key `kubeconfig` lets Cluster API into Harvester.
pub const CREDENTIAL: &str = "harvester";
/// The Secret on Harvester in which Kubernetes puts the token for that kubeconfig.
pub const TOKEN_SECRET: &str = "cluster-api-token";
/// The Argo CD Application that brings Cluster API.
pub const APPLICATION: &str = "platform.capi";

const TENANT_CLUSTER: Composite = Composite {
    kind: "TenantCluster",
    plural: "tenantclusters",
    schema: include_str!("tenants/schema.yaml"),
    columns: &[
        ("Address", ".status.vip"),
        ("Kubernetes", ".status.kubernetes"),
        ("Talos", ".status.image.talos"),
        ("Waiting for", ".status.waitingFor"),
    ],
    templates: &[
        CHILDREN,
        include_str!("tenants/settle.tmpl"),
        include_str!("tenants/nodes.tmpl"),
        include_str!("tenants/cluster.tmpl"),
        include_str!("tenants/access.tmpl"),
    ],
};

pub(crate) fn render(lab: &Lab, lock: &Lock, platform: &Platform, repository: &mut Repository) {
    INFRASTRUCTURE.add(&TENANT_CLUSTER, repository);
    if lab.tenants.is_empty() {
        return;
    }
    cluster_api::render(lab, lock, platform, repository);
    for tenant in &lab.tenants {
        let path = cluster_file(tenant.name.as_str());
        // A release that Harvester has no image of yet would only be refused.
        if let Err(awaits) = Image::tenant(platform, tenant).class(lock) {
            repository.defer(path, awaits);
            continue;
        }
        repository.add_yaml(
            path,
            "A tenant cluster. Changing a size or a release replaces its nodes one at a time.\n\
             Removing this file deletes nothing.",
            [tenant_cluster(lock, platform, tenant)],
        );
    }
}

/// The path of a tenant's `TenantCluster`, from the lab folder.
pub fn cluster_file(tenant: &str) -> String {
    format!("clusters/{tenant}/cluster.yaml")
}

pub(crate) fn provided(lab: &Lab) -> Vec<Secret> {
    let keys = vec![("kubeconfig", "a kubeconfig for Harvester, with which Cluster API makes VMs")];
    let secret = Secret { namespace: NAMESPACE, name: CREDENTIAL, keys };
    Vec::from_iter((!lab.tenants.is_empty()).then_some(secret))
}

fn tenant_cluster(lock: &Lock, platform: &Platform, tenant: &Item<Tenant>) -> Manifest {
    let manifest =
        Manifest::new(INFRASTRUCTURE.api_version, TENANT_CLUSTER.kind, tenant.name.as_str());
    manifest.wave(Wave::Cluster as i8).protected().spec(spec(lock, platform, tenant))
}

/// The `spec` of a tenant's `TenantCluster`.
pub fn spec(lock: &Lock, platform: &Platform, tenant: &Item<Tenant>) -> Value {
    json!({
        "provider": tenant.provider.to_string(),
        "talos": tenant.talos.unwrap_or(platform.talos).to_string(),
        "kubernetes": tenant.kubernetes.unwrap_or(platform.kubernetes).to_string(),
        "network": { "name": tenant.network.name.as_str() },
        "vip": lock.tenant_vip(tenant),
        "podSubnet": *tenant.pod_subnet,
        "serviceSubnet": *tenant.service_subnet,
        "controlPlane": pool(&tenant.control_plane),
        "workers": tenant.workers.as_deref().map(pool),
    })
}

fn pool(pool: &NodePool) -> Value {
    json!({
        "count": *pool.count,
        "cpu": *pool.cpu,
        "memory": harvester::memory(*pool.memory),
        "disk": pool.disk.quantity(),
    })
}
