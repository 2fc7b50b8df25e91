//! The lab file and the lock file, read as people write them.

mod faults;
mod lock;
mod properties;
mod reference;
mod spellings;

use seedbed_model::Lab;
use seedbed_source::{Diagnostic, Sources};

const HOMELAB: &str = include_str!("../../../../examples/homelab/lab.yaml");
const MINIMAL: &str = include_str!("../../../../examples/minimal/lab.yaml");
const PASSTHROUGH: &str = include_str!("../../../../examples/passthrough/lab.yaml");

fn read(text: &str) -> (Option<Lab>, Sources, Vec<Diagnostic>) {
    let (mut sources, mut faults) = (Sources::default(), Vec::new());
    let lab = seedbed_model::read(&mut sources, "lab.yaml", text, &mut faults);
    (lab, sources, faults)
}

#[track_caller]
fn lab(text: &str) -> Lab {
    let (lab, _, faults) = read(text);
    lab.unwrap_or_else(|| panic!("{faults:#?}"))
}

/// `text` with the first of each pair's left side replaced by its right.
#[track_caller]
fn edited(text: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(text.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "no `{from}` to edit");
        text.replacen(from, to, 1)
    })
}
