//! YAML with source positions, and diagnostics that point into it.

pub mod conceal;
mod diagnostic;
mod parse;
mod printable;
mod report;
mod rule;
mod sources;
mod suggest;
mod tree;

pub use diagnostic::{Diagnostic, Severity};
pub use parse::MAX_FILE_BYTES;
pub use printable::printable;
pub use rule::Rule;
pub use sources::{At, Location, Sources, Span};
pub use suggest::{closest, suggest};
pub use tree::{Entry, Kind, Node};
