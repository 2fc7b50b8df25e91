//! Other programs' YAML as JSON, each scalar with the type that its program would give it.

use seedbed_source::{Diagnostic, Kind, Node, Sources};
use serde_json::{Number, Value};

use crate::File;

/// The documents of a file that hold anything. The error has the place and the cause.
pub(crate) fn parse(sources: &mut Sources, file: File<'_>) -> Result<Vec<Node>, String> {
    let mut faults = Vec::new();
    let loaded = sources.load(file.name, file.text, &mut faults);
    let explain = |fault: &Diagnostic| {
        let line = sources.locate(fault.span).line;
        format!("{}, line {line}: {}; {}", file.name, fault.message, fault.help)
    };
    match (loaded, faults.first()) {
        (Err(fault), _) => Err(explain(&fault)),
        (_, Some(fault)) => Err(explain(fault)),
        (Ok(documents), None) => Ok(documents.into_iter().filter(|it| !it.is_null()).collect()),
    }
}

pub(crate) fn documents(file: File<'_>) -> Result<Vec<Value>, String> {
    let documents = parse(&mut Sources::default(), file)?;
    documents.iter().map(|document| to_json(document, &|text| Ok(text.to_owned()))).collect()
}

/// Every key and scalar goes through `rewrite` first.
pub(crate) fn to_json(
    node: &Node,
    rewrite: &dyn Fn(&str) -> Result<String, String>,
) -> Result<Value, String> {
    convert(node, "", rewrite)
}

fn convert(
    node: &Node,
    key: &str,
    rewrite: &dyn Fn(&str) -> Result<String, String>,
) -> Result<Value, String> {
    match &node.kind {
        Kind::Null => Ok(Value::Null),
        Kind::Scalar { text, quoted: true } => Ok(rewrite(text)?.into()),
        Kind::Scalar { text, quoted: false } => Ok(typed(key, &rewrite(text)?)),
        Kind::List(items) => items.iter().map(|item| convert(item, "", rewrite)).collect(),
        Kind::Mapping(entries) => (entries.iter())
            .map(|entry| match rewrite(&entry.key)? {
                key if key.contains('\0') => Err("a key holds a NUL character".to_owned()),
                key => Ok((key, convert(&entry.value, &entry.key, rewrite)?)),
            })
            .collect(),
    }
}

/// A number that would not be written back as it stands, such as `1.10`, is kept as text.
fn typed(key: &str, text: &str) -> Value {
    // A file's mode is the one number that people write with a leading zero.
    let octal = text.strip_prefix("0o").or(text.strip_prefix('0').filter(|_| key == "permissions"));
    if let Some(Ok(mode)) = octal.map(|digits| u32::from_str_radix(digits, 8)) {
        return mode.into();
    }
    match text {
        "true" | "True" | "TRUE" => true.into(),
        "false" | "False" | "FALSE" => false.into(),
        _ => (text.parse::<Number>().ok().filter(|number| number.to_string() == text))
            .map_or_else(|| text.into(), Value::Number),
    }
}

/// The text at a JSON pointer, or else empty text.
pub(crate) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The list at a JSON pointer, or else an empty one.
pub(crate) fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}
