//! The few Redfish calls that boot a machine from the network.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use crate::pinned_tls::Pin;

/// Some BMCs think for this long over a reset.
const ANSWER_WITHIN: Duration = Duration::from_secs(45);

/// A BMC.
pub struct Redfish {
    client: reqwest::Client,
    address: Url,
    user: String,
    password: SecretString,
    pin: Arc<Pin>,
}

impl Redfish {
    /// `address` is the BMC's, or that of one of its systems. Without a `certificate` hash, the
    /// first certificate seen is the only one trusted.
    pub fn new(
        address: Url,
        user: &str,
        password: &str,
        certificate: Option<String>,
    ) -> Result<Self> {
        let pin = Pin::new(certificate);
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(pin.client_config()?)
            .no_proxy()
            .connect_timeout(Duration::from_secs(10))
            .timeout(ANSWER_WITHIN)
            .build()?;
        Ok(Self { client, address, user: user.to_owned(), password: password.into(), pin })
    }

    /// The SHA-256 hash of the BMC's certificate, once there has been a connection.
    pub fn certificate(&self) -> Option<&str> {
        self.pin.sha256()
    }

    /// Starts or restarts the machine, from the network this once.
    pub async fn network_boot(&self) -> Result<()> {
        let system = self.choose_network().await?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let target = action["target"].as_str().context("the BMC offers no reset action")?;
        let reset = json!({ "ResetType": reset_type(&system["PowerState"], action)? });
        send(self.request(Method::POST, target)?.json(&reset))
            .await
            .context("cannot switch the machine on")?;
        Ok(())
    }

    /// Makes the machine's next boot a network boot, and gives the system as it was before.
    pub async fn choose_network(&self) -> Result<Value> {
        let path = self.system_path().await?;
        let response = send(self.request(Method::GET, &path)?).await?;
        let etag = response.headers().get(header::ETAG).cloned();
        let system: Value = response.json().await.context("the BMC's answer is not JSON")?;

        let mut boot =
            json!({ "BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": "Pxe" });
        // Harvester installs only under UEFI. A BMC without the property refuses to be sent it.
        if system["Boot"]["BootSourceOverrideMode"] == "Legacy" {
            boot["BootSourceOverrideMode"] = "UEFI".into();
        }
        let mut change = self.request(Method::PATCH, &path)?.json(&json!({ "Boot": boot }));
        if let Some(etag) = etag {
            change = change.header(header::IF_MATCH, etag);
        }
        send(change).await.context("cannot choose network boot")?;
        Ok(system)
    }

    async fn system_path(&self) -> Result<String> {
        if self.address.path().trim_end_matches('/').contains("/Systems/") {
            return Ok(self.address.path().to_owned());
        }
        let response = send(self.request(Method::GET, "/redfish/v1/Systems")?).await?;
        let systems: Value = response.json().await.context("the BMC's answer is not JSON")?;
        let members = systems["Members"].as_array().into_iter().flatten();
        match members
            .filter_map(|member| member["@odata.id"].as_str())
            .collect::<Vec<_>>()
            .as_slice()
        {
            [only] => Ok((*only).to_owned()),
            [] => bail!("the BMC lists no system"),
            several => bail!(
                "the BMC manages several systems; add one of {} to its address",
                several.join(", ")
            ),
        }
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let url = self.address.join(path)?;
        ensure!(url.origin() == self.address.origin(), "the BMC points to another host: {url}");
        Ok(self
            .client
            .request(method, url)
            .basic_auth(&self.user, Some(self.password.expose_secret())))
    }
}

fn reset_type(power_state: &Value, action: &Value) -> Result<&'static str> {
    let choices: &[&str] =
        if power_state == "Off" { &["On", "ForceOn"] } else { &["ForceRestart", "PowerCycle"] };
    let allowed = action["ResetType@Redfish.AllowableValues"].as_array();
    let choice = choices
        .iter()
        .find(|choice| allowed.is_none_or(|allowed| allowed.contains(&json!(choice))));
    choice.copied().with_context(|| format!("the BMC allows neither {}", choices.join(" nor ")))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let response = request.send().await?;
    let status = response.status();
    ensure!(status != StatusCode::UNAUTHORIZED, "the BMC refused the login");
    if status.is_success() {
        return Ok(response);
    }
    let body: Value = response.json().await.unwrap_or_default();
    let detail = &body["error"]["@Message.ExtendedInfo"][0]["Message"];
    let reason = detail.as_str().or(body["error"]["message"].as_str()).unwrap_or("no reason given");
    bail!("the BMC answered {status}: {reason}")
}
