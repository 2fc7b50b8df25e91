//! Gives a VM in maintenance mode its first config.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use secrecy::SecretString;
use seedbed_drivers::talos::{self, API_PORT, Node};
use seedbed_engine::{Failure, Progress, Seen};

use super::install::in_maintenance;
use crate::Site;
use crate::install::listens;

pub(crate) struct Newcomer<'a> {
    pub(crate) name: &'a str,
    /// Its address in maintenance mode.
    pub(crate) waits_at: Ipv4Addr,
    /// The one in its config.
    pub(crate) address: Ipv4Addr,
}

impl Newcomer<'_> {
    /// Returns once it answers to the lab's keys. `objection` says why what is waiting is not it.
    pub(crate) async fn admit(
        &self,
        site: &Site,
        config: &SecretString,
        objection: impl AsyncFn(&Node) -> Result<Option<String>>,
        deadline: Duration,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let Self { name, waits_at, address } = *self;
        let (waiting, node) = (site.talos_node(waits_at).await?, site.talos_node(address).await?);
        // After a kill there is no telling whether the config arrived, so the node's mode decides.
        let mut pushed = false;
        let admitted = async || {
            if !pushed && in_maintenance(&waiting).await {
                let push = async {
                    let objection = objection(&waiting).await?;
                    if objection.is_none() {
                        waiting.install(config).await?;
                    }
                    Ok(objection)
                };
                match push.await {
                    Ok(None) => pushed = true,
                    Ok(Some(objection)) => {
                        return Err(Failure::new(
                            format!("the machine at {waits_at} is not {name}: {objection}"),
                            "correct that, or switch the machine off; it was sent no config",
                        ));
                    }
                    Err(error) if talos::is_refusal(&error) => return Err(error.into()),
                    Err(lost) => return Ok(Err(lost).into()),
                }
            }
            Ok(match (listens(address, API_PORT).await, pushed) {
                (true, false) => node.answers().await.into(),
                (true, true) if node.answers().await.is_ok() => Seen::Holds(()),
                (_, true) => Seen::NotYet("it took its config".to_owned()),
                (false, false) => Seen::NotYet(format!("nothing answers at {waits_at}")),
            })
        };
        progress.poll(&format!("Talos to start on {name}"), deadline, admitted).await
    }
}
