//! `seedbed diagram`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_render::diagram::Diagram;
use serde_json::json;

use crate::Global;
use crate::output::{self, Format};
use crate::project::Project;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[arg(value_enum, default_value_t)]
    language: Language,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Language {
    /// A picture that needs no other file
    #[default]
    Svg,
    /// A flowchart for Markdown pages
    Mermaid,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let (lab, _) = Project::read(global)?.check()?.open()?;
    let diagram = Diagram::of(&lab);
    let (language, text) = match arguments.language {
        Language::Svg => ("svg", diagram.svg()),
        Language::Mermaid => ("mermaid", diagram.mermaid()),
    };
    match global.format {
        Format::Json => output::json(&json!({ "language": language, "text": text })),
        Format::Text => output::result(text.trim_end()),
    }
    Ok(ExitCode::SUCCESS)
}
