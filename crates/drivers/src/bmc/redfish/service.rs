//! Requests to a Redfish service, and what its refusals mean.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Method, Response, StatusCode, header};
use secrecy::ExposeSecret;
use serde_json::Value;
use url::Url;

use crate::bmc::web::{Web, text};
use crate::bmc::{Login, Trouble};

/// How often one request is sent, to a BMC that is busy or points elsewhere.
const ATTEMPTS: usize = 5;
const PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Service {
    pub(super) web: Web,
    pub(super) address: Url,
    pub(super) login: Login,
}

#[derive(Debug, thiserror::Error)]
#[error("the BMC answered {status}: {reason}")]
struct Refusal {
    status: StatusCode,
    /// Such as `Base.1.8.PropertyMissing`.
    ids: Vec<String>,
    reason: String,
}

/// Whether the BMC refused with this message of its registries.
pub(super) fn says(error: &anyhow::Error, message: &str) -> bool {
    error.downcast_ref::<Refusal>().is_some_and(|refusal| refusal.says(message))
}

impl Service {
    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        let response = self.send(Method::GET, path, None, None).await?;
        serde_json::from_str(&text(response).await?).context("the BMC's answer is not JSON")
    }

    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.send(Method::POST, path, Some(body), None).await.map(drop)
    }

    /// Some BMCs demand their entity tag back, some only in its strong form, and some refuse both.
    pub(super) async fn patch(&self, path: &str, change: &Value) -> Result<()> {
        let present = self.send(Method::GET, path, None, None).await?;
        let tag = present.headers().get(header::ETAG).and_then(|tag| tag.to_str().ok());
        let tag = tag.map(str::to_owned);
        text(present).await?;
        let strong = tag.as_deref().and_then(|tag| tag.strip_prefix("W/"));
        let is_stale = |refusal: &Refusal| refusal.status == StatusCode::PRECONDITION_FAILED;
        for tag in tag.as_deref().into_iter().chain(strong) {
            match self.send(Method::PATCH, path, Some(change), Some(tag)).await {
                Err(error) if error.downcast_ref().is_some_and(is_stale) => {}
                result => return result.map(drop),
            }
        }
        self.send(Method::PATCH, path, Some(change), None).await.map(drop)
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        tag: Option<&str>,
    ) -> Result<Response> {
        let Login { user, password } = &self.login;
        let (mut url, mut attempts) = (self.address.join(path)?, 0);
        loop {
            ensure!(url.origin() == self.address.origin(), "the BMC points elsewhere, to {url}");
            let mut request = (self.web.client.request(method.clone(), url.clone()))
                .basic_auth(user, Some(password.expose_secret()))
                .header("OData-Version", "4.0");
            if let Some(body) = body {
                request = request.json(body);
            }
            if let Some(tag) = tag {
                request = request.header(header::IF_MATCH, tag);
            }
            let response = self.web.send(request).await?;
            attempts += 1;
            if response.status().is_success() {
                return Ok(response);
            }
            if let Some(place) = moved_to(&response).filter(|_| attempts < ATTEMPTS) {
                url = url.join(place)?;
                continue;
            }
            ensure!(response.status() != StatusCode::UNAUTHORIZED, Trouble::Login);
            let refusal = Refusal::read(response).await?;
            if refusal.status == StatusCode::FORBIDDEN {
                return Err(anyhow!(refusal).context(Trouble::Forbidden));
            }
            ensure!(refusal.will_pass() && attempts < ATTEMPTS, refusal);
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn moved_to(response: &Response) -> Option<&str> {
    let has_moved = matches!(response.status().as_u16(), 301 | 302 | 307 | 308);
    response.headers().get(header::LOCATION).filter(|_| has_moved)?.to_str().ok()
}

impl Refusal {
    async fn read(response: Response) -> Result<Self> {
        let status = response.status();
        let body: Value = serde_json::from_str(&text(response).await?).unwrap_or_default();
        let (error, details) = (&body["error"], &body["error"]["@Message.ExtendedInfo"]);
        let ids = details.as_array().into_iter().flatten().map(|detail| &detail["MessageId"]);
        // iLO gives only an id, under a message that says to look there.
        let reasons = [&details[0]["Message"], &details[0]["MessageId"], &error["message"]];
        let reason = reasons.into_iter().find_map(Value::as_str).unwrap_or("no reason given");
        Ok(Self {
            status,
            ids: ids.filter_map(Value::as_str).map(str::to_owned).collect(),
            reason: reason.to_owned(),
        })
    }

    fn says(&self, message: &str) -> bool {
        self.ids.iter().any(|id| id.rsplit('.').next() == Some(message))
    }

    /// The last two are how iDRAC and iLO say that an earlier order is still under way.
    fn will_pass(&self) -> bool {
        self.status == StatusCode::SERVICE_UNAVAILABLE
            || self.says("SYS518")
            || self.says("InvalidOperationForSystemState")
    }
}
