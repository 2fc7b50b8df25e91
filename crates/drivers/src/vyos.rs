//! VyOS's HTTPS API (vyos-1x, `src/services/api/rest/routers.py`).

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Client;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::pinned_tls::Pin;

const SAVED: &str = "/config/config.boot";
/// Each command starts several programs on the router.
const ANSWER_WITHIN: Duration = Duration::from_mins(1);
/// A commit takes a minute on a small router, and holds up any other request about the config.
const COMMIT_WITHIN: Duration = Duration::from_mins(4);

/// The certificate that the router is given, and its key.
///
/// VyOS's own is made with its image, so it would prove nothing. Knowing the certificate beforehand
/// also keeps the API key from whatever else may hold the gateway's address.
pub struct Identity {
    /// DER in Base64.
    pub certificate: String,
    /// PKCS #8 in Base64.
    pub key: SecretString,
    sha256: String,
}

impl Identity {
    /// A new one, in PEM. It names no address and never expires, since only its bytes count.
    pub fn generate() -> Result<SecretString> {
        let made = rcgen::generate_simple_self_signed(["router".to_owned()])?;
        Ok((made.cert.pem() + &made.signing_key.serialize_pem()).into())
    }

    pub fn parse(pem: &SecretString) -> Result<Self> {
        let pem = pem.expose_secret().as_bytes();
        let (certificate, key) = CertificateDer::from_pem_slice(pem)
            .ok()
            .zip(PrivatePkcs8KeyDer::from_pem_slice(pem).ok())
            .context("it is not a certificate and its PKCS #8 key, in PEM")?;
        Ok(Self {
            certificate: BASE64_STANDARD.encode(&certificate),
            key: BASE64_STANDARD.encode(key.secret_pkcs8_der()).into(),
            sha256: hex::encode(Sha256::digest(&certificate)),
        })
    }
}

/// The router answered, and said no. Its words may quote the config.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

/// What the router said as it took a config.
pub struct Loaded {
    /// A change to the API's own settings is committed only after the answer.
    pub in_background: bool,
}

#[derive(Deserialize)]
struct Reply {
    success: bool,
    data: Option<String>,
    error: Option<String>,
}

pub struct Vyos {
    client: Client,
    address: Ipv4Addr,
    key: SecretString,
}

impl Vyos {
    pub fn new(address: Ipv4Addr, identity: &Identity, key: SecretString) -> Result<Self> {
        let client = Client::builder()
            .tls_backend_preconfigured(Pin::new(Some(identity.sha256.clone())).client_config()?)
            .no_proxy()
            // A firewall lets an old connection live on, so only a new one shows that we can get in.
            .pool_max_idle_per_host(0)
            .connect_timeout(Duration::from_secs(4))
            .build()?;
        Ok(Self { client, address, key })
    }

    /// The committed config as `set` commands, with its secrets.
    pub async fn running(&self) -> Result<SecretString> {
        let text = self.show(&["configuration", "commands"]).await?;
        let commands: Vec<_> = text.lines().filter(|line| line.starts_with("set ")).collect();
        Ok((commands.join("\n") + "\n").into())
    }

    /// The same in the form that [`Self::load`] takes, but for the closing lines that date it.
    pub async fn export(&self) -> Result<SecretString> {
        let request = json!({ "op": "showConfig", "path": [], "configFormat": "raw" });
        Ok(self.call("retrieve", request, ANSWER_WITHIN).await?.into())
    }

    pub async fn power_off(&self) -> Result<()> {
        let request = json!({ "op": "poweroff", "path": ["now"] });
        self.call("poweroff", request, ANSWER_WITHIN).await.map(drop)
    }

    /// Replaces the whole config. The router undoes that after `minutes`, unless it is confirmed.
    ///
    /// It starts that timer only after a commit has gone through, so never for one that fails in part.
    pub async fn load(&self, config: &str, minutes: u32) -> Result<Loaded> {
        self.commit(json!({ "op": "load", "string": config, "confirm_time": minutes })).await
    }

    /// Stops the timer, and says whether one was running.
    pub async fn confirm(&self) -> Result<bool> {
        let said = self.call("config-file", json!({ "op": "confirm" }), COMMIT_WITHIN).await?;
        Ok(said.contains("timer stopped"))
    }

    /// Makes the running config the one that the router starts with.
    pub async fn save(&self) -> Result<()> {
        self.call("config-file", json!({ "op": "save" }), ANSWER_WITHIN).await.map(drop)
    }

    /// Goes back to the saved config.
    pub async fn restore(&self) -> Result<Loaded> {
        self.commit(json!({ "op": "load", "file": SAVED })).await
    }

    /// Each BGP neighbour, with the state of its session.
    pub async fn bgp_sessions(&self) -> Result<BTreeMap<Ipv4Addr, Session>> {
        Ok(sessions(&self.show(&["bgp", "ipv4", "summary"]).await?))
    }

    async fn commit(&self, request: Value) -> Result<Loaded> {
        let said = self.call("config-file", request, COMMIT_WITHIN).await?;
        Ok(Loaded { in_background: said.contains("commit will be called in the background") })
    }

    async fn show(&self, path: &[&str]) -> Result<String> {
        self.call("show", json!({ "op": "show", "path": path }), ANSWER_WITHIN).await
    }

    async fn call(&self, endpoint: &str, mut request: Value, within: Duration) -> Result<String> {
        request["key"] = self.key.expose_secret().into();
        let post = self.client.post(format!("https://{}/{endpoint}", self.address));
        let response = post.json(&request).timeout(within).send().await?;
        let status = response.status();
        // nginx answers for an API that is still starting, and not in JSON.
        let reply: Reply =
            response.json().await.with_context(|| format!("{} says {status}", self.address))?;
        if reply.success {
            Ok(reply.data.unwrap_or_default())
        } else {
            Err(Refusal(reply.error.unwrap_or_default().trim().to_owned()).into())
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Session {
    Established { routes: u32 },
    Down { state: String },
}

/// Reads FRR's table, whose tenth column is a count of routes or else the session's state.
fn sessions(summary: &str) -> BTreeMap<Ipv4Addr, Session> {
    let row = |line: &str| {
        let columns: Vec<_> = line.split_whitespace().collect();
        let (neighbour, state) = (columns.first()?.parse().ok()?, *columns.get(9)?);
        let session = match state.parse() {
            Ok(routes) => Session::Established { routes },
            Err(_) => Session::Down { state: state.to_owned() },
        };
        Some((neighbour, session))
    };
    summary.lines().filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_of_routes_is_an_established_session() {
        let summary = "\
BGP router identifier 10.0.0.1, local AS number 65000 VRF default vrf-id 0

Neighbor        V         AS   MsgRcvd   MsgSent   TblVer  InQ OutQ  Up/Down State/PfxRcd   PfxSnt Desc
10.0.0.10       4      65001        12        10        3    0    0 00:04:11            0        0 one
10.0.0.11       4      65001         0         0        0    0    0    never       Active        0 two
10.0.0.12       4      65001         4         4        0    0    0 00:00:09     (Policy) (Policy) N/A

Total number of neighbors 3";
        let down = |state: &str| Session::Down { state: state.to_owned() };
        assert_eq!(
            sessions(summary).into_values().collect::<Vec<_>>(),
            [Session::Established { routes: 0 }, down("Active"), down("(Policy)")]
        );
    }
}
