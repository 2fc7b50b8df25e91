//! Has a person make the seed VM, and installs Talos on it.

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use seedbed_drivers::talos::{API_PORT, Disk, Node};
use seedbed_engine::{Advise, Failure, Progress, Seen, Step};
use seedbed_model::{Lab, Platform};
use seedbed_plan::SEED_DISK;
use seedbed_render::metal::SEED;
use seedbed_render::talos::{Schematic, seed_patches};

use crate::Site;
use crate::install::listens;
use crate::talos::Newcomer;

/// A person downloads an ISO, uploads it to the NAS and clicks through a wizard.
const DEADLINE: Duration = Duration::from_hours(1);

pub(super) struct Make<'a> {
    pub(super) site: &'a Site,
    pub(super) platform: &'a Platform,
    pub(super) address: Ipv4Addr,
}

impl Site {
    /// Whether going on would install Talos on a seed, and so erase its disk.
    pub async fn seed_is_blank(&self) -> bool {
        let Some(address) = self.seed().filter(|_| !self.is_bootstrapped()) else { return false };
        let answers = async { self.talos_node(address).await?.answers().await };
        !(listens(address, API_PORT).await && answers.await.is_ok())
    }
}

#[async_trait(?Send)]
impl Step for Make<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        self.refuse_second_cluster().await?;
        let absent = || format!("no seed of this lab answers at {}", self.address);
        Ok(Seen::unless(self.site.seed_is_blank().await.then(absent)))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let (site, address) = (self.site, self.address);
        if !site.consented.contains(SEED) {
            return Err(Failure::new(
                "the seed no longer answers, and nobody has agreed to erase it",
                "start its VM",
            ));
        }
        let patches = seed_patches(self.platform).into_iter();
        let patches: Vec<_> = patches.map(|path| site.folder.root().join(path)).collect();
        let config = site.talos_blueprint().await?.machine_config(true, &patches).await;
        let config = config.advise("mend the lab file or the patch that it names")?;

        if !listens(address, API_PORT).await {
            let schematic = Schematic::seed(&site.lab, self.platform, address);
            site.register_schematic(&schematic)
                .await
                .advise("check this workstation's way to the internet")?;
            let iso = schematic.file(*self.platform.talos, "metal-amd64.iso");
            progress.ask("make-vm", SEED, instructions(&site.lab, self.platform, &iso));
        }
        let objection = async |node: &Node| Ok(objection(&node.maintenance_disks().await?));
        let newcomer = Newcomer { name: "the seed", waits_at: address, address };
        newcomer.admit(site, &config, objection, DEADLINE, progress).await
    }

    fn advice(&self) -> String {
        format!(
            "look at the seed's console on the NAS: it must show {}, and reach its gateway and the internet",
            self.address
        )
    }
}

impl Make<'_> {
    /// With the lock gone, only the nodes themselves can say that the platform has been founded.
    async fn refuse_second_cluster(&self) -> Result<(), Failure> {
        let site = self.site;
        let first = site.lab.first_node().context("the platform has no first node")?;
        if !site.is_bootstrapped() && site.runs(&first).await {
            return Err(Failure::new(
                "the platform's first node runs, and a seed would found a second cluster beside it",
                "restore lab.lock from git, or remove `boot.seed` from lab.yaml",
            ));
        }
        Ok(())
    }
}

fn instructions(lab: &Lab, platform: &Platform, iso: &str) -> String {
    let (boot, own) = (&lab.boot.network.name, &platform.network);
    let tagged = lab.tag(own).map(|vlan| format!(" and VLAN {vlan} (`{}`) tagged", own.name));
    format!(
        "Make the seed VM on the NAS and start it, unless it is running:\n\
         1. Download {iso}\n\
         2. Give the VM 4 CPUs, 8 GB of memory, and one empty {} GB disk on a SATA or SCSI controller.\n\
         3. Give it one NIC, with no VLAN set. The NAS's port must carry `{boot}` untagged{}.\n\
         4. Attach the ISO, and have the VM boot from its disk first and from the ISO second.\n\
         Nothing is typed at its console.",
        SEED_DISK.gigabytes,
        tagged.unwrap_or_default(),
    )
}

/// The seed has no MAC on record, so it is known by its disk. No machine in a rack has only that.
fn objection(disks: &[Disk]) -> Option<String> {
    const GIGABYTE: u64 = 1_000_000_000;
    // Talos lists the ISO and its own loop devices too.
    let real: Vec<_> = disks.iter().filter(|disk| disk.size >= 2 * GIGABYTE).collect();
    let wanted = SEED_DISK.gigabytes * GIGABYTE;
    if matches!(real[..], [only] if only.dev_path == SEED_DISK.path && only.size.abs_diff(wanted) <= wanted / 8)
    {
        return None;
    }
    let found = real.iter().map(|disk| format!("{} of {}GB", disk.dev_path, disk.size / GIGABYTE));
    Some(format!(
        "it should have one disk, {} of {}GB, and has [{}]",
        SEED_DISK.path,
        SEED_DISK.gigabytes,
        found.collect::<Vec<_>>().join(", ")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_vm_with_the_one_disk_of_the_instructions_is_erased() {
        let judge = |disks: &[(&str, u64)]| {
            let disk =
                |&(path, size): &(&str, _)| Disk { dev_path: path.into(), size, symlinks: vec![] };
            objection(&disks.iter().map(disk).collect::<Vec<_>>())
        };
        assert_eq!(judge(&[("/dev/sr0", 300 << 20), ("/dev/sda", 40 << 30)]), None);
        assert_eq!(judge(&[("/dev/sda", 40_000_000_000)]), None);
        assert!(judge(&[("/dev/vda", 40 << 30)]).unwrap().ends_with("has [/dev/vda of 42GB]"));
        assert!(judge(&[("/dev/sda", 4000 << 30)]).is_some());
        assert!(judge(&[("/dev/sda", 40 << 30), ("/dev/sdb", 40 << 30)]).is_some());
    }
}
