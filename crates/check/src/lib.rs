//! The design rules that a lab must keep, and what stops when a part of it fails.
//!
//! A survey of the lab is taken once, and each rule under `rules/` reads from it. Nothing here does
//! I/O, and the work grows with the size of the lab, never with its square.

mod allow;
mod capacity;
mod impact;
mod rules;
mod survey;
mod words;

use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Rule};

pub use allow::allow;
pub use capacity::{Capacity, Consumer, Hardware, NodeUsage, Usage, capacity};
pub use impact::{Effect, Impact, Outcome, PartKind, UnknownPart, impact};

/// Every mistake that can be known without touching a machine, in the order of the file.
///
/// `file_exists` answers for a path relative to the lab folder.
pub fn check(lab: &Lab, file_exists: &dyn Fn(&str) -> bool) -> Vec<Diagnostic> {
    let survey = survey::Survey::of(lab, file_exists);
    let mut findings = rules::Findings::default();
    for check in rules::checks() {
        (check.find)(&survey, &mut findings);
    }
    findings.in_file_order()
}

/// Every rule about the lab file, with those that its reader applies.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    let design = rules::checks().flat_map(|check| check.rules);
    rules::reader::RULES.iter().chain(design).chain([&allow::ALLOWED_ERROR])
}
