//! What cannot be observed: installs that were begun and are not yet known to have finished.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use seedbed_model::Mac;
use serde::{Deserialize, Serialize};

use crate::State;

const FILE: &str = "journal.json";
const FORMAT_VERSION: u32 = 1;

/// Intent, written before any act that cannot be undone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Journal {
    version: u32,
    /// By the MAC of the machine's boot NIC, which a new name in the lab file does not change.
    pub installs: BTreeMap<Mac, Attempt>,
}

/// One try at installing a machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attempt {
    /// The secret part of the machine's addresses on the boot server. A new try has a new one, so
    /// an installer left over from an earlier try can fetch nothing more.
    pub token: String,
    /// The system disk that the user agreed to erase.
    pub disk: String,
    /// Whether the machine has all that it needs to finish alone. From then on it must not be
    /// restarted, though it may be silent for many minutes.
    pub handed_over: bool,
}

impl State {
    pub fn read_journal(&self) -> Result<Journal> {
        let Some(text) = self.read(FILE)? else {
            return Ok(Journal { version: FORMAT_VERSION, installs: BTreeMap::new() });
        };
        let damaged = || {
            format!(
                "{} is damaged; delete it once no machine is installing",
                self.path(FILE).display()
            )
        };
        let value: serde_json::Value = serde_json::from_str(&text).with_context(damaged)?;
        let version = value["version"].as_u64().with_context(damaged)?;
        ensure!(
            version <= FORMAT_VERSION.into(),
            "the journal has version {version}; install a newer Seedbed"
        );
        serde_json::from_value(value).with_context(damaged)
    }

    /// Changes the journal, and returns once the change is on disk.
    pub fn update_journal(&self, change: impl FnOnce(&mut Journal)) -> Result<()> {
        let before = self.read_journal()?;
        let mut journal = before.clone();
        change(&mut journal);
        if journal != before {
            self.write(FILE, &serde_json::to_string_pretty(&journal)?)?;
        }
        Ok(())
    }
}
