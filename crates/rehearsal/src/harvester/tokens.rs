//! The controller manager's filling of `kubernetes.io/service-account-token` Secrets.

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::kubernetes::{Api, path_in, path_of};
use crate::record::Console;

const SECRETS: &str = "/api/v1/secrets";
const TEN_YEARS: u32 = 10 * 365 * 24 * 60 * 60;

/// Runs for ever. `authority` is the certificate that the API server's own is signed with.
pub(super) async fn run(api: &Api, authority: &str, console: &Console) {
    let mut changes = api.changes(&[SECRETS]);
    loop {
        let of_type = format!("{SECRETS}?fieldSelector=type=kubernetes.io/service-account-token");
        for secret in api.list(&of_type).await.unwrap_or_default() {
            if secret.at("/data/token").is_null()
                && let Err(error) = fill(api, &secret, authority).await
            {
                console.say_once(error.context(format!("Secret {}", secret.name())));
            }
        }
        changes.next().await;
    }
}

/// The real API server signs the token, which like upstream's dies with its Secret.
async fn fill(api: &Api, secret: &Value, authority: &str) -> Result<()> {
    let account = secret.annotation("kubernetes.io/service-account.name");
    let account = path_in("/api/v1/serviceaccounts", secret.namespace(), account);
    let bound = json!({"apiVersion": "v1", "kind": "Secret", "name": secret.name(), "uid": secret.at("/metadata/uid")});
    let request = json!({"spec": {"expirationSeconds": TEN_YEARS, "boundObjectRef": bound}});
    let issued = api.http.post(format!("{}{account}/token", api.server)).json(&request).send();
    let issued: Value = issued.await?.error_for_status()?.json().await?;
    let data: Value = [
        ("token", issued.text("/status/token")),
        ("ca.crt", authority),
        ("namespace", secret.namespace()),
    ]
    .into_iter()
    .map(|(key, value)| (key, BASE64_STANDARD.encode(value)))
    .collect();
    api.update(&path_of(SECRETS, secret), secret, &json!({"data": data})).await.map(drop)
}
