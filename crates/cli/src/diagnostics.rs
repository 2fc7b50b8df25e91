//! Prints diagnostics in the format that was asked for.

mod github;
mod sarif;

use std::path::{Path, PathBuf};

use seedbed_source::{Diagnostic, Rule, Sources};
use serde_json::json;

use crate::Global;
use crate::output::{self, Format, count};

/// The values of `--format`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Findings {
    /// For people
    #[default]
    Text,
    /// For programs
    Json,
    /// SARIF 2.1.0, for `check` and `lint`
    Sarif,
    /// Annotations of GitHub Actions, for `check` and `lint`
    Github,
}

impl Findings {
    /// Whether text may stand beside the findings, or the output is one JSON value.
    pub(crate) fn format(self) -> Format {
        match self {
            Self::Text | Self::Github => Format::Text,
            Self::Json | Self::Sarif => Format::Json,
        }
    }
}

/// Prints diagnostics as a command's result. The paths of `sources` are relative to `folder`.
pub(crate) fn print(global: &Global, folder: &Path, sources: &Sources, diagnostics: &[Diagnostic]) {
    match global.findings {
        Findings::Text => {
            for diagnostic in diagnostics {
                output::finding(sources, diagnostic, anstream::stdout());
            }
        }
        Findings::Json => print_json(sources, diagnostics),
        Findings::Sarif => output::json(&sarif::log(sources, &Paths::new(folder), diagnostics)),
        Findings::Github => {
            let paths = Paths::new(folder);
            for diagnostic in diagnostics {
                output::result(github::command(sources, &paths, diagnostic));
            }
        }
    }
}

pub(crate) fn print_json(sources: &Sources, diagnostics: &[Diagnostic]) {
    let entries: Vec<_> = diagnostics.iter().map(|found| sources.to_json(found)).collect();
    output::json(&json!({ "diagnostics": entries }));
}

/// Every rule, of the lab file and of hand-written files.
pub(crate) fn rules() -> impl Iterator<Item = &'static Rule> {
    seedbed_check::rules().chain(seedbed_lint::rules())
}

/// `1 error, 2 warnings`.
pub(crate) fn tally(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|found| found.is_error()).count();
    format!("{}, {}", count(errors, "error"), count(diagnostics.len() - errors, "warning"))
}

/// Names files as a CI system looks for them.
struct Paths {
    folder: PathBuf,
    /// The checkout where GitHub names one, since a step may run below it; else the current folder.
    base: PathBuf,
}

impl Paths {
    fn new(folder: &Path) -> Self {
        let workspace = std::env::var_os("GITHUB_WORKSPACE").filter(|path| !path.is_empty());
        let base = Path::new(&workspace.unwrap_or(".".into())).canonicalize().unwrap_or_default();
        Self { folder: folder.to_owned(), base }
    }

    /// Relative to the base for a file below it, and absolute for any other.
    fn of(&self, file: &str) -> PathBuf {
        let path = self.folder.join(file);
        let path = path.canonicalize().unwrap_or(path);
        path.strip_prefix(&self.base).unwrap_or(&path).to_owned()
    }
}

/// The message, what would happen and the fix, each on a line.
fn in_full(Diagnostic { message, note, help, .. }: &Diagnostic) -> String {
    let note = note.iter().map(|note| format!("note: {note}"));
    let help = (!help.is_empty()).then(|| format!("help: {help}"));
    [message.clone()].into_iter().chain(note).chain(help).collect::<Vec<_>>().join("\n")
}
