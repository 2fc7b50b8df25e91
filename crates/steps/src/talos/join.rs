//! Makes a VM on Harvester a node of the platform.
//!
//! Argo CD makes the VM. A clone cannot start without the Secret that holds its config, so making
//! that Secret is what lets the nodes in one at a time. Talos then joins etcd by itself.

use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use seedbed_drivers::kubernetes::{Kubernetes, condition};
use seedbed_drivers::talos::API_PORT;
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Item, PlatformNode, Role, VmInstall};
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;
use seedbed_render::harvester::{NAMESPACE, config_secret};
use serde_json::{Value, json};

use super::{etcd, machine_config};
use crate::apply::{applied, apply_all};
use crate::argocd::{self, Goal};
use crate::install::listens;
use crate::{Site, health};

/// Longhorn copies the image to each replica, and the node then pulls its containers.
const DEADLINE: Duration = Duration::from_mins(20);

pub(crate) struct Join<'a> {
    pub(crate) site: &'a Site,
    pub(crate) node: &'a Item<PlatformNode>,
}

#[async_trait(?Send)]
impl Step for Join<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let nodes = self.site.reach(Cluster::Platform).await?.list(health::NODES).await?;
        if let not_yet @ Seen::NotYet(_) = self.is_ready(&nodes) {
            return Ok(not_yet);
        }
        if let Err(error) = self.takes_part().await {
            return Ok(Err(error).into());
        }
        // Kept current, so that a VM whose disk is made again starts from today's config.
        let harvester = self.site.reach(Cluster::Harvester).await?;
        Ok(applied(&harvester, &self.user_data().await?, NAMESPACE).await)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, name) = (self.site, &self.node.name);
        let user_data =
            self.user_data().await.advise("mend the lab file or the patch that it names")?;
        let harvester = site.reach(Cluster::Harvester).await?;
        if self.runs(&harvester.list(health::VMS).await?) != Seen::Holds(()) {
            self.refuse_stranger(&harvester).await?;
            argocd::synced(site, HARVESTER, Goal::Synced, progress).await?;
        }
        apply_all(&harvester, user_data.as_slice(), NAMESPACE, progress).await?;

        let (awaits, vms) = (format!("VM {name} to run"), (&harvester, health::VMS));
        health::watch(progress, &awaits, DEADLINE, vms, |vms| Ok(self.runs(vms)))
            .await
            .advise(format!("see the events of VM {name} in Harvester's web interface"))?;

        let takes_part = async || Ok(self.takes_part().await.into());
        progress.poll(&format!("{name} to join"), DEADLINE, takes_part).await?;

        let nodes = (&site.reach(Cluster::Platform).await?, health::NODES);
        let awaits = format!("{name} to be Ready");
        health::watch(progress, &awaits, DEADLINE, nodes, |nodes| Ok(self.is_ready(nodes))).await
    }

    fn advice(&self) -> String {
        format!(
            "open the console of VM {} in Harvester's web interface: from {} it must reach the other nodes, \
             its `ntp` servers and the internet, so the switch must carry the platform's network to every Harvester node",
            self.node.name, self.node.address
        )
    }
}

impl Join<'_> {
    /// The Secret that a clone reads its config from. A VM that netboots has none.
    async fn user_data(&self) -> Result<Option<Value>> {
        if self.node.host.vm().is_none_or(|vm| *vm.install != VmInstall::Image) {
            return Ok(None);
        }
        let config = machine_config(self.site, self.node).await?;
        Ok(Some(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": { "name": config_secret(self.node) },
            "data": { "userdata": BASE64_STANDARD.encode(config.expose_secret()) },
        })))
    }

    /// Two machines at one address would take each other's place in etcd.
    async fn refuse_stranger(&self, harvester: &Kubernetes) -> Result<(), Failure> {
        let PlatformNode { address, .. } = &**self.node;
        // Looked at second, so that a VM which starts in between is not taken for another machine.
        if listens(**address, API_PORT).await
            && self.runs(&harvester.list(health::VMS).await?) != Seen::Holds(())
        {
            return Err(Failure::new(
                format!(
                    "Talos already answers at {address}, but VM {} does not run",
                    self.node.name
                ),
                "switch that machine off, or give the node another address",
            ));
        }
        Ok(())
    }

    /// Succeeds if the node answers to the lab's keys and, unless it is a worker, votes in etcd.
    async fn takes_part(&self) -> Result<()> {
        if *self.node.role != Role::Worker {
            return etcd::votes(self.site, self.node).await;
        }
        let address = *self.node.address;
        ensure!(listens(address, API_PORT).await, "nothing answers at {address}");
        self.site.talos_node(address).await?.answers().await
    }

    fn runs(&self, vms: &[Value]) -> Seen {
        health::each(vms, [self.node.name.as_str()], |vm| {
            let state = vm["status"]["printableStatus"].as_str().unwrap_or("not started");
            let fault = || format!("is {state}{}", health::message(vm, "Ready"));
            condition(vm, "Ready").is_none().then(fault)
        })
    }

    fn is_ready(&self, nodes: &[Value]) -> Seen {
        health::each(nodes, [self.node.name.as_str()], health::node)
    }
}
