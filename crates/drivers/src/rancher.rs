//! The Rancher API on Harvester's VIP, which is the unattended way to a kubeconfig.

mod upload;

use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{digest, hmac};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Certificate, Client, ClientBuilder, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
pub use upload::ImageFile;

/// The admin's password until somebody changes it.
pub const FIRST_PASSWORD: &str = "admin";

/// A Harvester cluster that has proved that it is ours.
pub struct Rancher {
    client: Client,
    base: String,
}

/// A login as the admin.
pub struct Session<'a> {
    rancher: &'a Rancher,
    token: SecretString,
}

impl Rancher {
    /// Learns the cluster's self-made CA as a joining node does: the server signs it with the
    /// cluster token. So no password is ever sent to a host that merely holds the address.
    pub async fn connect(vip: Ipv4Addr, cluster_token: &SecretString) -> Result<Self> {
        let (base, nonce) = (format!("https://{vip}"), crate::keys::token());
        let token = cluster_token.expose_secret().as_bytes();
        let response = builder()
            .tls_danger_accept_invalid_certs(true)
            .build()?
            .get(format!("{base}/cacerts"))
            .header("X-Cattle-Nonce", &nonce)
            .bearer_auth(BASE64_STANDARD.encode(Sha256::digest(token)))
            .send()
            .await?
            .error_for_status()?;
        let signature = response
            .headers()
            .get("X-Cattle-Hash")
            .and_then(|hash| BASE64_STANDARD.decode(hash).ok());
        let authority = response.bytes().await?;
        let signed = [nonce.as_bytes(), b"\0", &authority, b"\0"].concat();
        let key = hmac::Key::new(hmac::HMAC_SHA512, token);
        let proved =
            signature.is_some_and(|signature| hmac::verify(&key, &signed, &signature).is_ok());
        ensure!(proved, "{vip} answers, but does not know this lab's cluster token");
        let client = builder().tls_certs_only(Certificate::from_pem_bundle(&authority)?).build()?;
        Ok(Self { client, base })
    }

    /// Nothing if the password is wrong.
    pub async fn login(&self, password: &str) -> Result<Option<Session<'_>>> {
        let body = json!({ "username": "admin", "password": password, "responseType": "token" });
        let response =
            self.post("/v3-public/localProviders/local?action=login").json(&body).send().await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            return Ok(None);
        }
        Ok(Some(Session { rancher: self, token: field(response, "token").await? }))
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.base)).header("Accept", "application/json")
    }
}

impl Session<'_> {
    pub async fn change_password(&self, current: &str, new: &str) -> Result<()> {
        let body = json!({ "currentPassword": current, "newPassword": new });
        accepted(self.post("/v3/users?action=changepassword").json(&body).send().await?)
            .await
            .map(drop)
    }

    /// A kubeconfig with a new token, which Harvester by default never expires.
    pub async fn kubeconfig(&self) -> Result<SecretString> {
        let request =
            self.post("/v1/management.cattle.io.clusters/local?action=generateKubeconfig");
        field(request.send().await?, "config").await
    }

    fn post(&self, path: &str) -> RequestBuilder {
        self.rancher.post(path).bearer_auth(self.token.expose_secret())
    }
}

/// What Harvester notes on a network setting once it has taken up this value.
pub fn setting_hash(value: &str) -> String {
    hex::encode(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, value.as_bytes()))
}

fn builder() -> ClientBuilder {
    Client::builder()
        .no_proxy()
        .connect_timeout(Duration::from_secs(3))
        .timeout(Duration::from_secs(30))
}

async fn field(response: reqwest::Response, name: &str) -> Result<SecretString> {
    let body = accepted(response).await?;
    body[name]
        .as_str()
        .map(SecretString::from)
        .with_context(|| format!("Harvester's answer has no `{name}`"))
}

async fn accepted(response: reqwest::Response) -> Result<Value> {
    let (status, path) = (response.status(), response.url().path().to_owned());
    let body: Value = response.json().await.unwrap_or_default();
    let reason = body["message"].as_str().unwrap_or("no reason given");
    ensure!(status.is_success(), "Harvester answered {status} at {path}: {reason}");
    Ok(body)
}
