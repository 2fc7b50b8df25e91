//! Makes random secrets and keys.

use std::path::Path;

use anyhow::{Context, Result};
use rand::distr::{Alphanumeric, SampleString};
use secrecy::SecretString;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use crate::process::Process;

/// 32 letters and digits, about 190 bits, which need no quoting anywhere.
pub fn token() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 32)
}

/// 256 random bits.
pub fn hexadecimal_key() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}

/// A new Ed25519 key in OpenSSH's format.
pub fn ssh_key(comment: &str) -> Result<SecretString> {
    let key = PrivateKey::new(Ed25519Keypair::from_seed(&rand::random()).into(), comment)?;
    Ok(key.to_openssh(LineEnding::LF)?.as_str().into())
}

/// The line for `authorized_keys` that matches a private key.
pub fn ssh_public_key(private: &str) -> Result<String> {
    let key = PrivateKey::from_openssh(private).context("this is not an OpenSSH private key")?;
    anyhow::ensure!(!key.is_encrypted(), "the key has a passphrase, which nobody could type in");
    Ok(key.public_key().to_openssh()?)
}

/// The text of a new age key file.
pub async fn age_key(age_keygen: &Path) -> Result<String> {
    Process::new(age_keygen, &[]).run().await
}

/// The public half of the first key in an age key file.
pub async fn age_recipient(age_keygen: &Path, key_file: &Path) -> Result<String> {
    let recipients = Process::new(age_keygen, &["-y"]).arg(key_file).run().await?;
    let first = recipients.lines().next().map(str::to_owned);
    first.with_context(|| format!("{} holds no age key", key_file.display()))
}
