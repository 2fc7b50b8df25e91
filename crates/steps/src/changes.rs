//! How the lab file differs from the lab, and which steps that calls for. It changes nothing.
//!
//! What is fixed, and which releases are due, is read from the lock, so it is known with no answer
//! from the lab. The rest is asked, and a part that does not answer is said not to have.

mod configs;
mod live;
mod manifests;
mod nodes;
mod refusals;
mod releases;
mod tenants;

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::Result;
pub(crate) use refusals::size;
use seedbed_plan::{Cluster, Removable, Removal, Upkeep};
use serde::Serialize;

use self::live::Live;
use crate::built::{self, CLUSTERS};
use crate::{Site, remove, router};

/// One difference, in an operator's words.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub kind: Kind,
    /// Such as `vm/web`, `node/one` or `router`.
    pub subject: String,
    pub what: String,
    /// What `up` stops for a while.
    pub restarts: Option<String>,
    /// What is lost for good.
    pub erases: Option<String>,
    /// How to get what the lab file asks for, where `up` alone will not.
    pub way: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// `up` does not start while there is one of these.
    Refused,
    Upgrade,
    Add,
    Change,
    /// The lab was changed, and not the file.
    Drift,
    /// It has left the file, and stays until `--remove` names it.
    Left,
    Remove,
}

/// What the command line adds to the lab file.
#[derive(Clone, Debug, Default)]
pub struct Orders {
    pub reinstall: BTreeSet<String>,
    pub remove: BTreeSet<Removal>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only the lock is read. No packet is sent, and no key is needed.
    Recorded,
    /// As much as it takes to refuse a change, or to add a step for it.
    Guards,
    Full,
}

#[derive(Debug, Default)]
pub struct Survey {
    pub changes: Vec<Change>,
    /// Each part of the lab that could not be asked, and why.
    pub unasked: Vec<String>,
    /// The steps to add to the plan.
    pub due: Vec<Upkeep>,
}

/// One survey under way.
struct Surveyor<'a> {
    site: &'a Site,
    orders: &'a Orders,
    depth: Depth,
    live: &'a [Option<Live>; 2],
    found: Survey,
}

impl Change {
    pub(crate) fn new(kind: Kind, subject: impl Display, what: impl Into<String>) -> Self {
        let (subject, what) = (subject.to_string(), what.into());
        Self { kind, subject, what, restarts: None, erases: None, way: None }
    }

    pub(crate) fn refused(
        subject: impl Display,
        what: impl Into<String>,
        way: impl Into<String>,
    ) -> Self {
        Self::new(Kind::Refused, subject, what).way(way)
    }

    pub(crate) fn way(self, way: impl Into<String>) -> Self {
        Self { way: Some(way.into()), ..self }
    }

    fn restarts(self, what: impl Into<String>) -> Self {
        Self { restarts: Some(what.into()), ..self }
    }

    fn erases(self, what: impl Into<String>) -> Self {
        Self { erases: Some(what.into()), ..self }
    }

    /// A step finds again what the survey refused, if the lab has changed since.
    pub(crate) fn into_failure(self) -> seedbed_engine::Failure {
        seedbed_engine::Failure::new(self.what, self.way.unwrap_or_default())
    }
}

impl Site {
    /// Holds the lab file against a lab that is built, or partly so.
    pub async fn survey(&self, orders: &Orders, mut depth: Depth) -> Survey {
        let mut found = Survey::default();
        if self.lock().installs.is_empty() {
            return found;
        }
        if depth != Depth::Recorded
            && let Err(closed) = self.is_built().await
        {
            found.unasked.push(format!("the lab: {closed:#}"));
            depth = Depth::Recorded;
        }
        let [platform, harvester] = CLUSTERS.map(|cluster| live::ask(self, cluster, orders, depth));
        let (platform, harvester) = tokio::join!(platform, harvester);
        let live = [platform, harvester].map(|answer| {
            answer.unwrap_or_else(|silent| {
                found.unasked.push(format!("{silent:#}"));
                None
            })
        });
        let mut surveyor = Surveyor { site: self, orders, depth, live: &live, found };
        surveyor.run().await;
        surveyor.found
    }
}

