//! A small Kubernetes client over plain JSON, for played controllers.

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Client, Method, RequestBuilder, header};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::json::{Lenient, contains, documents};
use crate::net::http::{self, Trust};
use crate::pki::Identity;

#[derive(Clone)]
pub(crate) struct Api {
    pub http: Client,
    pub server: String,
    pub token: Option<String>,
}

/// An answer other than success.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub code: u16,
    message: String,
}

/// Wakes a controller when something that it watches has changed. Dropping it ends the watches.
pub(crate) struct Changes {
    pub signal: watch::Receiver<()>,
    _watches: JoinSet<()>,
}

impl Api {
    pub(crate) fn from_kubeconfig(kubeconfig: &str) -> Result<Self> {
        let config = documents(kubeconfig.as_bytes()).ok().and_then(|mut it| it.pop());
        let config = config.context("failed to load kubeconfig")?;
        let (cluster, user) = (config.at("/clusters/0/cluster"), config.at("/users/0/user"));
        let identity = Identity {
            certificate: user.decoded("/client-certificate-data") + "\n",
            key: user.decoded("/client-key-data"),
        };
        let authority = cluster.decoded("/certificate-authority-data");
        Ok(Self {
            http: http::client(
                Trust::Only(&authority),
                Some(&identity).filter(|it| !it.key.is_empty()),
            )?,
            server: cluster.text("/server").to_owned(),
            token: user["token"].as_str().map(String::from),
        })
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Option<Value>> {
        match send(self.request(Method::GET, path)).await {
            Err(error) if Refusal::code_of(&error) == Some(404) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(crate) async fn list(&self, collection: &str) -> Result<Vec<Value>> {
        let mut list = send(self.request(Method::GET, collection)).await?;
        Ok(list
            .get_mut("items")
            .and_then(Value::as_array_mut)
            .map(std::mem::take)
            .unwrap_or_default())
    }

    /// Creates an object from JSON or YAML, unless it is there.
    pub(crate) async fn create(&self, collection: &str, object: impl ToString) -> Result<()> {
        let request =
            self.request(Method::POST, collection).header(header::CONTENT_TYPE, "application/yaml");
        match send(request.body(object.to_string())).await {
            Err(error) if Refusal::code_of(&error) == Some(409) => Ok(()),
            other => other.map(drop),
        }
    }

    pub(crate) async fn post(&self, path: &str, object: &Value) -> Result<Value> {
        send(self.request(Method::POST, path).json(object)).await
    }

    /// Server-side apply, strict, taking over fields in conflict.
    pub(crate) async fn apply(
        &self,
        path: &str,
        object: &Value,
        manager: &str,
        is_trial: bool,
    ) -> Result<Value> {
        let mut query =
            vec![("fieldManager", manager), ("force", "true"), ("fieldValidation", "Strict")];
        query.extend(is_trial.then_some(("dryRun", "All")));
        let request = self.request(Method::PATCH, path).query(&query);
        send(
            request
                .header(header::CONTENT_TYPE, "application/apply-patch+yaml")
                .body(object.to_string()),
        )
        .await
    }

    /// Merges `change` into an object that was `seen` without it. Returns whether it had to.
    pub(crate) async fn update(&self, path: &str, seen: &Value, change: &Value) -> Result<bool> {
        if contains(seen, change) {
            return Ok(false);
        }
        let request = self
            .request(Method::PATCH, path)
            .header(header::CONTENT_TYPE, "application/merge-patch+json");
        send(request.body(change.to_string())).await.map(|_| true)
    }

    /// Writes a whole object. The server refuses if it has changed since it was read.
    pub(crate) async fn replace(&self, path: &str, object: &Value) -> Result<()> {
        send(self.request(Method::PUT, path).json(object)).await.map(drop)
    }

    pub(crate) async fn delete(&self, path: &str) -> Result<()> {
        send(self.request(Method::DELETE, path)).await.map(drop)
    }

    pub(crate) async fn is_ready(&self) -> bool {
        let answer =
            self.request(Method::GET, "/readyz").timeout(Duration::from_secs(5)).send().await;
        answer.is_ok_and(|answer| answer.status().is_success())
    }

    pub(crate) fn changes(&self, collections: &[&str]) -> Changes {
        let (sender, signal) = watch::channel(());
        let mut watches = JoinSet::new();
        for collection in collections {
            let (api, path, sender) =
                (self.clone(), format!("{collection}?watch=true"), sender.clone());
            watches.spawn(async move {
                loop {
                    if let Ok(mut events) = api.request(Method::GET, &path).send().await
                        && events.status().is_success()
                    {
                        while let Ok(Some(_)) = events.chunk().await {
                            sender.send_replace(());
                        }
                    }
                    sleep(Duration::from_millis(500)).await;
                }
            });
        }
        Changes { signal, _watches: watches }
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request =
            self.http.request(method, format!("{}{path}", self.server.trim_end_matches('/')));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Value> {
    let response = request.timeout(Duration::from_mins(1)).send().await?;
    let status = response.status();
    let body: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
    if status.is_success() {
        return Ok(body);
    }
    let message = match status.as_u16() {
        // The words of client-go, which is what upstream's controllers report.
        401 => "the server has asked for the client to provide credentials".to_owned(),
        _ if body["message"].is_string() => body.text("/message").to_owned(),
        _ => format!("the server answered {status}"),
    };
    Err(Refusal { code: status.as_u16(), message }.into())
}

impl Refusal {
    pub(crate) fn code_of(error: &anyhow::Error) -> Option<u16> {
        error.downcast_ref::<Self>().map(|refusal| refusal.code)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

impl Changes {
    /// Waits for a change, or long enough that it is worth looking anyway.
    pub(crate) async fn next(&mut self) {
        sleep(Duration::from_millis(100)).await;
        let _ = timeout(Duration::from_secs(2), self.signal.changed()).await;
    }
}
