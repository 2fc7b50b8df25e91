//! What `seedbed power` does to one machine.

use std::time::Duration;

use anyhow::{Context, Result};
use seedbed_drivers::bmc::{Bmc, Device, State, Switch};
use seedbed_engine::{Failure, Progress, Seen};
use seedbed_folder::Exclusive;
use seedbed_model::{Item, Machine, Power};

use super::connect::{Connected, connect, with_cure};
use super::{LOGIN_PATIENCE, check_network_boot, press_to_network_boot, wake};
use crate::Site;

const SWITCH_DEADLINE: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PowerOrder {
    Status,
    On,
    Off,
    Cycle,
    Netboot,
}

/// What came of an order.
#[derive(Debug)]
pub struct Powered {
    /// What the BMC last said, if there is one.
    pub state: Option<State>,
    /// Whether the machine was told to do anything.
    pub acted: bool,
    /// What is left for a person to do.
    pub ask: Option<String>,
    /// The hash of a certificate that was pinned just now.
    pub pinned: Option<String>,
}

impl Site {
    /// Carries out an order, and waits until the BMC shows its effect.
    ///
    /// `take_lab` is called only to pin a certificate, so that this works while `up` runs.
    pub async fn power(
        &self,
        machine: &Item<Machine>,
        order: PowerOrder,
        take_lab: impl FnOnce() -> Result<Exclusive>,
    ) -> Result<Powered, Failure> {
        if machine.power.has_login() {
            self.may_send().await?;
        }
        let Some(connected) = connect(self, machine, LOGIN_PATIENCE).await? else {
            return self.power_without_bmc(machine, order).await;
        };
        if let Some(hash) = &connected.unpinned {
            let _exclusive = take_lab().context("cannot pin the BMC's certificate")?;
            let mut lock = self.folder.read_lock()?;
            lock.bmc_certificates.entry(machine.name.to_string()).or_insert_with(|| hash.clone());
            self.folder.write_lock(&lock)?;
        }
        let goal = give(&connected, order).await.map_err(|cause| with_cure(machine, cause))?;
        if let Some(goal) = goal {
            let reached = reach(&connected.bmc, goal).await;
            reached.map_err(|failure| with_cure(machine, failure.cause))?;
        }
        let state = goal.or(Some(connected.state));
        Ok(Powered { state, acted: goal.is_some(), ask: None, pinned: connected.unpinned })
    }

    async fn power_without_bmc(
        &self,
        machine: &Item<Machine>,
        order: PowerOrder,
    ) -> Result<Powered, Failure> {
        let name = &machine.name;
        let wakes = matches!(*machine.power, Power::WakeOnLan)
            && matches!(order, PowerOrder::On | PowerOrder::Netboot);
        if wakes {
            wake(self, machine).await?;
        }
        let ask = match order {
            PowerOrder::Status => None,
            PowerOrder::On if wakes => None,
            PowerOrder::On => Some(format!("Press the power button of {name}")),
            PowerOrder::Off => Some(format!("Switch {name} off at its power button")),
            PowerOrder::Cycle => Some(format!("Switch {name} off and on at its power button")),
            PowerOrder::Netboot if wakes => Some(check_network_boot(machine)),
            PowerOrder::Netboot => Some(press_to_network_boot(machine)),
        };
        Ok(Powered { state: None, acted: wakes, ask, pinned: None })
    }
}

/// Gives the state that will follow, unless there was nothing to do.
async fn give(connected: &Connected, order: PowerOrder) -> Result<Option<State>> {
    let switch = match (order, connected.state) {
        (PowerOrder::Status, _) | (PowerOrder::On, State::On) | (PowerOrder::Off, State::Off) => {
            return Ok(None);
        }
        (PowerOrder::Netboot, _) => {
            return connected.boot(Device::Network).await.map(|()| Some(State::On));
        }
        (PowerOrder::On | PowerOrder::Cycle, State::Off) => Switch::On,
        (PowerOrder::Off, State::On) => Switch::Off,
        (PowerOrder::Cycle, State::On) => Switch::Cycle,
    };
    connected.bmc.switch(switch).await?;
    Ok(Some(if switch == Switch::Off { State::Off } else { State::On }))
}

async fn reach(bmc: &Bmc, goal: State) -> Result<(), Failure> {
    let look = async || {
        Ok(match bmc.state().await {
            Ok(state) if state != goal => Seen::NotYet(format!("it is {state}")),
            seen => seen.map(drop).into(),
        })
    };
    let awaits = format!("the machine to be {goal}");
    Progress::new("power", &drop).poll(&awaits, SWITCH_DEADLINE, look).await
}
