//! Generates the manual's pages of rules, keys and flags, and fails when they are stale.

use std::{env, fs};

use seedbed_source::Rule;
use seedbed_testkit::repository;
use serde_json::Value;

use crate::support::run;

const REGENERATE: &str = "SEEDBED_UPDATE_DOCS=1 cargo test -p seedbed --test cli manual";

#[test]
fn the_page_of_rules_is_current() {
    let of_lab = rules(
        "The lab file",
        "The examples show only the keys that matter, and `null` takes a key away.",
        seedbed_check::rules(),
    );
    let of_files = rules(
        "Manifests and install configs",
        "`seedbed lint` applies these, and `seedbed check` does to your own files in the lab folder.",
        seedbed_lint::rules(),
    );
    let introduction = "# Rules

An error means that the lab will not work. Anything else is a warning, which the lab file can
[allow](check.md#allowing-a-warning). `seedbed explain RULE` prints one rule.";
    keep_current("docs/rules.md", &format!("{introduction}\n{of_lab}{of_files}"));
}

#[test]
fn the_page_of_keys_is_current() {
    let introduction = "# The lab file

Every key of `lab.yaml`. `NAME` stands for a name of your own, and `[]` for an entry of a list. A key whose
default is blank may be left out. [Check](check.md#accepted-spellings) lists the spellings of each kind of value.";
    let sections = sections("", &seedbed_model::schema());
    keep_current("docs/lab-file.md", &format!("{introduction}\n{sections}"));
}

#[test]
fn the_page_of_flags_is_current() {
    let introduction = "# Command reference

The help of every command, without the global options that each also takes. [Commands](commands.md) has the overview.";
    keep_current("docs/command-reference.md", &format!("{introduction}\n{}", help("")));
}

/// That of a command, and of each beneath it.
fn help(path: &str) -> String {
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_seedbed"));
    let text = run(command.args(path.split_whitespace()).arg("-h").env_clear(), "").ok().stdout;
    let parts = text.trim_end().split("\n\n");
    let parts: Vec<_> =
        parts.filter(|part| path.is_empty() || !part.starts_with("Global options:")).collect();
    let listed =
        parts.iter().filter_map(|part| part.strip_prefix("Commands:\n")).flat_map(str::lines);
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let inner = names
        .filter(|name| !["", "help"].contains(name))
        .map(|name| help(&format!("{path} {name}")));
    format!("\n## seedbed{path}\n\n```\n{}\n```\n{}", parts.join("\n\n"), inner.collect::<String>())
}

fn keep_current(path: &str, body: &str) {
    let page = format!("<!-- Generated from the code. To regenerate: {REGENERATE} -->\n\n{body}");
    let full = repository().join(path);
    if env::var_os("SEEDBED_UPDATE_DOCS").is_some() {
        fs::write(&full, &page).expect("the page is written");
    }
    let found = fs::read_to_string(full).unwrap_or_default();
    assert!(found.lines().eq(page.lines()), "{path} is stale; run `{REGENERATE}`");
}

fn rules(title: &str, about: &str, rules: impl Iterator<Item = &'static Rule>) -> String {
    let mut rules: Vec<_> = rules.collect();
    rules.sort_by_key(|rule| rule.name);
    let rows = rules.iter().map(|rule| {
        format!("| [`{0}`](#{0}) | {1} | {2} |\n", rule.name, rule.severity, cell(&rule.summary()))
    });
    let entries = rules.iter().map(|Rule { name, severity, explanation, bad, good }| {
        let [bad, good] = [bad, good].map(|yaml| yaml.trim_start_matches("---\n").trim_end());
        format!(
            "\n### {name}\n\n{explanation}\n\nThis gives the {severity}:\n\n```yaml\n{bad}\n```\n\n\
             This does not:\n\n```yaml\n{good}\n```\n"
        )
    });
    let body: String = rows.chain(entries).collect();
    format!("\n## {title}\n\n{about}\n\n| Rule | Severity | Summary |\n|---|---|---|\n{body}")
}

/// A table for the mapping that `schema` describes, and for each one inside it.
fn sections(path: &str, schema: &Value) -> String {
    if let Some(forms) = schema["anyOf"].as_array() {
        return forms.iter().map(|form| sections(path, form)).collect();
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".NAME")] {
        if schema[key].is_object() {
            return sections(&format!("{path}{step}"), &schema[key]);
        }
    }
    let Some(keys) = schema["properties"].as_object() else { return String::new() };
    let rows = keys.iter().map(|(name, key)| {
        let default = match &key["default"] {
            _ if list(&schema["required"]).any(|required| required == name) => "required".into(),
            Value::Null => String::new(),
            default => code(default),
        };
        let meaning = cell(key["description"].as_str().expect("every key is described"));
        format!("| `{name}` | {} | {default} | {meaning} |\n", kind(key))
    });
    let inner = keys.iter().map(|(name, key)| sections(&format!("{path}.{name}"), key));
    let title = path.strip_prefix('.').map_or("Top level".into(), |path| format!("`{path}`"));
    let body: String = rows.chain(inner).collect();
    format!("\n## {title}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n{body}")
}

/// What a key takes, in its usual spelling.
fn kind(schema: &Value) -> String {
    let words = |words: &Value| list(words).map(code).collect::<Vec<_>>().join(", ");
    if let Some(title) = schema["title"].as_str() {
        title.to_owned()
    } else if schema["anyOf"].is_array() {
        let or_keys = schema["anyOf"][1]["properties"].is_object();
        kind(&schema["anyOf"][0]) + if or_keys { ", or the keys below" } else { "" }
    } else if schema["enum"].is_array() {
        words(&schema["enum"])
    } else if schema["items"].is_object() {
        format!("list: {}", kind(&schema["items"]))
    } else if schema["propertyNames"].is_object() {
        format!("the keys below, for any of {}", words(&schema["propertyNames"]["enum"]))
    } else if schema["additionalProperties"].is_object() {
        format!("by name: {}", kind(&schema["additionalProperties"]))
    } else if schema["properties"].is_object() {
        "the keys below".to_owned()
    } else {
        "any mapping".to_owned()
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn code(value: &Value) -> String {
    format!("`{}`", value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}
