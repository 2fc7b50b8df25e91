//! Crossplane and the platform's services. Argo CD installs them; these steps give them their
//! secrets, wait for them and try them.

pub(crate) mod checks;
pub(crate) mod composed;
pub(crate) mod expiry;
mod keys;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::future::{FutureExt, LocalBoxFuture};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::Service;
use seedbed_plan::Stage;

use crate::Site;
use crate::argocd::{self, Goal};

pub(crate) fn step(site: &Site, stage: Stage) -> Box<dyn Step + '_> {
    let synced = |applications| Box::new(Synced { site, applications });
    match stage {
        Stage::Secrets => Box::new(keys::Deliver { site }),
        Stage::Crossplane => synced(&["crossplane", "providers", "packages"]),
        Stage::Core => synced(&["cluster-platform"]),
        Stage::Observability => synced(&["platform.observability"]),
        Stage::OpenBao => Box::new(Answers {
            site,
            awaits: "OpenBao to unseal itself",
            check: |site| checks::openbao(site).boxed_local(),
            advice: "see `kubectl -n openbao logs openbao-0`; its storage opens only with the `openbaoUnsealKey` that it began with",
        }),
        Stage::Gateway => Box::new(Answers {
            site,
            awaits: "the services to answer at the Gateway",
            check: |site| checks::gateway(site).boxed_local(),
            advice: "check that the router has a BGP session with each platform node, and that this workstation has the routes that `seedbed plan` prints",
        }),
    }
}

/// The checks of `status`, by id.
pub(crate) fn probes(site: &Site) -> Vec<(&'static str, LocalBoxFuture<'_, Result<String>>)> {
    let lab = &site.lab;
    let platform = lab.platform.as_deref();
    let has_openbao = platform.is_some_and(|platform| platform.runs(Service::OpenBao));
    let has_gateway = platform.is_some_and(|platform| platform.load_balancer.is_some());
    let has_backups = platform.is_some() && lab.backup.is_some();
    let all = [
        (lab.uses_crossplane(), "platform/crossplane", checks::crossplane(site).boxed_local()),
        (lab.uses_crossplane(), "platform/services", checks::services(site).boxed_local()),
        (has_openbao, "platform/openbao", checks::openbao(site).boxed_local()),
        (has_gateway, "platform/gateway", checks::gateway(site).boxed_local()),
        (has_backups, "platform/backups", expiry::backups(site).boxed_local()),
        (platform.is_some(), "platform/certificates", expiry::of_platform(site).boxed_local()),
        (
            lab.harvester.is_some(),
            "harvester/certificates",
            expiry::of_harvester(site).boxed_local(),
        ),
    ];
    all.into_iter().filter_map(|(applies, id, check)| applies.then_some((id, check))).collect()
}

/// Ends when each of some Applications is healthy at the pushed commit.
struct Synced<'a> {
    site: &'a Site,
    applications: &'static [&'static str],
}

#[async_trait(?Send)]
impl Step for Synced<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        for name in self.applications {
            // Another step may be between its commit and its push.
            let seen = argocd::observe(self.site, name, Goal::Healthy).await;
            if let seen @ Seen::NotYet(_) = seen.unwrap_or_else(|error| Err(error).into()) {
                return Ok(seen);
            }
        }
        Ok(Seen::Holds(()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        for name in self.applications {
            argocd::synced(self.site, name, Goal::Healthy, progress).await?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "check the platform with `seedbed status`".to_owned()
    }
}

/// Ends when one of the checks of `status` passes.
struct Answers<'a> {
    site: &'a Site,
    awaits: &'static str,
    check: fn(&'a Site) -> LocalBoxFuture<'a, Result<String>>,
    advice: &'static str,
}

#[async_trait(?Send)]
impl Step for Answers<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok((self.check)(self.site).await.map(drop).into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        progress.poll(self.awaits, Duration::from_mins(3), async || self.observe().await).await
    }

    fn advice(&self) -> String {
        self.advice.to_owned()
    }
}
