//! Finds the lab folder, reads it and checks it.

mod own_files;

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use seedbed_folder::{Exclusive, Folder, LAB_FILE};
use seedbed_model::Lab;
use seedbed_source::{Diagnostic, MAX_FILE_BYTES, Sources};

use crate::output::{self, Format};
use crate::{Global, diagnostics};

/// A lab folder, and what has been found in it so far.
pub(crate) struct Project {
    pub(crate) folder: Folder,
    pub(crate) sources: Sources,
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) lab: Option<Lab>,
    format: Format,
}

impl Project {
    /// Reads the lab file. Its design is not judged.
    pub(crate) fn read(global: &Global) -> Result<Self> {
        Self::at(find(global)?, global.format)
    }

    pub(crate) fn at(folder: Folder, format: Format) -> Result<Self> {
        let (mut sources, mut diagnostics) = (Sources::default(), Vec::new());
        let text = read_text(&folder.root().join(LAB_FILE))?;
        let lab = seedbed_model::read(&mut sources, LAB_FILE, &text, &mut diagnostics);
        Ok(Self { folder, sources, diagnostics, lab, format })
    }

    /// Applies every rule, to the lab file and to the hand-written files beside it.
    pub(crate) fn check(mut self) -> Result<Self> {
        let Some(lab) = &self.lab else { return Ok(self) };
        let root = self.folder.root();
        self.diagnostics.extend(seedbed_check::check(lab, &|path| root.join(path).is_file()));
        let is_sound = !self.has_errors();
        self.diagnostics.extend(own_files::lint(&self.folder, lab, is_sound, &mut self.sources)?);
        let rules: Vec<_> = diagnostics::rules().map(|rule| rule.name).collect();
        seedbed_check::allow(lab, &rules, &mut self.diagnostics);
        Ok(self)
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(Diagnostic::is_error)
    }

    /// The lab, if it could be read, whatever was found in it.
    pub(crate) fn into_lab(self) -> Option<Lab> {
        self.lab
    }

    /// The lab, unless errors were found; those are printed.
    pub(crate) fn open(self) -> Result<(Lab, Folder)> {
        let tally = diagnostics::tally(&self.diagnostics);
        let has_errors = self.has_errors();
        if let Some(lab) = self.lab.filter(|_| !has_errors) {
            if !self.diagnostics.is_empty() {
                let warnings = output::count(self.diagnostics.len(), "warning");
                output::aside(format_args!("The lab has {warnings}; see `seedbed check`."));
            }
            return Ok((lab, self.folder));
        }
        match self.format {
            Format::Text => {
                for error in self.diagnostics.iter().filter(|found| found.is_error()) {
                    output::finding(&self.sources, error, anstream::stderr());
                }
            }
            Format::Json => diagnostics::print_json(&self.sources, &self.diagnostics),
        }
        bail!("the lab has {tally}")
    }
}

/// The lab folder that the command line means.
pub(crate) fn find(global: &Global) -> Result<Folder> {
    match &global.folder {
        Some(root) => Folder::at(root),
        None => Folder::nearest(&std::env::current_dir()?),
    }
}

/// Reads a file of the user's, but no further than is needed to refuse it as too large.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    anyhow::ensure!(
        bytes.len() <= MAX_FILE_BYTES,
        "{} is larger than the limit of {} MiB",
        path.display(),
        MAX_FILE_BYTES >> 20
    );
    String::from_utf8(bytes).map_err(|error| {
        let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = good.split(|byte| *byte == b'\n').count();
        anyhow!("{} is not UTF-8 text, from line {line}; save it as UTF-8", path.display())
    })
}

/// Takes the lab for a command that changes it. Whoever comes second is told who has it.
pub(crate) fn take(folder: &Folder, command: &str) -> Result<Exclusive> {
    let user = nix::unistd::User::from_uid(nix::unistd::getuid()).ok().flatten();
    folder.state().take(&format!(
        "`seedbed {command}`, pid {}, run by {} on {} since {:.0}",
        std::process::id(),
        user.map_or_else(|| format!("uid {}", nix::unistd::getuid()), |user| user.name),
        nix::unistd::gethostname()?.display(),
        jiff::Timestamp::now(),
    ))
}

/// The command that has [taken](take) the lab, and when. Trying the lock itself could make a
/// command that starts at that moment fail.
pub(crate) fn holder(folder: &Folder) -> Option<(String, jiff::Timestamp)> {
    let signature = folder.state().read("lock").ok()??;
    let (command, rest) = signature.split_once(", pid ")?;
    let pid = nix::unistd::Pid::from_raw(rest.split_once(',')?.0.parse().ok()?);
    let since = rest.rsplit_once(" since ")?.1.trim().parse().ok()?;
    let is_alive = nix::sys::signal::kill(pid, None) != Err(nix::errno::Errno::ESRCH);
    is_alive.then(|| (command.trim_matches('`').to_owned(), since))
}
