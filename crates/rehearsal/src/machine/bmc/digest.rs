//! The server's side of HTTP digest authentication (RFC 2617), as Intel AMT offers it.

use std::collections::BTreeMap;

use http_auth::parse_challenges;
use md5::{Digest, Md5};

use super::USER;
use crate::pki;

/// Nonces are forgotten beyond this many, and their clients are challenged again.
const MAX_NONCES: usize = 64;

pub(super) struct Gate {
    realm: String,
    password: String,
    /// The highest count that each nonce has been used with.
    nonces: BTreeMap<String, u32>,
}

impl Gate {
    pub(super) fn new(password: &str) -> Self {
        let realm = format!("Digest:{}", pki::token().to_uppercase());
        Self { realm, password: password.to_owned(), nonces: BTreeMap::new() }
    }

    /// A `WWW-Authenticate` header.
    pub(super) fn challenge(&mut self) -> String {
        if self.nonces.len() == MAX_NONCES {
            self.nonces.clear();
        }
        let nonce = pki::token();
        self.nonces.insert(nonce.clone(), 0);
        format!(r#"Digest realm="{}", nonce="{nonce}",stale="false",qop="auth""#, self.realm)
    }

    /// Judges the `Authorization` header of a POST. None can be used twice.
    pub(super) fn admit(&mut self, header: &str, path: &str) -> Option<()> {
        let given = parse_challenges(header).ok()?.pop().filter(|it| it.scheme == "Digest")?;
        let given: BTreeMap<_, _> =
            given.params.iter().map(|(name, value)| (*name, value.to_unescaped())).collect();
        let field = |name| given.get(name).map(String::as_str);
        let (nonce, count, own) = (field("nonce")?, field("nc")?, field("cnonce")?);
        let md5 = |text: String| hex::encode(Md5::digest(text));
        let first = md5(format!("{USER}:{}:{}", self.realm, self.password));
        let second = md5(format!("POST:{path}"));
        let response = md5(format!("{first}:{nonce}:{count}:{own}:auth:{second}"));
        let (count, last) = (u32::from_str_radix(count, 16).ok()?, self.nonces.get_mut(nonce)?);
        let is_right = ["username", "realm", "uri", "qop", "response"].map(field)
            == [USER, &self.realm, path, "auth", &response].map(Some);
        (is_right && count > *last).then(|| *last = count)
    }
}
