//! Preflight on the real network. The examinations run at once, and change nothing in the lab.

mod dhcp;
mod host;
mod network;
mod step;
mod supplies;

use std::time::Duration;

use futures::future::{FutureExt, LocalBoxFuture, join_all};
use seedbed_engine::Failure;
use seedbed_model::{Item, Machine};
use serde::Serialize;
pub(crate) use step::Preflight;
use tokio::time::{Instant, timeout_at};

use crate::Site;

/// Leaves the whole command under 10 s.
const DEADLINE: Duration = Duration::from_secs(8);

/// The result of one examination.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub id: String,
    pub verdict: Verdict,
    /// What was found.
    pub detail: String,
    /// What to do about a warning or a failure.
    pub cure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// The lab can be built all the same.
    Warning,
    Failed,
    /// It cannot be examined yet.
    Later,
}

struct Examination<'a> {
    id: String,
    needs: Needs,
    /// For a failure that has no cure of its own.
    cure: String,
    run: LocalBoxFuture<'a, Result<Found, Failure>>,
}

/// What must be there before an examination means anything.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Needs {
    /// It sends no packet.
    Nothing,
    /// This host's place on the boot network.
    Link,
    /// A router that works.
    Router,
}

enum Found {
    Well(String),
    Doubtful { detail: String, cure: String },
}

impl<'a> Examination<'a> {
    fn new(
        id: impl Into<String>,
        needs: Needs,
        cure: impl Into<String>,
        run: impl Future<Output = Result<Found, Failure>> + 'a,
    ) -> Self {
        Self { id: id.into(), needs, cure: cure.into(), run: run.boxed_local() }
    }

    async fn finding(self, began: Instant) -> Finding {
        let late = |_| Err(anyhow::anyhow!("no answer within {} s", DEADLINE.as_secs()).into());
        let (verdict, detail, cure) =
            match timeout_at(began + DEADLINE, self.run).await.unwrap_or_else(late) {
                Ok(Found::Well(detail)) => (Verdict::Ok, detail, None),
                Ok(Found::Doubtful { detail, cure }) => (Verdict::Warning, detail, Some(cure)),
                Err(failure) => {
                    (Verdict::Failed, failure.to_string(), failure.next.or(Some(self.cure)))
                }
            };
        Finding { id: self.id, verdict, detail, cure }
    }

    fn put_off(self, until: &str) -> Finding {
        let detail = format!("examined once {until}");
        Finding { id: self.id, verdict: Verdict::Later, detail, cure: None }
    }
}

/// Examines all that can be examined now. A host with no business in the lab sends no packet.
pub async fn doctor(site: &Site) -> Vec<Finding> {
    let began = Instant::now();
    let may_send = matches!(timeout_at(began + DEADLINE, site.may_send()).await, Ok(Ok(())));
    let machines: Vec<_> = site.lab.machines.iter().map(AsRef::as_ref).collect();
    let findings = examinations(site, &machines).into_iter().map(async |one| match one.needs {
        Needs::Link | Needs::Router if !may_send => one.put_off("this host holds the boot address"),
        Needs::Router if site.awaits_router() => one.put_off("the router is up"),
        _ => one.finding(began).await,
    });
    join_all(findings).await
}

impl Site {
    /// The names of this lab's examinations.
    pub fn examinations(&self) -> Vec<String> {
        let machines: Vec<_> = self.lab.machines.iter().map(AsRef::as_ref).collect();
        examinations(self, &machines).into_iter().map(|examination| examination.id).collect()
    }

    /// Has `up` go on without one of them.
    pub fn waive(&mut self, examination: &str) {
        self.waived.insert(examination.to_owned());
    }

    fn awaits_router(&self) -> bool {
        let router = self.lab.router.as_ref();
        router.is_some_and(|router| self.lock().install_on(&router.machine).is_none())
    }
}

/// Everything that booting these machines depends on.
fn examinations<'a>(site: &'a Site, machines: &[&'a Item<Machine>]) -> Vec<Examination<'a>> {
    let mut all = host::examinations(site);
    all.extend(dhcp::examination(site, machines));
    all.extend(network::examinations(site));
    all.extend(supplies::examinations(site, machines));
    all
}
