//! Deletes a tenant: what Crossplane put on it while it still answers, and then the cluster.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::{Cluster, Removable};
use seedbed_render::tenants::cluster_file;
use serde_json::Value;

use super::{DEADLINE, Leftover};
use crate::Site;
use crate::health::{self, until};
use crate::services::composed::{OBJECTS, RELEASES};
use crate::tenants::{CLUSTERS, TENANT_CLUSTERS};

const CORE_SERVICES: Collection<'_> = Collection {
    api_version: "platform.seedbed.dev/v1alpha1",
    plural: "coreservices",
    namespace: None,
};

/// Those that neither the lab file nor a file of the user's own describes.
pub(crate) async fn leftovers(
    site: &Site,
    platform: &Kubernetes,
    tenants: &[Value],
) -> Result<Vec<Leftover>> {
    let mut clusters = platform.list_if_served(CLUSTERS).await?;
    clusters.retain(|cluster| health::annotation(cluster, "seedbed.dev/settled").is_some());
    let mut leftovers = Vec::new();
    for tenant in tenants.iter().chain(&clusters).map(name).collect::<BTreeSet<_>>() {
        let file = cluster_file(tenant);
        let is_users =
            site.folder.root().join(&file).exists() && !site.folder.holds_generated(&file)?;
        if site.lab.tenants.named(tenant).is_none() && !is_users {
            let lost = format!("cluster {tenant}, with its VMs and their disks");
            leftovers.push(Leftover {
                removal: Removable::Tenant.named(tenant),
                lost,
                obstacle: None,
            });
        }
    }
    Ok(leftovers)
}

pub(super) struct Delete<'a> {
    pub(super) site: &'a Site,
    pub(super) name: String,
}

impl Delete<'_> {
    /// The first thing that is left of it, in the order of deletion.
    async fn next(&self, platform: &Kubernetes) -> Result<Option<(Collection<'static>, Value)>> {
        for collection in [CORE_SERVICES, TENANT_CLUSTERS, RELEASES, OBJECTS, CLUSTERS] {
            let is_composed = [RELEASES.plural, OBJECTS.plural].contains(&collection.plural);
            let is_its = |it: &Value| {
                let owner = it["metadata"]["labels"]["crossplane.io/composite"].as_str();
                (if is_composed { owner } else { Some(name(it)) }) == Some(&self.name)
            };
            if let Some(found) = platform.list_if_served(collection).await?.into_iter().find(is_its)
            {
                return Ok(Some((collection, found)));
            }
        }
        Ok(None)
    }
}

#[async_trait(?Send)]
impl Step for Delete<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let next = self.next(&self.site.reach(Cluster::Platform).await?).await?;
        Ok(Seen::unless(next.map(|_| "it is still there")))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let platform = self.site.reach(Cluster::Platform).await?;
        let deleted = async || {
            let Some((collection, object)) = self.next(&platform).await? else { return Ok(()) };
            platform.delete(collection.around(&object), name(&object)).await?;
            bail!("{} of {} is being deleted", name(&object), collection.plural)
        };
        until(progress, &format!("tenant {} to go", self.name), DEADLINE, deleted).await
    }

    fn advice(&self) -> String {
        "see the finalizers and events of that object, with `kubectl describe` on the platform"
            .to_owned()
    }
}
