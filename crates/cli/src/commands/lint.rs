//! `seedbed lint`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use seedbed_lint::{HarvesterVersion, Linter};
use seedbed_source::{Diagnostic, Sources};
use walkdir::{DirEntry, WalkDir};

use super::exit_status;
use crate::output::{self, Format};
use crate::project::read_text;
use crate::{Global, diagnostics};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Files, folders to search for YAML and JSON, or `-` for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The Harvester release to check for, such as 1.7 [default: the newest known]
    #[arg(long, value_name = "VERSION")]
    harvester: Option<HarvesterVersion>,
}

#[expect(clippy::unnecessary_wraps, reason = "every command has this signature")]
pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (mut sources, mut linter) = (Sources::default(), Linter::new(arguments.harvester));
    let mut seen = HashSet::new();
    let mut unread = 0;
    for file in arguments.paths.iter().flat_map(|path| read_all(path)) {
        match file {
            // A file that is named twice must not conflict with itself.
            Ok((path, _)) if !seen.insert(path.canonicalize().unwrap_or(path.clone())) => {}
            Ok((path, text)) => linter.add(&mut sources, &path.to_string_lossy(), &text),
            Err(error) => {
                output::error(&error);
                unread += 1;
            }
        }
    }
    let report = linter.finish();
    diagnostics::print(global, Path::new(""), &sources, &report.diagnostics);
    let mut summary = format!(
        "{} checked, {} passed over: {}",
        output::count(report.checked, "object"),
        report.passed_over,
        diagnostics::tally(&report.diagnostics)
    );
    if unread > 0 {
        summary = format!("{summary}; {} could not be read", output::count(unread, "path"));
    }
    if global.format == Format::Text {
        output::result(summary);
    } else {
        output::note(summary);
    }
    Ok(exit_status(unread == 0 && !report.diagnostics.iter().any(Diagnostic::is_error)))
}

/// The file that a path names, or the manifests under it, in a fixed order.
fn read_all(path: &Path) -> Vec<Result<(PathBuf, String)>> {
    if !path.is_dir() {
        let source = if path == "-" { Path::new("/dev/stdin") } else { path };
        return vec![read_text(source).map(|text| (path.to_owned(), text))];
    }
    let is_visible = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let entries = WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible);
    let read = |entry: walkdir::Result<DirEntry>| {
        let entry = entry.with_context(|| format!("cannot search {}", path.display()))?;
        let text = read_manifest(entry.path())?;
        Ok(text.map(|text| (entry.into_path(), text)))
    };
    entries.filter_map(|entry| read(entry).transpose()).collect()
}

/// The text of a file that was found in a folder, if it may hold manifests.
fn read_manifest(path: &Path) -> Result<Option<String>> {
    let ending = path.extension().filter(|_| path.is_file()).unwrap_or_default();
    match ending.to_ascii_lowercase().to_str() {
        Some("yaml" | "yml") => read_text(path).map(Some),
        // Most JSON in a repository is something else, and much of it is not even JSON.
        Some("json") => Ok(read_text(path).ok().filter(|text| text.contains("\"apiVersion\""))),
        _ => Ok(None),
    }
}
