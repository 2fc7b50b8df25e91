//! One finding about a place in a file.

use std::fmt;

use crate::Span;

/// An error means that the lab will not work. Anything else is a warning.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Error,
    Warning,
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
        })
    }
}

/// What is wrong, where, what it conflicts with, and what to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// The name of the fault, such as `unknown-key`.
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub span: Span,
    /// Other places that take part, each with a few words on how.
    pub related: Vec<(Span, String)>,
    /// What would happen if it were left.
    pub note: Option<String>,
    /// A fix that works.
    pub help: String,
}

impl Diagnostic {
    pub fn error(rule: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self {
            rule,
            severity: Severity::Error,
            message: clipped(message.into()),
            span,
            related: Vec::new(),
            note: None,
            help: String::new(),
        }
    }

    pub fn warning(rule: &'static str, span: Span, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(rule, span, message) }
    }

    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, clipped(label.into())));
        self
    }

    pub fn note(self, note: impl Into<String>) -> Self {
        Self { note: Some(clipped(note.into())), ..self }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: clipped(help.into()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Messages quote the file, and one value in it can be megabytes long.
fn clipped(text: String) -> String {
    const LONGEST: usize = 2000;
    if text.len() <= LONGEST {
        return text;
    }
    format!("{}...", &text[..text.floor_char_boundary(LONGEST)])
}
