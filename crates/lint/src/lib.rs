//! Checks for hand-written Harvester manifests and install configs.
//!
//! Files become objects (`load`), objects are indexed as one cluster (`cluster`), and each is then
//! held against the field tables (`fields`) and the rules for its kind (`rules`).

mod cluster;
mod cron;
mod fields;
mod format;
mod load;
mod object;
mod rules;
mod scalar;
mod value;
mod version;

use std::collections::HashSet;

use seedbed_source::{Diagnostic, Rule, Sources};

use crate::cluster::Cluster;
use crate::load::File;
pub use crate::version::HarvesterVersion;

/// Collects files, then checks them together as the contents of one cluster.
#[derive(Debug)]
pub struct Linter {
    version: HarvesterVersion,
    context: Vec<File>,
    files: Vec<File>,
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
    pub fn new(harvester: Option<HarvesterVersion>) -> Self {
        Self { version: harvester.unwrap_or_default(), context: Vec::new(), files: Vec::new() }
    }

    /// Adds a file to report on.
    pub fn add(&mut self, sources: &mut Sources, path: &str, text: &str) {
        self.files.push(File::load(sources, path, text));
    }

    /// Adds a file that others may refer to or conflict with. Nothing is reported in it.
    pub fn add_context(&mut self, sources: &mut Sources, path: &str, text: &str) {
        self.context.push(File::load(sources, path, text));
    }

    pub fn finish(self) -> Report {
        // A conflict is reported on the later object, so the context goes first.
        let all = || self.context.iter().chain(&self.files);
        let patches: HashSet<_> = all().flat_map(|file| &file.patches).collect();
        let whole = all().filter(|file| !patches.contains(&file.path));
        let cluster = Cluster::new(self.version, whole.flat_map(|file| &file.objects));

        let mut report = Report::default();
        for file in &self.files {
            report.passed_over += file.passed_over;
            report.checked += file.objects.iter().filter(|object| !object.embedded).count();
            report.diagnostics.extend_from_slice(&file.diagnostics);
            for object in &file.objects {
                if patches.contains(&file.path) {
                    fields::check_patch(object, self.version, &mut report.diagnostics);
                } else {
                    rules::check(object, &cluster, &mut report.diagnostics);
                }
            }
        }
        report.diagnostics.sort_by_key(|diagnostic| diagnostic.span);
        report.diagnostics.dedup();
        report
    }
}

/// Every rule that a [`Linter`] applies.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    load::RULES.into_iter().chain(fields::RULES).chain(rules::checks().map(|check| &check.rule))
}
