//! Shows diagnostics to people and to programs.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};

use crate::{Diagnostic, Severity, Sources, Span};

impl Sources {
    /// A diagnostic beside its source lines, with ANSI colours if `styled`.
    pub fn to_text(&self, diagnostic: &Diagnostic, styled: bool) -> String {
        let level = match diagnostic.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let mut group =
            Group::with_title(level.primary_title(&diagnostic.message).id(diagnostic.rule));
        let mut marks = vec![(diagnostic.span, None)];
        marks.extend(diagnostic.related.iter().map(|(span, label)| (*span, Some(label.as_str()))));
        while let Some(&(first, _)) = marks.first() {
            let (here, elsewhere) = marks.iter().partition(|(span, _)| span.same_file(first));
            marks = elsewhere;
            group = group.element(self.snippet(first, here));
        }
        let note = diagnostic.note.iter().map(|note| Level::NOTE.message(note));
        let help = (!diagnostic.help.is_empty()).then(|| Level::HELP.message(&diagnostic.help));
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group.elements(note).elements(help)])
    }

    /// A diagnostic as an entry of `{"diagnostics": [...]}`.
    pub fn to_json(&self, diagnostic: &Diagnostic) -> Value {
        let at = self.locate(diagnostic.span);
        let related = diagnostic.related.iter().map(|(span, label)| {
            let at = self.locate(*span);
            json!({ "message": label, "file": at.file, "line": at.line, "column": at.column })
        });
        json!({
            "rule": diagnostic.rule,
            "severity": diagnostic.severity.to_string(),
            "message": diagnostic.message,
            "note": diagnostic.note,
            "help": diagnostic.help,
            "file": at.file,
            "line": at.line,
            "column": at.column,
            "related": related.collect::<Vec<_>>(),
        })
    }

    /// The lines of one file from its first mark to its last. Only the primary mark has no label.
    fn snippet<'a>(
        &'a self,
        file: Span,
        marks: Vec<(Span, Option<&'a str>)>,
    ) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
        let start = marks.iter().map(|(span, _)| span.range().start).min().unwrap_or(0);
        let end = marks.iter().map(|(span, _)| span.range().end).max().unwrap_or(0);
        let extent = file.with_range(start..end.max(start + 1));
        let (offset, lines) = self.lines(extent);
        let at = self.locate(extent);
        let annotations = marks.into_iter().map(|(span, label)| {
            let kind = label.map_or(AnnotationKind::Primary, |_| AnnotationKind::Context);
            kind.span(span.range().start - offset..span.range().end - offset).label(label)
        });
        Snippet::source(lines).path(at.file).line_start(at.line).annotations(annotations)
    }
}
