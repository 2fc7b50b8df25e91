//! One folder of an Infisical project, opened by a machine identity with universal auth.

use std::collections::BTreeMap;
use std::env;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::{Host, Url};

use crate::Settings;

const CLOUD: &str = "https://app.infisical.com";
const LOGIN: [&str; 3] = ["INFISICAL_CLIENT_ID", "INFISICAL_CLIENT_SECRET", "INFISICAL_PROJECT_ID"];
/// Its limits are counted by the minute.
const LONGEST_PAUSE_SECONDS: u64 = 60;
const MOST_PAUSES: usize = 3;

pub struct Infisical {
    client: Client,
    base: String,
    client_id: String,
    client_secret: SecretString,
    /// The project, environment and path, as every request names them.
    folder: Value,
    login: Login,
}

enum Login {
    Due,
    Made(SecretString),
    /// It is never tried again: a few bad logins lock the identity for everyone who uses it.
    Refused(String),
}

/// A secret as the folder has it.
pub struct Entry {
    /// Nothing if the identity may see only its name.
    pub value: Option<SecretString>,
    /// Whether it is another folder's, which this one imports.
    pub is_imported: bool,
}

impl Infisical {
    /// Takes its address and login from the environment. It sends nothing yet.
    pub fn from_environment(environment: &str, path: &str, settings: &Settings) -> Result<Self> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
        let [Some(client_id), Some(client_secret), Some(project)] = LOGIN.map(variable) else {
            let unset: Vec<_> = LOGIN.into_iter().filter(|name| variable(name).is_none()).collect();
            bail!("this lab's secrets are in Infisical: set {}", unset.join(", "));
        };
        let own = variable("INFISICAL_API_URL");
        ensure!(
            own.is_some() || !settings.offline,
            "this lab's secrets are at {CLOUD}, which cannot be asked offline"
        );
        let client = Client::builder()
            .user_agent(concat!("seedbed/", env!("CARGO_PKG_VERSION")))
            // A redirect would carry the client secret to another host.
            .redirect(redirect::Policy::none())
            .timeout(Duration::from_secs(30));
        Ok(Self {
            client: client.build()?,
            base: base(own.as_deref().unwrap_or(CLOUD)).context("cannot use INFISICAL_API_URL")?,
            client_id,
            client_secret: client_secret.into(),
            folder: json!({ "projectId": project, "environment": environment, "secretPath": path }),
            login: Login::Due,
        })
    }

    /// Every secret, in one request, with references expanded.
    pub async fn list(&mut self) -> Result<BTreeMap<String, Entry>> {
        let request = self.client.get(format!("{}/api/v4/secrets", self.base)).query(&self.folder);
        let answer = self.call(request).await?;
        ensure!(answer["secrets"].is_array(), "{} did not answer with secrets", self.base);
        // A later import beats an earlier one, and the folder's own beat all.
        let imports = answer["imports"].as_array().into_iter().flatten().map(|it| (it, true));
        let entries = imports.chain([(&answer, false)]).flat_map(|(folder, is_imported)| {
            folder["secrets"].as_array().into_iter().flatten().filter_map(move |secret| {
                let value = secret["secretValue"].as_str().map(SecretString::from);
                let value = value.filter(|_| secret["secretValueHidden"] != true);
                Some((secret["secretKey"].as_str()?.to_owned(), Entry { value, is_imported }))
            })
        });
        Ok(entries.collect())
    }

    /// Fails if somebody else has made it meanwhile.
    pub async fn create(&mut self, name: &str, value: &SecretString) -> Result<()> {
        self.write(Method::POST, name, value.expose_secret()).await
    }

    pub async fn update(&mut self, name: &str, value: &SecretString) -> Result<()> {
        self.write(Method::PATCH, name, value.expose_secret()).await
    }

    pub async fn delete(&mut self, name: &str) -> Result<()> {
        self.change(Method::DELETE, name, self.folder.clone()).await
    }

    async fn write(&mut self, method: Method, name: &str, value: &str) -> Result<()> {
        ensure!(
            value.trim() == value.strip_suffix('\n').unwrap_or(value) && !value.contains("${"),
            "Infisical would change this value: it trims spaces, and takes `${{` for a reference"
        );
        let mut body = self.folder.clone();
        body["secretValue"] = value.into();
        self.change(method, name, body).await
    }

    async fn change(&mut self, method: Method, name: &str, body: Value) -> Result<()> {
        let url = format!("{}/api/v4/secrets/{name}", self.base);
        let answer = self.call(self.client.request(method, url).json(&body)).await?;
        ensure!(
            answer["approval"].is_null(),
            "the change awaits approval in Infisical; approve it, then go on"
        );
        Ok(())
    }

    /// A token that has expired, or has been used up, is replaced once.
    async fn call(&mut self, request: RequestBuilder) -> Result<Value> {
        let mut may_renew = true;
        loop {
            let token = self.token().await?;
            let (status, body) = send(&copy(&request)?.bearer_auth(token.expose_secret())).await?;
            let is_stale = status == StatusCode::UNAUTHORIZED || body["error"] == "TokenError";
            if !(is_stale && may_renew) {
                ensure!(status.is_success(), "Infisical answered {}", refusal(status, &body));
                return Ok(body);
            }
            (self.login, may_renew) = (Login::Due, false);
        }
    }

    async fn token(&mut self) -> Result<SecretString> {
        match &self.login {
            Login::Made(token) => return Ok(token.clone()),
            Login::Refused(why) => bail!("{why}"),
            Login::Due => {}
        }
        let secret = self.client_secret.expose_secret();
        let request = (self.client.post(format!("{}/api/v1/auth/universal-auth/login", self.base)))
            .json(&json!({ "clientId": self.client_id, "clientSecret": secret }));
        let (status, body) = send(&request).await?;
        if let Some(token) = body["accessToken"].as_str() {
            self.login = Login::Made(token.into());
            return Ok(token.into());
        }
        let answer = refusal(status, &body);
        ensure!(
            status.is_client_error() && status != StatusCode::TOO_MANY_REQUESTS,
            "Infisical answered the login with {answer}"
        );
        let why = format!(
            "Infisical refused the login ({answer}); check INFISICAL_CLIENT_ID and \
             INFISICAL_CLIENT_SECRET before trying again, since repeated failures lock the identity"
        );
        self.login = Login::Refused(why.clone());
        Err(anyhow!(why))
    }
}

