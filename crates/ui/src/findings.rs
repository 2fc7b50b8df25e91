//! Findings, each with the few lines that it is about. No other line of a file is sent.

use std::collections::{BTreeMap, HashMap};

use seedbed_source::conceal::{self, Line};
use seedbed_source::{Diagnostic, Sources, Span};
use serde_json::{Value, json};

/// The lines shown before and after the one that a finding points at.
const CONTEXT: usize = 2;
const LONGEST_LINE: usize = 240;

/// Errors come first.
pub fn of(sources: &Sources, diagnostics: &[Diagnostic]) -> Value {
    let mut files = Files { sources, lines: HashMap::new() };
    let mut sorted: Vec<_> = diagnostics.iter().collect();
    sorted.sort_by_key(|found| found.severity);
    sorted.into_iter().map(|found| files.finding(found)).collect()
}

struct Files<'a> {
    sources: &'a Sources,
    lines: HashMap<&'a str, Vec<Line<'a>>>,
}

impl Files<'_> {
    fn finding(&mut self, found: &Diagnostic) -> Value {
        let sources = self.sources;
        let related = found.related.iter().map(|(span, label)| (*span, Some(label.as_str())));
        let marks: Vec<(Span, _)> = std::iter::once((found.span, None)).chain(related).collect();
        for &(span, _) in &marks {
            let lines = || conceal::lines(sources.text(span));
            self.lines.entry(sources.locate(span).file).or_insert_with(lines);
        }
        let hidden = marks.iter().flat_map(|&(span, _)| {
            let (start, end) = (sources.locate(span), sources.locate_end(span));
            self.lines[start.file]
                .iter()
                .take(end.line)
                .skip(start.line - 1)
                .map(|line| line.hidden)
        });
        let hidden: String = hidden.collect();
        let told = |text: &str| conceal::quotations(text, &hidden);

        let at = sources.locate(found.span);
        let mut rows = BTreeMap::new();
        for (span, label) in marks {
            let (start, end) = (sources.locate(span), sources.locate_end(span));
            let reach = if label.is_none() { CONTEXT } else { 0 };
            for number in start.line.saturating_sub(reach).max(1)..=start.line + reach {
                let Some(line) = self.lines[start.file].get(number - 1) else { continue };
                let row = rows.entry((start.file != at.file, start.file, number));
                let row = row.or_insert_with(|| {
                    let text: String = line.shown().chars().take(LONGEST_LINE).collect();
                    json!({ "file": start.file, "number": number, "text": text })
                });
                match label {
                    _ if number != start.line => {}
                    Some(label) => row["label"] = told(label).into(),
                    None => {
                        let last = if end.line == number { end.column } else { LONGEST_LINE };
                        row["marked"] = json!([start.column - 1, last - 1]);
                    }
                }
            }
        }
        json!({
            "rule": found.rule,
            "severity": found.severity.to_string(),
            "message": told(&found.message),
            "note": found.note.as_deref().map(told),
            "help": told(&found.help),
            "place": format!("{}:{}:{}", at.file, at.line, at.column),
            "lines": rows.into_values().collect::<Vec<_>>(),
        })
    }
}
