//! The steps that fill the cache. A file's hash is recorded in the lock the first time it is seen.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::try_join_all;
use seedbed_drivers::{Checksum, Program, Programs, Progress as Transfer, ipxe};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_folder::{Access, write};
use seedbed_model::{Platform, System, Version};
use seedbed_netboot::Loader;
use seedbed_plan::Download;
use seedbed_render::charts;
use seedbed_render::harvester::release_file;
use seedbed_render::talos::Schematic;

use crate::Site;

const FACTORY: &str = "https://factory.talos.dev";
pub(crate) const TALOS_KERNEL: &str = "kernel-amd64";
pub(crate) const TALOS_INITRD: &str = "initramfs-amd64.xz";
pub(crate) const HARVESTER_KERNEL: &str = "vmlinuz-amd64";
pub(crate) const HARVESTER_INITRD: &str = "initrd-amd64";
pub(crate) const HARVESTER_ROOTFS: &str = "rootfs-amd64.squashfs";
pub(crate) const HARVESTER_ISO: &str = "amd64.iso";
pub(crate) const HARVESTER_FILES: [&str; 4] =
    [HARVESTER_KERNEL, HARVESTER_INITRD, HARVESTER_ROOTFS, HARVESTER_ISO];

/// A transfer that falls silent fails long before this.
const DEADLINE: Duration = Duration::from_hours(12);

type OnTransfer<'a> = &'a dyn Fn(Transfer);

pub(crate) struct FetchPrograms<'a> {
    pub(crate) site: &'a Site,
}

impl FetchPrograms<'_> {
    fn missing(&self) -> Vec<Program> {
        let for_platform =
            self.site.lab.platform.iter().flat_map(|_| [Program::Talosctl, Program::Helm]);
        let needed = [Program::Sops, Program::AgeKeygen].into_iter().chain(for_platform);
        needed
            .filter(|program| Programs::new(&self.site.settings).find(*program).is_none())
            .collect()
    }

    fn missing_names(&self) -> String {
        self.missing().into_iter().map(Program::name).collect::<Vec<_>>().join(", ")
    }
}

#[async_trait(?Send)]
impl Step for FetchPrograms<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(Seen::unless(
            (!self.missing().is_empty())
                .then(|| format!("{} not fetched yet", self.missing_names())),
        ))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let fetches =
            try_join_all(self.missing().into_iter().map(|program| self.site.program(program)));
        progress.wait(&self.missing_names(), DEADLINE, async { Ok(fetches.await?) }).await.map(drop)
    }

    fn advice(&self) -> String {
        "check this workstation's connection, or set SEEDBED_MIRROR".to_owned()
    }
}

pub(crate) struct Fetch<'a> {
    pub(crate) site: &'a Site,
    pub(crate) what: Download,
}

impl Fetch<'_> {
    /// Boot files are needed only by machines that are about to be installed.
    fn urls(&self) -> Vec<String> {
        let lab = &self.site.lab;
        let installs = |system| {
            let mut nodes = lab.physical_nodes().into_iter().filter(|node| node.system == system);
            nodes.any(|node| self.site.consented.contains(node.machine.name.as_str()))
        };
        match (self.what, &lab.platform, &lab.harvester) {
            (Download::Ipxe, ..) if !self.site.consented.is_empty() => {
                vec![ipxe::ARCHIVE.to_owned()]
            }
            (Download::Talos, Some(platform), _) if installs(System::Talos) => {
                [TALOS_KERNEL, TALOS_INITRD].map(|file| talos_file(platform, file)).into()
            }
            (Download::Harvester, _, Some(harvester)) if installs(System::Harvester) => {
                HARVESTER_FILES.map(|file| release_file(*harvester.version, file)).into()
            }
            (Download::Charts, ..) => {
                vec![charts::cilium(lab).archive, charts::argocd(lab).archive]
            }
            _ => Vec::new(),
        }
    }

    async fn fetch(&self, url: &str, on_transfer: OnTransfer<'_>) -> Result<String> {
        let site = self.site;
        let expected = match (self.what, &site.lab.harvester) {
            (Download::Ipxe, _) => return fetch_loaders(site, on_transfer).await,
            (Download::Harvester, Some(harvester)) if recorded(site, url).is_none() => {
                Some(published_checksum(site, *harvester.version, url).await?)
            }
            _ => recorded(site, url),
        };
        Ok(site.downloads().fetch(url, expected.as_ref(), on_transfer).await?.sha256)
    }
}

