//! The key in the Secret `armed` that starts one try at installing one machine.

use sha2::{Digest, Sha256};

/// It is also the address of the machine's config, so it is never shown.
pub struct Key {
    machine: String,
    nonce: String,
}

impl Key {
    /// `random` must be unguessable.
    pub fn new(machine: &str, random: &str) -> Self {
        let nonce = format!("{:.32}", hex::encode(Sha256::digest(random)));
        Self { machine: machine.to_owned(), nonce }
    }

    /// The one of a Secret's keys that the Composition takes for a machine's.
    pub fn among<'a>(machine: &str, keys: impl Iterator<Item = &'a String>) -> Option<Self> {
        let nonce = keys.filter_map(|key| key.strip_prefix(machine)?.strip_prefix('_')).max()?;
        Some(Self { machine: machine.to_owned(), nonce: nonce.to_owned() })
    }

    pub fn expose(&self) -> String {
        format!("{}_{}", self.machine, self.nonce)
    }

    pub fn expose_nonce(&self) -> &str {
        &self.nonce
    }

    /// The name of the Tinkerbell Workflow that it starts.
    pub fn workflow(&self) -> String {
        format!("{}-{:.8}", self.machine, hex::encode(Sha256::digest(self.expose())))
    }
}
