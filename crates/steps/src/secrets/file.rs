//! `secrets.sops.yaml`: a flat mapping of names to text, encrypted to an age key kept elsewhere.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::sops::{self, Sops};
use seedbed_drivers::{Program, Programs, Settings, keys};
use seedbed_folder::{Access, Folder, read_if_present, write};
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use super::Secret;

pub(crate) const SECRETS_FILE: &str = "secrets.sops.yaml";
pub(crate) const CONFIG_FILE: &str = ".sops.yaml";
const FORMAT_VERSION: u64 = 1;

/// It is decrypted at most once, and only into memory.
pub(super) struct File {
    path: PathBuf,
    config: PathBuf,
    age_key: PathBuf,
    programs: Programs,
    clear: Mutex<Option<Map<String, Value>>>,
}

impl File {
    pub(super) fn new(folder: &Folder, settings: &Settings) -> Self {
        Self {
            path: folder.root().join(SECRETS_FILE),
            config: folder.root().join(CONFIG_FILE),
            age_key: settings.age_key.clone(),
            programs: Programs::new(settings),
            clear: Mutex::new(None),
        }
    }

    /// The names that are stored.
    pub(super) fn names(&self) -> Result<Vec<String>> {
        let names =
            read_if_present(&self.path)?.map(|encrypted| sops::keys(&encrypted)).transpose();
        Ok(names.with_context(|| format!("cannot read {SECRETS_FILE}"))?.unwrap_or_default())
    }

    /// Stores one secret. The first makes the file, and the age key if there is none.
    pub(super) async fn set(&self, secret: &Secret, value: SecretString) -> Result<()> {
        let name = secret.name();
        self.change(async |sops, file| sops.set(file, &name, value.expose_secret()).await).await
    }

    pub(super) async fn remove(&self, secret: &Secret) -> Result<()> {
        self.change(async |sops, file| sops.unset(file, &secret.name()).await).await
    }

    pub(super) async fn share(&self, recipient: &str, opens: bool) -> Result<bool> {
        // No error quotes it, since it may be the secret half.
        ensure!(
            recipient.starts_with("age1") && recipient.bytes().all(|it| it.is_ascii_alphanumeric()),
            "a recipient is the public half of an age key, as `age-keygen -y` prints it; it starts with age1"
        );
        let recipients = || {
            let file = read_if_present(&self.path)?;
            sops::recipients(&file.with_context(|| format!("there is no {SECRETS_FILE} yet"))?)
        };
        let changes = recipients()?.iter().any(|known| known == recipient) != opens;
        if changes && !opens {
            let age_keygen = self.programs.fetch(Program::AgeKeygen).await?;
            let own = keys::age_recipient(&age_keygen, &self.age_key).await?;
            ensure!(own != recipient, "that is this workstation's own key; remove it from another");
        }
        if changes {
            self.change(async |sops, file| sops.share(file, recipient, opens).await).await?;
        }
        // Only files that sops makes from now on go by this. The rest of it may be the user's.
        let (config, all) = (read_if_present(&self.config)?.unwrap_or_default(), recipients()?);
        let rewrite = |line: &str| match line.split_once("age: ") {
            Some((start, listed)) if all.iter().any(|it| listed.contains(it)) => {
                format!("{start}age: {}\n", all.join(","))
            }
            _ => line.to_owned(),
        };
        let rewritten: String = config.split_inclusive('\n').map(rewrite).collect();
        if rewritten != config {
            write(&self.config, rewritten.as_bytes(), Access::Shared)?;
        }
        Ok(changes)
    }

    async fn change(&self, edit: impl AsyncFnOnce(&Sops, &str) -> Result<String>) -> Result<()> {
        let mut clear = self.clear.lock().await;
        let sops = self.sops().await?;
        let encrypted = match read_if_present(&self.path)? {
            Some(encrypted) => encrypted,
            None => self.create(&sops).await?,
        };
        let changed = edit(&sops, &encrypted).await;
        write(&self.path, changed.with_context(|| self.cannot_open())?.as_bytes(), Access::Shared)?;
        *clear = None;
        Ok(())
    }

    /// Opens the store, if there is one yet, and says what it found.
    pub(super) async fn check(&self) -> Result<String> {
        if !self.path.exists() {
            return Ok(format!("{SECRETS_FILE} will be made"));
        }
        self.decrypt().await.map(|_| format!("{SECRETS_FILE} opens"))
    }

    pub(super) async fn get(&self, secret: &Secret) -> Result<SecretString> {
        let mut clear = self.clear.lock().await;
        let values = match &mut *clear {
            Some(values) => values,
            empty => empty.insert(self.decrypt().await?),
        };
        let name = secret.name();
        let value =
            values.get(&name).with_context(|| format!("`{name}` is not in {SECRETS_FILE}"))?;
        value
            .as_str()
            .map(SecretString::from)
            .with_context(|| format!("`{name}` in {SECRETS_FILE} must be text"))
    }

    pub(super) async fn values(&self) -> Result<Vec<SecretString>> {
        if !self.path.exists() {
            return Ok(Vec::new());
        }
        Ok(self.decrypt().await?.values().filter_map(Value::as_str).map(Into::into).collect())
    }

    async fn decrypt(&self) -> Result<Map<String, Value>> {
        ensure!(self.path.exists(), "there is no {SECRETS_FILE}");
        let values =
            self.sops().await?.decrypt(&self.path).await.with_context(|| self.cannot_open())?;
        let version = values.get("version").and_then(Value::as_u64).unwrap_or(FORMAT_VERSION);
        ensure!(
            version <= FORMAT_VERSION,
            "{SECRETS_FILE} has version {version}; install a newer Seedbed"
        );
        Ok(values)
    }

    async fn create(&self, sops: &Sops) -> Result<String> {
        if !self.config.exists() {
            let age_keygen = self.programs.fetch(Program::AgeKeygen).await?;
            if !self.age_key.exists() {
                write(
                    &self.age_key,
                    keys::age_key(&age_keygen).await?.as_bytes(),
                    Access::OwnerOnly,
                )?;
            }
            let recipient = keys::age_recipient(&age_keygen, &self.age_key).await?;
            // Without the last rule, sops leaves any name that ends in `_unencrypted` in clear.
            let config = format!(
                "creation_rules:\n  - path_regex: \\.sops\\.yaml$\n    age: {recipient}\n    unencrypted_regex: ^version$\n"
            );
            write(&self.config, config.as_bytes(), Access::Shared)?;
        }
        sops.create(&self.config, &self.path, &json!({ "version": FORMAT_VERSION })).await
    }

    async fn sops(&self) -> Result<Sops> {
        Ok(Sops {
            program: self.programs.fetch(Program::Sops).await?,
            age_key: self.age_key.clone(),
        })
    }

    fn cannot_open(&self) -> String {
        format!("cannot open {SECRETS_FILE} with the age key in {}", self.age_key.display())
    }
}
