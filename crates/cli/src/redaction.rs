//! Takes secrets out of text that is about to leave this workstation.

use regex::Regex;

const REMOVED: &str = "(removed)";
/// Anything shorter would be found in ordinary words too.
const SHORTEST: usize = 6;
/// What is secret by its look. The first group is kept.
const PATTERNS: [&str; 3] = [
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)",
    r"(://)[^/@\s:]+:[^/@\s]+(?:@)",
    r#"(?i)((?:passw(?:or)?d|passphrase|token|secret|credential|(?:api|auth|private|access)[_-]?key)s?\\?["']?[ \t]*[:=][ \t]*)(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|[^\s{\[|>][^\n]*)"#,
];

pub(crate) struct Redactor {
    /// The longest first, so that none is left in part.
    values: Vec<String>,
    patterns: Vec<Regex>,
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
        let as_json =
            |value: &&str| serde_json::Value::from(*value).to_string().trim_matches('"').to_owned();
        let mut values: Vec<_> =
            values.iter().map(as_json).chain(values.iter().map(ToString::to_string)).collect();
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let patterns =
            PATTERNS.map(|pattern| Regex::new(pattern).expect("it is well formed")).into();
        Self { values, patterns }
    }

    pub(crate) fn clean(&self, text: &str) -> String {
        let text =
            self.values.iter().fold(text.to_owned(), |text, value| text.replace(value, REMOVED));
        let kept = format!("${{1}}{REMOVED}");
        self.patterns
            .iter()
            .fold(text, |text, pattern| pattern.replace_all(&text, &kept).into_owned())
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
            (
                r#"{"seen":"bad pa\"ssw0rd, abc123.def456"}"#,
                r#"{"seen":"bad (removed), (removed)"}"#,
            ),
            (
                "url: https://me:hunter2@git.example.com/a",
                "url: https://(removed)git.example.com/a",
            ),
            (r#"{"token": "abc", "disk": "a"}"#, r#"{"token": (removed), "disk": "a"}"#),
            (
                "  plain_text_passwd: two words\n  cpu: 2",
                "  plain_text_passwd: (removed)\n  cpu: 2",
            ),
            ("a\n-----BEGIN PRIVATE KEY-----\nb\n-----END PRIVATE KEY-----\nc", "a\n(removed)\nc"),
            (
                "secrets:\n  infisical: { path: / }\nsshKey: ssh-ed25519 A",
                "secrets:\n  infisical: { path: / }\nsshKey: ssh-ed25519 A",
            ),
        ] {
            assert_eq!(redactor.clean(text), cleaned);
        }
    }
}
