//! The person at the NAS, who makes a VM from nothing but the instructions that `up` printed.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::Machine;
use super::ipxe::Linux;
use crate::internet::mirror;
use crate::internet::placeholder::Placeholder;
use crate::record::locked;
use crate::site::{Drive, Hardware, Nic};
use crate::world::World;

/// From the range that Synology gives its VMs.
pub(crate) const MAC: [u8; 6] = [0x02, 0x11, 0x32, 0x2a, 0x5e, 0xed];

/// Makes the VM, unless it is there, and starts it.
pub(super) async fn make_vm(world: &Arc<World>, name: &str, instructions: &str) -> Result<()> {
    let made = locked(&world.machines).iter().find(|it| it.hardware.name == name).cloned();
    let machine = if let Some(machine) = made {
        machine
    } else {
        let (hardware, disc) = read(world, name, instructions)?;
        let machine = Machine::start(hardware, world.clone()).await?;
        *locked(&machine.disc) = Some(disc);
        machine
    };
    if !machine.is_on() {
        machine.console.say("somebody made this VM on the NAS and started it");
        machine.restart();
    }
    Ok(())
}

fn read(world: &World, name: &str, instructions: &str) -> Result<(Hardware, Linux)> {
    let words: Vec<_> = instructions.split_whitespace().collect();
    let number_before = |what: &str| {
        let before = instructions.split_once(what).map(|(before, _)| before);
        let number = before.and_then(|text| text.split_whitespace().last()?.parse::<u64>().ok());
        number.with_context(|| format!("the instructions do not say how many {what}"))
    };
    let url = words.iter().find_map(|word| word.strip_prefix("https://"));
    let iso = mirror::file(world, url.context("the instructions name no ISO")?)?;
    let Some(Placeholder::TalosIso { version, arguments }) =
        iso.and_then(|it| Placeholder::read(&it))
    else {
        bail!("the address in the instructions has no ISO");
    };
    // The guest's kernel names the devices.
    let nic = if arguments.iter().any(|it| it == "net.ifnames=0") { "eth0" } else { "ens3" };
    let disk = if instructions.contains("SCSI") { "/dev/sda" } else { "/dev/vda" };
    let hardware = Hardware {
        name: name.to_owned(),
        cpu: number_before("CPUs")?.try_into()?,
        memory: number_before("GB of memory")? << 30,
        disks: vec![Drive {
            device: disk.to_owned(),
            symlink: None,
            size: number_before("GB disk")? << 30,
        }],
        nics: vec![Nic {
            name: nic.to_owned(),
            mac: MAC,
            boots: true,
            megabits: None,
            network: None,
        }],
        cluster: Some("platform"),
        ..Hardware::default()
    };
    let (kernel, initramfs) =
        (Placeholder::TalosKernel(version.clone()), Placeholder::TalosInitramfs(version));
    Ok((hardware, Linux { kernel, initrds: vec![initramfs], arguments }))
}
