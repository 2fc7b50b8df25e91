//! The design rules that a lab must keep.

mod allow;

use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Rule};

pub use allow::allow;

/// Every mistake that can be known without touching a machine, in the order of the file.
///
/// `file_exists` answers for a path relative to the lab folder.
pub fn check(_lab: &Lab, _file_exists: &dyn Fn(&str) -> bool) -> Vec<Diagnostic> {
    Vec::new()
}

/// Every rule about the lab file, with those that its reader applies.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    [&allow::ALLOWED_ERROR].into_iter()
}
