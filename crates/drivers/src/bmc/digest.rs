//! HTTP digest authentication (RFC 2617), with the one set of options that Intel AMT uses.

use anyhow::{Context, Result};
use http_auth::ChallengeParser;
use md5::{Digest, Md5};
use secrecy::ExposeSecret;

use super::Login;

/// A server's challenge, which is good for several requests.
pub(super) struct Challenge {
    realm: String,
    nonce: String,
    opaque: Option<String>,
    uses: u32,
}

impl Challenge {
    /// Reads a `WWW-Authenticate` header.
    pub(super) fn parse(header: &str) -> Result<Self> {
        let mut challenges = ChallengeParser::new(header).map_while(Result::ok);
        let digest = challenges.find(|challenge| challenge.scheme.eq_ignore_ascii_case("Digest"));
        let parameter = |wanted: &str| {
            let mut parameters = digest.as_ref()?.params.iter();
            let (_, value) = parameters.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.to_unescaped())
        };
        let (realm, nonce) = parameter("realm")
            .zip(parameter("nonce"))
            .with_context(|| format!("it asks for no digest login, but for `{header}`"))?;
        Ok(Self { realm, nonce, opaque: parameter("opaque"), uses: 0 })
    }

    /// The `Authorization` header of one request. `own_nonce` must be random.
    pub(super) fn answer(
        &mut self,
        login: &Login,
        method: &str,
        path: &str,
        own_nonce: &str,
    ) -> String {
        self.uses += 1;
        let count = format!("{:08x}", self.uses);
        let secret = hash(&[&login.user, &self.realm, login.password.expose_secret()]);
        let proof =
            hash(&[&secret, &self.nonce, &count, own_nonce, "auth", &hash(&[method, path])]);
        let texts = [
            ("username", login.user.as_str()),
            ("realm", &self.realm),
            ("nonce", &self.nonce),
            ("uri", path),
            ("cnonce", own_nonce),
            ("response", &proof),
        ];
        let opaque = self.opaque.as_deref().map(|opaque| ("opaque", opaque));
        let quoted = texts.into_iter().chain(opaque).map(|(name, text)| {
            format!("{name}=\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
        });
        format!("Digest {}, qop=auth, nc={count}", quoted.collect::<Vec<_>>().join(", "))
    }
}

fn hash(parts: &[&str]) -> String {
    hex::encode(Md5::digest(parts.join(":")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_of_the_rfc_comes_out() {
        let header = r#"Digest realm="testrealm@host.com", qop="auth,auth-int", nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093", opaque="5ccc""#;
        let login = Login { user: "Mufasa".into(), password: "Circle Of Life".into() };
        let mut challenge = Challenge::parse(header).unwrap();
        let mut answer = || challenge.answer(&login, "GET", "/dir/index.html", "0a4f113b");
        let end =
            r#"response="6629fae49393a05397450978507c4ef1", opaque="5ccc", qop=auth, nc=00000001"#;
        assert!(answer().ends_with(end));
        assert!(answer().ends_with("nc=00000002"));
        assert!(Challenge::parse(r#"Basic realm="x""#).is_err());
    }
}
