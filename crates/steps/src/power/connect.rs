//! Logs in to a machine's BMC, and knows the cure for each way in which that fails.

use std::time::Duration;

use anyhow::{Result, anyhow};
use seedbed_drivers::bmc::{Bmc, Device, Login, State, Trouble};
use seedbed_engine::{Advise, Failure};
use seedbed_model::{Item, Machine, Power};

use crate::Site;
use crate::secrets::{Secret, login};

/// A BMC that has accepted the login.
pub(super) struct Connected {
    pub(super) bmc: Bmc,
    /// As it was at the login.
    pub(super) state: State,
    /// The hash of its certificate, if the lock has none yet.
    pub(super) unpinned: Option<String>,
}

/// Gives nothing for a machine that has no BMC. It changes nothing, here or there.
pub(super) async fn connect(
    site: &Site,
    machine: &Item<Machine>,
    patience: Duration,
) -> Result<Option<Connected>, Failure> {
    // A few wrong logins make a BMC lock the user out, or this host.
    if site.refused_logins.borrow().contains(machine.name.as_str()) {
        return Err(with_cure(machine, Trouble::Login.into()));
    }
    let pinned = site.lock().bmc_certificates.get(machine.name.as_str()).cloned();
    let credentials = credentials(site, machine);
    let bmc = match &*machine.power {
        Power::Manual | Power::WakeOnLan => return Ok(None),
        Power::Redfish(at) => Bmc::redfish(at.url().clone(), credentials.await?, pinned.clone()),
        Power::Ipmi(at) => Bmc::ipmi(at.host.as_str(), at.port, credentials.await?),
        Power::Amt(at) => Bmc::amt(at.host.as_str(), at.port, credentials.await?, pinned.clone()),
    };
    let bmc = bmc.advise(store_login(machine))?;
    let state = tokio::time::timeout(patience, bmc.state()).await.unwrap_or_else(|_| {
        Err(anyhow!("waited {} s", patience.as_secs()).context(Trouble::Silent))
    });
    if state.as_ref().is_err_and(|cause| matches!(cause.downcast_ref(), Some(Trouble::Login))) {
        site.refused_logins.borrow_mut().insert(machine.name.to_string());
    }
    let state = state.map_err(|cause| with_cure(machine, cause))?;
    let unpinned = bmc.certificate().filter(|_| pinned.is_none()).map(str::to_owned);
    Ok(Some(Connected { bmc, state, unpinned }))
}

impl Connected {
    /// Starts or restarts the machine, from `device` this once.
    pub(super) async fn boot(&self, device: Device) -> Result<()> {
        self.bmc.boot(device, self.state).await
    }
}

async fn credentials(site: &Site, machine: &Item<Machine>) -> Result<Login, Failure> {
    let stored = site.secrets.get(&Secret::BmcLogin(machine.name.value.clone())).await;
    let stored = stored.advise(store_login(machine))?;
    let (user, password) = login(&stored).advise(store_login(machine))?;
    Ok(Login { user: user.to_owned(), password: password.into() })
}

fn store_login(machine: &Item<Machine>) -> String {
    format!("store its user:password with `seedbed secrets set bmcLogin.{}`", machine.name)
}

pub(super) fn with_cure(machine: &Item<Machine>, cause: anyhow::Error) -> Failure {
    let name = &machine.name;
    let cure = match (cause.downcast_ref(), &*machine.power) {
        (Some(Trouble::Login), _) => store_login(machine),
        (Some(Trouble::Certificate { .. }), _) => format!(
            "if you replaced the certificate or the BMC, write the new hash for `{name}` under \
             `bmcCertificates` in lab.lock; if not, something else answers at its address, and was \
             sent no login"
        ),
        (Some(Trouble::NoIpmitool), _) => {
            "install it, as with `sudo apt-get install ipmitool`".to_owned()
        }
        (Some(Trouble::Forbidden), Power::Amt(_)) => {
            "use AMT's `admin`, and set User Consent to None in MEBx".to_owned()
        }
        (Some(Trouble::Forbidden), _) => "give that user the Operator role in the BMC".to_owned(),
        (Some(Trouble::Tls), Power::Amt(at)) => format!(
            "the TLS of AMT 12 and older is too weak to use; allow connections without it, and \
             write `amt: \"{}:16992\"`",
            at.host
        ),
        (Some(Trouble::Tls), _) => {
            "check the scheme and port of its address; the BMC needs TLS 1.2 \
             with ECDHE and a version 3 certificate of 2048 bits, which newer firmware may bring"
                .to_owned()
        }
        (Some(Trouble::Silent), Power::Redfish(at)) => {
            format!(
                "check that this host has a route to {at}, and that the BMC has power and a link"
            )
        }
        (Some(Trouble::Silent), Power::Ipmi(at)) => format!(
            "check that this host has a route to {at}, and that IPMI over LAN is switched on in the BMC"
        ),
        (Some(Trouble::Silent), Power::Amt(at)) => format!(
            "check that this host has a route to {at}, and that network access is activated in MEBx; \
             AMT without TLS needs `:16992` after its address"
        ),
        _ => format!("check `machines.{name}.power` in lab.yaml, and look at the BMC's own log"),
    };
    Failure { cause, next: Some(cure) }
}
