//! Puts a backup's parts back.

mod etcd;
mod rejoin;

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
pub(crate) use rejoin::Rejoin;
use seedbed_engine::{Event, Failure, Outcome, Progress, Seen, Step};

use crate::backup::open_openbao;
use crate::health::until;
use crate::{Opened, Part, Site, Stage, router, run_in_turn};

/// An emptied node pulls all of its images again.
const DEADLINE: Duration = Duration::from_mins(30);

/// The caller holds the lab's lock, and has consent to lose all that is newer than the backup.
pub async fn restore(site: &Site, backup: &Opened, report: &dyn Fn(Event)) -> Result<Outcome> {
    let stage = |part: &Part| -> Result<Stage<'_>> {
        let file = backup.path(*part);
        Ok(match part {
            Part::Router => {
                let config = std::fs::read_to_string(file)?;
                (
                    "restore/router",
                    "Restore the router's config",
                    Box::new(router::Restore { site, config }),
                )
            }
            Part::Etcd => (
                "restore/etcd",
                "Restore the platform's etcd",
                Box::new(etcd::Restore { site, file }),
            ),
            Part::OpenBao => {
                let snapshot = std::fs::read(file)?;
                ("restore/openbao", "Restore OpenBao", Box::new(Vault { site, snapshot }))
            }
        })
    };
    Ok(run_in_turn(backup.parts.iter().map(stage).collect::<Result<_>>()?, report).await)
}

struct Vault<'a> {
    site: &'a Site,
    snapshot: Vec<u8>,
}

#[async_trait(?Send)]
impl Step for Vault<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::NotYet("the backup holds its data".to_owned()))
    }

    /// On an empty disk it initialises itself with the same key, and so can open the snapshot.
    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let logs_in = async || open_openbao(&self.site.connect_platform().await?).await.map(drop);
        until(progress, "OpenBao to let its admin in", DEADLINE, logs_in).await?;
        let platform = self.site.connect_platform().await?;
        open_openbao(&platform).await?.restore(self.snapshot.clone()).await?;
        until(progress, "OpenBao to answer from the snapshot", DEADLINE, logs_in).await
    }

    fn advice(&self) -> String {
        "see `kubectl -n openbao logs openbao-0`; `seedbed restore --only openbao` then leaves etcd as it is".to_owned()
    }
}
