//! `seedbed init`: a lab from an example or from a few answers, with each key explained where it
//! first appears.

mod interview;

use std::collections::{BTreeMap, HashSet};
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use seedbed_folder::{Access, LAB_FILE, SCHEMA_FILE, write};
use seedbed_source::{Node, Sources};
use serde_json::{Value, json};

use crate::Global;
use crate::output::{self, Format};

pub(super) const GITIGNORE: &str =
    "# Credentials and logs of this workstation.\n/.seedbed/\n# Disk images to upload.\n/images/\n";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The example to start from [default: on a terminal, ask; elsewhere, minimal]
    #[arg(long, value_enum)]
    template: Option<Template>,
    /// The folder to write, which is made if need be
    #[arg(value_name = "DIR")]
    destination: PathBuf,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Template {
    /// One Talos node and one Harvester node behind the router you already have
    #[default]
    Minimal,
    /// A router, a platform of three nodes, Harvester on three machines and two tenants
    Homelab,
    /// Harvester alone, with a GPU and a disk controller passed through
    Passthrough,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let root = global.folder.clone().unwrap_or_default().join(&arguments.destination);
    let lab_file = root.join(LAB_FILE);
    ensure!(!lab_file.exists(), "{} already exists; nothing was written", lab_file.display());
    let asks = arguments.template.is_none()
        && global.format == Format::Text
        && std::io::stdin().is_terminal();
    let answered = asks.then(|| interview::conduct(&root)).transpose()?;
    let example = match arguments.template.unwrap_or_default() {
        Template::Minimal => include_str!("../../../../examples/minimal/lab.yaml"),
        Template::Homelab => include_str!("../../../../examples/homelab/lab.yaml"),
        Template::Passthrough => include_str!("../../../../examples/passthrough/lab.yaml"),
    };
    let mut written = Vec::new();
    let schema = seedbed_model::schema();
    let lab = format!(
        "# yaml-language-server: $schema=./{SCHEMA_FILE}\n{}",
        commented(answered.as_deref().unwrap_or(example), &schema)
    );
    let files = [
        (".gitignore", GITIGNORE.to_owned()),
        (SCHEMA_FILE, format!("{schema:#}\n")),
        (".github/workflows/seedbed.yaml", include_str!("init/workflow.yaml").to_owned()),
        (LAB_FILE, lab),
    ];
    for (name, text) in files {
        if !root.join(name).exists() {
            write(&root.join(name), text.as_bytes(), Access::Shared)?;
            written.push(name);
        }
    }
    match global.format {
        Format::Json => {
            output::json(&json!({ "folder": root.to_string_lossy(), "files": written }));
        }
        Format::Text => output::result(format_args!(
            "Wrote {}. Put in your own {}MACs and disks, then run `seedbed check` and `seedbed render` there.",
            lab_file.display(),
            if asks { "" } else { "addresses, " }
        )),
    }
    Ok(ExitCode::SUCCESS)
}

fn commented(example: &str, schema: &Value) -> String {
    let mut sources = Sources::default();
    let documents = sources.load(LAB_FILE, example, &mut Vec::new()).unwrap_or_default();
    let mut keys = Vec::new();
    for document in &documents {
        described_keys(document, schema, &mut keys);
    }
    let mut said = HashSet::new();
    let lines: Vec<&str> = example.lines().collect();
    let mut comments = BTreeMap::new();
    for (span, description) in keys {
        let at = sources.locate(span);
        let indent = &lines[at.line - 1][..at.column - 1];
        if indent.trim().is_empty() && said.insert(description) {
            comments.insert(at.line, format!("{indent}# {description}\n"));
        }
    }
    let numbered = lines.iter().zip(1..);
    numbered
        .flat_map(|(line, number)| [comments.get(&number).map_or("", String::as_str), line, "\n"])
        .collect()
}

fn described_keys<'a>(
    node: &Node,
    schema: &'a Value,
    keys: &mut Vec<(seedbed_source::Span, &'a str)>,
) {
    for entry in node.entries() {
        let fixed = schema["properties"].get(&**entry.key);
        keys.extend(fixed.and_then(|key| Some((entry.key.span, key["description"].as_str()?))));
        described_keys(&entry.value, fixed.unwrap_or(&schema["additionalProperties"]), keys);
    }
}
