//! Virtual machines, with their disks, NICs and cards.

use seedbed_model::{Mac, Name};
use serde_json::{Map, Value, json};

use super::cloud_init::{self, CloudInit};
use super::cluster::{VMS, VOLUMES, annotation, name};
use super::storage::DEFAULT_CLASS;
use super::{Guess, size};
use crate::lab_file::is_taken;
use crate::tree::{list, text};
use crate::yaml::compact;

type Entries = Map<String, Value>;

pub(super) fn of(guess: &mut Guess<'_>, classes: &Entries, images: &Entries) -> Entries {
    let cluster = guess.cluster;
    let candidates = cluster.own(VMS).filter(|vm| !guess.is_out(VMS, vm));
    let keys = cloud_init::common_keys(candidates.filter_map(|vm| CloudInit::of(cluster, vm)));
    let vms = guess.each(VMS, |guess, vm| {
        let spec = &vm["spec"]["template"]["spec"];
        let disks = disks(guess, vm, classes, images)?;
        let is_windows = vm["metadata"]["labels"]["harvesterhci.io/os"] == "windows";
        let first_boot = CloudInit::of(cluster, vm);
        let is_uefi = spec.pointer("/domain/firmware/bootloader/efi").is_some();
        let cores = spec["domain"]["cpu"]["cores"].as_u64().and_then(|it| u32::try_from(it).ok());
        let memory = size(text(spec, "/domain/resources/limits/memory"));
        Ok(compact(json!({
            "os": is_windows.then_some("windows"),
            "firmware": (is_uefi != is_windows).then_some(if is_uefi { "uefi" } else { "bios" }),
            "running": (vm["spec"]["runStrategy"] == "Halted").then_some(false),
            "cpu": cores.ok_or("it has no number of cores")?,
            "memory": memory.ok_or("it has no limit on its memory")?.to_string(),
            "disks": disks,
            "nics": nics(guess, spec, first_boot.as_ref())?,
            "devices": cards(guess, spec)?,
            "cloudInit": first_boot.map(|first_boot| first_boot.own(name(vm), keys.len())).transpose()?,
        })))
    });
    guess.draft.ssh_keys = keys;
    vms.into_iter().collect()
}

fn disks(
    guess: &Guess<'_>,
    vm: &Value,
    classes: &Entries,
    images: &Entries,
) -> Result<Entries, String> {
    let (spec, mut disks) = (&vm["spec"]["template"]["spec"], Entries::new());
    for volume in list(spec, "/volumes") {
        let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() else { continue };
        let disk: Name = text(volume, "/name").parse()?;
        let expected = format!("{}-{disk}", name(vm));
        if claim != expected {
            return Err(format!(
                "its volume {claim} would be {expected} in a lab, and the VM would lose its data"
            ));
        }
        let claim =
            guess.cluster.get(VOLUMES, claim).ok_or(format!("its volume {claim} is missing"))?;
        let image = annotation(claim, "harvesterhci.io/imageId")
            .rsplit('/')
            .next()
            .filter(|it| !it.is_empty());
        let class = Some(text(claim, "/spec/storageClassName"))
            .filter(|it| image.is_none() && *it != DEFAULT_CLASS);
        if let Some(image) = image.filter(|image| !images.contains_key(*image)) {
            return Err(format!("its image {image} is left out"));
        }
        if let Some(class) = class.filter(|class| !classes.contains_key(*class)) {
            return Err(format!("its storage class {class} is left out"));
        }
        let mut drives = list(spec, "/domain/devices/disks").iter();
        let is_cdrom = drives.any(|it| it["name"] == volume["name"] && it["cdrom"].is_object());
        let size = size(text(claim, "/spec/resources/requests/storage")).map(|it| it.to_string());
        let entry = json!({ "image": image, "size": size, "class": class, "cdrom": is_cdrom.then_some(true) });
        disks.insert(disk.to_string(), compact(entry));
    }
    Ok(disks)
}

fn nics(
    guess: &Guess<'_>,
    spec: &Value,
    first_boot: Option<&CloudInit>,
) -> Result<Vec<Value>, String> {
    let pairs = list(spec, "/networks").iter().zip(list(spec, "/domain/devices/interfaces"));
    let nics = pairs.enumerate().map(|(index, (network, interface))| {
        let network =
            cloud_init::attachment(network).filter(|it| is_taken(&guess.draft.networks, it));
        let mac = text(interface, "/macAddress").parse::<Mac>().ok();
        if let Some(machine) =
            mac.and_then(|mac| guess.draft.machines.iter().find(|it| it.has(mac)))
        {
            return Err(format!("another source has it as the machine {}", machine.name));
        }
        Ok(compact(json!({
            "network": network.ok_or("it is on the pods' network, or on one that is left out")?,
            "address": first_boot.and_then(|first_boot| first_boot.address(index)).map(|it| it.addr()),
            "mac": mac,
        })))
    });
    nics.collect()
}

fn cards(guess: &Guess<'_>, spec: &Value) -> Result<Vec<String>, String> {
    let mut cards = Vec::new();
    for device in list(spec, "/domain/devices/hostDevices").iter().map(|it| text(it, "/name")) {
        let mut known = guess.draft.lock.harvester.cards.iter();
        let card = known.find(|(_, devices)| devices.iter().any(|it| it.name == device));
        let (card, _) = card.ok_or(format!("its device {device} is left out"))?;
        if !cards.contains(card) {
            cards.push(card.clone());
        }
    }
    Ok(cards)
}
