//! Shows diagnostics to people and to programs.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde_json::{Value, json};

use crate::{Diagnostic, Severity, Sources, Span, printable};

/// The most bytes of source in one excerpt. The renderer works through all that it is given, even
/// what it folds away, so this keeps the cost of a diagnostic apart from the size of its file.
const LONGEST_EXCERPT: usize = 4096;

/// A place to point at. Only the primary mark has no label.
type Mark = (Span, Option<String>);

impl Sources {
    /// A diagnostic beside its source lines, with ANSI colours if `styled`.
    pub fn to_text(&self, diagnostic: &Diagnostic, styled: bool) -> String {
        let level = match diagnostic.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let title = level.primary_title(one_line(&diagnostic.message)).id(diagnostic.rule);
        let mut group = Group::with_title(title);
        for (extent, marks) in self.excerpts(diagnostic) {
            if self.fits(extent) {
                group = group.element(self.snippet(extent, marks));
            } else {
                let at = self.locate(extent);
                let origin = Origin::path(one_line(at.file)).line(at.line).char_column(at.column);
                let labels = marks.into_iter().filter_map(|(_, label)| label);
                group = group.element(origin).elements(labels.map(|it| Level::NOTE.message(it)));
            }
        }
        let note = diagnostic.note.iter().map(|note| Level::NOTE.message(printable(note)));
        let help = Some(&diagnostic.help).filter(|help| !help.is_empty());
        let help = help.map(|help| Level::HELP.message(printable(help)));
        let renderer = if styled { Renderer::styled() } else { Renderer::plain() };
        let text = renderer.render(&[group.elements(note).elements(help)]);
        // The renderer disarms only the ASCII controls of source lines. Any escape left is its own.
        text.split('\x1b').map(printable).collect::<Vec<_>>().join("\x1b")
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

    /// The marks in groups that are near enough to show together, the primary one first.
    fn excerpts(&self, diagnostic: &Diagnostic) -> Vec<(Span, Vec<Mark>)> {
        let related = diagnostic.related.iter().map(|(span, label)| (*span, Some(one_line(label))));
        let mut excerpts: Vec<(Span, Vec<Mark>)> = Vec::new();
        for (span, label) in std::iter::once((diagnostic.span, None)).chain(related) {
            let start = span.range().start;
            let span = if self.fits(span) { span } else { span.with_range(start..start) };
            // An empty mark at the start of a line still needs that line.
            let needed = span.with_range(start..span.range().end.max(start + 1));
            let near = excerpts.iter_mut().find_map(|excerpt| {
                Some((excerpt.0.join(needed).filter(|joined| self.fits(*joined))?, excerpt))
            });
            match near {
                Some((joined, (extent, marks))) => {
                    *extent = joined;
                    marks.push((span, label));
                }
                None => excerpts.push((needed, vec![(span, label)])),
            }
        }
        excerpts
    }

    fn fits(&self, extent: Span) -> bool {
        self.lines(extent).1.len() <= LONGEST_EXCERPT
    }

    fn snippet(&self, extent: Span, marks: Vec<Mark>) -> Snippet<'_, Annotation<'_>> {
        let (offset, lines) = self.lines(extent);
        let at = self.locate(extent);
        let annotations = marks.into_iter().map(|(span, label)| {
            let kind =
                if label.is_some() { AnnotationKind::Context } else { AnnotationKind::Primary };
            kind.span(span.range().start - offset..span.range().end - offset).label(label)
        });
        Snippet::source(lines).path(one_line(at.file)).line_start(at.line).annotations(annotations)
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', "\\n")
}
