//! The steady-state checks of Cluster API and of every tenant, in the lab file or not.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures::future::{FutureExt, OptionFuture, join_all, try_join_all};
use seedbed_drivers::kubernetes::{Collection, condition, name};
use seedbed_plan::Cluster;
use tokio::time::timeout;

use super::{TENANT_CLUSTERS, cluster, credential};
use crate::install::listens;
use crate::services::expiry::API_PORT;
use crate::status::Probe;
use crate::{Site, health};

const PROVIDERS: [&str; 4] =
    ["coreproviders", "bootstrapproviders", "controlplaneproviders", "infrastructureproviders"];
/// Well within the whole check's time, so that a dead tenant does not hide the others.
const PATIENCE: Duration = Duration::from_secs(6);

pub(crate) fn checks(site: &Site) -> Vec<Probe<'_>> {
    if site.lab.tenants.is_empty() {
        return Vec::new();
    }
    let credential = async {
        credential::works(&site.connect(Cluster::Platform).await?).await?;
        Ok("Cluster API can reach Harvester's VMs".to_owned())
    };
    vec![
        ("tenants/providers", providers(site).boxed_local()),
        ("tenants/credential", credential.boxed_local()),
        ("tenants/clusters", clusters(site).boxed_local()),
    ]
}

async fn providers(site: &Site) -> Result<String> {
    let platform = site.connect(Cluster::Platform).await?;
    let api_version = "operator.cluster.x-k8s.io/v1alpha2";
    let lists =
        PROVIDERS.map(|plural| platform.list(Collection { api_version, plural, namespace: None }));
    let lists = try_join_all(lists).await?;
    for (plural, live) in PROVIDERS.iter().zip(&lists) {
        ensure!(!live.is_empty(), "there are no {plural}");
        if let Some(unready) = live.iter().find(|provider| condition(provider, "Ready").is_none()) {
            anyhow::bail!(
                "{plural}/{} is not Ready{}",
                name(unready),
                health::message(unready, "Ready")
            );
        }
    }
    Ok(format!("{} Ready", lists.iter().map(Vec::len).sum::<usize>()))
}

async fn clusters(site: &Site) -> Result<String> {
    let connected = timeout(PATIENCE, site.connect(Cluster::Platform)).await;
    let Ok(Ok(platform)) = connected else {
        anyhow::bail!("the platform, which has their keys, is down; {}", from_outside(site).await);
    };
    let live = platform.list(TENANT_CLUSTERS).await?;
    let mut names: Vec<_> =
        site.lab.tenants.iter().map(|it| it.name.as_str()).chain(live.iter().map(name)).collect();
    names.sort_unstable();
    names.dedup();
    let verdicts = join_all(names.iter().map(async |name| {
        let tenant = health::find(&live, name).ok_or(anyhow!("has no TenantCluster"))?;
        let checked = timeout(PATIENCE, cluster::check(&platform, tenant)).await;
        checked.unwrap_or(Err(anyhow!("does not answer")))
    }))
    .await;
    let lines = names.iter().zip(&verdicts).map(|(name, verdict)| match verdict {
        Ok(nodes) => format!("{name}: {nodes} Ready"),
        Err(fault) => format!("{name}: {fault:#}"),
    });
    let detail = lines.collect::<Vec<_>>().join("; ");
    ensure!(verdicts.iter().all(Result::is_ok), detail);
    Ok(detail)
}

/// Tenants run on without the platform, and this much can be seen of them with no credential.
async fn from_outside(site: &Site) -> String {
    let lines = site.lab.tenants.iter().map(async |tenant| {
        let vip = site.lock().tenant_vip(tenant);
        let answers = OptionFuture::from(vip.map(|vip| listens(vip, API_PORT))).await;
        let state = if answers == Some(true) { "its API listens" } else { "its API is silent" };
        format!("{}: {state}", tenant.name)
    });
    join_all(lines).await.join("; ")
}