#[async_trait(?Send)]
impl Step for Fetch<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        for url in self.urls() {
            let Some(expected) = recorded(self.site, &url) else {
                return Ok(Seen::NotYet(format!("the lock has no hash for {}", file_name(&url))));
            };
            let unpacked =
                self.what != Download::Ipxe || loaders(self.site).all(|(_, path)| path.exists());
            if !unpacked || self.site.downloads().cached(&url, Some(&expected)).await?.is_none() {
                return Ok(Seen::NotYet(format!(
                    "{} is missing from the cache, or corrupt",
                    file_name(&url)
                )));
            }
        }
        Ok(Seen::Holds(()))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        if let (Download::Talos, Some(platform)) = (self.what, &self.site.lab.platform) {
            register_schematic(self.site, platform).await?;
        }
        for url in self.urls() {
            let on_transfer = |transfer| progress.saw(share(transfer));
            let fetch = async { Ok(self.fetch(&url, &on_transfer).await?) };
            let sha256 = progress.wait(file_name(&url), DEADLINE, fetch).await?;
            self.site.record(|lock| _ = lock.downloads.insert(url, sha256))?;
        }
        Ok(())
    }

    fn advice(&self) -> String {
        "check the version in lab.yaml and this workstation's connection; if upstream really did \
         replace a file, delete its line from lab.lock"
            .to_owned()
    }
}

pub(crate) fn talos_file(platform: &Platform, file: &str) -> String {
    format!("{FACTORY}/image/{}/v{}/{file}", Schematic::metal(platform).id(), platform.talos)
}

/// Where each build of iPXE is once it is unpacked.
pub(crate) fn loaders(site: &Site) -> impl Iterator<Item = (Loader, PathBuf)> {
    let folder = site.downloads().path(ipxe::ARCHIVE).with_added_extension("unpacked");
    [Loader::Undionly, Loader::Snponly, Loader::Ipxe]
        .into_iter()
        .map(move |loader| (loader, folder.join(loader.file_name())))
}

/// Downloads and unpacks iPXE, and returns the archive's hash.
pub(crate) async fn fetch_loaders(site: &Site, on_transfer: OnTransfer<'_>) -> Result<String> {
    // A mirror may hold its owner's own build, which the lock then pins.
    let pinned = site.settings.mirror.is_none().then(|| Checksum::Sha256(ipxe::SHA256.to_owned()));
    let expected = recorded(site, ipxe::ARCHIVE).or(pinned);
    let archive = site.downloads().fetch(ipxe::ARCHIVE, expected.as_ref(), on_transfer).await?;
    for (loader, path) in loaders(site) {
        let build = ipxe::build(&archive.path, &format!("x86_64/{}", loader.file_name()))?;
        write(&path, &build, Access::Shared)?;
    }
    Ok(archive.sha256)
}

fn recorded(site: &Site, url: &str) -> Option<Checksum> {
    site.lock().downloads.get(url).cloned().map(Checksum::Sha256)
}

/// The Factory serves only schematics that it has been sent.
async fn register_schematic(site: &Site, platform: &Platform) -> Result<()> {
    if site.settings.offline {
        return Ok(());
    }
    let schematic = Schematic::metal(platform);
    let answer =
        site.downloads().post(&format!("{FACTORY}/schematics"), schematic.text.clone()).await?;
    let answer: serde_json::Value =
        serde_json::from_str(&answer).context("the Image Factory's answer is not JSON")?;
    ensure!(
        answer["id"] == schematic.id(),
        "the Image Factory names the schematic {}, not {}",
        answer["id"],
        schematic.id()
    );
    Ok(())
}

async fn published_checksum(site: &Site, version: Version, url: &str) -> Result<Checksum> {
    let list =
        site.downloads().fetch(&release_file(version, "amd64.sha512"), None, &|_| {}).await?;
    let text = std::fs::read_to_string(list.path)?;
    let mut entries = text.lines().filter_map(|line| line.split_once("  "));
    let entry = entries.find(|(_, name)| *name == file_name(url));
    let (hash, _) =
        entry.with_context(|| format!("Harvester publishes no hash for {}", file_name(url)))?;
    Ok(Checksum::Sha512(hash.to_owned()))
}

fn file_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// In coarse steps, since each new text is an event.
fn share(Transfer { received, total }: Transfer) -> String {
    match total {
        Some(total @ 1..) => {
            format!("{}% of {} MB", received * 20 / total * 5, total.div_ceil(1_000_000))
        }
        _ => format!("{} MB", received / 20_000_000 * 20),
    }
}