/// Sits out a rate limit for as long as Infisical asks.
async fn send(request: &RequestBuilder) -> Result<(StatusCode, Value)> {
    let mut pauses = 0;
    loop {
        let response = copy(request)?.send().await.context("cannot reach Infisical")?;
        let (status, body) = (response.status(), response.json().await.unwrap_or_default());
        if status != StatusCode::TOO_MANY_REQUESTS || pauses == MOST_PAUSES {
            return Ok((status, body));
        }
        tokio::time::sleep(pause(&body)).await;
        pauses += 1;
    }
}

fn copy(request: &RequestBuilder) -> Result<RequestBuilder> {
    request.try_clone().context("cannot make a request to Infisical")
}

/// From "Rate limit exceeded. Please try again in 12 seconds".
fn pause(body: &Value) -> Duration {
    let mut words = body["message"].as_str().unwrap_or_default().split(' ');
    let seconds = words.find_map(|word| word.parse().ok()).unwrap_or(LONGEST_PAUSE_SECONDS);
    Duration::from_secs(seconds.clamp(1, LONGEST_PAUSE_SECONDS))
}

/// Of a list of issues only the sentences are shown, since the rest can quote what was sent.
fn refusal(status: StatusCode, body: &Value) -> String {
    let issues = body["message"].as_array().map_or(std::slice::from_ref(body), Vec::as_slice);
    let reasons: Vec<_> = issues.iter().filter_map(|issue| issue["message"].as_str()).collect();
    if reasons.is_empty() {
        status.to_string()
    } else {
        format!("{status}: {}", reasons.join("; "))
    }
}

/// Infisical's own program takes the address with or without `/api`.
fn base(address: &str) -> Result<String> {
    let url = Url::parse(address)?;
    let is_local = matches!(url.host(), Some(Host::Ipv4(host)) if host.is_loopback());
    ensure!(url.scheme() == "https" || is_local, "secrets are sent only over HTTPS");
    Ok(url.as_str().trim_end_matches('/').trim_end_matches("/api").to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_must_keep_secrets_off_the_wire() {
        assert_eq!(base("https://eu.infisical.com/api/").unwrap(), "https://eu.infisical.com");
        assert_eq!(base("http://127.0.0.1:8080").unwrap(), "http://127.0.0.1:8080");
        assert!(base("http://infisical.example.com").is_err());
    }

    #[test]
    fn a_pause_is_as_long_as_asked_and_never_endless() {
        let seconds = |message| pause(&json!({ "message": message })).as_secs();
        assert_eq!(seconds("Rate limit exceeded. Please try again in 12 seconds"), 12);
        assert_eq!(seconds("Rate limit exceeded. Please try again in 99999 seconds"), 60);
        assert_eq!(seconds("Too many requests"), 60);
    }

    #[test]
    fn a_refusal_does_not_quote_what_was_sent() {
        let body = json!({ "message": [{ "message": "Required", "received": "hunter2" }] });
        let status = StatusCode::UNPROCESSABLE_ENTITY;
        assert_eq!(refusal(status, &body), format!("{status}: Required"));
    }
}
