//! Where a VM's frames end up: through its attachment's bridge and uplink, to the switch.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::harvester::{MANAGEMENT, NETWORKS, UPLINKS};
use crate::json::Lenient;
use crate::kubernetes::{Api, path_in};
use crate::machine::{Disk, Machine};

/// The site's network that an attachment leads to. Empty if the switch drops its frames.
pub(super) async fn network(
    api: &Api,
    host: &Machine,
    vm_namespace: &str,
    attachment: &str,
) -> Result<String> {
    if attachment.is_empty() {
        bail!("a guest on the pod network is not played");
    }
    let (namespace, name) = attachment.split_once('/').unwrap_or((vm_namespace, attachment));
    let found = api.get(&path_in(NETWORKS, namespace, name)).await?;
    let found = found.with_context(|| format!("there is no network attachment {attachment}"))?;
    let config: Value = serde_json::from_str(found.text("/spec/config"))?;
    let nic = match (config.text("/bridge").trim_end_matches("-br"), host.disk()) {
        (MANAGEMENT, Disk::Harvester(install)) => install.management_nic(),
        (cluster_network, _) => {
            let uplinks = api.list(UPLINKS).await?;
            let own =
                uplinks.iter().filter(|it| it.text("/spec/clusterNetwork") == cluster_network);
            let mut nics = own.flat_map(|uplink| uplink.texts("/spec/uplink/nics"));
            nics.find_map(|nic| host.hardware.nic_named(nic))
                .with_context(|| format!("no node has an uplink for {cluster_network}"))?
        }
    };
    // VLAN 1 is the bridge's own, and leaves it untagged.
    let tag = config["vlan"].as_u64().filter(|vlan| *vlan > 1);
    let (world, nic) = (&host.world, &host.hardware.nics[nic]);
    let is_let_through = |tag| world.sheet.carries(nic.mac, tag);
    let mut reached = world.site.networks_on(nic).filter(|(tag, _)| tag.is_none_or(is_let_through));
    let reached = reached.find(|(carried, _)| carried.map(u64::from) == tag);
    Ok(reached.map(|(_, network)| network.to_owned()).unwrap_or_default())
}
