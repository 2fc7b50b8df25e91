//! Stops VMs and backup schedules for a while. Each carries a note of what it goes back to, so that
//! any workstation can finish the job.

use anyhow::{Result, bail};
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use serde_json::{Value, json};

use super::ALL_VMS;
use super::backups::SCHEDULES;
use crate::health::{annotation, is_stopped};

const NOTE: &str = "seedbed.dev/resume";
const ALL_SCHEDULES: Collection<'_> = Collection { namespace: None, ..SCHEDULES };
const HALTED: &str = "Halted";

/// Notes each running VM's run strategy on it.
pub(crate) async fn note_running(cluster: &Kubernetes) -> Result<()> {
    for vm in cluster.list(ALL_VMS).await?.iter().filter(|vm| !is_stopped(vm)) {
        let strategy = strategy(vm);
        if strategy != HALTED && annotation(vm, NOTE) != Some(strategy) {
            cluster.annotate(ALL_VMS.around(vm), name(vm), NOTE, strategy).await?;
        }
    }
    Ok(())
}

/// One round. It succeeds once no VM runs.
pub(crate) async fn halt_vms(cluster: &Kubernetes) -> Result<()> {
    note_running(cluster).await?;
    let vms = cluster.list(ALL_VMS).await?;
    for vm in vms.iter().filter(|vm| annotation(vm, NOTE).is_some() && strategy(vm) != HALTED) {
        set_strategy(cluster, vm, HALTED).await?;
    }
    let running = vms.iter().find(|vm| !is_stopped(vm));
    running.map_or(Ok(()), |vm| bail!("{} has not stopped", name(vm)))
}

/// One round. It succeeds once every VM with a note is on its way up.
pub(crate) async fn resume_vms(cluster: &Kubernetes) -> Result<()> {
    let mut waiting = None;
    for vm in &cluster.list(ALL_VMS).await? {
        let Some(noted) = annotation(vm, NOTE) else { continue };
        if strategy(vm) != noted {
            set_strategy(cluster, vm, noted).await?;
        } else if is_stopped(vm) {
            // Refused if KubeVirt has started it since we looked.
            let _ = cluster.order_vm(vm, "start").await;
        } else {
            let done = json!({ "metadata": { "annotations": { NOTE: null } } });
            cluster.merge(ALL_VMS.around(vm), name(vm), &done).await?;
            continue;
        }
        waiting = Some(name(vm).to_owned());
    }
    waiting.map_or(Ok(()), |name| bail!("{name} has not started"))
}

/// The names of the VMs that have a note.
pub(crate) async fn noted_vms(cluster: &Kubernetes) -> Result<Vec<String>> {
    let vms = cluster.list(ALL_VMS).await?;
    Ok(vms.iter().filter(|vm| annotation(vm, NOTE).is_some()).map(|vm| name(vm).into()).collect())
}

/// Suspends every active backup schedule, or else resumes those that this has suspended.
pub(crate) async fn suspend_schedules(cluster: &Kubernetes, suspend: bool) -> Result<()> {
    for schedule in &cluster.list(ALL_SCHEDULES).await? {
        let is_due = if suspend {
            schedule["spec"]["suspend"] != true
        } else {
            annotation(schedule, NOTE).is_some()
        };
        if is_due {
            let note = json!({ NOTE: suspend.then_some("true") });
            let change =
                json!({ "metadata": { "annotations": note }, "spec": { "suspend": suspend } });
            cluster.merge(ALL_SCHEDULES.around(schedule), name(schedule), &change).await?;
        }
    }
    Ok(())
}

fn strategy(vm: &Value) -> &str {
    let by_old_field = if vm["spec"]["running"] == true { "Always" } else { HALTED };
    vm["spec"]["runStrategy"].as_str().unwrap_or(by_old_field)
}

async fn set_strategy(cluster: &Kubernetes, vm: &Value, strategy: &str) -> Result<()> {
    let change = json!({ "spec": { "running": null, "runStrategy": strategy } });
    cluster.merge(ALL_VMS.around(vm), name(vm), &change).await
}
