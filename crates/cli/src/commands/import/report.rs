//! Tells what was imported, what was not, and what is left to do.

use std::collections::HashMap;
use std::path::Path;

use seedbed_folder::LAB_FILE;
use seedbed_import::{Imported, Note, PLACEHOLDER};
use serde_json::json;

use crate::output::{self, ATTENTION, Format, count};

pub(super) fn print(format: Format, root: &Path, imported: &Imported, secrets: &[String]) {
    let Imported { open, left_out, cautions, lock, .. } = imported;
    if format == Format::Json {
        return output::json(&json!({
            "folder": root.to_string_lossy(),
            "installed": lock.installs.keys().collect::<Vec<_>>(),
            "secrets": secrets,
            "open": open,
            "leftOut": left_out,
            "cautions": cautions,
        }));
    }
    output::result(format_args!(
        "Wrote {}, with {} on record as installed.",
        root.join(LAB_FILE).display(),
        count(lock.installs.len(), "machine")
    ));
    if !secrets.is_empty() {
        output::result(format_args!("Stored {}.", secrets.join(", ")));
    }
    notes("Left out", left_out.iter().map(parts));
    notes("Left open", open.iter().map(|open| (open.key.as_str(), open.hint.as_str())));
    notes("Before `up`", cautions.iter().map(parts));
    output::result(format_args!(
        "\nReplace each `{PLACEHOLDER}` in it, then run `seedbed check` there."
    ));
}

fn parts(note: &Note) -> (&str, &str) {
    (&note.subject, &note.message)
}

/// Each message once, under all that it is about.
fn notes<'a>(title: &str, notes: impl Iterator<Item = (&'a str, &'a str)>) {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (subject, message) in notes {
        let place = *places.entry(message).or_insert_with(|| {
            groups.push((Vec::new(), message));
            groups.len() - 1
        });
        groups[place].0.push(subject);
    }
    if !groups.is_empty() {
        output::result(format_args!("\n{ATTENTION}{title}{ATTENTION:#}"));
    }
    for (subjects, message) in groups {
        output::result(format_args!("  {}\n      {message}", subjects.join(", ")));
    }
}
