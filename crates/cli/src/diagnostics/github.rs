//! Diagnostics as workflow commands, which GitHub Actions shows as annotations.

use seedbed_source::{Diagnostic, Sources};

use super::{Paths, in_full};

/// One line, whatever the user's text holds: a second could be a command of its own.
pub(super) fn command(sources: &Sources, paths: &Paths, diagnostic: &Diagnostic) -> String {
    let related = diagnostic.related.iter().map(|(span, label)| {
        let at = sources.locate(*span);
        format!("{}:{}:{}: {label}", paths.of(at.file).display(), at.line, at.column)
    });
    let message: Vec<_> = [in_full(diagnostic)].into_iter().chain(related).collect();
    let at = sources.locate(diagnostic.span);
    format!(
        "::{} file={},line={},col={},title={}::{}",
        diagnostic.severity,
        property(&paths.of(at.file).to_string_lossy()),
        at.line,
        at.column,
        diagnostic.rule,
        data(&message.join("\n")),
    )
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}