impl<'a> Surveyor<'a> {
    async fn run(&mut self) {
        for cluster in
            CLUSTERS.into_iter().filter(|it| !built::nodes(&self.site.lab, *it).is_empty())
        {
            self.fixed(cluster);
            let asked = self.nodes(cluster).await;
            self.note(cluster.title(), asked);
        }
        let asked = self.configs().await;
        self.note("Talos", asked);
        let asked = self.manifests().await;
        self.note("Harvester", asked);
        let tenants = self.tenants().await;
        let upgrades_tenant = self.note("the tenants", tenants).unwrap_or(false);
        let asked = self.releases(upgrades_tenant).await;
        self.note("the upgrade's preflight", asked);
        if self.depth != Depth::Recorded {
            let asked = self.router_and_secrets().await;
            self.note("the router", asked);
        }
        self.unmatched_orders();
        self.found.changes.sort_by_key(|change| change.kind);
        // Stable, so that all but the removals keep the order in which they were found.
        self.found.due.sort_by_key(|step| match step {
            Upkeep::Remove(removal) => Some(removal.kind),
            _ => None,
        });
    }

    fn live(&self, cluster: Cluster) -> Option<&'a Live> {
        self.live[cluster as usize].as_ref()
    }

    fn add(&mut self, change: Change) {
        self.found.changes.push(change);
    }

    fn note<T>(&mut self, part: &str, asked: Result<T>) -> Option<T> {
        asked.map_err(|error| self.found.unasked.push(format!("{part}: {error:#}"))).ok()
    }

    fn is_rebuilt(&self, cluster: Cluster) -> bool {
        self.site.is_rebuilt(cluster, &self.members(cluster), &self.orders.reinstall)
    }

    fn fixed(&mut self, cluster: Cluster) {
        if self.is_rebuilt(cluster) {
            return;
        }
        let built = self.site.built(cluster);
        for (key, now) in built::fixed(&self.site.lab, cluster) {
            if let Some(was) = built.fixed.get(key).filter(|was| **was != now) {
                self.add(Change::refused(
                    format!("{cluster}.{key}"),
                    format!("it was built as {was}, and a running cluster cannot change to {now}"),
                    "write it as it was; only switching every node off and naming each with `--reinstall` changes it",
                ));
            }
        }
        if !built.restoring.is_empty() {
            let what = "a restore of its etcd was stopped part way";
            self.add(Change::refused(cluster, what, "run `seedbed restore` again"));
        }
        if !built.behind.is_empty() {
            self.found.due.push(Upkeep::Rejoin);
        }
        for node in &built.behind {
            let what = "it missed a restore, and joins the restored etcd once it answers";
            let change = Change::new(Kind::Change, Removable::Node.named(node), what);
            self.add(change.restarts("the node").erases("its old etcd and its local volumes"));
        }
    }

    async fn router_and_secrets(&mut self) -> Result<()> {
        let rotating = self.site.rotating().await?;
        self.found.due.extend((!rotating.is_empty()).then_some(Upkeep::Rotate));
        for secret in rotating {
            let subject = format!("secret/{}", secret.name());
            self.add(Change::new(Kind::Change, subject, "its new value is put to use"));
        }
        if self.depth == Depth::Full && self.site.lab.router.is_some() {
            self.found.changes.extend(router::changes(self.site).await?);
        }
        Ok(())
    }

    /// Something that has left the lab file. It goes only if the user has named it.
    fn leftover(&mut self, leftover: remove::Leftover) -> bool {
        let remove::Leftover { removal, lost, obstacle } = leftover;
        if !self.orders.remove.contains(&removal) {
            let way = format!("`seedbed up --remove {removal}` erases {lost}");
            self.add(
                Change::new(Kind::Left, removal, "it has left lab.yaml, and is still there")
                    .way(way),
            );
        } else if let Some((what, way)) = obstacle {
            self.add(Change::refused(removal, what, way));
        } else {
            self.add(Change::new(Kind::Remove, removal, "it has left lab.yaml").erases(lost));
            return true;
        }
        false
    }

    /// A name that fits nothing is no error: a run that was killed may have removed it already.
    fn unmatched_orders(&mut self) {
        for removal in &self.orders.remove {
            let subject = removal.to_string();
            let is_known = |it: &Change| {
                it.subject == subject && matches!(it.kind, Kind::Remove | Kind::Refused)
            };
            if self.found.changes.iter().any(is_known) {
                continue;
            }
            if remove::is_in_lab(&self.site.lab, removal) {
                self.add(Change::refused(
                    subject,
                    "lab.yaml still has it",
                    "take it out of the file first",
                ));
            } else if let Some(silent) =
                self.found.unasked.first().filter(|_| self.depth != Depth::Recorded)
            {
                let what = format!("there is no telling what it is, with no answer from {silent}");
                self.add(Change::refused(subject, what, "see `seedbed status`"));
            }
        }
    }
}
