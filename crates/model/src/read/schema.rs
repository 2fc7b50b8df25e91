//! The JSON Schema of the lab file, for editors.

use serde_json::{Value, json};

use super::Read;
use crate::Lab;

/// The JSON Schema of the lab file, from the same declarations that read it.
///
/// Where there are several types or an `anyOf`, the usual spelling comes first.
pub fn schema() -> Value {
    let mut schema = Lab::schema();
    widen(&mut schema);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Seedbed lab file".into();
    schema
}

/// Admits the other spellings that the reader accepts, so that an editor does not mark them.
fn widen(schema: &mut Value) {
    let required = schema["required"].as_array().cloned().unwrap_or_default();
    let keys = schema.get_mut("properties").and_then(Value::as_object_mut);
    for (name, key) in keys.into_iter().flatten() {
        widen(key);
        if !required.iter().any(|required| required == name) {
            admit_type(key, "null");
        }
    }
    if let Some(named) = schema.get_mut("additionalProperties").filter(|it| it.is_object()) {
        widen(named);
        if named["required"] == json!([]) {
            admit_type(named, "null");
        }
    }
    schema.get_mut("items").into_iter().for_each(widen);
    schema.get_mut("anyOf").and_then(Value::as_array_mut).into_iter().flatten().for_each(widen);

    match schema["type"].as_str() {
        Some("integer") => admit_text(schema, r"^\d+$"),
        Some("boolean") => {
            admit_text(schema, &any_case(["true", "false", "yes", "no", "on", "off"]));
        }
        Some("array") if schema["items"]["type"] != "object" => {
            let items = take(schema, "items");
            take(schema, "type");
            schema["anyOf"] = json!([{ "type": "array", "items": items }, items]);
        }
        None if schema["enum"].is_array() => {
            let words = take(schema, "enum");
            let words = || words.as_array().into_iter().flatten().filter_map(Value::as_str);
            let typed = words().map(|word| word.parse::<u32>().map_or(json!(word), Value::from));
            schema["anyOf"] = json!([
                { "enum": typed.collect::<Vec<_>>() },
                { "type": "string", "pattern": any_case(words()) },
            ]);
        }
        _ => {}
    }
}

fn admit_type(schema: &mut Value, name: &str) {
    if let Some(Value::Array(forms)) = schema.get_mut("anyOf") {
        return forms.push(json!({ "type": name }));
    }
    match &mut schema["type"] {
        Value::Array(types) => types.push(name.into()),
        only => *only = json!([only, name]),
    }
}

fn admit_text(schema: &mut Value, pattern: &str) {
    admit_type(schema, "string");
    schema["pattern"] = pattern.into();
}

fn take(schema: &mut Value, key: &str) -> Value {
    schema.as_object_mut().and_then(|keys| keys.shift_remove(key)).unwrap_or_default()
}

/// A pattern for these words. JSON Schema has no flag for ignoring case.
fn any_case<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let either = |letter: char| match letter {
        'a'..='z' => format!("[{letter}{}]", letter.to_ascii_uppercase()),
        '.' => r"\.".to_owned(),
        _ => letter.to_string(),
    };
    let words: Vec<String> =
        words.into_iter().map(|word| word.chars().map(either).collect()).collect();
    format!("^({})$", words.join("|"))
}
