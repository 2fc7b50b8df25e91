//! The lab folder on disk: the lab file, the lock, generated files and private state.
//!
//! Every write replaces a file whole, so a kill at any moment leaves the old file or the new.

mod generated;
mod journal;
mod stamp;
mod state;

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use atomic_write_file::unix::OpenOptionsExt as _;
pub use generated::{Change, ChangeKind};
pub use journal::{Attempt, Journal};
use seedbed_model::Lock;
pub use stamp::is_generated;
pub use state::{Exclusive, State};

pub const LAB_FILE: &str = "lab.yaml";
/// In the folder's state.
pub const EVENT_LOG: &str = "events.jsonl";
pub const LOCK_FILE: &str = "lab.lock";
pub const SCHEMA_FILE: &str = "lab.schema.json";

/// A folder that holds a lab file.
#[derive(Clone, Debug)]
pub struct Folder {
    root: PathBuf,
}

impl Folder {
    /// The folder at `root`, which must hold a lab file.
    pub fn at(root: &Path) -> Result<Self> {
        let found = root.canonicalize().ok().filter(|root| root.join(LAB_FILE).exists());
        found.map(|root| Self { root }).with_context(|| {
            format!("there is no {LAB_FILE} in {}; `seedbed init DIR` writes one", root.display())
        })
    }

    /// The nearest folder at or above `start` that holds a lab file.
    pub fn nearest(start: &Path) -> Result<Self> {
        let root = start.ancestors().find(|folder| folder.join(LAB_FILE).exists());
        Self::at(root.with_context(|| {
            format!("there is no {LAB_FILE} here or above; name its folder with -C, or run `seedbed init DIR`")
        })?)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The lock, which is empty until something is settled.
    pub fn read_lock(&self) -> Result<Lock> {
        let text = read_if_present(&self.root.join(LOCK_FILE))?;
        Ok(text.map(|text| Lock::parse(&text)).transpose()?.unwrap_or_default())
    }

    /// Leaves the file alone if it already says the same.
    pub fn write_lock(&self, lock: &Lock) -> Result<()> {
        if self.read_lock()? == *lock {
            return Ok(());
        }
        write(&self.root.join(LOCK_FILE), lock.to_text().as_bytes(), Access::Shared)
    }
}

/// Who may read a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Shared,
    OwnerOnly,
}

/// Replaces a file whole and durably, making its folder if need be.
pub fn write(path: &Path, contents: &[u8], access: Access) -> Result<()> {
    use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
    let (folder_mode, file_mode) = match access {
        Access::Shared => (0o777, 0o666),
        Access::OwnerOnly => (0o700, 0o600),
    };
    let replace = || {
        if let Some(folder) = path.parent() {
            fs::DirBuilder::new().recursive(true).mode(folder_mode).create(folder)?;
        }
        let mut options = atomic_write_file::OpenOptions::new();
        let mut file =
            options.mode(file_mode).preserve_mode(access == Access::Shared).open(path)?;
        file.write_all(contents)?;
        file.commit()
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}

/// A file's text, or nothing if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
