//! The steady-state checks. They run at once, each with a deadline, and change nothing in the lab.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::{FutureExt, LocalBoxFuture, join_all};
use seedbed_drivers::kubernetes::name;
use seedbed_engine::Seen;
use seedbed_model::Harvester;
use seedbed_plan::Cluster;
use seedbed_render::charts::{self, Release};
use serde::Serialize;

use crate::argocd::{self, Goal};
use crate::repository::short;
use crate::{Site, chart, health, nodes, router};

const DEADLINE: Duration = Duration::from_secs(12);

/// The result of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub id: &'static str,
    pub ok: bool,
    /// What was found.
    pub detail: String,
}

/// Each check gives what it found, or an error that says what is wrong.
pub(crate) type Probe<'a> = (&'static str, LocalBoxFuture<'a, Result<String>>);

/// Checks a lab that [is built](Site::is_built).
pub async fn status(site: &Site) -> Vec<Check> {
    let lab = &site.lab;
    let published = async { site.published().await.map_err(|error| format!("{error:#}")) }.shared();
    let mut probes: Vec<Probe<'_>> = Vec::new();
    if lab.git.is_some() {
        let pushed = published
            .clone()
            .map(|tip| Ok(format!("{} is pushed", short(&tip.map_err(|e| anyhow!(e))?))));
        probes.push(("repository", pushed.boxed_local()));
    }
    if let Some(section) = &lab.router {
        probes.push(("router/config", router::configured(site).boxed_local()));
        let peers =
            lab.platform.iter().filter(|it| it.load_balancer.is_some() && section.asn.is_some());
        probes.extend(
            peers.map(|platform| ("router/bgp", router::bgp(site, platform).boxed_local())),
        );
    }
    if let Some(platform) = &lab.platform {
        probes.extend([
            ("platform/etcd", crate::talos::etcd::check(site, platform).boxed_local()),
            ("platform/nodes", ready(site, Cluster::Platform).boxed_local()),
            ("platform/cilium", workloads(site, charts::cilium(lab)).boxed_local()),
            ("platform/argocd", workloads(site, charts::argocd(lab)).boxed_local()),
            ("platform/applications", applications(site, published.map(Result::ok)).boxed_local()),
        ]);
    }
    if lab.platform.iter().any(|platform| platform.runs(seedbed_model::Service::Tinkerbell)) {
        probes.push(("platform/tinkerbell", crate::tinkerbell::check(site).boxed_local()));
    }
    if let Some(harvester) = &lab.harvester {
        probes.extend([
            ("harvester/nodes", ready(site, Cluster::Harvester).boxed_local()),
            ("harvester/vms", vms(site, harvester).boxed_local()),
        ]);
        probes.extend(crate::harvester::status::probes(site, harvester));
        probes.extend(
            lab.platform.is_some().then(|| ("harvester/register", registered(site).boxed_local())),
        );
    }
    probes.extend(crate::services::probes(site));
    probes.extend(crate::tenants::checks(site));
    join_all(probes.into_iter().map(async |(id, probe)| {
        let late = |_| Err(anyhow!("no answer within {} s", DEADLINE.as_secs()));
        let result = tokio::time::timeout(DEADLINE, probe).await.unwrap_or_else(late);
        Check {
            id,
            ok: result.is_ok(),
            detail: result.unwrap_or_else(|error| format!("{error:#}")),
        }
    }))
    .await
}

async fn ready(site: &Site, cluster: Cluster) -> Result<String> {
    let names = nodes::names(&site.lab, cluster);
    let live = site.connect(cluster).await?.list(health::NODES).await?;
    found(
        health::each(&live, names.iter().copied(), health::node),
        format!("{} Ready", names.len()),
    )
}

async fn workloads(site: &Site, release: Release) -> Result<String> {
    chart::available(&site.connect(Cluster::Platform).await?, &release).await
}

async fn applications(site: &Site, commit: impl Future<Output = Option<String>>) -> Result<String> {
    let live = site.connect(Cluster::Platform).await?.list(argocd::APPLICATIONS).await?;
    // A silent remote is the `repository` check's to report.
    let commit = tokio::time::timeout(DEADLINE / 2, commit).await.ok().flatten();
    let mut names: Vec<_> = live.iter().map(name).chain([seedbed_render::argocd::ROOT]).collect();
    names.extend(site.lab.harvester.iter().map(|_| seedbed_render::argocd::HARVESTER));
    names.sort_unstable();
    names.dedup();
    let seen = health::each(&live, names, |application| {
        let ours = argocd::follows(application, &site.lab);
        argocd::judge(Some(application), commit.as_deref().filter(|_| ours), Goal::Healthy)
            .map(|lag| lag.seen)
    });
    let mut well = vec![format!("{} synced and healthy", live.len())];
    well.extend(live.iter().filter_map(|application| {
        let count = argocd::leftovers(application).count();
        (count > 0).then(|| format!("{} keeps {count} that left git", name(application)))
    }));
    found(seen, well.join("; "))
}

async fn registered(site: &Site) -> Result<String> {
    argocd::registration(&site.connect(Cluster::Platform).await?, Cluster::Harvester).await?;
    Ok("Argo CD's credential works".to_owned())
}

async fn vms(site: &Site, harvester: &Harvester) -> Result<String> {
    let live = site.connect(Cluster::Harvester).await?.list(health::VMS).await?;
    let running = harvester.vms.iter().filter(|vm| *vm.running).count();
    found(
        health::vms(harvester, &live),
        format!("{running} running, {} halted", harvester.vms.len() - running),
    )
}

pub(crate) fn found(seen: Seen, when_well: String) -> Result<String> {
    match seen {
        Seen::Holds(()) => Ok(when_well),
        Seen::NotYet(fault) => bail!(fault),
    }
}
