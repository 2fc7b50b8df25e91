//! Spots secrets in what would be copied into the lab file, which goes to git in clear.

use serde_json::Value;

/// How the names of secrets end, in Talos's config, in cloud-config and in programs' settings.
const ENDINGS: [&str; 12] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "privatekey",
    "presharedkey",
    "authkey",
    "apikey",
    "accesskey",
    "secretkey",
    "stringdata",
];

/// The name under which a value seems to hold a secret.
pub(crate) fn secret_in(value: &Value) -> Option<String> {
    match value {
        Value::Object(fields) => fields.iter().find_map(|(key, inner)| {
            // A taint has a `key` too, but no certificate beside it and no such length.
            let is_private_key = key == "key"
                && (fields.contains_key("crt") || inner.as_str().is_some_and(|it| it.len() > 100));
            let is_secret = names_a_secret(key) || is_private_key || key == "auth";
            let has_value = !matches!(inner, Value::Null | Value::Bool(_));
            if is_secret && has_value { Some(key.clone()) } else { secret_in(inner) }
        }),
        Value::Array(items) => items.iter().find_map(secret_in),
        Value::String(text) => in_text(text),
        _ => None,
    }
}

/// In the contents of a file, a command or an environment variable.
fn in_text(text: &str) -> Option<String> {
    if let Some(mark) = ["PRIVATE KEY", "kind: Secret"].iter().find(|mark| text.contains(**mark)) {
        return Some((*mark).to_owned());
    }
    let is_of_name = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    let assigned = text.split_inclusive(['=', ':']).filter_map(|it| it.strip_suffix(['=', ':']));
    let mut names = assigned.filter_map(|before| {
        before.trim_end_matches([' ', '"', '\'']).rsplit(|letter| !is_of_name(letter)).next()
    });
    let has_login = |address: &str| {
        let authority = address.split(['/', ' ', '\n']).next().unwrap_or_default();
        authority.split_once('@').is_some_and(|(login, _)| login.contains(':'))
    };
    let in_address = || text.split("://").skip(1).any(has_login).then(|| "user:password@".into());
    names.find(|name| names_a_secret(name)).map(str::to_owned).or_else(in_address)
}

fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}
