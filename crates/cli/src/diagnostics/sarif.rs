//! Diagnostics as a SARIF 2.1.0 log.

use std::os::unix::ffi::OsStrExt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use seedbed_source::{Diagnostic, Rule, Sources, Span};
use serde_json::{Value, json};

use super::{Paths, in_full, rules};

const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub(super) fn log(sources: &Sources, paths: &Paths, diagnostics: &[Diagnostic]) -> Value {
    let broken = rules().filter(|rule| diagnostics.iter().any(|found| found.rule == rule.name));
    let results = diagnostics.iter().map(|found| {
        let related = found.related.iter().zip(1..).map(|((span, label), id)| {
            let place = place(sources, paths, *span);
            json!({ "id": id, "message": message(label), "physicalLocation": place })
        });
        json!({
            "ruleId": found.rule,
            "level": found.severity.to_string(),
            "message": message(&in_full(found)),
            "locations": [{ "physicalLocation": place(sources, paths, found.span) }],
            "relatedLocations": related.collect::<Vec<_>>(),
        })
    });
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "Seedbed",
                "semanticVersion": env!("CARGO_PKG_VERSION"),
                "rules": broken.map(descriptor).collect::<Vec<_>>(),
            } },
            "columnKind": "unicodeCodePoints",
            "results": results.collect::<Vec<_>>(),
        }],
    })
}

fn descriptor(rule: &Rule) -> Value {
    json!({
        "id": rule.name,
        "shortDescription": message(&rule.summary()),
        "fullDescription": message(rule.explanation),
        "help": message(&format!("`seedbed explain {}` shows a bad and a good example.", rule.name)),
        "defaultConfiguration": { "level": rule.severity.to_string() },
    })
}

fn place(sources: &Sources, paths: &Paths, span: Span) -> Value {
    let (start, end) = (sources.locate(span), sources.locate_end(span));
    let path = paths.of(start.file);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let uri = format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), ENCODED));
    json!({
        "artifactLocation": { "uri": uri },
        "region": {
            "startLine": start.line,
            "startColumn": start.column,
            "endLine": end.line,
            "endColumn": end.column,
        },
    })
}

/// Braces would be placeholders, and `[text](address)` a link (sections 3.11.5 and 3.11.6).
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (") })
}
