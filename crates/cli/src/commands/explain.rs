//! `seedbed explain`.

use std::process::ExitCode;

use anyhow::Result;
use seedbed_source::{Rule, Severity, closest};
use serde_json::{Value, json};

use super::WrongUsage;
use crate::Global;
use crate::output::{self, ATTENTION, BAD, Format, GOOD};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The name in brackets after `error` or `warning` [default: list every rule]
    rule: Option<String>,
}

pub(crate) fn run(global: &Global, arguments: &Arguments) -> Result<ExitCode> {
    let of_lab = seedbed_check::rules().map(|rule| ("check", rule));
    let mut rules: Vec<_> =
        of_lab.chain(seedbed_lint::rules().map(|rule| ("lint", rule))).collect();
    rules.sort_by_key(|(command, rule)| (*command, rule.name));
    if let Some(name) = &arguments.rule {
        let found = rules.iter().find(|(_, rule)| rule.name == name);
        rules = vec![*found.ok_or_else(|| unknown(name, &rules))?];
    }
    match (global.format, &arguments.rule) {
        (Format::Json, _) => {
            let rules: Vec<_> = rules.iter().map(|(command, rule)| entry(command, rule)).collect();
            output::json(&json!({ "rules": rules }));
        }
        (Format::Text, Some(_)) => rules.iter().for_each(|(_, rule)| print(rule)),
        (Format::Text, None) => {
            let rows = rules.iter().map(|(command, rule)| {
                [rule.name.into(), (*command).into(), rule.severity.to_string(), rule.summary()]
            });
            output::table(&rows.collect::<Vec<_>>());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn unknown(name: &str, rules: &[(&str, &Rule)]) -> WrongUsage {
    let names = || rules.iter().map(|(_, rule)| rule.name);
    let meant = closest(name, names()).or_else(|| names().find(|whole| whole.contains(name)));
    let help = meant.map_or_else(
        || "`seedbed explain` lists them".to_owned(),
        |meant| format!("did you mean `{meant}`?"),
    );
    WrongUsage(format!("no rule is named `{name}`; {help}"))
}

fn print(Rule { name, severity, explanation, bad, good }: &Rule) {
    let colour = if *severity == Severity::Error { BAD } else { ATTENTION };
    output::result(format_args!("{colour}{severity}[{name}]{colour:#}\n\n{explanation}"));
    for (colour, title, example) in [(BAD, "Bad", bad), (GOOD, "Good", good)] {
        output::result(format_args!("\n{colour}{title}:{colour:#}\n"));
        for line in example.trim_start_matches("---\n").lines() {
            output::result(format_args!("    {line}"));
        }
    }
}

fn entry(command: &str, rule: &Rule) -> Value {
    json!({
        "name": rule.name,
        "command": command,
        "severity": rule.severity.to_string(),
        "summary": rule.summary(),
        "explanation": rule.explanation,
        "bad": rule.bad,
        "good": rule.good,
    })
}
