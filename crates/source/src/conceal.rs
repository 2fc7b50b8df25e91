//! Keeps from the web page, and from a support bundle, what may be a secret. None belongs in the lab file, but a finding may point
//! at one that was put there, and a hand-written install config holds some by design.

pub const MASK: &str = "••••";

/// Parts of the keys of secrets, and of free-form sections, which may hold anything.
const PARTS: [&str; 9] = [
    "cloudinit",
    "credential",
    "login",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "token",
    "userdata",
];
/// These count only at the end of a key, or a VM named `database` would be hidden.
const ENDINGS: [&str; 11] = [
    "auth", "content", "data", "key", "keys", "pass", "patches", "pwd", "value", "values",
    "webhooks",
];

/// A line of a file, as the part that may be shown and the rest.
pub struct Line<'a> {
    open: &'a str,
    pub hidden: &'a str,
}

impl Line<'_> {
    pub fn shown(&self) -> String {
        let mask = if self.hidden.trim().is_empty() { "" } else { MASK };
        // Before a long line is cut short, which could leave half of a login.
        without_logins(self.open) + mask
    }
}

/// Hides all that follows a suspect key, on its line and below it. It goes by the look of the text,
/// since the file may not parse.
pub fn lines(text: &str) -> Vec<Line<'_>> {
    let mut suspect = None;
    let lines = text.split('\n').map(|line| {
        let line = line.trim_end_matches('\r');
        let content = line.trim_start();
        let indent = line.len() - content.len();
        // A list may stand at the indent of its key, and a comment anywhere.
        let is_below = |key: usize| {
            indent > key
                || (indent == key && content.starts_with('-'))
                || content.is_empty()
                || content.starts_with('#')
        };
        let open = if suspect.is_some_and(is_below) {
            indent
        } else {
            let value = suspect_value(line);
            suspect = value.map(|_| line.len() - line.trim_start_matches([' ', '-']).len());
            value.unwrap_or(line.len())
        };
        let (open, hidden) = line.split_at(open);
        Line { open, hidden }
    });
    lines.collect()
}

/// Where the value of the line's first suspect key starts.
fn suspect_value(line: &str) -> Option<usize> {
    let is_of_key = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    let (colon, _) = line.match_indices([':', '=']).find(|&(colon, _)| {
        let before = line[..colon].trim_end_matches([' ', '"', '\'']);
        let key = before[before.trim_end_matches(is_of_key).len()..].to_ascii_lowercase();
        // In a lab file, `data` is a disk or an uplink.
        let is_a_name = key == "data" && line.starts_with(' ');
        is_suspect(&key) && !is_a_name
    })?;
    Some(line.len() - line[colon + 1..].trim_start().len())
}

/// Whether a key, in lower case, is one that a secret may stand under.
pub fn is_suspect(key: &str) -> bool {
    // A misspelt key is just what a finding points at.
    let resembles = PARTS.iter().any(|part| key.contains(part))
        || ENDINGS.iter().any(|ending| key.ends_with(ending))
        || PARTS.iter().any(|part| strsim::osa_distance(key, part) == 1);
    resembles && key != "metadata"
}

/// A message without what it quotes from `hidden`.
pub fn quotations(message: &str, hidden: &str) -> String {
    let parts = message.split('`').enumerate().map(|(index, part)| {
        // A quotation may be cut short, or have lost its escapes, so its first word is enough.
        let first =
            part.split(|letter: char| !letter.is_alphanumeric()).find(|word| !word.is_empty());
        if index % 2 == 1 && hidden.contains(first.unwrap_or(part)) { MASK } else { part }
    });
    parts.collect::<Vec<_>>().join("`")
}

/// Takes the login out of every address.
pub fn without_logins(text: &str) -> String {
    let parts = text.split("://").enumerate().map(|(index, part)| {
        let address = part.split(char::is_whitespace).next().unwrap_or_default();
        match address.rfind('@') {
            Some(at) if index > 0 && &part[..at] != "git" => format!("{MASK}{}", &part[at..]),
            _ => part.to_owned(),
        }
    });
    parts.collect::<Vec<_>>().join("://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_under_suspect_keys_and_logins_are_hidden() {
        let cases = [
            ("token: abc\nname: x", "token: ••••\nname: x"),
            ("os: { \"Password\": a, b: c }", "os: { \"Password\": ••••"),
            (
                "  cloudInit:\n    runcmd: [x]\n\n#\n    a: b\n  cpu: 2",
                "  cloudInit:\n    ••••\n\n••••\n    ••••\n  cpu: 2",
            ),
            ("patches:\n- a: b\nvip: c", "patches:\n••••\nvip: c"),
            ("url: https://me:p@ss@host/a", "url: https://••••@host/a"),
            ("pasword: a\ndatabase:\n  cpu: 2", "pasword: ••••\ndatabase:\n  cpu: 2"),
            ("secrets: { bmcLogin.hci: a }\nbmcLogin: b", "secrets: ••••\nbmcLogin: ••••"),
            ("url: ssh://git@host/a", "url: ssh://git@host/a"),
            ("metadata:\n  data: { size: 1TB }", "metadata:\n  data: { size: 1TB }"),
        ];
        for (text, expected) in cases {
            assert_eq!(
                lines(text).iter().map(Line::shown).collect::<Vec<_>>().join("\n"),
                expected
            );
        }
    }

    #[test]
    fn a_message_loses_only_what_it_quotes_from_hidden_text() {
        assert_eq!(quotations("`token` is `abc-d...`", "\"abc-def\""), "`token` is `••••`");
    }
}
