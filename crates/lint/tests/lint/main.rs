//! The linter through its public interface.

mod cases;
mod examples;
mod files;
mod other_peoples;
mod robustness;

use seedbed_lint::{Linter, Report};
use seedbed_source::Sources;

fn lint_files(version: &str, files: &[(&str, &str)]) -> (Sources, Report) {
    let mut sources = Sources::default();
    let mut linter = Linter::new(Some(version.parse().expect("a known release")));
    for (path, text) in files {
        linter.add(&mut sources, path, text);
    }
    (sources, linter.finish())
}

fn lint(text: &str) -> Report {
    lint_files("1.8", &[("a.yaml", text)]).1
}

fn rules_of(report: &Report) -> Vec<&'static str> {
    report.diagnostics.iter().map(|found| found.rule).collect()
}

/// The good example of a rule, as a starting point.
fn good(rule: &str) -> &'static str {
    seedbed_lint::rules().find(|it| it.name == rule).expect("a rule of that name").good
}
