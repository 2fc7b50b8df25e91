//! Keeps the router's config in line with the lab file.
//!
//! A change is kept only once a new connection has got in under it. Otherwise the router undoes it
//! by itself, whether or not this program is still alive. A commit that fails is another matter:
//! VyOS keeps the parts that went through and starts no timer, so this step undoes those.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::vyos::{Refusal, Vyos};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::RouterFacts;
use seedbed_render::router::{IMAGE_RELEASE, LiveConfig};
use sha2::{Digest, Sha256};

use crate::Site;

/// From the end of the commit.
const CONFIRM_MINUTES: u32 = 3;
/// Enough for the timer to run out and for the router to restart, if that is how it goes back.
const DEADLINE: Duration = Duration::from_mins(10);
/// Under `.seedbed/`: the last config that held somebody's own changes.
pub(super) const REPLACED_FILE: &str = "credentials/router-replaced.txt";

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
        let facts = change(self.site, self.site.router_config().await?, progress).await?;
        Ok(self.site.record(|lock| lock.router = Some(facts))?)
    }

    fn advice(&self) -> String {
        format!(
            "look at the router's console (`show log`) and at its trunk's switch port; it undoes an \
             unconfirmed change after {CONFIRM_MINUTES} minutes, and a failed one when you restart it"
        )
    }
}

/// Has the router run and save a config, or else keep the one that it has.
pub(super) async fn change(
    site: &Site,
    wanted: LiveConfig,
    progress: &Progress<'_>,
) -> Result<RouterFacts, Failure> {
    site.holds_boot_address().advise("the router is changed only from the boot network")?;
    let (before, address) = (site.router_address(), *site.lab.boot.network.gateway);
    let old = match site.former_router_api(before).await? {
        None if before != address => Some(site.router_api(before).await?),
        former => former,
    };
    let new = site.router_api(address).await?;
    Change { site, progress, wanted, address, new, old }.make().await
}

struct Change<'a, 'b> {
    site: &'a Site,
    progress: &'a Progress<'b>,
    wanted: LiveConfig,
    address: Ipv4Addr,
    /// The API at `address`.
    new: Vyos,
    /// The API as it was, if the change moves it or gives it new secrets.
    old: Option<Vyos>,
}

impl Change<'_, '_> {
    async fn make(&self) -> Result<RouterFacts, Failure> {
        let Self { site, progress, wanted, address, new, .. } = self;
        let look = async || Ok(self.find().await);
        let (mut api, mut before) = progress.poll("the router's API", DEADLINE, look).await?;
        // An earlier run may have died with the timer running, and we have just got in.
        api.confirm().await.map_err(explain_old_release)?;
        if site.lock().router.as_ref().is_some_and(|facts| is_edited(facts, &before)) {
            site.folder.state().write(REPLACED_FILE, before.expose_secret())?;
        }

        // A commit in the background fails in silence. Sent again, it leaves the API's settings as
        // they now are, and so says why.
        for _ in 0..2 {
            let load = async { Ok(self.load(api).await) };
            let sent = match progress.wait("the router to take its config", DEADLINE, load).await? {
                Ok(sent) => sent,
                Err(Refusal(words)) => return self.give_up(&words, &before).await,
            };
            self.await_answer(sent, &before).await?;
            self.stays().await?;
            let went_through = new.confirm().await?;
            // The timer may have run out a moment ago.
            let running = self.stays().await?;
            if went_through {
                new.save().await?;
                let (stamp, running) = (wanted.stamp.clone(), hash(&running));
                return Ok(RouterFacts { address: *address, stamp, running });
            }
            (api, before) = (new, running);
        }
        self.give_up("`show log` at its console says why", &before).await
    }

    /// The API that answers, and the config that it shows.
    async fn find(&self) -> Seen<(&Vyos, SecretString)> {
        match (self.new.running().await, &self.old) {
            (Err(_), Some(old)) => old.running().await.map(|running| (old, running)).into(),
            (running, _) => running.map(|running| (&self.new, running)).into(),
        }
    }

    async fn stays(&self) -> Result<SecretString, Failure> {
        let running = self.new.running().await.ok();
        running.filter(|running| carries(running, &self.wanted)).ok_or_else(undone)
    }

    async fn load(&self, api: &Vyos) -> Result<Sent, Refusal> {
        let loaded = api.load(&self.wanted.text, CONFIRM_MINUTES).await;
        match loaded.map_err(anyhow::Error::downcast::<Refusal>) {
            Ok(loaded) if loaded.in_background => Ok(Sent::Queued),
            // VyOS notices an earlier timer only after the commit, which that timer then covers.
            Err(Ok(refusal)) if !refusal.0.contains("Another confirm is pending") => Err(refusal),
            Ok(_) | Err(Ok(_)) => Ok(Sent::Committed),
            Err(Err(_)) => Ok(Sent::Unanswered),
        }
    }

    /// Undoes what a failed commit has left in force, and fails with the router's `words`.
    async fn give_up(&self, words: &str, before: &SecretString) -> Result<RouterFacts, Failure> {
        let look = async || Ok(self.find().await);
        let (api, now) = self.progress.poll("the router after a refusal", DEADLINE, look).await?;
        if hash(&now) != hash(before) || carries(&now, &self.wanted) {
            let loaded = api.restore().await;
            if loaded
                .advise("restart the router, which brings back its saved config")?
                .in_background
            {
                self.await_answer(Sent::Queued, &now).await?;
            }
        }
        let words = self.site.without_router_secrets(words).await?;
        Err(Failure::new(
            format!("the router refused its config: {words}"),
            "mend that in lab.yaml; the router runs its earlier config",
        ))
    }

    async fn await_answer(&self, sent: Sent, before: &SecretString) -> Result<(), Failure> {
        let settled = async || match (self.find().await, sent) {
            (Seen::NotYet(why), _) => Ok(Seen::NotYet(why)),
            (Seen::Holds((_, now)), _) if hash(&now) != hash(before) => Ok(Seen::Holds(())),
            (_, Sent::Committed) => Ok(Seen::Holds(())),
            (_, Sent::Queued) => Ok(Seen::NotYet("its old config".to_owned())),
            (_, Sent::Unanswered) => Err(undone()),
        };
        self.progress.poll("the router to answer after the change", DEADLINE, settled).await
    }
}

fn explain_old_release(error: anyhow::Error) -> Failure {
    if error.to_string() != "'confirm' is not a valid operation" {
        return error.into();
    }
    Failure::new(
        "this VyOS is too old to undo a change through its API, so none was made",
        format!("upgrade it to {IMAGE_RELEASE} or later, with `add system image`"),
    )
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

pub(super) fn is_edited(facts: &RouterFacts, running: &SecretString) -> bool {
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
