//! An `Upgrade`: its webhook, and its controller's main states. No node really restarts.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use super::volumes::VOLUMES;
use super::{INSTANCES, SETTINGS, UPGRADES};
use crate::internet::mirror;
use crate::json::Lenient;
use crate::kubernetes::{Api, NODES, path_in, path_of};
use crate::machine::{Disk, Machine};
use crate::record::{Console, locked};

const VERSIONS: &str = "/apis/harvesterhci.io/v1beta1/versions";
const SCHEDULES: &str = "/apis/harvesterhci.io/v1beta1/schedulevmbackups";
const STATE: &str = "harvesterhci.io/upgradeState";

fn is_over(upgrade: &Value) -> bool {
    matches!(upgrade.label(STATE), "Succeeded" | "Failed")
}

async fn version(api: &Api, upgrade: &Value) -> Result<Value> {
    let name = upgrade.text("/spec/version");
    api.get(&path_in(VERSIONS, upgrade.namespace(), name))
        .await?
        .with_context(|| format!("version {name} is not found"))
}

/// `pkg/webhook/resources/upgrade/validator.go`.
pub(super) async fn admit(api: &Api, upgrade: &Value) -> Result<()> {
    version(api, upgrade).await?;
    for other in api.list(UPGRADES).await? {
        ensure!(
            is_over(&other),
            "cannot proceed until previous upgrade {:?} completes",
            other.name()
        );
    }
    let (nodes, volumes) = (api.list(NODES).await?, api.list(VOLUMES).await?);
    let is_degraded = volumes.iter().any(|volume| volume.text("/status/robustness") == "degraded");
    ensure!(
        nodes.len() < 3 || !is_degraded,
        "there are degraded volumes, please check all volumes are healthy"
    );
    for schedule in api.list(SCHEDULES).await? {
        ensure!(
            *schedule.at("/spec/suspend") == true,
            "please suspend all backup/snapshot schedule"
        );
    }
    for node in &nodes {
        ensure!(
            node.is("Ready"),
            "node {} is not ready, please wait for it to be ready",
            node.name()
        );
        ensure!(*node.at("/spec/unschedulable") != true, "node {} is unschedulable", node.name());
    }
    if nodes.len() == 1 {
        return Ok(());
    }
    let spares_detached =
        !upgrade.annotation("harvesterhci.io/skipSingleReplicaDetachedVol").is_empty();
    for volume in volumes.iter().filter(|volume| *volume.at("/spec/numberOfReplicas") == 1) {
        ensure!(
            spares_detached && volume.text("/status/state") == "detached",
            "Following PVCs with single-replica volume"
        );
    }
    for instance in api.list(INSTANCES).await? {
        ensure!(
            instance.at("/spec/nodeSelector").is_null()
                && instance.at("/spec/domain/devices/hostDevices").is_null(),
            "There are non-live migratable VMs that need to be shut off before initiating the upgrade"
        );
    }
    Ok(())
}

/// Takes each upgrade one state further.
pub(super) async fn run(
    api: &Api,
    nodes: &[Value],
    host: &Machine,
    console: &Console,
) -> Result<()> {
    for upgrade in api.list(UPGRADES).await?.iter().filter(|upgrade| !is_over(upgrade)) {
        let (state, status) = advance(api, upgrade, nodes, host).await.unwrap_or_else(|cause| {
            let failed =
                json!({"type": "Completed", "status": "False", "reason": format!("{cause:#}")});
            (
                "Failed",
                json!({"conditions": ([upgrade.items("/status/conditions"), &[failed]].concat())}),
            )
        });
        console.say(format_args!("upgrade {} is {state}: {status}", upgrade.name()));
        let change = json!({"metadata": {"labels": {STATE: state}}, "status": status});
        api.update(&path_of(UPGRADES, upgrade), upgrade, &change).await?;
    }
    Ok(())
}

async fn advance(
    api: &Api,
    upgrade: &Value,
    nodes: &[Value],
    host: &Machine,
) -> Result<(&'static str, Value)> {
    let (world, release) = (&host.world, upgrade.text("/spec/version"));
    if upgrade.label(STATE).is_empty() {
        let version = version(api, upgrade).await?;
        let iso = mirror::file(world, version.text("/spec/isoURL").trim_start_matches("https://"))?;
        let hash = hex::encode(Sha512::digest(iso.context("got 404 status code")?));
        ensure!(
            [&hash, ""].contains(&version.text("/spec/isoChecksum")),
            "the ISO's checksum does not match"
        );
        api.update(&format!("{SETTINGS}/server-version"), &Value::Null, &json!({"value": release}))
            .await?;
        return Ok((
            "UpgradingNodes",
            json!({"conditions": [{"type": "SystemServicesUpgraded", "status": "True"}]}),
        ));
    }
    let is_done =
        |node: &Value| upgrade.at("/status/nodeStatuses")[node.name()]["state"] == "Succeeded";
    let Some(node) = nodes.iter().find(|node| !is_done(node)) else {
        return Ok(("Succeeded", json!({})));
    };
    let name = node.name();
    world.faults.hold(&format!("upgrade-slow.{name}")).await;
    ensure!(
        !world.faults.once(&format!("upgrade-fails.{name}")),
        "the job on {name} has reached its backoff limit"
    );
    for instance in api.list(INSTANCES).await?.iter().filter(|_| nodes.len() == 1) {
        api.delete(&path_of(INSTANCES, instance)).await?;
    }
    let machine = locked(&world.machines).iter().find(|it| it.hardware.name == name).cloned();
    if let Some(Disk::Harvester(install)) = machine.map(|machine| machine.disk()) {
        release.clone_into(&mut locked(&install.version));
    }
    let system = json!({"status": {"nodeInfo": {"osImage": format!("Harvester {release}")}}});
    api.update(&format!("{NODES}/{name}/status"), node, &system).await?;
    Ok(("UpgradingNodes", json!({"nodeStatuses": {name: {"state": "Succeeded"}}})))
}
