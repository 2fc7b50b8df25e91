//! Installs Talos on a platform VM with `install: netboot`.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::Collection;
use seedbed_drivers::talos::API_PORT;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Install, Item, Mac, Platform, PlatformNode, System};
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;

use super::DEADLINE;
use super::workflow::Workflow;
use crate::argocd::{self, Goal};
use crate::install::listens;
use crate::talos::{Newcomer, in_maintenance, machine_config};
use crate::{Site, health};

const INSTANCES: Collection<'_> = Collection { plural: "virtualmachineinstances", ..health::VMS };

pub(crate) struct InstallVm<'a> {
    pub(crate) site: &'a Site,
    pub(crate) platform: &'a Platform,
    pub(crate) node: &'a Item<PlatformNode>,
}

#[async_trait(?Send)]
impl Step for InstallVm<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let (site, address) = (self.site, *self.node.address);
        let is_recorded = site.lock().installs.contains_key(self.node.name.as_str());
        let answers = async {
            listens(address, API_PORT).await
                && async { site.talos_node(address).await?.answers().await }.await.is_ok()
        };
        if !is_recorded && !answers.await {
            return Ok(Seen::NotYet(format!("no node of this cluster answers at {address}")));
        }
        Ok(Seen::Holds(self.finish().await?))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, name, mac) = (self.site, self.node.name.as_str(), self.mac()?);
        let config = machine_config(site, self.node)
            .await
            .advise("mend the lab file or the patch that it names")?;
        argocd::synced(site, HARVESTER, Goal::Synced, progress).await?;

        let workflow = Workflow::of(site, name).await?;
        let key = if let Some(key) = workflow.key().await? {
            key
        } else {
            let key = workflow.new_key();
            workflow.arm((&key, mac), &"".into(), progress).await?;
            key
        };
        // It has been running since Argo CD made it, and its firmware has long given up.
        let restart =
            async || Ok(site.reach(Cluster::Harvester).await?.delete(INSTANCES, name).await?);
        // A workflow that failed after its image was written leaves a disk that boots before the network.
        let waiting = site.talos_node(self.boot_address()).await?;
        let booted = async {
            while !in_maintenance(&waiting).await {
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
        };
        tokio::select! {
            ran = workflow.run((&key, mac), restart, progress) => if let Err(stopped) = ran? {
                return Err(workflow.give_up(stopped).await);
            },
            () = booted => {}
        }

        let newcomer =
            Newcomer { name, waits_at: self.boot_address(), address: *self.node.address };
        let is_it = async |node: &seedbed_drivers::talos::Node| {
            let links = node.maintenance_links().await?;
            let has_mac = links.iter().any(|link| link.hardware_addr.parse() == Ok(mac));
            Ok((!has_mac).then(|| format!("it has no NIC {mac}")))
        };
        newcomer.admit(site, &config, is_it, DEADLINE, progress).await?;
        Ok(self.finish().await?)
    }

    fn advice(&self) -> String {
        format!(
            "open the console of VM {} in Harvester's web interface: it must get an address on network `{}`, \
             and reach Tinkerbell and the internet from there",
            self.node.name, self.site.lab.boot.network.name
        )
    }
}

impl InstallVm<'_> {
    fn mac(&self) -> Result<Mac> {
        self.site.lock().node_boot_mac(self.node.name.as_str()).context("lab.lock gives it no MAC")
    }

    /// What the router reserves for the NIC that it boots from.
    fn boot_address(&self) -> Ipv4Addr {
        self.site.lock().node_boot_address(self.node.name.as_str()).unwrap_or(*self.node.address)
    }

    async fn finish(&self) -> Result<()> {
        let (name, mac) = (self.node.name.as_str(), self.mac()?);
        if !self.site.lock().installs.contains_key(name) {
            let version = self.platform.talos.to_string();
            let install = Install { system: System::Talos, version, mac, disk: None };
            self.site.record(|lock| _ = lock.installs.insert(name.to_owned(), install))?;
        }
        Workflow::of(self.site, name).await?.disarm().await
    }
}
