//! The storage network and the backup target: their webhooks and their controllers.

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::{CLUSTER_NETWORKS, MANAGEMENT, SETTINGS, STORAGE_NODES, UPLINK_STATUSES, VMS};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_of};
use crate::record::Console;

const STORAGE_NETWORK: &str = "storage-network";
const BACKUP_TARGET: &str = "backup-target";
const HASH: &str = "storage-network.settings.harvesterhci.io/hash";
const IN_PROGRESS: &str = "In Progress";

/// Harvester makes every setting when it first starts.
pub(super) async fn install(api: &Api, version: &str) -> Result<()> {
    for (name, value) in
        [(STORAGE_NETWORK, None), (BACKUP_TARGET, None), ("server-version", Some(version))]
    {
        let setting = json!({
            "apiVersion": "harvesterhci.io/v1beta1", "kind": "Setting", "metadata": {"name": name}, "value": value,
        });
        api.create(SETTINGS, setting).await?;
    }
    Ok(())
}

/// The storage network takes two passes, as it takes minutes upstream.
pub(super) async fn configure(api: &Api, console: &Console) -> Result<()> {
    let configured = |status, reason| json!({"conditions": [{"type": "configured", "status": status, "reason": reason}]});
    for setting in api.list(SETTINGS).await? {
        let (name, value) = (setting.name(), setting.text("/value"));
        let hash = hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, value.as_bytes()));
        let change = match name {
            _ if value.is_empty() => continue,
            STORAGE_NETWORK if setting.annotation(HASH) != hash => {
                json!({"metadata": {"annotations": {HASH: hash}}, "status": configured("False", IN_PROGRESS)})
            }
            STORAGE_NETWORK | BACKUP_TARGET if !setting.is("configured") => {
                console.say(format_args!("{name} is configured as {value}"));
                json!({"status": configured("True", "Completed")})
            }
            _ => continue,
        };
        api.update(&path_of(SETTINGS, &setting), &setting, &change).await?;
    }
    Ok(())
}

pub(super) async fn admit(api: &Api, setting: &Value, old: &Value) -> Result<()> {
    let value = setting.text("/value");
    if value.is_empty() || value == old.text("/value") {
        return Ok(());
    }
    let parsed = || serde_json::from_str::<Value>(value).context("failed to unmarshal the value");
    match setting.name() {
        STORAGE_NETWORK => {
            ensure!(
                old.text("/status/conditions/0/reason") != IN_PROGRESS,
                "cannot update the setting {STORAGE_NETWORK:?} because it is still being configured"
            );
            storage_network(api, &parsed()?).await
        }
        BACKUP_TARGET => {
            // Any export is taken to exist.
            let target = parsed()?;
            ensure!(target["type"] == "nfs", "only a backup target of type nfs is played");
            ensure!(!target.text("/endpoint").is_empty(), "NFS backup target should have endpoint");
            Ok(())
        }
        _ => Ok(()),
    }
}

async fn storage_network(api: &Api, config: &Value) -> Result<()> {
    let (network, vlan) = (config.text("/clusterNetwork"), config["vlan"].as_u64().unwrap_or(0));
    ensure!(vlan <= 4094, "the valid value range for VLAN IDs is 0 to 4094");
    if network == MANAGEMENT {
        ensure!(vlan > 1, "network with vlan id {vlan} not allowed on {network} cluster");
    } else {
        let found = api.get(&format!("{CLUSTER_NETWORKS}/{network}")).await?;
        ensure!(found.is_some(), "cluster network {network} not found");
        let mut statuses = api.list(UPLINK_STATUSES).await?;
        statuses.retain(|status| status.text("/status/clusterNetwork") == network);
        ensure!(!statuses.is_empty(), "vlan status not present for cluster network {network}");
        for status in statuses {
            ensure!(status.is("ready"), "vs {} status is not Ready", status.name());
        }
    }

    let range: Ipv4Net = config.text("/range").parse().context("invalid CIDR address")?;
    ensure!(range == range.trunc(), "range should be subnet CIDR {}", range.trunc());
    ensure!(range.prefix_len() >= 16, "min supported prefix length for network is 16");
    let excluded: Vec<Ipv4Net> =
        config.texts("/exclude").map(str::parse).collect::<Result<_, _>>()?;
    for block in &excluded {
        ensure!(range.contains(block) && *block != range, "exclude {block} is not inside {range}");
    }
    let usable = range.hosts().filter(|it| !excluded.iter().any(|block| block.contains(it)));
    let disks = |node: &Value| node.at("/spec/disks").as_object().map_or(0, serde_json::Map::len);
    let needed: usize = api.list(STORAGE_NODES).await?.iter().map(|it| 2 + 2 * disks(it)).sum();
    ensure!(
        usable.count() >= needed,
        "allocatable IP address range is < {needed}, allocate sufficient range"
    );

    ensure!(
        api.list(VMS).await?.iter().all(|vm| vm.text("/status/printableStatus") == "Stopped"),
        "Please stop all VMs before configuring the storage-network setting"
    );
    Ok(())
}

pub(super) async fn admit_schedule(api: &Api, schedule: &Value) -> Result<()> {
    let spec = &schedule["spec"];
    ensure!(
        spec["maxFailure"].as_u64() < spec["retain"].as_u64(),
        "max failure should be less than retain"
    );
    let target = api.get(&format!("{SETTINGS}/{BACKUP_TARGET}")).await?.unwrap_or_default();
    ensure!(
        spec.text("/vmbackup/type") == "snapshot" || !target.text("/value").is_empty(),
        "setting {BACKUP_TARGET} is empty"
    );
    Ok(())
}
