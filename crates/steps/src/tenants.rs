//! The steps and checks for tenant clusters. Cluster API makes them: we give it a way into
//! Harvester, and watch.

mod cluster;
mod credential;
mod providers;
mod status;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
pub(crate) use cluster::{CLUSTERS, check};
use secrecy::SecretString;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::Step;
use seedbed_plan::{Cluster, Tenancy};
use seedbed_render::tenants::NAMESPACE;
use serde_json::Value;
pub(crate) use status::checks;

use crate::{Site, health};

pub(crate) const TENANT_CLUSTERS: Collection<'_> = Collection {
    api_version: "infrastructure.seedbed.dev/v1alpha1",
    plural: "tenantclusters",
    namespace: None,
};

pub(crate) fn step<'a>(site: &'a Site, step: &Tenancy) -> Option<Box<dyn Step + 'a>> {
    Some(match step {
        Tenancy::Credential => {
            Box::new(credential::Credential { site, harvester: site.lab.harvester.as_deref()? })
        }
        Tenancy::Providers => Box::new(providers::Providers { site }),
        Tenancy::Cluster(name) => Box::new(cluster::Await {
            site,
            name: site.lab.tenants.named(name.as_str())?.name.as_str(),
        }),
    })
}

impl Site {
    /// The admin kubeconfig that Cluster API keeps for a tenant, in the lab file or not.
    pub async fn tenant_kubeconfig(&self, tenant: &str) -> Result<SecretString> {
        let live = self.connect(Cluster::Platform).await?.list(secrets(NAMESPACE)).await?;
        let kubeconfig = field(&live, &format!("{tenant}-kubeconfig"), "value");
        Ok(kubeconfig.with_context(|| format!("Cluster API has not made {tenant} yet"))?.into())
    }
}

fn secrets(namespace: &str) -> Collection<'_> {
    Collection { api_version: "v1", plural: "secrets", namespace: Some(namespace) }
}

/// One value of one of these Secrets, as text.
fn field(secrets: &[Value], name: &str, key: &str) -> Result<String> {
    let secret =
        health::find(secrets, name).with_context(|| format!("there is no Secret {name}"))?;
    let read =
        || String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
    read().with_context(|| format!("Secret {name} holds no `{key}`"))
}
