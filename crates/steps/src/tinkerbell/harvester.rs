//! Installs Harvester on one machine through the platform's Tinkerbell.
//!
//! The machine takes nothing from this workstation. It only tells us how its installer fares.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use secrecy::SecretString;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::Custody;
use seedbed_netboot::{Armed, Payload, Token, Urls, What};
use seedbed_render::harvester::release_file;
use seedbed_render::metal::{APPLICATION, Key};

use super::workflow::Workflow;
use crate::Standing;
use crate::downloads::HARVESTER_ISO;
use crate::harvester::{FAILED, Install, REPORTS, SUCCEEDED};

/// The installer downloads several gigabytes from the internet.
const DEADLINE: Duration = Duration::from_hours(2);
/// It reports that it has started, unless it refuses the machine or its config.
const SILENCE: Duration = Duration::from_mins(10);

/// Falls back on our own boot server for a machine that the lock keeps from Tinkerbell.
pub(crate) struct InstallHarvester<'a>(pub(crate) Install<'a>);

#[async_trait(?Send)]
impl Step for InstallHarvester<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let Install { site, node, .. } = &self.0;
        let seen = self.0.observe().await?;
        // A kill may have left the key behind, and its config holds the cluster's token.
        if seen == Seen::Holds(()) && site.goes_through_tinkerbell(node.machine) {
            let is_armed = Workflow::of(site, node.machine.name.as_str()).await?.key().await?;
            return Ok(Seen::unless(is_armed.map(|_| "it is still armed")));
        }
        Ok(seen)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let Install { site, harvester, node } = &self.0;
        if !site.goes_through_tinkerbell(node.machine) {
            // It may have been taken back from Tinkerbell while it was armed.
            if site.lab.boot.seed.is_some() {
                Workflow::of(site, node.machine.name.as_str()).await?.disarm().await?;
            }
            return self.0.act(progress).await;
        }
        let workflow = Workflow::of(site, node.machine.name.as_str()).await?;
        // Its key was taken away after the installer had started, so there is only waiting left.
        if site.recorded_standing(node)? == Standing::Finishing && workflow.key().await?.is_none() {
            return self.0.act(progress).await;
        }
        if site.lock().install_on(node.machine).is_none() {
            self.install(&workflow, progress).await?;
            site.record_install(node, *harvester.version)?;
        }
        Ok(workflow.disarm().await?)
    }

    fn advice(&self) -> String {
        self.0.advice()
    }
}

impl InstallHarvester<'_> {
    async fn install(
        &self,
        workflow: &Workflow<'_>,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let Install { site, node, .. } = &self.0;
        let (machine, earlier) = (node.machine, self.earlier_key(workflow).await?);
        let Some(passed) = site.pass_on(node, APPLICATION, progress).await? else {
            return site.await_found(node, progress).await;
        };
        let is_new = earlier.is_none();
        let key = earlier.unwrap_or_else(|| workflow.new_key());
        let token = token(&key)?;
        if is_new {
            site.has_consent(machine)?;
            self.0.refuse_second_cluster().await?;
            let config = self.config(&token).await?;
            workflow.arm((&key, *machine.boot_nic.mac), &config, progress).await?;
        }
        let start = async || {
            site.has_consent(machine)?;
            passed.start(progress).await
        };
        if let Err(stopped) = workflow.run((&key, *machine.boot_nic.mac), start, progress).await? {
            // The probe can say what the workflow's own guard found.
            site.give_custody(machine, Custody::Probe)?;
            return Err(workflow.give_up(stopped).await);
        }
        // Not sooner, since a machine has one place on our server and the probe had it.
        let reports = Payload { reports: REPORTS.map(str::to_owned).into(), ..Payload::default() };
        let reports = site.boot_server()?.arm(machine.name.as_str(), &token, reports)?;
        site.hand_over(node)?;
        self.finish(workflow, &reports, progress).await
    }

    /// The key that an earlier run left. Its config names the disks that the lab file named then.
    async fn earlier_key(&self, workflow: &Workflow<'_>) -> Result<Option<Key>, Failure> {
        let (site, machine) = (self.0.site, self.0.node.machine);
        // A machine that is to be probed starts over.
        if site.lock().holds(machine) {
            workflow.disarm().await?;
        }
        let Some(key) = workflow.key().await? else { return Ok(None) };
        if workflow.is_outdated(&key, &self.config(&token(&key)?).await?).await? {
            site.give_custody(machine, Custody::Probe)?;
            workflow.disarm().await?;
            return Err(Failure::new(
                format!("{} was armed with a config that the lab no longer gives", machine.name),
                "it is disarmed now, and the next run probes it again",
            ));
        }
        Ok(Some(key))
    }

    async fn config(&self, token: &Token) -> Result<SecretString> {
        let Install { site, harvester, .. } = &self.0;
        let urls = Urls::new(*site.lab.boot.address, *site.lab.boot.port, token);
        let iso = release_file(*harvester.version, HARVESTER_ISO);
        Ok(self.0.config(iso, &urls).await?.into())
    }

    async fn finish(
        &self,
        workflow: &Workflow<'_>,
        reports: &Armed,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let Install { site, node, .. } = &self.0;
        let name = &node.machine.name;
        let reported = async {
            // A report can be missed, so silence is no ground to stop an installer or start another.
            let first = tokio::time::timeout(SILENCE, reports.next_event()).await;
            let mut event = if let Ok(event) = first {
                event
            } else {
                progress.stalled(name.as_str(), format!(
                    "the installer on {name} has said nothing for a while. Its console shows whether it is at work, \
                     or has refused the disk's path or hardware below Harvester's minimums; if so, mend that and \
                     run `up --reinstall {name}`"
                ));
                reports.next_event().await
            };
            loop {
                match &event.what {
                    What::Reported { endpoint } if endpoint == SUCCEEDED => return true,
                    What::Reported { endpoint } if endpoint == FAILED => return false,
                    What::Reported { .. } => progress.saw(event.to_string()),
                    _ => {}
                }
                event = reports.next_event().await;
            }
        };
        // A report is sent once and may have fallen while we were dead; then the node itself counts.
        let answers = async {
            while !site.runs(node).await {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        let ended = async {
            Ok(tokio::select! { succeeded = reported => succeeded, () = answers => true })
        };
        let succeeded = progress.wait("the installer to finish", DEADLINE, ended).await.advise(format!(
            "look at the console of {name}; if the installer has stopped, `--reinstall {name}` starts over"
        ))?;
        if succeeded {
            return Ok(());
        }
        // The workflow's guard would take the half-written disk for an install.
        site.fail_attempt(node)?;
        site.give_custody(node.machine, Custody::Workstation)?;
        workflow.disarm().await?;
        Err(Failure::new(
            format!("the installer on {name} reported that it failed"),
            format!(
                "read /var/log/console.log at the console of {name} and mend the cause; the next run installs it from this workstation"
            ),
        ))
    }
}

/// The key's own secret, so that a later run can listen for the same reports.
fn token(key: &Key) -> Result<Token> {
    Token::new(key.expose_nonce()).context("its key in Secret tinkerbell/armed is malformed")
}
