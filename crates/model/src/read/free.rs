//! Reads YAML that belongs to another program, such as a chart's values or a Talos patch.

use seedbed_source::{Kind, Node, Span};
use serde_json::{Map, Value, json};

use super::{Read, Reader};

/// A mapping that Seedbed passes on without knowing its keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Free(pub Map<String, Value>);

impl Read for Free {
    fn read(node: &Node, _: Span, reader: &mut Reader) -> Option<Self> {
        match value(node, reader)? {
            Value::Object(mapping) => Some(Self(mapping)),
            _ => reader.unexpected(node, "a mapping", "write it here as `key: value` lines"),
        }
    }

    fn schema() -> Value {
        json!({ "type": "object" })
    }
}

fn value(node: &Node, reader: &mut Reader) -> Option<Value> {
    match &node.kind {
        Kind::Null => Some(Value::Null),
        Kind::Scalar { text, quoted: true } => Some((**text).into()),
        Kind::Scalar { text, quoted: false } => plain(text).or_else(|| {
            let help = "programs read this differently; quote it if it is text, or write `true`, `false` or a plain number";
            reader.unexpected(node, "a value with one meaning", help)
        }),
        Kind::List(items) => super::read_all(items.iter().map(|item| value(item, reader))).map(Value::Array),
        Kind::Mapping(entries) => {
            let fields = entries.iter().map(|entry| Some((entry.key.to_string(), value(&entry.value, reader)?)));
            super::read_all(fields).map(Value::from_iter)
        }
    }
}

/// Nothing for a word such as `no`, `0755` or `1.10`, which would not come out as it went in.
fn plain(text: &str) -> Option<Value> {
    let digits = text.trim_start_matches(['-', '+']);
    let numeric = digits.starts_with(|first: char| first.is_ascii_digit())
        && (digits.parse::<f64>().is_ok() || digits.starts_with("0x") || digits.starts_with("0o"));
    match text.to_ascii_lowercase().as_str() {
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        "yes" | "no" | "on" | "off" => None,
        _ if numeric => text
            .parse::<serde_json::Number>()
            .ok()
            .filter(|number| number.to_string() == text)
            .map(Value::Number),
        _ => Some(text.into()),
    }
}
