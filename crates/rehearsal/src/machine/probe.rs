//! Alpine's netboot kernel with Seedbed's script in its initramfs, and the labels that it can see.
//!
//! The script itself is not run: it would describe the host. It is run under QEMU instead.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use super::dhcp::{self, Client};
use super::{CommandLine, Exit, Machine, Port, pci};
use crate::internet::placeholder::Placeholder;
use crate::net::http::{self, Trust};
use crate::record::locked;

/// The partitions that an installer makes.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    Talos,
    Harvester,
    Vyos,
}

impl Layout {
    /// Each partition's name, and its file system's label if that is ext4.
    fn partitions(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Talos => &[("EFI", ""), ("META", ""), ("STATE", ""), ("EPHEMERAL", "")],
            Self::Harvester => &[
                ("efi", ""),
                ("oem", "COS_OEM"),
                ("recovery", "COS_RECOVERY"),
                ("state", "COS_STATE"),
                ("persistent", "COS_PERSISTENT"),
            ],
            Self::Vyos => &[("", ""), ("", ""), ("", "persistence")],
        }
    }
}

impl Machine {
    /// Partitions the disk at `path`, until the next [`erase`](Self::erase).
    pub(crate) fn partition(&self, path: &str, layout: Layout) -> Result<()> {
        *locked(&self.layout) = Some((self.hardware.drive(path)?.device.clone(), layout));
        Ok(())
    }
}

/// `programs` are those at the root of Seedbed's initramfs.
pub(super) async fn run(
    machine: &Machine,
    version: &str,
    programs: &[String],
    arguments: &CommandLine,
) -> Result<Exit> {
    let init = arguments.get("rdinit").and_then(|path| path.strip_prefix('/'));
    ensure!(
        programs.iter().any(|program| Some(program.as_str()) == init),
        "Alpine's own init runs, and mounts every disk in search of its packages"
    );
    let needed = |key| arguments.get(key).with_context(|| format!("the probe has no {key}"));
    let hardware = &machine.hardware;
    let nic = match arguments.get("seedbed_mac") {
        Some(mac) => hardware.nic_with_mac(mac).context("no port reaches the boot server")?,
        None => hardware.boot_nic(),
    };
    let lease = dhcp::lease(machine, Port::untagged(nic), Client::System).await?;
    machine.ports.connect(&lease.addressing).await?;
    let drivers = Placeholder::read(&http::download(needed("seedbed_drivers")?).await?);
    let report = if drivers == Some(Placeholder::AlpineModloop(version.into())) {
        describe(machine, arguments)
    } else {
        "failed\twhy=it cannot mount its drivers\n".to_owned()
    };
    let client = http::client(Trust::Only(""), None)?;
    if !machine.world.faults.once(&format!("report-lost.{}", hardware.name)) {
        let sent = client.post(needed("seedbed_report")?).body(report).send().await;
        match sent.and_then(reqwest::Response::error_for_status) {
            Ok(_) => machine.console.say("the probe has reported"),
            Err(error) => machine.console.say(error.without_url()),
        }
    }

    let waiting = needed("seedbed_waiting")?;
    while http::download(waiting).await.is_ok() || http::download(waiting).await.is_ok() {
        sleep(Duration::from_millis(100)).await;
    }
    if http::download(needed("seedbed_off")?).await.is_ok() {
        return Ok(Exit::PowerOff);
    }
    sleep(Duration::from_secs(needed("seedbed_linger")?.parse()?)).await;
    Ok(Exit::Reboot)
}

fn describe(machine: &Machine, _arguments: &CommandLine) -> String {
    let hardware = &machine.hardware;
    let fault = |name| format!("{name}.{}", hardware.name);
    let faults = &machine.world.faults;
    let (cpu, memory) = (hardware.cpu, hardware.memory);
    let mut lines = vec![format!(
        "machine\tcpu={cpu}\tmemory={memory}\tfirmware=uefi\tvendor=Seedbed\tproduct=Played machine"
    )];
    let functions = pci::functions(machine);
    for pci::Function { address, id, class, group, .. } in &functions {
        let (vendor, device) = id.split_once(':').unwrap_or_default();
        lines.push(format!(
            "pci\taddress={address}\tvendor=0x{vendor}\tdevice=0x{device}\tclass=0x{class}00\tgroup={group}"
        ));
    }
    let address = |of| functions.iter().find(|it| it.serves == of).map_or("", |it| &it.address);
    let nics = hardware.nics.iter().enumerate();
    for (place, nic) in nics.filter(|(_, nic)| nic.boots || !faults.has(&fault("missing-nic"))) {
        let speed = nic.megabits.map_or("-1".to_owned(), |speed| speed.to_string());
        let (mac, pci) = (nic.mac_text(), address(pci::Serves::Nic(place)));
        lines.push(format!("nic\tmac={mac}\tspeed={speed}\tpci={pci}"));
    }
    let layout = locked(&machine.layout).clone();
    for (place, drive) in hardware.disks.iter().enumerate() {
        let name = drive.device.trim_start_matches("/dev/");
        let sectors = drive.size / if faults.has(&fault("other-disk")) { 1024 } else { 512 };
        let pci = address(pci::Serves::Disk(place));
        lines.push(format!("disk\tname={name}\tsectors={sectors}\treadable=1\tpci={pci}"));
        lines.extend(drive.symlink.iter().map(|link| format!("link\tpath={link}")));
        let layout = layout.iter().filter(|(device, _)| *device == drive.device);
        for (number, (name, label)) in (1..).zip(layout.flat_map(|(_, layout)| layout.partitions()))
        {
            lines.push(format!(
                "partition\tnumber={number}\tname={name}\treadable=1\tlabel={label}"
            ));
        }
    }
    if !faults.once(&fault("report-cut")) {
        lines.push("end\n".to_owned());
    }
    lines.join("\n")
}

/// The executable files of an initramfs in the `newc` form, read as the kernel does.
pub(super) fn programs(mut archive: &[u8]) -> Option<Vec<String>> {
    const HEADER: usize = 110;
    let mut programs = Vec::new();
    loop {
        let header = str::from_utf8(archive.get(..HEADER)?).ok()?.strip_prefix("070701")?;
        let field =
            |place: usize| usize::from_str_radix(header.get(8 * place..8 * place + 8)?, 16).ok();
        let name_ends = HEADER + field(11)?;
        let name = str::from_utf8(archive.get(HEADER..name_ends - 1)?).ok()?;
        if name == "TRAILER!!!" {
            return Some(programs);
        }
        if field(1)? & 0o170_100 == 0o100_100 {
            programs.push(name.to_owned());
        }
        archive = archive.get(name_ends.next_multiple_of(4) + field(6)?.next_multiple_of(4)..)?;
    }
}
