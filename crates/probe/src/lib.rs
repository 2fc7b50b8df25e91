//! The probe: a stock Linux that runs one script of ours, writes nothing and reports the hardware.
//!
//! [`overlay`] and [`Errand`] start it, [`Report`] is what it answers, and [`judge`] holds
//! that against the lab file. An [`Entry`] puts a new machine into that file. It does no I/O.

mod boot;
mod compare;
mod entry;
mod installs;
mod lab_file;
mod report;
mod verdict;

pub use boot::{Errand, overlay};
pub use compare::Mismatch;
pub use entry::Entry;
pub use lab_file::{CannotAdd, add_machines};
pub use report::{BadReport, Device, Disk, Firmware, Nic, Partition, Report};
pub use verdict::{Leave, Verdict, judge};
