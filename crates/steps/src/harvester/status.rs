//! The steady-state checks of what `up` sets up on Harvester.

use anyhow::Result;
use futures::FutureExt;
use seedbed_drivers::kubernetes::condition;
use seedbed_engine::Seen;
use seedbed_model::Harvester;
use seedbed_plan::Cluster;

use super::devices::{self, Devices};
use super::terraform::Terraform;
use super::{ATTACHMENTS, SETTINGS, backups, disks, images, networks};
use crate::status::{Probe, found};
use crate::{Site, health};

pub(crate) fn probes<'a>(site: &'a Site, harvester: &'a Harvester) -> Vec<Probe<'a>> {
    let has_cards = harvester.nodes.iter().any(|node| !node.machine.pci.is_empty());
    let has_storage_network = harvester.storage_network.is_some();
    let checks = [
        (true, "harvester/vip", vip(site, harvester).boxed_local()),
        (true, "harvester/networks", vm_networks(site, harvester).boxed_local()),
        (true, "harvester/storage", storage(site, harvester).boxed_local()),
        (has_storage_network, "harvester/storage-network", storage_network(site).boxed_local()),
        (true, "harvester/images", imported(site, harvester).boxed_local()),
        (has_cards, "harvester/devices", cards(site, harvester).boxed_local()),
        (*harvester.terraform, "harvester/terraform", terraform(site, harvester).boxed_local()),
        (site.lab.backup.is_some(), "harvester/backups", backed_up(site, harvester).boxed_local()),
    ];
    checks.into_iter().filter(|(applies, ..)| *applies).map(|(_, id, check)| (id, check)).collect()
}

async fn vip(site: &Site, harvester: &Harvester) -> Result<String> {
    site.rancher(harvester).await?;
    Ok(format!("this lab's Harvester answers at https://{}", harvester.vip))
}

async fn vm_networks(site: &Site, harvester: &Harvester) -> Result<String> {
    let cluster = site.connect(Cluster::Harvester).await?;
    let (uplinks, live) =
        tokio::try_join!(cluster.list(networks::UPLINKS), cluster.list(ATTACHMENTS))?;
    let attached = seedbed_render::harvester::attached(&site.lab, harvester);
    let names: Vec<_> = attached.iter().map(|(network, _)| network.name.as_str()).collect();
    let seen = match networks::uplinks(harvester, &uplinks) {
        Seen::Holds(()) => health::each(&live, names.iter().copied(), |_| None),
        down @ Seen::NotYet(_) => down,
    };
    found(seen, format!("VMs can use {}", names.join(", ")))
}

async fn storage(site: &Site, harvester: &Harvester) -> Result<String> {
    let live = site.connect(Cluster::Harvester).await?.list(disks::NODES).await?;
    found(disks::storage(harvester, &live), format!("{} schedulable", harvester.nodes.len()))
}

async fn storage_network(site: &Site) -> Result<String> {
    let cluster = site.connect(Cluster::Harvester).await?;
    found(networks::observe_storage(site, &cluster).await?, "configured".to_owned())
}

async fn imported(site: &Site, harvester: &Harvester) -> Result<String> {
    let names = images::all(&site.lab, harvester);
    let seen = images::observe(site, &site.connect(Cluster::Harvester).await?, &names).await;
    found(seen, format!("{} imported", names.len()))
}

async fn cards(site: &Site, harvester: &Harvester) -> Result<String> {
    let cluster = site.connect(Cluster::Harvester).await?;
    let (live, claims) =
        tokio::try_join!(cluster.list(devices::DEVICES), cluster.list(devices::CLAIMS))?;
    let recorded = Devices { site, harvester }.recorded(&live).map_err(|failure| failure.cause)?;
    let cards = &site.lock().harvester.cards;
    let names = cards.values().flatten().map(|device| device.name.as_str());
    let seen = match recorded {
        Seen::Holds(()) => health::each(&claims, names, devices::claim),
        stale @ Seen::NotYet(_) => stale,
    };
    let cards: Vec<_> = cards.keys().map(String::as_str).collect();
    found(seen, format!("{} passed through", cards.join(", ")))
}

async fn terraform(site: &Site, harvester: &Harvester) -> Result<String> {
    Terraform { site, harvester }.check(&site.connect(Cluster::Harvester).await?).await?;
    Ok("its kubeconfig authenticates".to_owned())
}

async fn backed_up(site: &Site, harvester: &Harvester) -> Result<String> {
    let cluster = site.connect(Cluster::Harvester).await?;
    let (settings, schedules, made) = tokio::try_join!(
        cluster.list(SETTINGS),
        cluster.list(backups::SCHEDULES),
        cluster.list(backups::BACKUPS)
    )?;
    let target = health::each(&settings, ["backup-target"], |setting| {
        let reason = health::message(setting, "configured");
        condition(setting, "configured").is_none().then(|| format!("is not configured{reason}"))
    });
    found(target, String::new())?;
    let vms = harvester.vms.iter().filter(|vm| site.lock().backup_slot(vm).is_some());
    let vms: Vec<_> = vms.map(|vm| vm.name.as_str()).collect();
    backups::judge(&vms, &schedules, &made, jiff::Timestamp::now())
}
