//! Prints diagnostics in the format that was asked for.

use seedbed_source::{Diagnostic, Sources};
use serde_json::json;

use crate::output::{self, Format, count};

/// Prints diagnostics as a command's result.
pub(crate) fn print(format: Format, sources: &Sources, diagnostics: &[Diagnostic]) {
    match format {
        Format::Text => {
            for diagnostic in diagnostics {
                output::result(sources.to_text(diagnostic, true) + "\n");
            }
        }
        Format::Json => {
            let entries: Vec<_> = diagnostics.iter().map(|found| sources.to_json(found)).collect();
            output::json(&json!({ "diagnostics": entries }));
        }
    }
}

/// `1 error, 2 warnings`.
pub(crate) fn tally(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|found| found.is_error()).count();
    format!("{}, {}", count(errors, "error"), count(diagnostics.len() - errors, "warning"))
}
