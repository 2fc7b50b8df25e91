//! Checks for hand-written Harvester manifests and install configs.

mod version;

use seedbed_source::{Diagnostic, Rule, Sources};

pub use version::HarvesterVersion;

/// Collects files, then checks them together.
#[derive(Debug)]
pub struct Linter {
    report: Report,
}

/// What a [`Linter`] found. The counts leave out files given as context.
#[derive(Debug, Default)]
pub struct Report {
    /// In reading order.
    pub diagnostics: Vec<Diagnostic>,
    /// Manifests and install configs that were checked.
    pub checked: usize,
    /// Objects of other kinds, templates and other YAML.
    pub passed_over: usize,
}

impl Linter {
    /// Checks for the given release, or else for the newest known.
    pub fn new(_harvester: Option<HarvesterVersion>) -> Self {
        Self { report: Report::default() }
    }

    /// Adds a file to report on.
    pub fn add(&mut self, sources: &mut Sources, path: &str, text: &str) {
        self.report.passed_over +=
            sources.load(path, text, &mut Vec::new()).map_or(1, |all| all.len());
    }

    /// Adds a file that others may refer to or conflict with. Nothing is reported in it.
    pub fn add_context(&mut self, sources: &mut Sources, path: &str, text: &str) {
        sources.add(path, text);
    }

    pub fn finish(self) -> Report {
        self.report
    }
}

/// Every rule that a [`Linter`] applies.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    [].into_iter()
}
