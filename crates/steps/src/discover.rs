//! Runs the probe on machines that the lab file does not know.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use seedbed_engine::Task;
use seedbed_model::Mac;
use seedbed_netboot::{Armed, Event};
use seedbed_plan::{Action, Download};
use seedbed_probe::Report;

use crate::Site;
use crate::downloads::Fetch;
use crate::probe::{self, Probe};

/// The boot server meets no more strangers than this.
const MOST_ADDRESSES: usize = 256;
/// From a machine's first packet to its report.
const PATIENCE: Duration = Duration::from_mins(15);

/// What discovery has to tell.
pub enum Sighting<'a> {
    /// The boot server is up, so machines may be switched on.
    Listening,
    Booting(&'a Event),
    Reported {
        boot: Mac,
        report: Box<Report>,
    },
    Lost {
        boot: Mac,
        why: String,
    },
}

impl Site {
    /// Runs the download steps of iPXE and the probe, and says whether both succeeded.
    pub async fn fetch_probe(&self, report: &dyn Fn(seedbed_engine::Event)) -> bool {
        let tasks = [Download::Ipxe, Download::Probe].map(|what| Task {
            id: Action::Download(what).id(),
            title: Action::Download(what).title(),
            after: Vec::new(),
            step: Box::new(Fetch { site: self, what }),
        });
        seedbed_engine::run(&tasks, report).await.failed == 0
    }

    /// Probes each unknown machine that asks to boot, once, until the future is dropped or fails.
    pub async fn discover(&self, tell: &dyn Fn(Sighting<'_>)) -> Result<std::convert::Infallible> {
        let (server, files) = (self.start_boot_server(None)?, Probe::cached(self));
        let mut strangers =
            server.welcome(self.spare_addresses(), move |urls| files.prepare(urls, None, 0));
        tell(Sighting::Listening);
        let mut booting = FuturesUnordered::new();
        loop {
            tokio::select! {
                armed = strangers.next() => booting.push(follow(armed?, tell)),
                Some(()) = booting.next() => {}
            }
        }
    }

    /// From the top, since people number their own hosts from the bottom.
    fn spare_addresses(&self) -> Vec<Ipv4Addr> {
        let is_free = self.lock().unclaimed(&self.lab);
        let hosts = self.lab.boot.network.subnet.hosts().rev();
        hosts.filter(|address| is_free(*address)).take(MOST_ADDRESSES).collect()
    }
}

async fn follow(armed: Armed, tell: &dyn Fn(Sighting<'_>)) {
    let reported = probe::report(&armed, |event| {
        tell(Sighting::Booting(event));
        Ok(())
    });
    let boot = armed.mac();
    tell(match tokio::time::timeout(PATIENCE, reported).await {
        Ok(Ok(report)) => Sighting::Reported { boot, report: Box::new(report) },
        Ok(Err(failure)) => Sighting::Lost { boot, why: failure.to_string() },
        Err(_) => Sighting::Lost { boot, why: armed.timeline().advice() },
    });
}
