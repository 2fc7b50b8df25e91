//! The config that the router runs: the repository's, with the secrets that it leaves out.

use sha2::{Digest, Sha256};

use super::tree::is_plain;
use super::{Config, UnusableKey};

const NAME: &str = "seedbed";

/// The router's secrets.
pub struct Credentials<'a> {
    pub api_key: &'a str,
    /// For the user `vyos`, at the console.
    pub password: &'a str,
    /// The API's certificate, as DER in Base64.
    pub certificate: &'a str,
    /// Its key, as PKCS #8 in Base64.
    pub private_key: &'a str,
}

/// A whole `config.boot`, with secrets in clear.
pub struct LiveConfig {
    pub text: String,
    /// A word in the config that changes whenever anything else in it does. VyOS rewrites a config
    /// as it loads it, so only this says which one it runs.
    pub stamp: String,
}

/// Whether all of VyOS's parsers read this secret alike.
pub fn is_usable_secret(secret: &str) -> bool {
    is_plain(secret, "+/=._-")
}

impl Config {
    pub fn live(self, credentials: &Credentials<'_>) -> Result<LiveConfig, UnusableKey> {
        let Credentials { api_key, password, certificate, private_key } = *credentials;
        if ![password, certificate, private_key].into_iter().all(is_usable_secret) {
            return Err(UnusableKey);
        }
        let mut config = self.with_api_key(api_key)?;
        let tree = &mut config.0;
        tree.instance("system login user", "vyos")
            .set("authentication plaintext-password", password);
        tree.instance("pki certificate", NAME)
            .set("certificate", certificate)
            .set("private key", private_key);
        tree.set("service https certificates certificate", NAME);
        // An unconfirmed change is otherwise undone by a restart, which stops the whole lab.
        tree.set("system config-management commit-confirm action", "reload");

        let stamp = format!("{NAME}-{}", hex::encode(&Sha256::digest(config.boot_file())[..12]));
        config.0.instance("interfaces loopback", "lo").set("description", &stamp);
        Ok(LiveConfig { text: config.boot_file(), stamp })
    }
}
