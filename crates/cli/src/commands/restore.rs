//! `seedbed restore`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use seedbed_steps::{Opened, Part, Settings, Site};

use super::{block_on, follow, take_built};
use crate::Global;
use crate::consent::Consent;
use crate::output::{self, ATTENTION};

const RESTORING: Consent = Consent {
    command: "restore",
    deed: "a restore",
    purpose: "restore it",
    spared: "nothing was touched",
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A file that `backup` wrote [default: the newest in `SEEDBED_BACKUPS`, or in backups/]
    file: Option<PathBuf>,
    /// Restore only this part: router, etcd or openbao
    #[arg(long, value_name = "PART", value_parser = part)]
    only: Vec<Part>,
    /// Restore etcd from a bare snapshot instead, such as the platform writes to `backup.nfs`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["file", "only"])]
    snapshot: Option<PathBuf>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

fn part(text: &str) -> Result<Part, &'static str> {
    let is_it = |part: &Part| part.to_string().eq_ignore_ascii_case(text);
    Part::ALL.into_iter().find(is_it).ok_or("the parts are router, etcd and openbao")
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    block_on(async {
        let (site, _exclusive) = take_built(global, "restore").await?;
        let backup = open(&site, arguments).await?;
        let since = backup.made.map_or("the snapshot".to_owned(), |made| format!("{made:.0}"));
        for part in &backup.parts {
            let lost = match part {
                Part::Router => "the router's config",
                Part::Etcd => {
                    "the platform's objects; and it empties every local volume on its control-plane nodes"
                }
                Part::OpenBao => "OpenBao's secrets",
            };
            output::note(format_args!(
                "{ATTENTION}This undoes every change since {since} to {lost}.{ATTENTION:#}"
            ));
        }
        if !arguments.yes {
            RESTORING.ask(site.lab.name.as_str())?;
        }
        let ending = follow(global, &site, async |report| {
            seedbed_steps::restore(&site, &backup, report).await
        })
        .await?;
        if ending == ExitCode::SUCCESS {
            output::note(
                "Run `seedbed up` to bring the lab in line with lab.yaml, and to commit lab.lock.",
            );
        }
        Ok(ending)
    })
}

async fn open(site: &Site, arguments: &Arguments) -> Result<Opened> {
    let mut backup = match (&arguments.snapshot, &arguments.file) {
        (Some(snapshot), _) => site.open_snapshot(snapshot)?,
        (None, Some(file)) => site.open_backup(&std::path::absolute(file)?).await?,
        (None, None) => {
            let folder = Settings::backups(site.folder.root())?;
            let newest = site.backups(&folder)?.pop();
            let newest = newest.with_context(|| {
                format!("{} holds no backup of this lab; name a file", folder.display())
            })?;
            output::note(format_args!("The newest backup is {}.", newest.display()));
            site.open_backup(&newest).await?
        }
    };
    let wanted = match (&arguments.only[..], &arguments.snapshot) {
        (_, Some(_)) => vec![Part::Etcd],
        ([], None) => site.parts(),
        (only, None) => only.to_vec(),
    };
    for part in &wanted {
        ensure!(site.parts().contains(part), "the lab has no {part}");
        ensure!(
            backup.parts.contains(part),
            "this backup has no {part}; name an earlier one, or choose its parts with --only"
        );
    }
    ensure!(!wanted.is_empty(), "the lab has no `platform` and no `router`");
    backup.parts.retain(|part| wanted.contains(part));
    Ok(backup)
}
