//! Where the repository lives.

use super::name::{checked_text, made_of};

checked_text!(
    /// A remote that both git and Argo CD can reach: HTTP(S), `ssh://` or `user@host:path`.
    GitUrl,
    |text| {
        const FORMS: &str = "write https://host/path.git, ssh://git@host/path.git or git@host:path.git";
        if text.starts_with('-') || !made_of(text, "-._~:/@%+") {
            return Err(FORMS);
        }
        let short_ssh = !text.contains("://")
            && text.split_once(':').is_some_and(|(host, path)| host.contains('@') && !path.is_empty());
        match url::Url::parse(text) {
            _ if short_ssh => Ok(text.to_owned()),
            Ok(url) if url.password().is_some() => {
                Err("no secret belongs in the lab file; use `seedbed secrets set gitCredential`")
            }
            Ok(url) if matches!(url.scheme(), "https" | "http" | "ssh") => Ok(text.to_owned()),
            _ => Err(FORMS),
        }
    }
);

impl GitUrl {
    /// Whether its credential is a key rather than a password.
    pub fn is_ssh(&self) -> bool {
        self.as_str().split_once("://").is_none_or(|(scheme, _)| scheme.eq_ignore_ascii_case("ssh"))
    }
}

checked_text!(
    /// The name of a branch.
    Branch,
    |text| {
        let good_part = |part: &str| {
            part.starts_with(|letter: char| letter.is_ascii_alphanumeric() || letter == '_')
                && !part.ends_with('.')
                && part.strip_suffix(".lock").is_none()
        };
        (made_of(text, "-._/") && !text.contains("..") && text != "HEAD" && text.split('/').all(good_part))
            .then(|| text.to_owned())
            .ok_or("write a branch name of letters, digits, `-`, `.`, `_` and `/`, such as main")
    }
);

impl Default for Branch {
    fn default() -> Self {
        Self("main".into())
    }
}
