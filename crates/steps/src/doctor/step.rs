//! The doctor as a step of `up`. It has nothing to do unless a machine is about to be erased.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::join_all;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_model::{Item, Machine};
use seedbed_plan::Ground;
use tokio::time::Instant;

use super::{Examination, Needs, Verdict, examinations};
use crate::Site;

/// A router that has just started needs a lease on its uplink, and then the time.
const SETTLING: Duration = Duration::from_mins(3);

pub(crate) struct Preflight<'a> {
    pub(crate) site: &'a Site,
    pub(crate) ground: Ground,
}

impl Preflight<'_> {
    /// Every failure at once, each with its cure. What has `passed` is not asked again.
    async fn examine(&self, passed: &mut BTreeSet<String>) -> Result<(), Failure> {
        let site = self.site;
        let doomed = |machine: &&Item<Machine>| site.consented.contains(machine.name.as_str());
        let machines: Vec<_> = site.lab.machines.iter().map(AsRef::as_ref).filter(doomed).collect();
        if machines.is_empty() {
            return Ok(());
        }
        let mut chosen = examinations(site, &machines);
        chosen.retain(|one| self.ground_of(one) == self.ground && !site.waived.contains(&one.id));
        chosen.retain(|one| !passed.contains(&one.id));
        let findings = join_all(chosen.into_iter().map(|one| one.finding(Instant::now()))).await;
        let (failed, well): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|finding| finding.verdict == Verdict::Failed);
        passed.extend(well.into_iter().map(|finding| finding.id));
        let Some(first) = failed.first() else { return Ok(()) };
        let (causes, cures): (Vec<_>, Vec<_>) = (failed.iter())
            .map(|one| {
                let cure = one.cure.as_deref().unwrap_or_default();
                (format!("{}: {}", one.id, one.detail), format!("{}: {cure}", one.id))
            })
            .unzip();
        let waiver = format!("if a finding is wrong, waive it as in `--waive {}`", first.id);
        Err(Failure::new(causes.join("; "), format!("{}; {waiver}", cures.join("; "))))
    }

    fn ground_of(&self, examination: &Examination<'_>) -> Ground {
        let behind_ours = examination.needs == Needs::Router && self.site.lab.router.is_some();
        if behind_ours { Ground::BehindRouter } else { Ground::AsFound }
    }
}

#[async_trait(?Send)]
impl Step for Preflight<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let failure = self.examine(&mut BTreeSet::new()).await.err();
        Ok(Seen::unless(failure.map(|failure| failure.to_string())))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let mut passed = BTreeSet::new();
        if self.ground == Ground::AsFound {
            // A busy host or a lost packet must not stop the run, so it takes two failures.
            return progress.wait("a second opinion", SETTLING, self.examine(&mut passed)).await;
        }
        let mut cure = None;
        let settled = async || match self.examine(&mut passed).await {
            Ok(()) => Ok(Seen::Holds(())),
            Err(failure) => {
                cure.clone_from(&failure.next);
                let may_mend = self.site.refused_logins.borrow().is_empty();
                if may_mend { Ok(Seen::NotYet(failure.to_string())) } else { Err(failure) }
            }
        };
        let result = progress.poll("the network behind the router", SETTLING, settled).await;
        result.map_err(|failure| Failure { next: cure, ..failure })
    }

    fn advice(&self) -> String {
        "run `seedbed doctor`".to_owned()
    }
}
