//! Lenient reading of JSON, as Go's decoders do it: what is absent is empty.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;

pub(crate) trait Lenient {
    /// The string at a JSON pointer.
    fn text(&self, pointer: &str) -> &str;
    /// The list at a JSON pointer.
    fn items(&self, pointer: &str) -> &[Value];
    /// The value at a JSON pointer.
    fn at(&self, pointer: &str) -> &Value;

    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.items(pointer).iter().filter_map(Value::as_str)
    }

    /// The base64 text at a JSON pointer, decoded.
    fn decoded(&self, pointer: &str) -> String {
        let bytes = BASE64_STANDARD.decode(self.text(pointer)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn label(&self, key: &str) -> &str {
        self.at("/metadata/labels")[key].as_str().unwrap_or_default()
    }

    fn annotation(&self, key: &str) -> &str {
        self.at("/metadata/annotations")[key].as_str().unwrap_or_default()
    }

    /// Whether a Kubernetes object's condition of this type is true.
    fn is(&self, condition: &str) -> bool {
        let conditions = self.items("/status/conditions");
        conditions.iter().any(|found| found["type"] == condition && found["status"] == "True")
    }
}

impl Lenient for Value {
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }
}

/// Whether `whole` already says everything that `part` does. Servers omit empty values.
pub(crate) fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(part)) => part.iter().all(|(key, value)| contains(&whole[key], value)),
        (Value::Array(whole), Value::Array(part)) => {
            whole.len() == part.len() && whole.iter().zip(part).all(|(a, b)| contains(a, b))
        }
        (Value::Null, _) => part.is_null() || *part == 0 || *part == false || *part == "",
        _ => whole == part,
    }
}

/// Every document of a YAML stream that is not empty.
pub(crate) fn documents(yaml: &[u8]) -> anyhow::Result<Vec<Value>> {
    let documents: Vec<Value> = serde_saphyr::from_slice_multiple(yaml)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}
