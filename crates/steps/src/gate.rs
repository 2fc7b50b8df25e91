//! The one way to an installer: the probe first, which must find the right machine and no install.
//!
//! Installers erase without looking, and a machine that is switched off looks blank.

use std::time::Duration;

use seedbed_drivers::keys;
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_model::{Item, Machine, PhysicalNode, System};
use seedbed_netboot::{Armed, BootOrder, Payload, Token, Urls, What};
use seedbed_probe::{Leave, Report, Verdict};

use crate::install::BOOT_DEADLINE;
use crate::probe::{self, Probe};
use crate::{Site, boot, power};

/// How long a probe leaves it to the BMC to restart its machine, so that the two do not race.
const BMC_SECONDS: u32 = 240;
/// A Harvester node starts its kubelet only once it has unpacked its images.
const FOUND_DEADLINE: Duration = Duration::from_mins(30);

/// What the probe found on a machine that is as the lab file says.
pub enum Gate<'a> {
    Cleared(Box<Cleared<'a>>),
    /// The system is on its disk already, and it was sent to boot that.
    Installed,
}

/// A machine that may be erased. It waits in the probe until this is used or dropped.
pub struct Cleared<'a> {
    pub report: Report,
    site: &'a Site,
    machine: &'a Item<Machine>,
    token: Token,
    probe: Armed,
    probe_token: Token,
}

impl Site {
    /// Boots the probe on a machine, and decides whether `system` may be installed on it.
    pub async fn gate<'a>(
        &'a self,
        machine: &'a Item<Machine>,
        system: System,
        progress: &Progress<'_>,
    ) -> Result<Gate<'a>, Failure> {
        let name = machine.name.as_str();
        self.has_consent(machine)?;
        self.take_boot(machine, progress).await?;
        let probe_token = Token::new(&keys::token())?;
        let urls = Urls::new(*self.lab.boot.address, *self.lab.boot.port, &probe_token);
        let linger = if machine.power.has_login() { BMC_SECONDS } else { 0 };
        let (payload, order) =
            Probe::cached(self).prepare(&urls, Some(*machine.boot_nic.mac), linger);
        let probe = self.boot_server()?.arm(name, &probe_token, payload)?;
        probe.offer(&order)?;
        power::network_boot(self, machine, progress).await?;

        let reported = probe::report(&probe, |event| boot::tell(event, progress));
        let report = progress.wait("the probe to report", BOOT_DEADLINE, reported).await;
        let report = report.advise(probe.timeline().advice())?;
        let evidence = serde_json::to_string_pretty(&report)?;
        self.folder.state().write(&format!("probes/{name}.json"), &evidence)?;

        let is_installed = self.finds_installed(&report, machine, system)?;
        self.clear_cards(machine, &report)?;
        if is_installed {
            drop(probe);
            power::boot_from_disk(self, machine, progress).await?;
            return Ok(Gate::Installed);
        }
        let token = self.begin_attempt(machine)?;
        let cleared = Cleared { report, site: self, machine, token, probe, probe_token };
        Ok(Gate::Cleared(Box::new(cleared)))
    }

    pub(crate) fn has_consent(&self, machine: &Item<Machine>) -> Result<(), Failure> {
        if self.consented.contains(machine.name.as_str()) {
            return Ok(());
        }
        Err(Failure::new(
            format!(
                "{} no longer looks installed, and nobody has agreed to erase it",
                machine.name
            ),
            "find out why it stopped answering",
        ))
    }

    /// Waits for a node that the gate found installed to show that it belongs to this lab.
    pub(crate) async fn await_found(
        &self,
        node: &PhysicalNode<'_>,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let (name, system) = (&node.machine.name, node.system);
        let silent = || Seen::NotYet(format!("{name} does not answer as a node of this lab"));
        let runs = async || Ok(if self.runs(node).await { Seen::Holds(()) } else { silent() });
        let awaits = format!("the {system} found on its disk to answer at {}", node.address);
        progress.poll(&awaits, FOUND_DEADLINE, runs).await.advise(format!(
            "it was left as it is; if it is another lab's, or broken, `--reinstall {name}` erases it"
        ))
    }

    /// Fails if the machine can neither be installed nor be taken as installed.
    fn finds_installed(
        &self,
        report: &Report,
        machine: &Item<Machine>,
        system: System,
    ) -> Result<bool, Failure> {
        let former = self.former_talos_disk(machine);
        let leave = if self.replaced.contains(machine.name.as_str()) {
            Leave::Replace { also: former.as_deref() }
        } else if self.may_resume(machine)? {
            Leave::Resume
        } else {
            Leave::FirstInstall
        };
        match seedbed_probe::judge(report, machine, system, leave) {
            Verdict::Clear => Ok(false),
            Verdict::Installed => Ok(true),
            Verdict::Refused(reasons) => {
                let (found, cures): (Vec<_>, Vec<_>) =
                    reasons.into_iter().map(|reason| (reason.found, reason.cure)).unzip();
                let cure = format!("{}; nothing was written to it", cures.join(", and "));
                Err(Failure::new(found.join("; and "), cure))
            }
        }
    }
}

impl Cleared<'_> {
    /// The token that the journal has for this install.
    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Arms the installer, and restarts the machine into it.
    pub async fn boot(
        self,
        payload: Payload,
        order: &BootOrder,
        progress: &Progress<'_>,
    ) -> Result<Armed, Failure> {
        let Self { report, site, machine, token, probe, .. } = self;
        drop(probe);
        let armed = site.boot_server()?.arm(machine.name.as_str(), &token, payload)?;
        armed.offer(order)?;
        restart(site, machine, &report, progress).await?;
        Ok(armed)
    }

    /// Restarts the machine into an installer that another boot server has ready for it.
    pub async fn restart(self, progress: &Progress<'_>) -> Result<(), Failure> {
        drop(self.probe);
        restart(self.site, self.machine, &self.report, progress).await
    }

    /// Has the probe switch the machine off, for an install that comes later.
    pub async fn switch_off(self, progress: &Progress<'_>) -> Result<(), Failure> {
        drop(self.probe);
        let payload = Payload { reports: [probe::OFF.to_owned()].into(), ..Payload::default() };
        let armed =
            self.site.boot_server()?.arm(self.machine.name.as_str(), &self.probe_token, payload)?;
        let called = async {
            while !matches!(armed.next_event().await.what, What::Reported { .. }) {}
            Ok(())
        };
        progress.wait("the probe to switch it off", Duration::from_mins(1), called).await
    }
}

async fn restart(
    site: &Site,
    machine: &Item<Machine>,
    report: &Report,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    // Left to itself, firmware would start what is on a disk before it tried the network.
    if !machine.power.has_login() && report.disks.iter().any(|disk| !disk.partitions.is_empty()) {
        let (name, nic) = (&machine.name, &machine.boot_nic);
        let message = format!(
            "The probe is restarting {name}, which has a disk that is not empty: unless it boots \
             from the network by itself, have it do so once more on {} ({})",
            nic.name, nic.mac
        );
        progress.ask("network-boot", name.as_str(), message);
    }
    power::network_boot_again(site, machine, progress).await
}
