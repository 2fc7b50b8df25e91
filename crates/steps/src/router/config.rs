//! Keeps the router's config in line with the lab file.
//!
//! A change is kept only once a new connection has got in under it. Otherwise the router undoes it
//! by itself, whether or not this program is still alive.

use std::time::Duration;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::vyos::{Refusal, Vyos};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::RouterFacts;
use seedbed_render::router::{IMAGE_RELEASE, LiveConfig};
use sha2::{Digest, Sha256};

use crate::Site;

/// The commit itself counts against these, and takes a minute on a small router.
const CONFIRM_MINUTES: u32 = 3;
/// Enough for the timer to run out and for the router to restart, if that is how it goes back.
const DEADLINE: Duration = Duration::from_mins(10);
/// Under `.seedbed/`: the last config that held somebody's own changes.
const REPLACED_FILE: &str = "credentials/router-replaced.txt";

pub(crate) struct Configure<'a> {
    pub(crate) site: &'a Site,
}

/// What is known of a config that has left for the router.
#[derive(Clone, Copy)]
enum Sent {
    Committed,
    Queued,
    /// It may have cut off its own answer.
    Unanswered,
}

#[async_trait(?Send)]
impl Step for Configure<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let site = self.site;
        let wanted = site.router_config().await?;
        // The API answers only on the boot network, and a built lab may be kept from elsewhere.
        let was_sent = site.lock().router.as_ref().is_some_and(|facts| facts.stamp == wanted.stamp);
        if was_sent && site.holds_boot_address().is_err() {
            return Ok(Seen::Holds(()));
        }
        let running = site.router_api(site.router_address()).await?.running().await;
        Ok(match running {
            Ok(running) => Seen::unless(difference(site, &wanted, &running)),
            Err(error) => Seen::NotYet(format!("{error:#}")),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let site = self.site;
        site.holds_boot_address().advise("the router is changed only from the boot network")?;
        let (wanted, address) = (site.router_config().await?, *site.lab.boot.network.gateway);
        let old = site.router_api(site.router_address()).await?;
        let new = site.router_api(address).await?;
        let either = async || match new.running().await {
            Err(_) if site.router_address() != address => {
                Ok(Seen::from(old.running().await.map(|running| (&old, running))))
            }
            running => Ok(running.map(|running| (&new, running)).into()),
        };

        let (api, before) = progress.poll("the router's API", DEADLINE, either).await?;
        if carries(&before, &wanted) {
            // An earlier run may have died with the timer running, and we have just got in.
            api.confirm().await?;
        }
        if site.lock().router.as_ref().is_some_and(|facts| is_edited(facts, &before)) {
            site.folder.state().write(REPLACED_FILE, before.expose_secret())?;
        }
        let load = async || self.load(api, &wanted, &before).await;
        let sent = progress.poll("the router to take its config", DEADLINE, load).await?;

        let settled = async || {
            let seen = either().await?;
            let is_unchanged = matches!(&seen, Seen::Holds((_, now)) if hash(now) == hash(&before));
            match sent {
                Sent::Queued if is_unchanged => Ok(Seen::NotYet("its old config".to_owned())),
                Sent::Unanswered if is_unchanged => Err(undone()),
                _ => Ok(seen),
            }
        };
        progress.poll("the router to answer after the change", DEADLINE, settled).await?;
        let stays = async || new.running().await.ok().filter(|running| carries(running, &wanted));
        stays().await.ok_or_else(undone)?;
        new.confirm().await?;
        // A timer that ran out a moment ago is confirmed without complaint.
        let running = stays().await.ok_or_else(undone)?;
        new.save().await?;
        let facts = RouterFacts { address, stamp: wanted.stamp.clone(), running: hash(&running) };
        Ok(site.record(|lock| lock.router = Some(facts))?)
    }

    fn advice(&self) -> String {
        format!(
            "look at the router's console (`show log`) and at its trunk's switch port; it undoes an \
             unconfirmed change after {CONFIRM_MINUTES} minutes"
        )
    }
}

impl Configure<'_> {
    async fn load(
        &self,
        api: &Vyos,
        wanted: &LiveConfig,
        before: &SecretString,
    ) -> Result<Seen<Sent>, Failure> {
        let refusal = match api.load(&wanted.text, CONFIRM_MINUTES).await {
            Ok(loaded) if loaded.in_background => return Ok(Seen::Holds(Sent::Queued)),
            Ok(_) => return Ok(Seen::Holds(Sent::Committed)),
            Err(error) => match error.downcast() {
                Ok(Refusal(words)) => words,
                Err(_) => return Ok(Seen::Holds(Sent::Unanswered)),
            },
        };
        if refusal.contains("Another confirm is pending") {
            return Ok(Seen::NotYet("an earlier change is about to be undone".to_owned()));
        }
        if refusal.contains(r#"Missing required field "file""#) {
            return Err(Failure::new(
                "this VyOS is too old to undo a change through its API, so none was made",
                format!("upgrade it to {IMAGE_RELEASE} or later, with `add system image`"),
            ));
        }
        // The parts of a failed commit that went through stay in force.
        if api.running().await.is_ok_and(|now| hash(&now) != hash(before)) {
            api.restore().await.advise("restart the router, which brings back its saved config")?;
        }
        let words = self.site.without_router_secrets(&refusal).await?;
        Err(anyhow!("the router refused its config: {words}"))
            .advise("mend that in lab.yaml; the router runs its earlier config")
    }
}

fn undone() -> Failure {
    Failure::new(
        "this workstation could not reach the router under its new config, and the router went back to the old one",
        "compare `router` and the boot network in lab.yaml with the cables; `git diff infrastructure/router` shows the change",
    )
}

/// Why `running` is not the wanted config, confirmed and saved.
pub(super) fn difference(
    site: &Site,
    wanted: &LiveConfig,
    running: &SecretString,
) -> Option<String> {
    match &site.lock().router {
        Some(facts) if is_edited(facts, running) => Some(format!(
            "its config was changed by hand; `up` replaces it, and keeps a copy in .seedbed/{REPLACED_FILE}"
        )),
        _ if !carries(running, wanted) => Some("its config is not the lab file's".to_owned()),
        Some(facts) if facts.stamp == wanted.stamp => None,
        _ => Some("its config is not confirmed and saved yet".to_owned()),
    }
}

fn is_edited(facts: &RouterFacts, running: &SecretString) -> bool {
    let text = running.expose_secret();
    let has_later_stamp = text.contains("lo description 'seedbed-") && !text.contains(&facts.stamp);
    !has_later_stamp && hash(running) != facts.running
}

fn carries(running: &SecretString, config: &LiveConfig) -> bool {
    running.expose_secret().contains(&config.stamp)
}

fn hash(running: &SecretString) -> String {
    hex::encode(Sha256::digest(running.expose_secret()))
}
