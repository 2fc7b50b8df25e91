//! Writes JSON as YAML for people to edit, with a placeholder and a comment for each open value.

use std::fmt::Write;

use serde::Serialize;
use serde_json::{Map, Value, json};

/// Stands for an open value. The lab file takes it for no number, address, size or name.
pub const PLACEHOLDER: &str = "<fill in>";
/// The key that marks a mapping as an open value. A source that holds a NUL is refused.
const OPEN: &str = "\0";
const WIDTH: usize = 100;

/// A value that the user must supply.
#[derive(Debug, Serialize)]
pub struct Open {
    /// Its place in the lab file, such as `machines.one.cpu`.
    pub key: String,
    pub line: usize,
    pub hint: String,
}

/// An open value. `trial` lets the draft be read and rendered meanwhile, and is never written.
pub(crate) fn open(hint: impl Into<String>, trial: impl Into<Value>) -> Value {
    json!({ OPEN: hint.into(), "trial": trial.into() })
}

pub(crate) fn or_open(known: Option<impl ToString>, hint: &str, trial: &str) -> Value {
    known.map_or_else(|| open(hint, trial), |known| known.to_string().into())
}

pub(crate) fn is_open(value: &Value) -> bool {
    hint(value).is_some()
}

/// The same with each open value replaced by its trial value.
pub(crate) fn on_trial(value: &Value) -> Value {
    match value {
        _ if is_open(value) => value["trial"].clone(),
        Value::Object(fields) => fields.iter().map(|(key, it)| (key, on_trial(it))).collect(),
        Value::Array(items) => items.iter().map(on_trial).collect(),
        scalar => scalar.clone(),
    }
}

/// A mapping without those of its own keys that say nothing.
pub(crate) fn compact(mut mapping: Value) -> Value {
    if let Some(fields) = mapping.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
    }
    mapping
}

/// Text that stays within one comment.
pub(crate) fn comment(text: &str) -> String {
    format!("# {}", text.replace(is_unprintable, " "))
}

/// A file that is being written.
#[derive(Default)]
pub(crate) struct Writer {
    pub(crate) text: String,
    pub(crate) open: Vec<Open>,
    lines: usize,
}

impl Writer {
    pub(crate) fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
        self.lines += 1;
    }

    pub(crate) fn entry(&mut self, key: &str, value: &Value) {
        self.value(&format!("{}:", scalar(key)), 0, key, value);
    }

    /// `head` is the line so far, which ends in `:` or `-`, and `indent` is that of its key or dash.
    fn value(&mut self, head: &str, indent: usize, path: &str, value: &Value) {
        let inner = " ".repeat(indent + 2);
        if let Some(hint) = hint(value) {
            self.line(&format!("{head} {PLACEHOLDER} {}", comment(hint)));
            return self.open.push(Open { key: path.into(), line: self.lines, hint: hint.into() });
        }
        if let Some(text) = value.as_str().filter(|text| suits_a_block(text)) {
            self.line(&format!("{head} |{}", if text.ends_with('\n') { "" } else { "-" }));
            return text.lines().for_each(|line| self.line(format!("{inner}{line}").trim_end()));
        }
        match (value, one_line(value)) {
            (Value::Object(fields), None) => self.mapping(head, indent, path, fields),
            (Value::Array(items), None) => {
                self.line(head);
                for (index, item) in items.iter().enumerate() {
                    self.value(&format!("{inner}-"), indent + 2, &format!("{path}[{index}]"), item);
                }
            }
            (_, line) => self.line(&format!("{head} {}", line.unwrap_or_default())),
        }
    }

    fn mapping(&mut self, head: &str, indent: usize, path: &str, fields: &Map<String, Value>) {
        let inner = " ".repeat(indent + 2);
        let mut lead = format!("{head} ");
        if head.ends_with(':') {
            self.line(head);
            lead.clone_from(&inner);
        }
        for (key, value) in fields {
            let head = format!("{lead}{}:", scalar(key));
            self.value(&head, indent + 2, &format!("{path}.{key}"), value);
            lead.clone_from(&inner);
        }
    }
}

fn hint(value: &Value) -> Option<&str> {
    value.get(OPEN)?.as_str()
}

/// A scalar, or a short list or mapping of nothing else.
fn one_line(value: &Value) -> Option<String> {
    let word = |value: &Value| match value {
        Value::String(text) => Some(scalar(text)),
        Value::Array(_) | Value::Object(_) => None,
        other => Some(other.to_string()),
    };
    let line = match value {
        Value::Object(fields) if fields.is_empty() => "{}".to_owned(),
        Value::Object(_) if is_open(value) => return None,
        Value::Object(fields) => {
            let pairs =
                fields.iter().map(|(key, it)| Some(format!("{}: {}", scalar(key), word(it)?)));
            format!("{{ {} }}", pairs.collect::<Option<Vec<_>>>()?.join(", "))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(word).collect::<Option<Vec<_>>>()?.join(", "))
        }
        _ => return word(value),
    };
    // The rest of the width is for the indent and the key.
    (line.len() <= WIDTH * 3 / 4).then_some(line)
}

/// Quoted unless every reader of YAML takes it for this very text.
fn scalar(text: &str) -> String {
    const KEYWORDS: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];
    let is_word = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && !KEYWORDS.contains(&text.to_ascii_lowercase().as_str());
    let is_address = text.matches('.').count() >= 2 && !text.starts_with(['.', '-', '_']);
    let is_size = text.parse::<seedbed_model::Size>().is_ok();
    let is_simple = text.chars().all(|it| it.is_ascii_alphanumeric() || "./-_".contains(it));
    if is_simple && (is_word || is_address || is_size) && !text.starts_with('0') {
        return text.to_owned();
    }
    let mut quoted = String::new();
    for letter in Value::from(text).to_string().chars() {
        if is_unprintable(letter) {
            let _ = write!(quoted, "\\u{:04x}", u32::from(letter));
        } else {
            quoted.push(letter);
        }
    }
    quoted
}

fn suits_a_block(text: &str) -> bool {
    let is_plain = |line: &str| line.trim_end() == line && !line.contains(is_unprintable);
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(is_plain)
}

/// What YAML forbids, or takes for the end of a line.
fn is_unprintable(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}
