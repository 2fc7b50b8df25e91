//! `seedbed doctor`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_steps::{Finding, Site, Verdict, doctor};
use serde_json::json;

use super::{block_on, exit_status};
use crate::Global;
use crate::output::{self, ATTENTION, BAD, Format, GOOD, QUIET};
use crate::project::Project;

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    let (lab, folder) = Project::read(global)?.check()?.open()?;
    let mut site = Site::new(lab, folder, global.settings()?)?;
    site.fetch_all();
    let findings = block_on(async { Ok(doctor(&site).await) })?;
    let healthy = findings.iter().all(|finding| finding.verdict != Verdict::Failed);
    match global.format {
        Format::Json => output::json(&json!({ "healthy": healthy, "checks": findings })),
        Format::Text => output::table(&findings.iter().flat_map(rows).collect::<Vec<_>>()),
    }
    Ok(exit_status(healthy))
}

fn rows(finding: &Finding) -> impl Iterator<Item = [String; 3]> {
    let (style, word) = match finding.verdict {
        Verdict::Ok => (GOOD, "ok"),
        Verdict::Warning => (ATTENTION, "warning"),
        Verdict::Failed => (BAD, "FAILED"),
        Verdict::Later => (QUIET, "later"),
    };
    let found = [format!("{style}{word}{style:#}"), finding.id.clone(), finding.detail.clone()];
    let cure =
        finding.cure.iter().map(|cure| [String::new(), String::new(), format!("cure: {cure}")]);
    std::iter::once(found).chain(cure)
}
