//! Runs a program to its end, under a deadline.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

static WATCHER: OnceLock<fn(&str)> = OnceLock::new();

/// Has `watcher` told of each command line from now on. No secret is ever an argument.
pub fn watch_programs(watcher: fn(&str)) {
    WATCHER.get_or_init(|| watcher);
}

/// One run of a program.
pub(crate) struct Process {
    pub(crate) command: Command,
    name: String,
    input: Vec<u8>,
    deadline: Duration,
}

/// What a program wrote, and how it ended.
pub(crate) struct Output {
    pub(crate) success: bool,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Process {
    pub(crate) fn new(program: impl AsRef<Path>, arguments: &[&str]) -> Self {
        let program = program.as_ref();
        let mut command = Command::new(program);
        command.args(arguments).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let file = program.file_name().unwrap_or_default().display();
        let name = format!("{file} {}", arguments.first().unwrap_or(&""));
        Self { command, name, input: Vec::new(), deadline: Duration::from_mins(2) }
    }

    pub(crate) fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.arg(argument);
        self
    }

    pub(crate) fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub(crate) fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Its standard output, or an error with what it complained of.
    pub(crate) async fn run(self) -> Result<String> {
        Ok(self.succeed().await?.stdout)
    }

    pub(crate) async fn succeed(self) -> Result<Output> {
        let name = self.name.clone();
        let output = self.output().await?;
        let complaint = if output.stderr.trim().is_empty() { "it failed" } else { &output.stderr };
        ensure!(
            output.success,
            "{name}: {}",
            complaint.split_whitespace().collect::<Vec<_>>().join(" ")
        );
        Ok(output)
    }

    pub(crate) async fn output(self) -> Result<Output> {
        let Self { mut command, name, input, deadline } = self;
        if let Some(watcher) = WATCHER.get() {
            let words =
                [command.as_std().get_program()].into_iter().chain(command.as_std().get_args());
            watcher(&words.map(OsStr::to_string_lossy).collect::<Vec<_>>().join(" "));
        }
        let mut child = command.spawn().with_context(|| format!("cannot run {name}"))?;
        let stdin = child.stdin.take();
        let feed = async move {
            // A program that stops reading says why in its own words.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(&input).await;
            }
        };
        let both = futures::future::join(feed, child.wait_with_output());
        let ((), output) = tokio::time::timeout(deadline, both)
            .await
            .ok()
            .with_context(|| format!("{name}: no answer within {} s", deadline.as_secs()))?;
        let output = output?;
        Ok(Output {
            success: output.status.success(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        })
    }
}
