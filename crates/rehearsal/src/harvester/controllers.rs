//! What a new Harvester cluster holds, and the loop that runs its played controllers.

use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use tokio::time::sleep;

use super::{
    ADDONS, CLAIMS, CLASSES, CLUSTER_NETWORKS, DEFINITIONS, IMAGES, IS_DEFAULT_CLASS, MANAGEMENT,
    SETTINGS, STORAGE_NODES, UPGRADES, UPLINK_STATUSES, UPLINKS, VMS, images, maintenance, pci,
    settings, storage, upgrades, vms, volumes,
};
use crate::json::Lenient;
use crate::kubernetes::definitions::{Definitions, Set};
use crate::kubernetes::{Api, NAMESPACES, NODES, path_of};
use crate::machine::Machine;
use crate::record::Console;

pub(super) async fn install(
    api: &Api,
    definitions: &Definitions,
    version: &str,
    enables_pci: bool,
) -> Result<()> {
    if api.get(&format!("{CLUSTER_NETWORKS}/{MANAGEMENT}")).await?.is_some() {
        return Ok(());
    }
    try_join_all(
        definitions
            .of(Set::Harvester)
            .filter(|it| !pci::is_of_addon(it))
            .map(|definition| api.create(DEFINITIONS, definition)),
    )
    .await?;
    for name in ["cattle-system", "harvester-public", "harvester-system", "longhorn-system"] {
        api.create(
            NAMESPACES,
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
        .await?;
    }
    let mut default = storage::class(
        "harvester-longhorn",
        &json!({"numberOfReplicas": "3", "migratable": "true"}),
    );
    default["metadata"]["annotations"] = json!({IS_DEFAULT_CLASS: "true"});
    api.create(CLASSES, default).await?;
    api.create(CLASSES, storage::class("longhorn", &json!({"numberOfReplicas": "3"}))).await?;

    let management = json!({
        "apiVersion": "network.harvesterhci.io/v1beta1", "kind": "ClusterNetwork", "metadata": {"name": MANAGEMENT},
    });
    for collection in
        [ADDONS, CLUSTER_NETWORKS, IMAGES, SETTINGS, STORAGE_NODES, UPLINK_STATUSES, UPLINKS, VMS]
    {
        while api.get(&format!("{collection}?limit=1")).await?.is_none() {
            sleep(Duration::from_millis(100)).await;
        }
    }
    settings::install(api, version).await?;
    pci::install_addon(api, enables_pci).await?;
    api.create(CLUSTER_NETWORKS, management).await
}

/// Runs for ever.
pub(super) async fn run(api: &Api, machine: &Machine, console: &Console) {
    let mut changes = api.changes(&[
        ADDONS,
        CLAIMS,
        CLASSES,
        CLUSTER_NETWORKS,
        IMAGES,
        NODES,
        SETTINGS,
        STORAGE_NODES,
        UPGRADES,
        UPLINKS,
        VMS,
    ]);
    loop {
        let Ok(nodes) = api.list(NODES).await else {
            changes.next().await;
            continue;
        };
        let outcomes = [
            ready_networks(api).await,
            settings::configure(api, console).await,
            pci::deploy_addon(api, &machine.world.supplies.definitions).await,
            images::import(api, machine, console).await,
            storage::bind_claims(api, console).await,
            vms::run(api, machine, console).await,
            maintenance::drain(api, &nodes, console).await,
            volumes::run(api, &nodes).await,
            upgrades::run(api, &nodes, machine, console).await,
        ];
        outcomes.into_iter().filter_map(Result::err).for_each(|error| console.say_once(error));
        changes.next().await;
    }
}

/// A cluster network is ready once it has an uplink.
async fn ready_networks(api: &Api) -> Result<()> {
    let uplinks = api.list(UPLINKS).await?;
    for network in api.list(CLUSTER_NETWORKS).await? {
        let name = network.name();
        if name == MANAGEMENT
            || uplinks.iter().any(|uplink| uplink.text("/spec/clusterNetwork") == name)
        {
            let ready = json!({"status": {"conditions": [{"type": "ready", "status": "True"}]}});
            api.update(&path_of(CLUSTER_NETWORKS, &network), &network, &ready).await?;
        }
    }
    Ok(())
}
