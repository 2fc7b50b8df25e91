//! Results go to standard output, and everything else to standard error.
//!
//! A failed write is ignored: a closed pipe is no reason to abandon an install half way.
//! Text from files and from other programs passes through here, so control characters stop here.

use std::fmt::Display;
use std::io::Write;
use std::sync::OnceLock;

use clap::builder::styling::{AnsiColor, Style};
use seedbed_source::{Diagnostic, Sources, printable};

pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default().bold();
pub(crate) const ATTENTION: Style = AnsiColor::Yellow.on_default().bold();
pub(crate) const QUIET: Style = Style::new().dimmed();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// How much is said beside the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Quiet,
    Usual,
    Verbose,
}

static LEVEL: OnceLock<Level> = OnceLock::new();

pub(crate) fn set_level(quiet: bool, verbose: u8) {
    LEVEL.get_or_init(|| match (quiet, verbose) {
        (true, _) => Level::Quiet,
        (false, 0) => Level::Usual,
        (false, _) => Level::Verbose,
    });
    if verbose > 1 {
        seedbed_drivers::watch_programs(|line| {
            note(format_args!("{QUIET}{:<9} {line}{QUIET:#}", "run"));
        });
    }
}

pub(crate) fn level() -> Level {
    LEVEL.get().copied().unwrap_or(Level::Usual)
}

/// One line of results. Colours are dropped unless a terminal wants them.
pub(crate) fn result(line: impl Display) {
    let _ = anstream::stdout().write_all(disarmed(&format!("{line}\n")).as_bytes());
}

/// One line of progress.
pub(crate) fn note(line: impl Display) {
    let _ = anstream::stderr().write_all(disarmed(&format!("{line}\n")).as_bytes());
}

/// One that `--quiet` does without.
pub(crate) fn aside(line: impl Display) {
    if level() != Level::Quiet {
        note(line);
    }
}

/// A diagnostic beside its source lines. It has colours of its own, and is already printable.
pub(crate) fn finding(sources: &Sources, diagnostic: &Diagnostic, mut stream: impl Write) {
    let _ = stream.write_all((sources.to_text(diagnostic, true) + "\n\n").as_bytes());
}

pub(crate) fn json(value: &serde_json::Value) {
    result(format_args!("{value:#}"));
}

pub(crate) fn error(error: &anyhow::Error) {
    note(format_args!("{BAD}error{BAD:#}: {error:#}"));
}

/// Leaves no control sequence but those of our own four styles.
fn disarmed(text: &str) -> String {
    let text = printable(&text.replace("\r\n", "\n"));
    if !text.contains('␛') {
        return text;
    }
    let styles = [GOOD, BAD, ATTENTION, QUIET].map(|style| style.to_string());
    let codes = styles.into_iter().chain([format!("{GOOD:#}")]);
    codes.fold(text, |text, code| text.replace(&printable(&code), &code))
}

/// Rows with their columns lined up. The last column is not padded.
pub(crate) fn table<const COLUMNS: usize>(rows: &[[String; COLUMNS]]) {
    let width = |cell: &String| console::measure_text_width(cell);
    let widths: [usize; COLUMNS] =
        std::array::from_fn(|column| rows.iter().map(|row| width(&row[column])).max().unwrap_or(0));
    for row in rows {
        let cells = row
            .iter()
            .zip(widths)
            .flat_map(|(cell, full)| [cell.clone(), " ".repeat(full - width(cell) + 2)]);
        result(cells.collect::<String>().trim_end());
    }
}

/// `1 error`, `2 errors`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
