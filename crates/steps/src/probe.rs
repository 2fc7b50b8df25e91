//! Serves the probe to a machine, and takes its report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context;
use seedbed_engine::{Advise, Failure};
use seedbed_model::Mac;
use seedbed_netboot::{Armed, BootOrder, Event, Payload, Urls, What};
use seedbed_probe::{Errand, Report};

use crate::Site;

const ALPINE: &str = "https://dl-cdn.alpinelinux.org/alpine/v3.24/releases/x86_64/netboot-3.24.1";
const KERNEL: &str = "vmlinuz-lts";
const INITRAMFS: &str = "initramfs-lts";
const DRIVERS: &str = "modloop-lts";
const OVERLAY: &str = "probe.cpio";
const REPORT: &str = "hardware";
const WAITING: &str = "waiting";
pub(crate) const OFF: &str = "off";

/// The addresses of Alpine's files.
pub(crate) fn downloads() -> [String; 3] {
    [KERNEL, INITRAMFS, DRIVERS].map(|name| format!("{ALPINE}/{name}"))
}

/// The probe, ready to serve. A machine that has reported stays in it for as long as it is armed.
pub(crate) struct Probe {
    files: BTreeMap<String, PathBuf>,
}

impl Probe {
    pub(crate) fn cached(site: &Site) -> Self {
        let cached =
            |name: &str| (name.to_owned(), site.downloads().path(&format!("{ALPINE}/{name}")));
        Self { files: [KERNEL, INITRAMFS, DRIVERS].map(cached).into() }
    }

    /// Once it is disarmed, the probe restarts the machine after `linger` seconds.
    pub(crate) fn prepare(
        &self,
        urls: &Urls,
        mac: Option<Mac>,
        linger: u32,
    ) -> (Payload, BootOrder) {
        let payload = Payload {
            files: self.files.clone(),
            documents: [(OVERLAY.to_owned(), seedbed_probe::overlay())].into(),
            reports: [REPORT, WAITING].map(str::to_owned).into(),
        };
        let errand = Errand {
            drivers: urls.download(DRIVERS),
            report: urls.report(REPORT),
            waiting: urls.report(WAITING),
            off: urls.report(OFF),
            linger,
            mac,
        };
        let order = BootOrder {
            kernel: KERNEL.to_owned(),
            initrds: [OVERLAY, INITRAMFS].map(str::to_owned).into(),
            arguments: errand.arguments(),
        };
        (payload, order)
    }
}

/// Shows a machine's boot to `tell` until the probe reports.
pub(crate) async fn report(
    armed: &Armed,
    tell: impl Fn(&Event) -> Result<(), Failure>,
) -> Result<Report, Failure> {
    loop {
        let event = armed.next_event().await;
        tell(&event)?;
        // It calls no other endpoint until it has sent its report, or given that up.
        if matches!(event.what, What::Reported { .. }) {
            armed.withdraw();
            let report = armed.report(REPORT).context("the probe could not deliver its report");
            return report
                .and_then(|report| Ok(Report::parse(&report)?))
                .advise("its console shows the whole report; nothing was written to it");
        }
    }
}
