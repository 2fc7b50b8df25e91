//! What a rule says about itself, for `seedbed explain` and the manual.

use crate::{Diagnostic, Severity, Span};

/// One kind of fault. Tests run both examples of every rule.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Named for the fault, not the cure, such as `duplicate-address`.
    pub name: &'static str,
    pub severity: Severity,
    /// Markdown: one sentence on what it finds, a blank line, then what would happen and why.
    pub explanation: &'static str,
    /// YAML that shows the fault.
    pub bad: &'static str,
    /// The same, mended.
    pub good: &'static str,
}

impl Rule {
    /// The first sentence of its explanation, on one line.
    pub fn summary(&self) -> String {
        self.explanation.split("\n\n").next().unwrap_or_default().replace('\n', " ")
    }

    /// A finding of this rule.
    pub fn at(&self, span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: self.severity, ..Diagnostic::error(self.name, span, message) }
    }
}
