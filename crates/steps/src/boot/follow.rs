//! Shows what the boot server sees.

use std::fs::File;
use std::io::Write;

use seedbed_engine::{Failure, Progress};
use seedbed_netboot::{Event, Events, What};

/// Far above a lab's boots, so that a chatty network cannot fill the disk.
const LONGEST_LOG: usize = 200_000;

/// Shows one event of a machine's boot, and fails on the one that no waiting can mend.
pub(crate) fn tell(event: &Event, progress: &Progress<'_>) -> Result<(), Failure> {
    let machine = event.who.to_string();
    match &event.what {
        What::CannotBoot { .. } => {
            return Err(Failure::new(event, "set its firmware to x86-64 UEFI network boot"));
        }
        What::Stalled(_) => progress.stalled(&machine, event.to_string()),
        _ => {}
    }
    for stage in event.overtaken.iter().chain(&event.stage) {
        progress.reached(&machine, stage.name(), format!("{machine} {stage}"));
    }
    progress.saw(event.to_string());
    Ok(())
}

/// Writes down every event, since a step sees only those of its own machine.
pub(super) async fn log(mut events: Events, mut file: File) {
    for _ in 0..LONGEST_LOG {
        let Some(event) = events.next().await else { return };
        // A full disk is no reason to abandon an install.
        let _ = file.write_all(format!("{:.3} {event}\n", jiff::Timestamp::now()).as_bytes());
    }
    let _ = file.write_all(b"the rest of this run is left out\n");
}
