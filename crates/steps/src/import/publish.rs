//! Puts an imported lab into its folder, so that a kill at any moment leaves a whole lab or none.
//!
//! The lab is made under `.seedbed/` and then copied out, `lab.yaml` last. What is made there stays
//! until the end, so the next run can tell a killed run's files from the user's.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::{Settings, kubernetes};
use seedbed_folder::{Access, Folder, LAB_FILE, LOCK_FILE, read_if_present, write};
use seedbed_import::{Credential, Imported};

use crate::secrets::{CONFIG_FILE, SECRETS_FILE, Secret, Store};

const STAGE: &str = ".seedbed/import";
/// The files of which a folder can have only one lab's, in the order that they are copied out.
const FILES: [&str; 3] = [SECRETS_FILE, LOCK_FILE, LAB_FILE];
/// Where `up` looks for it.
const KUBECONFIG: &str = ".seedbed/credentials/harvester.kubeconfig";

/// A folder that holds no lab, and that no other import is working on.
pub struct Destination {
    root: PathBuf,
    _lock: File,
}

impl Destination {
    /// Refuses a folder that holds a lab, or a part of one, that is not a killed import's.
    pub fn check(root: &Path) -> Result<()> {
        for name in FILES.iter().rev() {
            let (path, staged) = (root.join(name), root.join(STAGE).join(name));
            let is_ours =
                || fs::read(staged).is_ok_and(|ours| fs::read(&path).is_ok_and(|it| it == ours));
            let is_free = path.symlink_metadata().is_err() || is_ours();
            ensure!(is_free, "{} already exists; nothing was written", path.display());
        }
        Ok(())
    }

    /// Takes the folder, and clears away what a killed import left in it.
    pub fn take(root: &Path) -> Result<Self> {
        let opened = fs::create_dir_all(root).and_then(|()| File::open(root));
        let lock = opened.with_context(|| format!("cannot make the folder {}", root.display()))?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another import is writing {}", root.display()),
            locked => locked.with_context(|| format!("cannot lock {}", root.display()))?,
        }
        Self::check(root)?;
        for path in FILES.iter().rev().map(|name| root.join(name)).filter(|path| path.exists()) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        let destination = Self { root: root.to_owned(), _lock: lock };
        destination.finish()?;
        Ok(destination)
    }

    /// Writes the lab, and returns the names of the secrets that it stored.
    pub async fn write(
        &self,
        imported: &Imported,
        kubeconfig: Option<&SecretString>,
        settings: &Settings,
    ) -> Result<Vec<String>> {
        write(&self.root.join(".seedbed/.gitignore"), b"*\n", Access::OwnerOnly)?;
        let names = match self.stage(imported, settings).await {
            Ok(names) => names,
            Err(error) => return self.finish().and(Err(error)),
        };
        if let Some(kubeconfig) = kubeconfig {
            write(
                &self.root.join(KUBECONFIG),
                kubeconfig.expose_secret().as_bytes(),
                Access::OwnerOnly,
            )?;
        }
        for name in [CONFIG_FILE].iter().chain(&FILES) {
            let (path, staged) = (self.root.join(name), self.root.join(STAGE).join(name));
            if let Some(text) = read_if_present(&staged)?.filter(|_| !path.exists()) {
                write(&path, text.as_bytes(), Access::Shared)?;
            }
        }
        Ok(names)
    }

    /// After this, the lab is the user's and no import will touch it.
    pub fn finish(&self) -> Result<()> {
        let stage = self.root.join(STAGE);
        if !stage.exists() {
            return Ok(());
        }
        fs::remove_dir_all(&stage).with_context(|| format!("cannot remove {}", stage.display()))
    }

    async fn stage(&self, imported: &Imported, settings: &Settings) -> Result<Vec<String>> {
        let stage = self.root.join(STAGE);
        write(&stage.join(LAB_FILE), imported.lab.as_bytes(), Access::OwnerOnly)?;
        let folder = Folder::at(&stage)?;
        folder.write_lock(&imported.lock)?;
        // A folder that talhelper works in has rules of its own, and `up` will follow them too.
        if let Some(rules) = read_if_present(&self.root.join(CONFIG_FILE))? {
            write(&stage.join(CONFIG_FILE), rules.as_bytes(), Access::OwnerOnly)?;
        }
        let (store, mut names) = (Store::in_file(&folder, settings), Vec::new());
        for (credential, value) in &imported.credentials {
            let secret = match credential {
                Credential::BmcLogin(machine) => Secret::BmcLogin(machine.clone()),
                Credential::HarvesterToken => Secret::HarvesterToken,
                Credential::Talos => Secret::Talos,
            };
            let stored = async { store.set(&secret, secret.clean(value.expose_secret())?).await };
            stored.await.with_context(|| format!("cannot store `{}`", secret.name()))?;
            names.push(secret.name());
        }
        let stored =
            kubernetes::parse(&read_if_present(&stage.join(SECRETS_FILE))?.unwrap_or_default())?;
        for name in &names {
            ensure!(
                stored
                    .iter()
                    .any(|file| file[name].as_str().is_some_and(|it| it.starts_with("ENC["))),
                "the rules in {} would leave `{name}` unencrypted; import into another folder",
                self.root.join(CONFIG_FILE).display()
            );
        }
        Ok(names)
    }
}
