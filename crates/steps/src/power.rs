//! Switches machines: through a BMC, by Wake-on-LAN, or by asking a person.

mod connect;
mod order;

use std::time::Duration;

use anyhow::{Context, Result};
use seedbed_drivers::bmc::{Device, State, Switch, Trouble};
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_model::{Item, Machine, Power};

use self::connect::{Connected, connect, with_cure};
pub use self::order::{PowerOrder, Powered};
use crate::Site;

/// Leaves `doctor` time for the rest of its work.
const CHECK_PATIENCE: Duration = Duration::from_secs(6);
const LOGIN_PATIENCE: Duration = Duration::from_secs(15);
/// A BMC that shares a port with its machine loses the link for a while at each restart.
const OUTAGE: Duration = Duration::from_mins(1);

impl Site {
    /// Succeeds if this host holds `boot.address`, or has the credentials of a lab already built.
    /// It sends no packet to the lab.
    pub async fn may_send(&self) -> Result<()> {
        match self.holds_boot_address() {
            Err(elsewhere) => self.is_built().await.or(Err(elsewhere)),
            holds => holds,
        }
    }

    /// Logs in to a machine's BMC, if it has one, and says in a few words what was found.
    /// It changes nothing and pins nothing.
    pub async fn check_power(&self, machine: &Item<Machine>) -> Result<String, Failure> {
        Ok(match connect(self, machine, CHECK_PATIENCE).await? {
            Some(Connected { state, .. }) => format!("{state}, by {}", machine.power),
            None => format!("{}, which has no login to check", machine.power),
        })
    }
}

/// Starts or restarts a machine, or asks a person to. It does not wait for the effect.
pub(crate) async fn network_boot(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let name = machine.name.as_str();
    match &*machine.power {
        Power::Manual => progress.ask("network-boot", name, press_to_network_boot(machine)),
        Power::WakeOnLan => {
            wake(site, machine).await?;
            progress.ask("check-network-boot", name, check_network_boot(machine));
        }
        _ => boot(site, machine, Device::Network, progress).await?,
    }
    Ok(())
}

/// Starts a machine that is off, or asks a person to. It does not wait for the effect.
pub(crate) async fn switch_on(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let name = machine.name.as_str();
    let is_woken = matches!(*machine.power, Power::WakeOnLan) && wake(site, machine).await.is_ok();
    match log_in(site, machine, progress).await? {
        Some(Connected { bmc, state: State::Off, .. }) => {
            bmc.switch(Switch::On).await.map_err(|cause| with_cure(machine, cause))?;
        }
        Some(_) => {}
        None if is_woken => {
            let message =
                format!("Sent Wake-on-LAN to {name}. If it stays off, press its power button");
            progress.ask("check-power-on", name, message);
        }
        None => progress.ask("power-on", name, format!("Press the power button of {name}")),
    }
    Ok(())
}

/// Whether a BMC says so. A machine falls silent well before it has switched itself off.
pub(crate) async fn is_on(site: &Site, machine: &Item<Machine>) -> bool {
    matches!(connect(site, machine, CHECK_PATIENCE).await, Ok(Some(it)) if it.state == State::On)
}

/// Restarts a machine from the network through its BMC. One that has none must restart by itself.
pub(crate) async fn network_boot_again(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    boot(site, machine, Device::Network, progress).await
}

/// The same, from its disk.
pub(crate) async fn boot_from_disk(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    boot(site, machine, Device::Disk, progress).await
}

/// Makes a machine's own next restart a network boot. Only Redfish can promise that.
pub(crate) async fn choose_network(site: &Site, machine: &Item<Machine>) -> Result<(), Failure> {
    if let Power::Redfish(_) = *machine.power
        && let Some(Connected { bmc, .. }) = connect(site, machine, LOGIN_PATIENCE).await?
    {
        bmc.choose(Device::Network).await.map_err(|cause| with_cure(machine, cause))?;
    }
    Ok(())
}

async fn boot(
    site: &Site,
    machine: &Item<Machine>,
    device: Device,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let Some(connected) = log_in(site, machine, progress).await? else { return Ok(()) };
    let start = async { connected.boot(device).await.map_err(|cause| with_cure(machine, cause)) };
    let awaits = format!("the BMC of {} to start it", machine.name);
    progress.wait(&awaits, Duration::from_mins(3), start).await
}

/// Waits for a machine's BMC, if it has one, and pins its certificate.
async fn log_in(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<Option<Connected>, Failure> {
    if !machine.power.has_login() {
        return Ok(None);
    }
    let awaits = format!("the BMC of {}", machine.name);
    let login = async || match connect(site, machine, LOGIN_PATIENCE).await {
        Err(failure) if matches!(failure.cause.downcast_ref(), Some(Trouble::Silent)) => {
            Ok(Seen::NotYet(failure.to_string()))
        }
        connected => connected.map(Seen::Holds),
    };
    let if_silent = with_cure(machine, Trouble::Silent.into()).next.unwrap_or_default();
    let connected = progress.poll(&awaits, OUTAGE, login).await.advise(if_silent)?;
    let unpinned = connected.as_ref().and_then(|connected| connected.unpinned.clone());
    let pin = unpinned.map(|hash| (machine.name.to_string(), hash));
    site.record(|lock| lock.bmc_certificates.extend(pin))?;
    Ok(connected)
}

/// No router passes a broadcast on, so this works only from the boot network.
async fn wake(site: &Site, machine: &Item<Machine>) -> Result<(), Failure> {
    const CURE: &str = "send it from the boot network, or press the machine's power button";
    site.holds_boot_address().advise(CURE)?;
    let sent = seedbed_drivers::wake(*site.lab.boot.address, machine.boot_nic.mac.octets()).await;
    sent.context("cannot send Wake-on-LAN").advise(CURE)
}

fn press_to_network_boot(machine: &Item<Machine>) -> String {
    let (name, nic) = (&machine.name, &machine.boot_nic);
    format!(
        "Press the power button of {name}, or restart it if it is on, and boot it from the network on {} ({})",
        nic.name, nic.mac
    )
}

/// Wake-on-LAN is never acknowledged, restarts nothing, and cannot choose what boots.
fn check_network_boot(machine: &Item<Machine>) -> String {
    let (name, nic) = (&machine.name, &machine.boot_nic);
    format!(
        "Sent Wake-on-LAN to {name}. If it was on already, or does not now boot from the network, \
         restart it and boot it from the network on {} ({})",
        nic.name, nic.mac
    )
}
