//! Encrypts files to an SSH key, through `age`.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use secrecy::{ExposeSecret, SecretString};

use crate::process::Process;

/// A snapshot of etcd can be gigabytes, and the folder can be on a slow share.
const DEADLINE: Duration = Duration::from_mins(30);

pub async fn encrypt(age: &Path, public_key: &str, from: &Path, to: &Path) -> Result<()> {
    let process = Process::new(age, &["--encrypt", "--recipient", public_key, "--output"]);
    process.arg(to).arg(from).deadline(DEADLINE).run().await.map(drop)
}

/// Fails if any byte of the file has changed.
pub async fn decrypt(age: &Path, key: &SecretString, from: &Path, to: &Path) -> Result<()> {
    let process = Process::new(age, &["--decrypt", "--identity", "-", "--output"]);
    process.arg(to).arg(from).input(key.expose_secret()).deadline(DEADLINE).run().await.map(drop)
}
