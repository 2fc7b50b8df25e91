//! The person who installs the router by hand, and types only what `up` has printed.

use std::fs;

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;

use super::config::Config;
use super::{Install, verify};
use crate::machine::{Disk, Layout, Machine};

pub(crate) fn install_by_hand(machine: &Machine, instructions: &str) {
    machine.console.say("somebody follows the instructions");
    if let Err(error) = follow(machine, instructions) {
        machine.console.halt(&error);
    }
}

fn follow(machine: &Machine, instructions: &str) -> Result<()> {
    let hardware = &machine.hardware;
    let named = hardware.nics.iter().position(|nic| instructions.contains(&nic.mac_text()));
    let nic = named.context("they name no port")?;
    let (mut candidate, mut running, mut copied) = (Config::default(), Config::default(), None);
    let mut printed = None;
    for line in instructions.replace("PORT", &format!("eth{nic}")).lines().map(str::trim) {
        if let Some(path) = line.strip_prefix("readlink -f ") {
            printed = Some(&hardware.drive(path.trim_matches('\''))?.device);
        } else if line == "install image" && !matches!(machine.disk(), Disk::Vyos(_)) {
            // The installer takes only kernel names, and mirrors two disks unless it is told not to.
            let disk = printed.context("they give no name that the installer takes")?;
            let mirrors = hardware.disks.len() > 1 && !instructions.contains("no to RAID-1");
            ensure!(!mirrors, "RAID-1 is not played; it would erase two disks");
            machine.erase(Disk::Unfinished)?;
            machine.partition(disk, Layout::Vyos)?;
            machine.finish_install(Disk::Vyos(Install::new(Config::default())));
        } else if let Some(statement) = line.strip_prefix("set ") {
            candidate.set(statement);
        } else if line == "commit" {
            verify::paths(&candidate, machine.world.supplies.upstream.as_deref())?;
            running = candidate.clone();
        } else if let Some((file, target)) =
            line.strip_prefix("scp '").and_then(|it| it.rsplit_once("' "))
        {
            let address = running.one::<Ipv4Net>(&format!("interfaces ethernet eth{nic} address"));
            let is_reached = address.is_some_and(|address| {
                address.contains(&machine.world.site.workstation)
                    && target == format!("vyos@{}:/config/config.boot", address.addr())
            });
            ensure!(
                is_reached && hardware.nics[nic].boots && running.has("service ssh"),
                "scp failed"
            );
            copied = Some(Config::load(&fs::read_to_string(file.replace(r"'\''", "'"))?)?);
        } else if line == "reboot"
            && let Disk::Vyos(disk) = machine.disk()
            && let Some(config) = copied.take()
        {
            *crate::record::locked(&disk.saved) = config;
            machine.restart();
        }
    }
    Ok(())
}
