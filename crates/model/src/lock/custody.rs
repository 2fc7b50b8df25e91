//! Who tells a machine what to boot while it is being installed in a lab that has Tinkerbell.

use serde::{Deserialize, Serialize};

use super::Lock;
use crate::{Item, Machine};

/// Tinkerbell answers every machine that it knows, so it must not know one that we are booting.
/// A machine with no entry is Tinkerbell's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Custody {
    /// The workstation probes it and installs it.
    Workstation,
    /// The workstation probes it, and then passes it on.
    Probe,
    /// The probe has cleared it, and Tinkerbell installs it.
    Tinkerbell,
}

impl Lock {
    /// Whether the machine is kept from Tinkerbell.
    pub fn holds(&self, machine: &Item<Machine>) -> bool {
        self.custody.get(machine.name.as_str()).is_some_and(|it| *it != Custody::Tinkerbell)
    }
}
