//! Tinkerbell on the platform: handing network boot over to it, and installing through it.

mod custody;
mod harvester;
mod vm;
mod workflow;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
pub(crate) use custody::{Handover, Hold};
pub(crate) use harvester::InstallHarvester;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::Mac;
use seedbed_plan::{Cluster, Tinkerbell};
use seedbed_render::metal::{self, NAMESPACE};
use serde_json::Value;
pub(crate) use vm::InstallVm;

use crate::install::listens;
use crate::{Site, health};

pub(crate) const HARDWARE: Collection<'_> = Collection {
    api_version: "tinkerbell.org/v1alpha1",
    plural: "hardware",
    namespace: Some(NAMESPACE),
};
const DEPLOYMENTS: Collection<'_> =
    Collection { api_version: "apps/v1", plural: "deployments", ..HARDWARE };
/// NGINX downloads Hook and Talos's disk images before it starts.
pub(crate) const DEADLINE: Duration = Duration::from_mins(20);
pub(crate) const ADVICE: &str = "see `kubectl -n tinkerbell get pods,hardware.tinkerbell.org` with `seedbed kubeconfig platform`";

pub(crate) fn step<'a>(site: &'a Site, stage: &Tinkerbell) -> Option<Box<dyn Step + 'a>> {
    Some(match stage {
        Tinkerbell::Hold => Box::new(Hold { site }),
        Tinkerbell::Handover => Box::new(Handover { site }),
        Tinkerbell::Ready => Box::new(Ready { site }),
        Tinkerbell::InstallVm { node } => {
            let platform = site.lab.platform.as_deref()?;
            Box::new(InstallVm { site, platform, node: platform.nodes.named(node.as_str())? })
        }
    })
}

/// Ends when Tinkerbell would answer every machine of the lab.
struct Ready<'a> {
    site: &'a Site,
}

#[async_trait(?Send)]
impl Step for Ready<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(check(self.site).await.map(drop).into())
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let cluster = self.site.reach(Cluster::Platform).await?;
        let running = |live: &[Value]| Ok(health::each(live, metal::SERVERS, health::workload));
        let (deployments, hardware) = ((&cluster, DEPLOYMENTS), (&cluster, HARDWARE));
        health::watch(progress, "Tinkerbell to run", DEADLINE, deployments, running).await?;
        let known = |live: &[Value]| Ok(answered(self.site, live).map(drop).into());
        health::watch(progress, "Tinkerbell to know every machine", DEADLINE, hardware, known).await
    }

    fn advice(&self) -> String {
        ADVICE.to_owned()
    }
}

/// For `status`.
pub(crate) async fn check(site: &Site) -> Result<String> {
    let cluster = site.connect(Cluster::Platform).await?;
    let (deployments, hardware) = tokio::join!(cluster.list(DEPLOYMENTS), cluster.list(HARDWARE));
    if let Seen::NotYet(fault) = health::each(&deployments?, metal::SERVERS, health::workload) {
        bail!(fault);
    }
    let machines = answered(site, &hardware.context("its kinds are not installed")?)?;
    Ok(format!("it answers {machines} machines"))
}

/// How many machines the lab has, if Tinkerbell would give each the right answer.
fn answered(site: &Site, hardware: &[Value]) -> Result<usize> {
    let lock = site.lock();
    let machines = metal::machines(&site.lab, &lock);
    let faults: Vec<_> = machines.iter().filter_map(|machine| fault(machine, hardware)).collect();
    if !faults.is_empty() {
        bail!(faults.join("; "));
    }
    Ok(machines.len())
}

fn fault(machine: &metal::Known<'_>, hardware: &[Value]) -> Option<String> {
    let fault = match interfaces(hardware, machine.mac).collect::<Vec<_>>()[..] {
        _ if machine.held => "is still booted by a workstation, until `seedbed up` has finished",
        [] => "has no Hardware",
        [only] if machine.installed && only["netboot"]["allowPXE"] == true => {
            "is installed, yet allowed to boot from the network"
        }
        [_] => return None,
        _ => "has several Hardware objects, and so gets no answer",
    };
    Some(format!("{} {fault}", machine.name))
}

/// Tinkerbell knows a machine by its MAC, whatever the object is called.
fn interfaces(hardware: &[Value], mac: Mac) -> impl Iterator<Item = &Value> {
    let all = hardware.iter().filter_map(|it| it["spec"]["interfaces"].as_array()).flatten();
    all.filter(move |interface| interface["dhcp"]["mac"] == mac.to_string())
}

/// Waits until the Tinkerbell at `address` would boot this MAC. Firmware asks only once.
pub(crate) async fn would_boot(
    site: &Site,
    (address, mac): (Ipv4Addr, Mac),
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let hardware = (&site.reach(Cluster::Platform).await?, HARDWARE);
    let allowed = |hardware: &[Value]| {
        let allowed = interfaces(hardware, mac).any(|it| it["netboot"]["allowPXE"] == true);
        Ok(Seen::unless((!allowed).then(|| format!("no Hardware allows {mac} to boot"))))
    };
    let awaits = "Tinkerbell to allow its network boot";
    health::watch(progress, awaits, DEADLINE, hardware, allowed).await.advise(ADVICE)?;
    let serves = async || {
        for port in [metal::HTTP_PORT, metal::FILES_PORT] {
            if !listens(address, port).await {
                return Ok(Seen::NotYet(format!("nothing answers at {address}:{port}")));
            }
        }
        Ok(Seen::Holds(()))
    };
    progress.poll("Tinkerbell and its NGINX to answer", DEADLINE, serves).await.advise(ADVICE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_machine_is_well_if_exactly_one_hardware_has_it_and_protects_its_install() {
        let mac = "02:00:00:00:00:01";
        let hardware = |mac: &str, allowed: bool| {
            let interface = json!({ "dhcp": { "mac": mac }, "netboot": { "allowPXE": allowed } });
            json!({ "spec": { "interfaces": [interface] } })
        };
        let fault = |installed, held, hardware: &[Value]| {
            let machine = metal::Known { name: "a", mac: mac.parse().unwrap(), installed, held };
            fault(&machine, hardware).unwrap_or_default()
        };
        assert_eq!(fault(true, false, &[hardware(mac, false)]), "");
        assert_eq!(fault(false, false, &[hardware(mac, true)]), "");
        assert_eq!(
            fault(true, false, &[hardware("02:00:00:00:00:02", false)]),
            "a has no Hardware"
        );
        assert!(fault(true, false, &[hardware(mac, true)]).contains("yet allowed"));
        assert!(
            fault(true, false, &[hardware(mac, false), hardware(mac, false)]).contains("several")
        );
        assert!(fault(true, true, &[]).contains("still booted by a workstation"));
    }
}
