//! `.seedbed/`: what stays on this workstation. Only its owner can read it, and git ignores it.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use crate::{Access, Folder, read_if_present, write};

/// The private part of a lab folder. It is made when something is first written to it.
#[derive(Clone, Debug)]
pub struct State {
    root: PathBuf,
}

/// The right to change a lab folder. The kernel takes it back when the process ends, however it ends.
#[derive(Debug)]
pub struct Exclusive {
    _file: File,
}

impl Folder {
    pub fn state(&self) -> State {
        State { root: self.root.join(".seedbed") }
    }
}

impl State {
    pub fn exists(&self) -> bool {
        self.root.exists()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn read(&self, name: &str) -> Result<Option<String>> {
        read_if_present(&self.path(name))
    }

    /// Leaves the file alone if it already says the same.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        if self.read(name)?.as_deref() != Some(text) {
            self.prepare()?;
            write(&self.path(name), text.as_bytes(), Access::OwnerOnly)?;
        }
        Ok(self.path(name))
    }

    /// Deletes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        if self.path(name).exists() {
            fs::remove_file(self.path(name))?;
        }
        Ok(())
    }

    /// Opens a file to add lines to.
    pub fn append(&self, name: &str) -> Result<File> {
        self.prepare()?;
        let opened = File::options().append(true).create(true).mode(0o600).open(self.path(name));
        opened.with_context(|| format!("cannot open {}", self.path(name).display()))
    }

    /// Takes the lab for this process, or says who has it. `holder` describes this process.
    pub fn take(&self, holder: &str) -> Result<Exclusive> {
        let mut file = self.append("lock")?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                // The winner of a close race has not signed yet.
                std::thread::sleep(std::time::Duration::from_millis(100));
                let other = self.read("lock")?.unwrap_or_default();
                bail!(
                    "the lock on this lab is held by {}; wait for it to finish, or stop it",
                    other.trim()
                );
            }
            Err(TryLockError::Error(error)) => {
                return Err(error).context("cannot lock the lab folder");
            }
        }
        file.set_len(0)?;
        writeln!(file, "{holder}")?;
        Ok(Exclusive { _file: file })
    }

    fn prepare(&self) -> Result<()> {
        // The folder ignores itself, so no edit to the user's own .gitignore can expose it.
        let ignore = self.path(".gitignore");
        if !ignore.exists() {
            write(&ignore, b"*\n", Access::OwnerOnly)?;
        }
        fs::set_permissions(&self.root, fs::Permissions::from_mode(0o700))
            .with_context(|| format!("cannot make {} private", self.root.display()))
    }
}
