//! Boots Talos into maintenance mode, checks that it is the right machine, and pushes its config.
//!
//! Except for a reinstall, booting writes nothing: the disk is erased once the config is pushed.

use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use secrecy::SecretString;
use seedbed_drivers::talos::{self, API_PORT, Disk, Node};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Item, Machine, PhysicalNode, Platform, Size};
use seedbed_netboot::{BootOrder, Payload, What};
use seedbed_render::talos::Maintenance;

use crate::downloads::{TALOS_INITRD, TALOS_KERNEL, talos_file};
use crate::install::{BOOT_DEADLINE, boot_advice, listens};
use crate::{Cleared, Gate, Site, Standing, boot, power, seed};

/// The node pulls its installer image from the internet.
const INSTALL_DEADLINE: Duration = Duration::from_mins(30);

pub(crate) struct Install<'a> {
    pub(crate) site: &'a Site,
    pub(crate) platform: &'a Platform,
    pub(crate) node: PhysicalNode<'a>,
}

#[async_trait(?Send)]
impl Step for Install<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        if self.site.standing(&self.node).await? != Standing::Installed {
            return Ok(Seen::NotYet(format!(
                "no node of this cluster answers at {}",
                self.node.address
            )));
        }
        Ok(Seen::Holds(self.site.record_install(&self.node, *self.platform.talos)?))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, node) = (self.site, &self.node);
        let entry =
            self.platform.nodes.named(node.name.as_str()).context("the node is not in the lab")?;
        // Made first, so that a patch that Talos refuses stops the step before any machine starts.
        let config = super::machine_config(site, entry)
            .await
            .advise("mend the lab file or the patch that it names")?;
        let waiting = site.talos_node(self.maintenance().address).await?;

        if self.is_replaced() || site.recorded_standing(node)? == Standing::Blank {
            if site.goes_through_tinkerbell(node.machine) {
                self.refuse_stranger(&waiting).await?;
                if !seed::boot_first_node(site, node, &waiting, progress).await? {
                    site.await_found(node, progress).await?;
                    return Ok(site.record_install(node, *self.platform.talos)?);
                }
            } else if site.has_begun(node.machine)? && in_maintenance(&waiting).await {
                site.has_consent(node.machine)?;
                site.forget_install(node)?;
            } else {
                self.refuse_stranger(&waiting).await?;
                match site.gate(node.machine, node.system, progress).await? {
                    Gate::Cleared(cleared) => self.boot(*cleared, &waiting, progress).await?,
                    Gate::Installed => {
                        site.await_found(node, progress).await?;
                        return Ok(site.record_install(node, *self.platform.talos)?);
                    }
                }
            }
        }
        // After a kill there is no telling whether the config arrived, so the node's mode decides.
        let mut pushed = false;
        let installed = async || {
            if !pushed && in_maintenance(&waiting).await {
                match self.push(&waiting, &config).await {
                    // It may be leaving that mode on a config from before the kill.
                    Err(lost) if lost.next.is_none() && !talos::is_refusal(&lost.cause) => {
                        return Ok(Seen::NotYet(lost.to_string()));
                    }
                    result => result?,
                }
                pushed = true;
                progress.saw("it took its config");
            }
            Ok(site.talos_node(node.address).await?.answers().await.into())
        };
        let awaits = format!("Talos to install and answer at {}", node.address);
        progress.poll(&awaits, INSTALL_DEADLINE, installed).await.advise(format!(
            "look at the console of {name}, which must reach its gateway and the internet; `--reinstall {name}` starts over",
            name = node.machine.name
        ))?;
        Ok(site.record_install(node, *self.platform.talos)?)
    }

    fn advice(&self) -> String {
        boot_advice(&self.node)
    }
}

