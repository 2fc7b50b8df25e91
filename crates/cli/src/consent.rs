//! Consent is a name typed at a terminal, so that no stray key or pipe can give it.

use std::io::IsTerminal;

use anyhow::{Result, ensure};

use crate::output;

/// What a command asks before it does something that it cannot take back.
pub(crate) struct Consent {
    pub(crate) command: &'static str,
    /// What needs it, as the subject of a sentence.
    pub(crate) deed: &'static str,
    /// It ends the sentence "Type NAME to ...".
    pub(crate) purpose: &'static str,
    /// What has not happened, if it is withheld.
    pub(crate) spared: &'static str,
}

impl Consent {
    pub(crate) fn ask(&self, name: &str) -> Result<()> {
        let Self { command, deed, purpose, spared } = self;
        let stdin = std::io::stdin();
        ensure!(
            stdin.is_terminal(),
            "{deed} needs consent: run `{command}` on a terminal, or pass --yes; {spared}"
        );
        output::note(format_args!("Type `{name}` to {purpose}:"));
        let mut answer = String::new();
        stdin.read_line(&mut answer)?;
        ensure!(answer.trim() == name, "that is not `{name}`; {spared}");
        Ok(())
    }
}
