//! The steps that fill the cache. A file's hash is recorded in the lock the first time it is seen.

mod catalogue;
mod loaders;
mod programs;

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
pub(crate) use catalogue::*;
pub(crate) use loaders::{fetch_loaders, loaders};
pub(crate) use programs::FetchPrograms;
use seedbed_drivers::{Checksum, Progress as Transfer, WrongFile};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Download;
use seedbed_render::talos::Schematic;

use crate::Site;

/// A transfer that falls silent fails long before this.
const DEADLINE: Duration = Duration::from_hours(12);

type OnTransfer<'a> = &'a dyn Fn(Transfer);

pub(crate) struct Fetch<'a> {
    pub(crate) site: &'a Site,
    pub(crate) what: Download,
}

impl Fetch<'_> {
    fn unpack(&self) -> Result<()> {
        let wanted = self.what == Download::Ipxe && !self.site.files(self.what).is_empty();
        if wanted { loaders::unpack(self.site) } else { Ok(()) }
    }

    fn with_cure(&self, file: &File, cause: anyhow::Error) -> Failure {
        let next = cause.is::<WrongFile>().then(|| match self.site.recorded_hash(file) {
            Some(_) => "if upstream really did replace the file, delete its line from lab.lock",
            None => "a mirror or proxy gives another file than its makers did; fetch it directly",
        });
        Failure { cause, next: next.map(str::to_owned) }
    }
}

#[async_trait(?Send)]
impl Step for Fetch<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        for file in self.site.files(self.what) {
            let name = file.name();
            let Some(expected) = self.site.recorded_hash(&file) else {
                return Ok(Seen::NotYet(format!("the lock has no hash for {name}")));
            };
            if self.site.downloads().cached(&file.url, Some(&expected)).await?.is_none() {
                return Ok(Seen::NotYet(format!("{name} is missing from the cache, or corrupt")));
            }
        }
        Ok(Seen::Holds(self.unpack()?))
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        for file in self.site.files(self.what) {
            let on_transfer = |transfer| progress.saw(share(transfer));
            let download = self.site.download(&file, &on_transfer);
            let fetch = async { download.await.map_err(|cause| self.with_cure(&file, cause)) };
            let sha256 = progress.wait(file.name(), DEADLINE, fetch).await?;
            self.site.record(|lock| _ = lock.downloads.insert(file.url, sha256))?;
        }
        Ok(self.unpack()?)
    }

    fn advice(&self) -> String {
        "check the version in lab.yaml, and run `seedbed fetch` where there is a way out".to_owned()
    }
}

impl Site {
    /// Has the download steps get every file of the lab, whether or not a machine needs it now.
    pub fn fetch_all(&mut self) {
        self.fetches_all = true;
    }

    /// The files of one download step that this run needs.
    pub(crate) fn files(&self, download: Download) -> Vec<File> {
        let wanted = self.fetches_all || needed(self, download);
        if wanted { files(&self.lab, download) } else { Vec::new() }
    }

    /// Gets a file into the cache, checked as well as it can be, and returns its SHA-256 hash.
    async fn download(&self, file: &File, on_transfer: OnTransfer<'_>) -> Result<String> {
        let downloads = self.downloads();
        if let Origin::Built(schematic) = &file.origin
            && !downloads.path(&file.url).exists()
        {
            self.register_schematic(schematic).await?;
        }
        let expected = match (self.recorded_hash(file), &file.origin) {
            (Some(recorded), _) => Some(recorded),
            // A mirror may hold its owner's own build, which the lock then pins.
            (None, Origin::Pinned(hash)) => {
                self.settings.mirror.is_none().then(|| Checksum::Sha256((*hash).to_owned()))
            }
            (None, Origin::Listed(list)) => Some(self.listed(file, list).await?),
            (None, Origin::Built(_) | Origin::FirstUse) => None,
        };
        Ok(downloads.fetch(&file.url, expected.as_ref(), on_transfer).await?.sha256)
    }

    async fn listed(&self, file: &File, list: &str) -> Result<Checksum> {
        let downloads = self.downloads();
        // An old list, or a proxy's login page in its place, would refuse the file for ever.
        if !downloads.path(&file.url).exists() {
            downloads.refresh(list)?;
        }
        let list = downloads.fetch(list, None, &|_| {}).await?;
        let listed = listed_hash(&std::fs::read_to_string(list.path)?, file.name());
        listed.with_context(|| format!("upstream lists no hash for {}", file.name()))
    }

    /// The address of the lab's Harvester ISO, and the SHA-512 hash that its makers give.
    pub(crate) async fn harvester_iso(&self) -> Result<(String, String)> {
        for file in files(&self.lab, Download::Harvester) {
            if let Origin::Listed(list) = &file.origin
                && file.url.ends_with(HARVESTER_ISO)
                && let Checksum::Sha512(hash) = self.listed(&file, list).await?
            {
                return Ok((file.url, hash));
            }
        }
        anyhow::bail!("upstream lists no SHA-512 hash for Harvester's ISO")
    }

    fn recorded_hash(&self, file: &File) -> Option<Checksum> {
        self.lock().downloads.get(&file.url).cloned().map(Checksum::Sha256)
    }

    /// The Factory serves only schematics that it has been sent.
    pub(crate) async fn register_schematic(&self, schematic: &Schematic) -> Result<()> {
        if self.settings.offline {
            return Ok(());
        }
        let answer =
            self.downloads().post(&format!("{FACTORY}/schematics"), schematic.text.clone()).await?;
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
}

/// A file's line in the output of `sha256sum` or `sha512sum`.
fn listed_hash(list: &str, name: &str) -> Option<Checksum> {
    let mut entries = list.lines().filter_map(|line| line.split_once(' '));
    let (hash, _) = entries.find(|(_, file)| file.trim_start_matches([' ', '*']) == name)?;
    match hash.len() {
        64 => Some(Checksum::Sha256(hash.to_owned())),
        128 => Some(Checksum::Sha512(hash.to_owned())),
        _ => None,
    }
}

/// In coarse steps, since each new text is an event.
pub(crate) fn share(Transfer { received, total }: Transfer) -> String {
    match total {
        Some(total @ 1..) => {
            format!("{}% of {} MB", received * 20 / total * 5, total.div_ceil(1_000_000))
        }
        _ => format!("{} MB", received / 20_000_000 * 20),
    }
}
