//! `seedbed support-bundle`. It takes only files that it names, so no credential can come along.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use flate2::write::GzEncoder;
use secrecy::ExposeSecret;
use seedbed_folder::{Access, EVENT_LOG, Folder, LAB_FILE, LOCK_FILE, write};
use seedbed_steps::Site;
use serde_json::json;

use super::block_on;
use crate::Global;
use crate::output::{self, Format};
use crate::project::Project;
use crate::redaction::Redactor;

/// Of a longer log, the end is taken.
const LONGEST_FILE: u64 = 16 << 20;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The archive to write [default: seedbed-support-TIME.tar.gz]
    file: Option<PathBuf>,
    /// Leave out `status`, and so ask the lab nothing
    #[arg(long)]
    recorded: bool,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let now = jiff::Timestamp::now();
    let usual = || format!("seedbed-support-{}.tar.gz", now.strftime("%Y%m%dT%H%M%SZ")).into();
    let file: PathBuf = arguments.file.clone().unwrap_or_else(usual);
    anyhow::ensure!(!file.exists(), "{} already exists; nothing was written", file.display());

    // A lab file with errors is one reason to ask for help.
    let project = Project::read(global)?.check()?;
    let findings = seedbed_ui::findings(&project.sources, &project.diagnostics).to_string();
    let about = format!(
        "seedbed {} on {} {}, at {now:.0}\n",
        env!("CARGO_PKG_VERSION"),
        std::env::consts::OS,
        std::env::consts::ARCH
    );
    let mut members = vec![("about.txt".to_owned(), about), ("findings.json".to_owned(), findings)];
    members.extend(recorded(&project.folder)?);

    let folder = project.folder.clone();
    let opened = project.into_lab().context("lab.yaml cannot be read").and_then(|lab| {
        let site = Site::new(lab, folder, global.settings()?)?;
        block_on(async {
            let secrets = site.secrets.values().await?;
            if !arguments.recorded && site.is_built().await.is_ok() {
                let checks = json!({ "checks": seedbed_steps::status(&site).await });
                members.push(("status.json".to_owned(), format!("{checks:#}\n")));
            }
            Ok(secrets)
        })
    });
    let redactor = Redactor::new(opened.iter().flatten().map(ExposeSecret::expose_secret));
    write(&file, &pack(&members, &redactor, now)?, Access::OwnerOnly)?;

    let names: Vec<_> = members.iter().map(|(name, _)| name.as_str()).collect();
    if let Err(closed) = &opened {
        output::note(format_args!(
            "Secrets were removed by their look alone, since the stored ones are not known: {closed:#}"
        ));
    }
    match global.format {
        Format::Json => output::json(&json!({ "file": file.to_string_lossy(), "members": names })),
        Format::Text => output::result(format_args!(
            "Wrote {}, with {}.\nIt names your machines and addresses, and holds lab.yaml: read it before you send it.",
            file.display(),
            names.join(", ")
        )),
    }
    Ok(ExitCode::SUCCESS)
}

fn recorded(folder: &Folder) -> Result<Vec<(String, String)>> {
    let (state, root) = (folder.state(), folder.root());
    let mut files = vec![root.join(LAB_FILE), root.join(LOCK_FILE)];
    files.extend([EVENT_LOG, "boot.log", "journal.json"].map(|name| state.path(name)));
    files.extend(
        state.path("probes").read_dir().into_iter().flatten().flatten().map(|it| it.path()),
    );
    let read = |file: &PathBuf| {
        let name = file.strip_prefix(state.path("")).or(file.strip_prefix(root))?;
        let text = end_of(file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok((name.display().to_string(), text))
    };
    files.iter().filter(|file| file.is_file()).map(read).collect()
}

fn end_of(path: &Path) -> std::io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LONGEST_FILE)))?;
    file.take(LONGEST_FILE).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn pack(
    members: &[(String, String)],
    redactor: &Redactor,
    now: jiff::Timestamp,
) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::default()));
    for (name, text) in members {
        let (text, mut header) = (redactor.clean(text), tar::Header::new_gnu());
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.as_second().cast_unsigned());
        archive.append_data(&mut header, format!("seedbed-support/{name}"), text.as_bytes())?;
    }
    Ok(archive.into_inner()?.finish()?)
}
