//! The machines inside VMs: a clone of Talos, or firmware that boots from the network.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use seedbed_model::Mac;
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::{bridge, user_data};
use crate::harvester::IMAGES;
use crate::json::Lenient;
use crate::kubernetes::Api;
use crate::machine::{BootOverride, Disk, Lasts, Machine};
use crate::record::locked;
use crate::site::{Drive, Hardware, Nic};
use crate::talos::cloud::Image;

const GUEST_AGENT: &str = "siderolabs/qemu-guest-agent";

/// Every guest that has ever run, by the UID of the claim that holds its disk.
pub(crate) struct Guests {
    /// The site's own, since a guest outlives a reboot of the node that started it.
    runtime: Handle,
    by_disk: Mutex<BTreeMap<String, Guest>>,
}

struct Guest {
    machine: Arc<Machine>,
    has_agent: bool,
    /// The UID of the VM that runs it, while one does.
    vm: Option<String>,
}

impl Guests {
    pub(crate) fn new() -> Self {
        Self { runtime: Handle::current(), by_disk: Mutex::default() }
    }

    /// Switches on a VM's guest, if it is one that is played.
    pub(super) async fn start(
        &self,
        api: &Api,
        host: &Machine,
        vm: &Value,
        disk: &Value,
    ) -> Result<()> {
        let key = disk.text("/metadata/uid");
        if !locked(&self.by_disk).contains_key(key) {
            let Some(guest) = self.build(api, host, vm, disk).await? else { return Ok(()) };
            locked(&self.by_disk).insert(key.to_owned(), guest);
        }
        if let Some(guest) = locked(&self.by_disk).get_mut(key).filter(|guest| guest.vm.is_none()) {
            guest.vm = Some(vm.text("/metadata/uid").to_owned());
            guest.machine.restart();
        }
        Ok(())
    }

    /// Switches off the guest of every VM whose UID is not among those `running`.
    pub(super) fn stop_all_but(&self, running: &BTreeSet<&str>) {
        for guest in locked(&self.by_disk).values_mut() {
            if guest.vm.take_if(|vm| !running.contains(vm.as_str())).is_some() {
                guest.machine.switch_off();
            }
        }
    }

    /// A VM's `status.interfaces`. On a bridge, only an agent inside can tell its address.
    pub(super) fn interfaces(&self, vm: &Value) -> Option<Value> {
        let guests = locked(&self.by_disk);
        let runs_it = |guest: &&Guest| guest.vm.as_deref() == Some(vm.text("/metadata/uid"));
        let guest = guests.values().find(runs_it).filter(|guest| guest.has_agent)?;
        // Talos starts no extension in maintenance mode.
        if !matches!(guest.machine.disk(), Disk::Talos(install) if install.has_config()) {
            return None;
        }
        let address = *guest.machine.ports.addresses().first()?;
        Some(json!([{
            "name": vm.at("/spec/template/spec/networks/0/name"),
            "mac": guest.machine.hardware.nics.first()?.mac_text(),
            "ipAddress": address,
            "ipAddresses": [address],
        }]))
    }

    async fn build(
        &self,
        api: &Api,
        host: &Machine,
        vm: &Value,
        disk: &Value,
    ) -> Result<Option<Guest>> {
        let spec = vm.at("/spec/template/spec");
        let class = disk.at("/spec/storageClassName");
        let images = api.list(IMAGES).await?;
        let image = images.iter().find(|image| image.at("/status/storageClassName") == class);
        let talos = image.and_then(|image| Image::at(image.text("/spec/url")));
        let first = |devices| {
            spec.items(devices).iter().filter_map(|device| device["bootOrder"].as_u64()).min()
        };
        let (by_network, by_disk) =
            (first("/domain/devices/interfaces"), first("/domain/devices/disks"));
        if talos.is_none() && (image.is_some() || by_network.is_none()) {
            return Ok(None);
        }

        let world = host.world.clone();
        let has_agent = talos
            .as_ref()
            .is_some_and(|talos| world.factory.includes(&talos.schematic, GUEST_AGENT));
        let contents = match talos {
            Some(talos) => Disk::Talos(Arc::new(talos.clone_with(user_data(api, vm).await?))),
            None => Disk::Blank,
        };
        let hardware = hardware(api, host, vm, disk).await?;
        let machine = self.runtime.spawn(Machine::start(hardware, world)).await??;
        machine.erase(contents)?;
        if by_network.is_some_and(|network| by_disk.is_none_or(|disk| network < disk)) {
            *locked(&machine.boot_override) =
                BootOverride { network: true, lasts: Lasts::Continuous, ..Default::default() };
        }
        Ok(Some(Guest { machine, has_agent, vm: None }))
    }
}

async fn hardware(api: &Api, host: &Machine, vm: &Value, disk: &Value) -> Result<Hardware> {
    let spec = vm.at("/spec/template/spec");
    let mut nics = Vec::new();
    for interface in spec.items("/domain/devices/interfaces") {
        let network = spec.items("/networks").iter().find(|it| it["name"] == interface["name"]);
        let attachment = network.map_or("", |network| network.text("/multus/networkName"));
        let mac = match interface.text("/macAddress") {
            "" => std::array::from_fn(|place| if place == 0 { 2 } else { rand::random() }),
            stated => stated.parse::<Mac>().ok().context("a MAC address is malformed")?.octets(),
        };
        nics.push(Nic {
            name: format!("eth{}", nics.len()),
            mac,
            megabits: None,
            boots: interface["bootOrder"].is_u64(),
            network: Some(bridge::network(api, host, vm.namespace(), attachment).await?),
        });
    }
    // Consoles and disks go by name.
    let is_plain = vm.namespace() == "default"
        && host.world.site.machines.iter().all(|machine| machine.name != vm.name());
    let size = bytes(disk.text("/spec/resources/requests/storage"));
    Ok(Hardware {
        name: if is_plain { vm.name().into() } else { format!("{}_{}", vm.namespace(), vm.name()) },
        cpu: spec.at("/domain/cpu/cores").as_u64().unwrap_or(1).try_into()?,
        memory: bytes(spec.text("/domain/resources/limits/memory")),
        disks: vec![Drive { device: "/dev/vda".into(), symlink: None, size }],
        nics,
        ..Hardware::default()
    })
}

/// The value of a Kubernetes quantity that is a whole number.
fn bytes(quantity: &str) -> u64 {
    let unit = quantity.trim_start_matches(|it: char| it.is_ascii_digit());
    let number: u64 = quantity.trim_end_matches(unit).parse().unwrap_or(0);
    let base: u64 = if unit.ends_with('i') { 1024 } else { 1000 };
    let power = ["k", "M", "G", "T"].iter().zip(1..).find_map(|(prefix, power)| {
        unit.trim_end_matches('i').eq_ignore_ascii_case(prefix).then_some(power)
    });
    number.saturating_mul(base.pow(power.unwrap_or(0)))
}
