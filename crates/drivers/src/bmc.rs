//! A machine's management controller, whichever protocol it speaks.

mod amt;
mod digest;
mod ipmi;
mod redfish;
mod web;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use secrecy::SecretString;
use url::Url;

use self::amt::Amt;
use self::ipmi::Ipmi;
use self::redfish::{Redfish, is_in_self_test};

/// A BMC. Making one sends nothing.
pub struct Bmc(Protocol);

enum Protocol {
    Redfish(Redfish),
    Ipmi(Ipmi),
    Amt(Amt),
}

pub struct Login {
    pub user: String,
    pub password: SecretString,
}

/// A machine that sleeps or hibernates is off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    On,
    Off,
}

/// None of these asks the running system first. All but `On` are for a machine that is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    On,
    Off,
    Cycle,
    Reset,
}

/// Where a machine boots from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Network,
    Disk,
}

/// The failures that have a cure of their own. Find one with `downcast_ref`.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("the BMC does not answer")]
    Silent,
    #[error("the BMC refused the login")]
    Login,
    #[error("the BMC does not allow this user to do that")]
    Forbidden,
    #[error("the BMC's certificate has changed, from SHA-256 {pinned} to {seen}")]
    Certificate { pinned: String, seen: String },
    #[error("cannot agree on TLS with the BMC")]
    Tls,
    #[error("IPMI needs the program `ipmitool`, which is not on the path")]
    NoIpmitool,
}

impl Bmc {
    /// `address` is the BMC's, or that of one of its systems. Without a `certificate` hash, the
    /// first certificate seen is the only one trusted.
    pub fn redfish(address: Url, login: Login, certificate: Option<String>) -> Result<Self> {
        Ok(Self(Protocol::Redfish(Redfish::new(address, login, certificate)?)))
    }

    pub fn ipmi(host: &str, port: Option<u16>, login: Login) -> Result<Self> {
        Ok(Self(Protocol::Ipmi(Ipmi::new(host, port, login)?)))
    }

    /// `certificate` is as for Redfish.
    pub fn amt(
        host: &str,
        port: Option<u16>,
        login: Login,
        certificate: Option<String>,
    ) -> Result<Self> {
        Ok(Self(Protocol::Amt(Amt::new(host, port, login, certificate)?)))
    }

    /// The SHA-256 hash of the BMC's certificate, once there has been a connection over TLS.
    pub fn certificate(&self) -> Option<&str> {
        match &self.0 {
            Protocol::Redfish(redfish) => redfish.certificate(),
            Protocol::Amt(amt) => amt.web.certificate(),
            Protocol::Ipmi(_) => None,
        }
    }

    pub async fn state(&self) -> Result<State> {
        match &self.0 {
            Protocol::Redfish(redfish) => redfish.state().await,
            Protocol::Ipmi(ipmi) => ipmi.state().await,
            Protocol::Amt(amt) => amt.state().await,
        }
    }

    /// Returns once the BMC has accepted the order, which may be before it takes effect.
    pub async fn switch(&self, switch: Switch) -> Result<()> {
        match &self.0 {
            Protocol::Redfish(redfish) => redfish.switch(switch).await,
            Protocol::Ipmi(ipmi) => ipmi.switch(switch).await,
            Protocol::Amt(amt) => amt.switch(switch).await,
        }
    }

    /// Starts or restarts a machine that is in `state`, from `device` this once.
    pub async fn boot(&self, device: Device, state: State) -> Result<()> {
        let (chosen, switch) = match self.choose(device).await {
            // With a blank disk, the self-test never ends.
            Err(error) if is_in_self_test(&error) => {
                (self.switch_off_and_choose(device).await, Switch::On)
            }
            chosen => (chosen, if state == State::On { Switch::Reset } else { Switch::On }),
        };
        chosen.context("cannot choose what the machine boots")?;
        self.switch(switch).await.context("cannot start the machine")
    }

    async fn switch_off_and_choose(&self, device: Device) -> Result<()> {
        self.switch(Switch::Off).await?;
        for _ in 0..60 {
            if self.state().await? == State::Off {
                match self.choose(device).await {
                    Err(error) if is_in_self_test(&error) => {}
                    chosen => return chosen,
                }
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        bail!("it is still in its self-test, a minute after it was switched off")
    }

    /// Chooses for one boot, which [`switch`](Self::switch) should start at once: IPMI forgets
    /// the choice after a minute, and AMT applies it only to a start of its own making.
    pub async fn choose(&self, device: Device) -> Result<()> {
        match &self.0 {
            Protocol::Redfish(redfish) => redfish.choose(device).await,
            Protocol::Ipmi(ipmi) => ipmi.choose(device).await,
            Protocol::Amt(amt) => amt.choose(device).await,
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::On => "on",
            Self::Off => "off",
        })
    }
}
