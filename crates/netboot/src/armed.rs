//! One machine's payload, boot order and events, for as long as it is armed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use crate::{ArmError, BootOrder, Event};

/// What is served to one machine while it is armed.
///
/// A name is up to 100 letters, digits, `.`, `-` and `_`, and starts with a letter or digit.
#[derive(Clone, Default)]
pub struct Payload {
    /// Streamed from disk, at [`Urls::download`](crate::Urls::download).
    pub files: BTreeMap<String, PathBuf>,
    /// Held only in memory, at [`Urls::download`](crate::Urls::download).
    pub documents: BTreeMap<String, Vec<u8>>,
    /// Endpoints that take any method and up to 1 MiB, at [`Urls::report`](crate::Urls::report).
    pub reports: BTreeSet<String>,
}

/// An armed machine. Dropping it withdraws the boot order and ends every URL of the payload.
#[must_use = "dropping it disarms the machine"]
pub struct Armed {}

impl Armed {
    /// Makes every network boot of the machine run `order`, until [`withdraw`](Self::withdraw).
    pub fn offer(&self, _order: &BootOrder) -> Result<(), ArmError> {
        todo!()
    }

    /// Sends the machine to its disk from now on. The payload stays served.
    pub fn withdraw(&self) {
        todo!()
    }

    /// Waits for the machine's next event since it was armed. Cancel safe.
    pub async fn next_event(&self) -> Event {
        todo!()
    }

    /// The machine's next event, if one is waiting.
    pub fn try_next_event(&self) -> Option<Event> {
        todo!()
    }

    /// The body of the latest call to a report endpoint, if there has been one.
    pub fn report(&self, _endpoint: &str) -> Option<Vec<u8>> {
        todo!()
    }
}
