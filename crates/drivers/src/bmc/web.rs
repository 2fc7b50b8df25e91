//! HTTP to a BMC: one pinned certificate, no proxy, and failures told apart.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::{Client, RequestBuilder, Response};

use super::Trouble;
use crate::pinned_tls::Pin;

/// Some BMCs think for this long over a reset.
const ANSWER_WITHIN: Duration = Duration::from_secs(45);
/// A large server describes itself in a few tens of KiB.
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(super) struct Web {
    pub(super) client: Client,
    pin: Arc<Pin>,
}

impl Web {
    pub(super) fn new(certificate: Option<String>) -> Result<Self> {
        // `openssl x509 -fingerprint` writes capitals and colons.
        let pin = Pin::new(certificate.map(|hash| hash.replace(':', "").to_lowercase()));
        let client = Client::builder()
            .tls_backend_preconfigured(pin.client_config()?)
            .no_proxy()
            // Following one would turn an order into a GET, which succeeds and does nothing.
            .redirect(reqwest::redirect::Policy::none())
            // The small servers in firmware do not all match header names without case.
            .http1_title_case_headers()
            .connect_timeout(Duration::from_secs(10))
            .timeout(ANSWER_WITHIN)
            .build()?;
        Ok(Self { client, pin })
    }

    pub(super) fn certificate(&self) -> Option<&str> {
        self.pin.sha256()
    }

    pub(super) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| {
            if let Some((pinned, seen)) = self.pin.sha256().zip(self.pin.refused()) {
                let (pinned, seen) = (pinned.to_owned(), seen.to_owned());
                return Trouble::Certificate { pinned, seen }.into();
            }
            let trouble = if is_of_tls(&error) { Trouble::Tls } else { Trouble::Silent };
            // The layers above the root only repeat that a request failed.
            anyhow!("{}", anyhow!(error).root_cause()).context(trouble)
        })
    }
}

/// An I/O error hides what it wraps from `source`.
fn is_of_tls(error: &(dyn std::error::Error + 'static)) -> bool {
    match error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref) {
        Some(wrapped) => is_of_tls(wrapped),
        None => error.is::<rustls::Error>() || error.source().is_some_and(is_of_tls),
    }
}

pub(super) async fn text(mut response: Response) -> Result<String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_ANSWER_BYTES, "the BMC's answer is over the limit of 4 MiB");
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}
