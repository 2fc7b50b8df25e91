//! Gets a machine to boot from the network.

use std::time::Duration;

use anyhow::Result;
use seedbed_drivers::redfish::Redfish;
use seedbed_engine::{Advise, Failure, Progress};
use seedbed_model::{Item, Machine, Power, WebAddress};

use crate::Site;
use crate::secrets::{Secret, login};

/// Starts or restarts a machine, or asks a person to. It does not wait for the effect.
pub(crate) async fn network_boot(
    site: &Site,
    machine: &Item<Machine>,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let name = &machine.name;
    if let Power::Redfish(address) = &*machine.power {
        let call = async {
            let bmc = redfish(site, machine, address).await?;
            bmc.network_boot().await?;
            let seen = bmc.certificate().map(|hash| (name.to_string(), hash.to_owned()));
            Ok(site.record(|lock| lock.bmc_certificates.extend(seen))?)
        };
        return progress.wait(&format!("the BMC of {name}"), Duration::from_mins(3), call).await.advise(format!(
            "check the BMC's address and `seedbed secrets set bmcLogin.{name}`; if you replaced its \
             certificate, delete it from `bmcCertificates` in lab.lock"
        ));
    }
    let nic = &machine.boot_nic;
    let message = format!(
        "Press the power button of {name}, or restart it if it is on, and boot it from the network on {} ({})",
        nic.name, nic.mac
    );
    progress.ask("network-boot", name.as_str(), message);
    Ok(())
}

/// Makes the next boot a network boot, where there is a BMC to tell.
pub(crate) async fn choose_network(site: &Site, machine: &Item<Machine>) -> Result<()> {
    if let Power::Redfish(address) = &*machine.power {
        redfish(site, machine, address).await?.choose_network().await?;
    }
    Ok(())
}

async fn redfish(site: &Site, machine: &Item<Machine>, address: &WebAddress) -> Result<Redfish> {
    let credential = site.secrets.get(&Secret::BmcLogin(machine.name.value.clone())).await?;
    let (user, password) = login(&credential)?;
    let pinned = site.lock().bmc_certificates.get(machine.name.as_str()).cloned();
    Redfish::new(address.url().clone(), user, password, pinned)
}