impl Install<'_> {
    async fn boot(
        &self,
        cleared: Cleared<'_>,
        waiting: &Node,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let (site, machine) = (self.site, self.node.machine);
        // Talos would halt on seeing it, and say so only on its console.
        if !self.is_replaced() && cleared.report.holds(self.node.system) {
            let name = &machine.name;
            return Err(Failure::new(
                format!("{name} still holds Talos, from before an install that was cut short"),
                format!("`--reinstall {name}` erases it; nothing was written to it"),
            ));
        }
        let cached =
            |file: &str| (file.to_owned(), site.downloads().path(&talos_file(self.platform, file)));
        let payload = Payload {
            files: [cached(TALOS_KERNEL), cached(TALOS_INITRD)].into(),
            ..Payload::default()
        };
        let mut wiping = self.is_replaced();
        let armed = cleared.boot(payload, &self.order(wiping), progress).await?;

        let mut last = "nothing from it yet".to_owned();
        let booted = async || {
            // Asked first, so that no event of the boot that led there is left unread.
            let is_up = in_maintenance(waiting).await;
            while let Some(event) = armed.try_next_event() {
                boot::tell(&event, progress)?;
                match &event.what {
                    What::TookScript => site.forget_install(&self.node)?,
                    // A wipe ends in a restart, which must come back here and not wipe again.
                    What::Delivered { name }
                        if name == TALOS_INITRD && std::mem::take(&mut wiping) =>
                    {
                        armed.offer(&self.order(false))?;
                        power::choose_network(site, machine).await?;
                    }
                    _ => {}
                }
                last = event.to_string();
            }
            Ok(if is_up { Seen::Holds(()) } else { Seen::NotYet(last.clone()) })
        };
        let awaits = format!("Talos's maintenance mode at {}", waiting.address);
        progress.poll(&awaits, BOOT_DEADLINE, booted).await.advise(format!(
            "{}; if it says that Talos is already installed, `--reinstall {}` erases that",
            armed.timeline().advice(),
            machine.name
        ))
    }

    fn is_replaced(&self) -> bool {
        self.site.replaced.contains(self.node.machine.name.as_str())
    }

    fn order(&self, wipe: bool) -> BootOrder {
        let mut arguments: Vec<String> =
            ["talos.platform=metal", "slab_nomerge", "pti=on", "console=tty0"]
                .map(str::to_owned)
                .into();
        // A machine that is switched off looks blank. If it is not, Talos stops there.
        arguments.push(
            if wipe { "talos.experimental.wipe=system" } else { "talos.halt_if_installed=1" }
                .to_owned(),
        );
        arguments.extend(self.maintenance().arguments);
        BootOrder {
            kernel: TALOS_KERNEL.to_owned(),
            initrds: vec![TALOS_INITRD.to_owned()],
            arguments,
        }
    }

    fn maintenance(&self) -> Maintenance {
        Maintenance::of(&self.site.lab, &self.site.lock(), &self.node)
    }

    /// Talos answers at the node's address, but neither in maintenance mode nor to our keys.
    async fn refuse_stranger(&self, waiting: &Node) -> Result<(), Failure> {
        let (site, node) = (self.site, &self.node);
        let name = node.machine.name.as_str();
        if !self.is_replaced()
            && site.attempt(node)?.is_none()
            && listens(node.address, API_PORT).await
            && !(waiting.address == node.address && in_maintenance(waiting).await)
        {
            return Err(Failure::new(
                format!("{} already runs Talos, with secrets other than this lab's", node.address),
                format!(
                    "restore the lab's secrets, or give the node another address; `--reinstall {name}` erases it"
                ),
            ));
        }
        Ok(())
    }

    /// Has the node erase its disk and install, if it is the machine that the lab file describes.
    async fn push(&self, waiting: &Node, config: &SecretString) -> Result<(), Failure> {
        let machine = self.node.machine;
        let mac = *machine.boot_nic.mac;
        if !waiting
            .maintenance_links()
            .await?
            .iter()
            .any(|link| link.hardware_addr.parse() == Ok(mac))
        {
            return Err(Failure::new(
                format!(
                    "the machine at {} is not {}: it has no NIC {mac}",
                    waiting.address, machine.name
                ),
                "switch that machine off, or give the node another address; it was sent no config",
            ));
        }
        if let Some(mismatch) = disk_mismatch(machine, &waiting.maintenance_disks().await?) {
            return Err(Failure::new(
                mismatch,
                "correct `disks.system` in lab.yaml; it was sent no config",
            ));
        }
        self.site.hand_over(&self.node)?;
        Ok(waiting.install(config).await?)
    }
}

pub(crate) async fn in_maintenance(node: &Node) -> bool {
    listens(node.address, API_PORT).await && node.maintenance_links().await.is_ok()
}

/// How the disk at the lab file's path differs from the one that the lab file describes.
fn disk_mismatch(machine: &Item<Machine>, found: &[Disk]) -> Option<String> {
    let (path, size) = (machine.system_disk.path.as_str(), *machine.system_disk.size);
    let named =
        |disk: &&Disk| disk.dev_path == path || disk.symlinks.iter().any(|link| link == path);
    // Labels round, and 1TB is sold as anything from 960GB to 1TiB.
    let alike = |disk: &Disk| disk.size.abs_diff(size.bytes()) <= size.bytes() / 8;
    if found.iter().find(named).is_some_and(alike) {
        return None;
    }
    let gigabytes = |disk: &Disk| Size::from_bytes(disk.size / 1_000_000_000 * 1_000_000_000);
    let real = found.iter().filter(|disk| disk.size >= 1_000_000_000);
    let listed: Vec<_> =
        real.map(|disk| format!("{} of {}", disk.dev_path, gigabytes(disk))).collect();
    Some(format!("{} has no disk {path} of {size}; it has {}", machine.name, listed.join(", ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_disk_is_known_by_path_or_link_and_by_rough_size() {
        let text = include_str!("../../../../examples/passthrough/lab.yaml");
        let lab =
            seedbed_model::read(&mut seedbed_source::Sources::default(), "", text, &mut Vec::new())
                .unwrap();
        let mismatch = |link: &str, size| {
            let disk = Disk {
                dev_path: "/dev/nvme1n1".into(),
                size,
                symlinks: vec![format!("/dev/disk/by-id/{link}")],
            };
            disk_mismatch(lab.machines.named("epyc").unwrap(), &[disk])
        };
        assert_eq!(mismatch("nvme-EXAMPLE_SN0001", 512_110_190_592), None);
        assert_eq!(mismatch("nvme-EXAMPLE_SN0001", 480_103_981_056), None);
        assert!(mismatch("nvme-EXAMPLE_SN0001", 1_000_204_886_016).is_some());
        assert!(
            mismatch("nvme-OTHER", 500_107_862_016)
                .unwrap()
                .ends_with("it has /dev/nvme1n1 of 500GB")
        );
    }
}
