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

/// The age keys that open an encrypted file.
pub fn recipients(encrypted: &str) -> Result<Vec<String>> {
    let file: Value = serde_saphyr::from_str(encrypted).ok().context("it is not YAML")?;
    let listed = file["sops"]["age"].as_array().into_iter().flatten();
    Ok(listed.filter_map(|it| it["recipient"].as_str().map(str::to_owned)).collect())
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
        let set = |file: &Path| {
            let process = self.process(&["set", "--value-stdin"]).arg(file).arg(index(key));
            process.input(Value::from(value).to_string())
        };
        change(encrypted, set).await
    }

    pub async fn unset(&self, encrypted: &str, key: &str) -> Result<String> {
        change(encrypted, |file| self.process(&["unset"]).arg(file).arg(index(key))).await
    }

    /// The file under a new data key, which one more age key opens, or one fewer.
    pub async fn share(&self, encrypted: &str, recipient: &str, opens: bool) -> Result<String> {
        let flag = format!("--{}-age={recipient}", if opens { "add" } else { "rm" });
        change(encrypted, |file| self.process(&["rotate", "--in-place", &flag]).arg(file)).await
    }

    fn process(&self, arguments: &[&str]) -> Process {
        let mut process = Process::new(&self.program, arguments);
        process.command.env("SOPS_AGE_KEY_FILE", &self.age_key);
        process
    }
}

async fn change(encrypted: &str, in_place: impl FnOnce(&Path) -> Process) -> Result<String> {
    let copy = tempfile::Builder::new().suffix(".yaml").tempfile()?;
    std::fs::write(&copy, encrypted)?;
    in_place(copy.path()).run().await?;
    Ok(std::fs::read_to_string(&copy)?)
}

fn index(key: &str) -> String {
    format!("[{}]", Value::from(key))
}
