//! Reads the lab file's tree into types, reporting every fault that it meets on the way.
//!
//! A value that cannot be read yields `None` after reporting why. Its siblings are still read, and
//! whatever refers to it stays quiet, so one run shows each mistake once.

mod collection;
mod free;
mod reference;
mod salvage;
mod scalar;
mod schema;
mod section;

use seedbed_source::{Diagnostic, Node, Sources, Span};
use serde_json::Value;

pub(crate) use collection::read_all;
pub use collection::{Item, Named};
pub use free::Free;
pub use reference::Ref;
pub(crate) use reference::{Declared, Scope};
pub(crate) use scalar::choice;
pub use schema::schema;
pub(crate) use section::{Fields, Key, resolved, section, section_schema};

use crate::Lab;

/// The only version of the lab file so far.
pub(crate) const FORMAT_VERSION: u32 = 1;

/// Reads a lab file. There is a lab only if `diagnostics` gained nothing.
pub fn read(
    sources: &mut Sources,
    path: &str,
    text: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<Lab> {
    let mut reader = Reader::default();
    let lab = match sources.load(path, text, &mut reader.diagnostics).as_deref() {
        Ok([document]) => reader.lab(document),
        Ok([]) => reader.fail(
            Diagnostic::error("missing-key", sources.add(path, text), "the lab file is empty")
                .help("`seedbed init DIR` writes one to start from"),
        ),
        Ok([_, second, ..]) => reader.fail(
            Diagnostic::error("yaml-syntax", second.span, "the lab file holds a second document")
                .help("remove the `---` above this line"),
        ),
        Err(unreadable) => reader.fail(Diagnostic::clone(unreadable)),
    };
    let mut found = reader.diagnostics;
    // A fault under an anchor is met once for each alias.
    found.sort_by(|a, b| (a.span, &a.message).cmp(&(b.span, &b.message)));
    found.dedup_by(|a, b| (a.span, &a.message) == (b.span, &b.message));
    let lab = lab.filter(|_| found.is_empty());
    diagnostics.append(&mut found);
    lab
}

/// A type that the lab file can hold.
pub(crate) trait Read: Sized {
    /// `owner` is the key that introduced the node: the place to report what the node lacks.
    fn read(node: &Node, owner: Span, reader: &mut Reader) -> Option<Self>;

    /// What a key that is left out means. `None` makes the key required.
    fn absent() -> Option<Self> {
        None
    }

    /// Its usual spelling. [`schema`] adds the others that the reader accepts.
    fn schema() -> Value;
}

#[derive(Default)]
pub(crate) struct Reader {
    diagnostics: Vec<Diagnostic>,
    pub(crate) scope: Scope,
}

impl Reader {
    /// Nobody reads further, and each costs a search for a suggestion.
    const MAX_DIAGNOSTICS: usize = 500;

    fn lab(&mut self, document: &Node) -> Option<Lab> {
        let version = document.get("version");
        let number = version.and_then(Node::text).and_then(|text| text.parse::<u32>().ok());
        match version.zip(number) {
            // Its keys may mean anything, so reporting on them would mislead.
            Some((node, number)) if number > FORMAT_VERSION => self.fail(
                Diagnostic::error(
                    "invalid-value",
                    node.span,
                    format!("this is a version {number} lab file"),
                )
                .help(format!("this Seedbed reads version {FORMAT_VERSION}; install a newer one")),
            ),
            _ => {
                let lab = Lab::read(document, document.span, self);
                if !self.diagnostics.is_empty() {
                    salvage::hidden_faults(document, self);
                }
                lab
            }
        }
    }

    /// Reports a fault, and gives the `None` that stands for it.
    pub(crate) fn fail<T>(&mut self, diagnostic: Diagnostic) -> Option<T> {
        match self.diagnostics.len() {
            ..Self::MAX_DIAGNOSTICS => self.diagnostics.push(diagnostic),
            Self::MAX_DIAGNOSTICS => self.diagnostics.push(
                Diagnostic::error("past-limit", diagnostic.span, "too many errors to list")
                    .help(format!("mend the first {} and run again", Self::MAX_DIAGNOSTICS)),
            ),
            _ => {}
        }
        None
    }

    pub(crate) fn is_full(&self) -> bool {
        self.diagnostics.len() > Self::MAX_DIAGNOSTICS
    }

    /// Reports a mapping that lacks something.
    pub(crate) fn missing<T>(&mut self, owner: Span, message: &str, help: &str) -> Option<T> {
        self.fail(Diagnostic::error("missing-key", owner, message).help(help))
    }

    /// Reports two keys of which only one may be given.
    pub(crate) fn exclusive<T>(&mut self, first: Span, second: Span, message: &str) -> Option<T> {
        self.fail(
            Diagnostic::error("conflicting-keys", first.max(second), message)
                .related(first.min(second), "the other is here")
                .help("keep one of the two"),
        )
    }

    /// Reports a node that is not what its place needs.
    pub(crate) fn unexpected<T>(&mut self, node: &Node, expected: &str, help: &str) -> Option<T> {
        if self.is_full() {
            return None;
        }
        let message = format!("expected {expected}, found {}", node.describe());
        self.fail(Diagnostic::error("invalid-value", node.span, message).help(help))
    }
}
