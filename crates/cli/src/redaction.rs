//! Takes secrets out of text that is about to leave this workstation.

use seedbed_source::conceal::{self, Line, MASK};
use serde_json::Value;

/// Anything shorter would be found in ordinary words too.
const SHORTEST: usize = 6;

pub(crate) struct Redactor {
    /// The longest first, so that none is left in part.
    values: Vec<String>,
}

impl Redactor {
    /// Takes the secrets as they are stored: a word, `user:password`, or a whole file.
    pub(crate) fn new<'a>(secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let mut values = Vec::new();
        for secret in secrets {
            let is_file = secret.trim_end().contains('\n');
            for line in secret.lines().filter(|line| !line.starts_with("-----")) {
                let after_name = line.split_once(':').map(|(_, value)| value.trim());
                values.extend(
                    after_name
                        .into_iter()
                        .chain((!is_file || after_name.is_none()).then_some(line.trim())),
                );
            }
        }
        values.retain(|value| value.len() >= SHORTEST);
        let mut values: Vec<_> = values.into_iter().map(str::to_owned).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        Self { values }
    }

    /// A file that is JSON, or JSON on each line, stays so.
    pub(crate) fn clean(&self, text: &str) -> String {
        let documents: Result<Vec<Value>, _> =
            serde_json::Deserializer::from_str(text).into_iter().collect();
        let as_json = |mut document: Value| {
            self.clean_json(&mut document);
            format!("{document}\n")
        };
        match documents {
            Ok(documents) => documents.into_iter().map(as_json).collect(),
            // A log's first line may be cut, and its last half written.
            Err(_) if text.lines().any(|line| line.starts_with("{\"")) => text
                .lines()
                .filter_map(|line| serde_json::from_str(line).ok())
                .map(as_json)
                .collect(),
            Err(_) => self.clean_text(text),
        }
    }

    fn clean_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean_text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_json(item)),
            Value::Object(fields) => {
                for (key, field) in fields {
                    if conceal::is_suspect(&key.to_lowercase()) {
                        *field = MASK.into();
                    }
                    self.clean_json(field);
                }
            }
            _ => {}
        }
    }

    fn clean_text(&self, text: &str) -> String {
        let text = self.values.iter().fold(text.to_owned(), |text, it| text.replace(it, MASK));
        let mut is_key = false;
        let shown = |line: &Line<'_>| {
            let line = line.shown();
            is_key |= line.contains("-----BEGIN") && line.contains("PRIVATE KEY");
            let is_hidden = is_key;
            is_key &= !line.contains("-----END");
            if is_hidden { MASK.to_owned() } else { line }
        };
        conceal::lines(&text).iter().map(shown).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_by_its_value_or_by_its_look() {
        let redactor =
            Redactor::new(["root:pa\"ssw0rd", "secrets:\n  bootstraptoken: abc123.def456\n"]);
        for (text, cleaned) in [
            (r#"{"seen":"bad pa\"ssw0rd, abc123.def456"}"#, "{\"seen\":\"bad ••••, ••••\"}\n"),
            ("t\"}\n{\"a\":\"bad token: b\",\"z\":1}\n", "{\"a\":\"bad token: ••••\",\"z\":1}\n"),
            ("{\n  \"token\": \"abc\"\n}", "{\"token\":\"••••\"}\n"),
            ("url: https://hunter2@git.example.com/a", "url: https://••••@git.example.com/a"),
            ("  password: |\n    two words\n  cpu: 2", "  password: ••••\n    ••••\n  cpu: 2"),
            (
                "a\n-----BEGIN PRIVATE KEY-----\nb\n-----END PRIVATE KEY-----\nc",
                "a\n••••\n••••\n••••\nc",
            ),
        ] {
            assert_eq!(redactor.clean(text), cleaned);
        }
    }
}
