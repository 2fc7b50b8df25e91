//! Lints the Harvester manifests and install configs that the user keeps in the lab folder.

use std::path::Path;

use anyhow::Result;
use seedbed_folder::{Folder, LAB_FILE};
use seedbed_lint::{Linter, Report};
use seedbed_model::Lab;
use seedbed_render::harvester;
use seedbed_source::{Diagnostic, Sources};

use super::read_text;
use crate::output;

/// Lints them beside the generated manifests, which only a sound lab has.
pub(super) fn lint(
    folder: &Folder,
    lab: &Lab,
    is_sound: bool,
    sources: &mut Sources,
) -> Result<Vec<Diagnostic>> {
    let own = candidates(folder)?;
    let version =
        lab.harvester.as_ref().and_then(|harvester| harvester.version.to_string().parse().ok());
    let finish = |mut linter: Linter, sources: &mut Sources| -> Report {
        for (path, text) in &own {
            linter.add(sources, path, text);
        }
        linter.finish()
    };
    let mut alone = finish(Linter::new(version), sources);
    // Most labs have only other YAML, and need not pay for a render.
    if alone.checked == 0 {
        return Ok(alone.diagnostics);
    }
    if !is_sound {
        // The warnings would be about references to what is not rendered.
        alone.diagnostics.retain(Diagnostic::is_error);
        return Ok(alone.diagnostics);
    }
    let mut lock = folder.read_lock()?;
    lock.allocate(lab)?;
    let mut linter = Linter::new(version);
    for (path, text) in seedbed_render::render(lab, &lock).under(harvester::FOLDER) {
        if !own.iter().any(|(edited, _)| edited == path) {
            linter.add_context(sources, path, text);
        }
    }
    Ok(finish(linter, sources).diagnostics)
}

/// The path and text of each YAML file that may be for Harvester. The linter tells by its content.
fn candidates(folder: &Folder) -> Result<Vec<(String, String)>> {
    let mut own = Vec::new();
    for name in folder.files()? {
        let path = Path::new(&name);
        let is_yaml = path.extension().is_some_and(|end| end == "yaml" || end == "yml");
        let is_applied = path.starts_with(harvester::FOLDER);
        let is_another_clusters = path.starts_with("clusters") && !is_applied;
        if !is_yaml
            || name == LAB_FILE
            || is_another_clusters
            || folder.holds_generated(&name).unwrap_or(false)
        {
            continue;
        }
        // Elsewhere, a file that is not even YAML cannot be known to be a manifest.
        let parses = |text: &str| Sources::default().load(&name, text, &mut Vec::new()).is_ok();
        match read_text(&folder.root().join(path)) {
            Ok(text) if is_applied || parses(&text) => own.push((name, text)),
            Err(why) if is_applied => output::note(format_args!("Not checked: {why:#}")),
            _ => {}
        }
    }
    Ok(own)
}
