//! Clients for the programs and APIs that a lab is built with.
//!
//! A driver speaks to one thing and knows nothing of labs, plans or steps.

mod downloads;
mod programs;
mod settings;

pub use downloads::{Checksum, Download, Downloads, Progress};
pub use programs::{Program, Programs};
pub use settings::Settings;
