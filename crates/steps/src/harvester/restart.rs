//! Restarts the lab's VMs that run as an earlier manifest had them, one at a time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::harvester::NAMESPACE;
use serde_json::Value;

use super::INSTANCES;
use crate::health::{self, until};
use crate::{Site, built, talos};

const DEADLINE: Duration = Duration::from_mins(20);

pub(crate) struct Restart<'a> {
    pub(crate) site: &'a Site,
}

pub(crate) fn needs_restart(vm: &Value) -> bool {
    condition(vm, "RestartRequired").is_some() && !health::is_stopped(vm)
}

/// Until KubeVirt has seen a change, its condition speaks of the manifest before.
fn is_unseen(vm: &Value) -> bool {
    let seen = vm["status"]["desiredGeneration"].as_u64();
    condition(vm, "Ready").is_some()
        && seen.is_some()
        && seen < vm["metadata"]["generation"].as_u64()
}

impl Restart<'_> {
    /// Each VM, and whether it is a node of the platform.
    fn vms(&self) -> Vec<(&str, bool)> {
        let lab = &self.site.lab;
        let own = lab.harvester.iter().flat_map(|it| &it.vms).map(|vm| (vm.name.as_str(), false));
        let nodes =
            built::nodes(lab, Cluster::Platform).into_iter().filter(|it| it.machine.is_none());
        own.chain(nodes.map(|node| (node.name, true))).collect()
    }
}

#[async_trait(?Send)]
impl Step for Restart<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let live = self.site.reach(Cluster::Harvester).await?.list(health::VMS).await?;
        let names = self.vms().into_iter().map(|(name, _)| name);
        Ok(health::each(&live, names.filter(|name| health::find(&live, name).is_some()), |vm| {
            (needs_restart(vm) || is_unseen(vm)).then(|| "runs as it was before".to_owned())
        }))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, cluster) = (self.site, self.site.reach(Cluster::Harvester).await?);
        let seen = async || {
            let live = cluster.list(health::VMS).await?;
            let ours = || self.vms().into_iter().filter_map(|(name, _)| health::find(&live, name));
            ensure!(!ours().any(is_unseen), "it has not");
            Ok(live)
        };
        let live = until(progress, "KubeVirt to see the change", DEADLINE, seen).await?;
        for (name, is_node) in self.vms() {
            if !health::find(&live, name).is_some_and(needs_restart) {
                continue;
            }
            let whole = async || talos::whole(site).await;
            let mut boot = String::new();
            if is_node {
                let awaits = format!("the platform to be able to spare {name}");
                boot = boot_of(&until(progress, &awaits, DEADLINE, whole).await?, name);
            }
            let first = instance(&cluster, name).await?;
            let restarted = async || restart(&cluster, name, first.as_ref()).await;
            until(progress, &format!("VM {name} to restart"), DEADLINE, restarted).await?;
            if is_node {
                let back = async || {
                    ensure!(boot_of(&whole().await?, name) != boot, "its kubelet is silent");
                    Ok(())
                };
                until(progress, &format!("{name} to be back in the platform"), DEADLINE, back)
                    .await?;
            }
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "see that VM's events in Harvester's web interface; its new size must fit on a node"
            .to_owned()
    }
}

fn boot_of(nodes: &[Value], name: &str) -> String {
    health::find(nodes, name).map_or("", |node| health::node_info(node, "bootID")).to_owned()
}

async fn instance(cluster: &Kubernetes, name: &str) -> Result<Option<Value>> {
    let instances = cluster.list(Collection { namespace: Some(NAMESPACE), ..INSTANCES }).await?;
    Ok(health::find(&instances, name).map(|instance| instance["metadata"]["uid"].clone()))
}

/// One round. It succeeds once another instance than the `first` is ready.
async fn restart(cluster: &Kubernetes, name: &str, first: Option<&Value>) -> Result<()> {
    let (now, vms) = (instance(cluster, name).await?, cluster.list(health::VMS).await?);
    let vm = health::find(&vms, name).context("it is gone")?;
    let is_old = now.is_some() && now.as_ref() == first;
    if is_old && vm["status"]["stateChangeRequests"].is_null() {
        cluster.order_vm(vm, "restart").await?;
    }
    ensure!(now.is_some() && !is_old, "it is stopping");
    ensure!(condition(vm, "Ready").is_some(), "it is not ready{}", health::message(vm, "Ready"));
    Ok(())
}
