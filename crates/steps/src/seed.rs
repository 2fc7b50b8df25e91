//! The seed: a VM on the NAS that founds the platform, boots its first node, and leaves.

mod drain;
mod retire;
mod tinkerbell;
mod vm;

use std::net::Ipv4Addr;
use std::time::Duration;

use async_trait::async_trait;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::{Cluster, Seed};
use seedbed_render::metal::SEED;
pub(crate) use tinkerbell::boot_first_node;

use crate::Site;

/// The seed pulls each of its images from the internet before it can answer.
const DEADLINE: Duration = Duration::from_mins(15);

impl Site {
    /// The seed's address, for as long as the lab has a use for it. It sends no packet.
    ///
    /// That use is over once the seed has left, and never begins if the platform did without.
    pub fn seed(&self) -> Option<Ipv4Addr> {
        let lock = self.lock();
        let first = self.lab.first_node()?.machine;
        let is_needed = match lock.bootstraps.get(&Cluster::Platform.to_string()) {
            Some(node) => node == SEED,
            None => lock.install_on(first).is_none(),
        };
        let seed = self.lab.boot.seed.as_ref().filter(|_| is_needed && !lock.seed_retired)?;
        Some(*seed.address)
    }
}

pub(crate) fn step(site: &Site, stage: Seed) -> Option<Box<dyn Step + '_>> {
    let (platform, address) =
        (site.lab.platform.as_deref()?, *site.lab.boot.seed.as_ref()?.address);
    let step: Box<dyn Step> = match stage {
        Seed::Vm => Box::new(vm::Make { site, platform, address }),
        Seed::Etcd => Box::new(Bootstrap { site, address }),
        Seed::Tinkerbell => Box::new(tinkerbell::Start { site }),
        Seed::Drain => Box::new(drain::Drain { site }),
        Seed::Retire => Box::new(retire::Retire { site, platform, address }),
    };
    Some(Box::new(WhileNeeded { site, step }))
}

/// A step that holds, without a look at the seed, in a lab that has no more use for one.
struct WhileNeeded<'a> {
    site: &'a Site,
    step: Box<dyn Step + 'a>,
}

#[async_trait(?Send)]
impl Step for WhileNeeded<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        if self.site.seed().is_none() { Ok(Seen::Holds(())) } else { self.step.observe().await }
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        self.step.act(progress).await
    }

    fn advice(&self) -> String {
        self.step.advice()
    }
}

/// The platform's one etcd bootstrap. The seed itself refuses a second.
struct Bootstrap<'a> {
    site: &'a Site,
    address: Ipv4Addr,
}

#[async_trait(?Send)]
impl Step for Bootstrap<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::unless((!self.site.is_bootstrapped()).then_some("no bootstrap is on record")))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let seed = self.site.talos_node(self.address).await?;
        let accepted = async || Ok(seed.bootstrap().await.into());
        progress.poll("the seed to accept the bootstrap", DEADLINE, accepted).await?;
        let cluster = Cluster::Platform.to_string();
        Ok(self.site.record(|lock| _ = lock.bootstraps.insert(cluster, SEED.to_owned()))?)
    }

    fn advice(&self) -> String {
        "Talos starts etcd only once its clock is set: check that the seed can reach the `ntp` servers of the platform's network".to_owned()
    }
}
