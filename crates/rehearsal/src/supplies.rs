//! What must be in hand before the network is left: the programs, and upstream's CRDs.

use std::collections::HashMap;
use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use seedbed_drivers::{Program, Programs, Settings};

use crate::kubernetes::definitions::Definitions;

pub(crate) struct Supplies {
    /// This program.
    pub seedbed: PathBuf,
    /// The folder of fetched programs, which the rehearsal shares with the user.
    pub shared: PathBuf,
    pub programs: HashMap<Program, PathBuf>,
    pub definitions: Definitions,
    /// `SEEDBED_UPSTREAM`.
    pub upstream: Option<PathBuf>,
}

impl Supplies {
    /// Leaves no thread behind, so that the caller may fork.
    pub(crate) fn gather(settings: &Settings) -> Result<Self> {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(Self::fetch(settings))
    }

    async fn fetch(settings: &Settings) -> Result<Self> {
        let git = std::process::Command::new("git").arg("--version").output();
        git.context("a rehearsal needs git on the search path")?;
        let upstream = env::var_os("SEEDBED_UPSTREAM").filter(|folder| !folder.is_empty());
        let upstream = upstream.map(std::path::absolute).transpose()?;
        let definitions = match &upstream {
            Some(folder) => Definitions::read(folder).context("SEEDBED_UPSTREAM")?,
            None => Definitions::download(settings).await,
        };
        let fetcher = Programs::new(settings);
        let mut programs = HashMap::new();
        for program in Program::ALL {
            if fetcher.find(program).is_none() {
                let _ = writeln!(io::stderr(), "rehearsal: fetching {}", program.name());
            }
            programs.insert(program, locate(&fetcher.fetch(program).await?)?);
        }
        Ok(Self {
            seedbed: env::current_exe()?,
            shared: settings.programs.clone(),
            programs,
            definitions,
            upstream,
        })
    }

    pub(crate) fn program(&self, program: Program) -> &Path {
        &self.programs[&program]
    }

    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.programs.values().chain([&self.seedbed]).chain(&self.upstream).cloned().collect()
    }
}

/// The file that a setting means, which may be a bare name or relative to this folder.
fn locate(program: &Path) -> Result<PathBuf> {
    let search =
        env::var_os("PATH").filter(|_| program.components().count() == 1).unwrap_or_default();
    let on_path =
        env::split_paths(&search).map(|folder| folder.join(program)).find(|path| path.is_file());
    let found = on_path.as_deref().unwrap_or(program).canonicalize();
    found.with_context(|| format!("cannot find {}", program.display()))
}
