//! Reads and changes an encrypted YAML mapping through `sops`.
//!
//! Everything goes in and out as text, so the caller replaces the file whole: `sops` itself would
//! truncate it first.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::process::Process;

pub struct Sops {
    pub program: PathBuf,
    pub age_key: PathBuf,
}

/// The top-level keys of an encrypted file, which are readable without any key.
pub fn keys(encrypted: &str) -> Result<Vec<String>> {
    let mapping = serde_saphyr::from_str::<Map<String, Value>>(encrypted).ok();
    let mapping = mapping
        .filter(|mapping| mapping.contains_key("sops"))
        .context("it is not a file that sops encrypted")?;
    Ok(mapping.into_iter().map(|(key, _)| key).filter(|key| key != "sops").collect())
}

impl Sops {
    /// Encrypts a new file for the recipients that `config` gives a file called `name`.
    pub async fn create(&self, config: &Path, name: &Path, contents: &Value) -> Result<String> {
        let mut process = self.process(&["encrypt", "--input-type=json", "--output-type=yaml"]);
        process.command.env("SOPS_CONFIG", config);
        process.arg("--filename-override").arg(name).input(contents.to_string()).run().await
    }

    pub async fn decrypt(&self, file: &Path) -> Result<Map<String, Value>> {
        let clear = self.process(&["decrypt", "--output-type=json"]).arg(file).run().await?;
        serde_json::from_str(&clear).context("sops gave no mapping")
    }

    /// The file with one key set. Its other lines stay as they are.
    pub async fn set(&self, encrypted: &str, key: &str, value: &str) -> Result<String> {
        let copy = tempfile::Builder::new().suffix(".yaml").tempfile()?;
        std::fs::write(&copy, encrypted)?;
        let process = self.process(&["set", "--value-stdin"]).arg(copy.path());
        process
            .arg(format!("[{}]", Value::from(key)))
            .input(Value::from(value).to_string())
            .run()
            .await?;
        Ok(std::fs::read_to_string(&copy)?)
    }

    fn process(&self, arguments: &[&str]) -> Process {
        let mut process = Process::new(&self.program, arguments);
        process.command.env("SOPS_AGE_KEY_FILE", &self.age_key);
        process
    }
}
