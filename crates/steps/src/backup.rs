//! Backs up what git does not hold: the platform's etcd, OpenBao, and the router's running config.
//!
//! A backup is encrypted to the lab's SSH key, so whoever can open the lab's secrets can open it.

mod archive;
mod shelf;

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use archive::Desk;
use secrecy::ExposeSecret;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, name};
use seedbed_drivers::openbao::OpenBao;
use seedbed_drivers::{Program, age, keys, talos};
use seedbed_folder::{Access, write};
use seedbed_model::Service;

use crate::secrets::Secret;
use crate::{Site, health, router};

/// In the order in which they are restored: each needs those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Router,
    Etcd,
    OpenBao,
}

/// What came of a backup.
#[derive(Debug)]
pub struct Backup {
    /// Nothing if no part could be had.
    pub file: Option<PathBuf>,
    /// Each part's size in bytes, or why it is missing.
    pub parts: Vec<(Part, Result<u64>)>,
    /// The old ones that made way for it.
    pub removed: Vec<PathBuf>,
}

/// A backup that has been decrypted and verified. It is in clear under `.seedbed/` until dropped.
pub struct Opened {
    pub made: Option<jiff::Timestamp>,
    pub parts: Vec<Part>,
    desk: Desk,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Router, Self::Etcd, Self::OpenBao];
}

impl fmt::Display for Part {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Router => "router",
            Self::Etcd => "etcd",
            Self::OpenBao => "openbao",
        })
    }
}

impl Opened {
    pub(crate) fn path(&self, part: Part) -> PathBuf {
        self.desk.path(part)
    }
}

impl Site {
    /// The parts that this lab has.
    pub fn parts(&self) -> Vec<Part> {
        let platform = self.lab.platform.as_deref();
        let has = |part: &Part| match part {
            Part::Router => self.lab.router.is_some(),
            Part::Etcd => platform.is_some(),
            Part::OpenBao => platform.is_some_and(|platform| platform.runs(Service::OpenBao)),
        };
        Part::ALL.into_iter().filter(has).collect()
    }

    /// Writes a backup into a folder. Only a whole one makes the oldest go.
    pub async fn back_up(&self, folder: &Path) -> Result<Backup> {
        let mut backup = self.write_backup(folder).await?;
        if let Some(newest) =
            backup.file.as_ref().filter(|_| backup.parts.iter().all(|(_, it)| it.is_ok()))
        {
            let retain = self.lab.backup.as_ref().map_or(shelf::RETAIN, |backup| *backup.retain);
            backup.removed = shelf::prune(folder, self.lab.name.as_str(), retain, newest)?;
        }
        Ok(backup)
    }

    /// This lab's backups in a folder, the oldest first.
    pub fn backups(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        shelf::list(folder, self.lab.name.as_str())
    }

    pub(crate) async fn write_backup(&self, folder: &Path) -> Result<Backup> {
        self.is_built().await.context("the lab is not built yet")?;
        let (desk, mut parts) = (Desk::new(&self.folder)?, Vec::new());
        for part in self.parts() {
            let file = desk.path(part);
            let saved = self.save(part, &file).await.and_then(|()| Ok(file.metadata()?.len()));
            parts.push((part, saved));
        }
        let saved: Vec<_> =
            parts.iter().filter(|(_, it)| it.is_ok()).map(|(part, _)| *part).collect();
        if saved.is_empty() {
            return Ok(Backup { file: None, parts, removed: Vec::new() });
        }
        let (lab, now) = (self.lab.name.as_str(), jiff::Timestamp::now());
        desk.pack(lab, now, &saved)?;
        let unproved = shelf::prepare(folder, lab)?;
        let public =
            keys::ssh_public_key(self.secrets.get(&Secret::SshKey).await?.expose_secret())?;
        age::encrypt(&self.program(Program::Age).await?, &public, &desk.archive(), &unproved)
            .await?;
        drop(desk);
        // It gets its name only once it has been read back from where it lies.
        self.open_backup(&unproved).await.context("the backup could not be read back")?;
        Ok(Backup { file: Some(shelf::keep(&unproved, lab, now)?), parts, removed: Vec::new() })
    }

    pub async fn open_backup(&self, file: &Path) -> Result<Opened> {
        ensure!(file.is_file(), "there is no file {}", file.display());
        let (desk, key) = (Desk::new(&self.folder)?, self.secrets.get(&Secret::SshKey).await?);
        age::decrypt(&self.program(Program::Age).await?, &key, file, &desk.archive())
            .await
            .with_context(|| {
                format!("{} is damaged, or is no backup of this lab", file.display())
            })?;
        let (made, parts) =
            desk.unpack().with_context(|| format!("cannot use {}", file.display()))?;
        Ok(Opened { made: Some(made), parts, desk })
    }

    /// A bare snapshot of etcd, such as the platform writes to `backup.nfs`.
    pub fn open_snapshot(&self, file: &Path) -> Result<Opened> {
        talos::verify_snapshot(file).with_context(|| format!("cannot use {}", file.display()))?;
        let desk = Desk::new(&self.folder)?;
        std::os::unix::fs::symlink(file.canonicalize()?, desk.path(Part::Etcd))?;
        Ok(Opened { made: None, parts: vec![Part::Etcd], desk })
    }

    async fn save(&self, part: Part, file: &Path) -> Result<()> {
        let bytes = match part {
            // Only a member that has a leader answers, so its data is current.
            Part::Etcd => {
                let node =
                    self.any_control_plane(async |node| node.etcd_members().await.map(|_| node));
                return node.await.context("no member of etcd has a quorum")?.snapshot(file).await;
            }
            Part::OpenBao => {
                open_openbao(&self.connect_platform().await?).await?.snapshot().await?
            }
            Part::Router => router::export(self).await?.expose_secret().into(),
        };
        write(file, &bytes, Access::OwnerOnly)
    }
}

/// Logs in to the server that leads.
pub(crate) async fn open_openbao(platform: &Kubernetes) -> Result<OpenBao<'_>> {
    let pods = platform.list(Collection { namespace: Some("openbao"), ..health::PODS }).await?;
    let active = pods.iter().find(|pod| pod["metadata"]["labels"]["openbao-active"] == "true");
    OpenBao::login(platform, "openbao", active.map_or("openbao-0", name), "admin").await
}
