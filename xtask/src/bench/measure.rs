//! Times a program from start to exit, and takes its peak memory.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

/// A command, and how it must end for a measurement to count.
pub(super) struct Run {
    program: PathBuf,
    arguments: Vec<&'static str>,
    folder: PathBuf,
    refusal: Option<&'static str>,
}

impl Run {
    pub(super) fn new(program: &Path, arguments: &[&'static str], folder: &Path) -> Self {
        let (program, folder) = (program.to_owned(), folder.to_owned());
        Self { program, arguments: arguments.to_vec(), folder, refusal: None }
    }

    /// It must exit with 1 and say these words.
    pub(super) fn refusing(self, words: &'static str) -> Self {
        Self { refusal: Some(words), ..self }
    }

    pub(super) fn milliseconds(&self) -> Result<f64, String> {
        let start = Instant::now();
        self.finish(&mut Command::new(&self.program))?;
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    }

    /// The peak resident set, which GNU time prints last, in units of 1,024 bytes.
    pub(super) fn megabytes(&self) -> Result<f64, String> {
        let said = self.finish(Command::new("time").arg("--format=%M").arg(&self.program))?;
        let peak = said.lines().last().and_then(|line| line.parse::<f64>().ok());
        Ok(peak.ok_or("`time` gave no peak memory")? * 1024.0 / 1e6)
    }

    fn finish(&self, command: &mut Command) -> Result<String, String> {
        let output = command.args(&self.arguments).current_dir(&self.folder).output();
        let output = output.map_err(|error| format!("{command:?} did not start: {error}"))?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        match (output.status.code(), self.refusal) {
            (Some(0), None) => Ok(said),
            (Some(1), Some(words)) if said.contains(words) => Ok(said),
            _ => Err(format!("{command:?} ended with {}:\n{said:.2000}", output.status)),
        }
    }
}

/// The median of each figure. A round takes them all in turn, so that noise falls on all alike.
pub(super) fn medians<const FIGURES: usize>(
    rounds: usize,
    round: impl Fn() -> Result<[f64; FIGURES], String>,
) -> Result<[f64; FIGURES], String> {
    let mut taken = (0..rounds).map(|_| round()).collect::<Result<Vec<_>, _>>()?;
    Ok(std::array::from_fn(|figure| {
        taken.sort_by(|a, b| a[figure].total_cmp(&b[figure]));
        taken[rounds / 2][figure]
    }))
}
