//! YAML in, and diagnostics out.

mod limits;
mod parsing;
mod properties;
mod reports;

use seedbed_source::{Diagnostic, Node, Sources};

/// A file, its documents if it could be read, and every fault in it.
struct Loaded {
    sources: Sources,
    documents: Vec<Node>,
    faults: Vec<Diagnostic>,
}

fn load(text: &str) -> Loaded {
    let (mut sources, mut faults) = (Sources::default(), Vec::new());
    let documents = sources.load("a.yaml", text, &mut faults).unwrap_or_else(|unreadable| {
        faults.push(unreadable);
        Vec::new()
    });
    Loaded { sources, documents, faults }
}
