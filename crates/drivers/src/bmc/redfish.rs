//! The few Redfish calls (DMTF DSP0266) that switch a machine and choose what it boots.

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{self, HeaderValue};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use super::web::{Web, text};
use super::{Device, Login, State, Switch, Trouble};

pub(super) struct Redfish {
    pub(super) web: Web,
    address: Url,
    login: Login,
    system_path: OnceCell<String>,
}

impl Redfish {
    pub(super) fn new(address: Url, login: Login, certificate: Option<String>) -> Result<Self> {
        Ok(Self { web: Web::new(certificate)?, address, login, system_path: OnceCell::new() })
    }

    pub(super) async fn state(&self) -> Result<State> {
        let (system, _) = self.get(self.system_path().await?).await?;
        // A change that is under way counts once it is over.
        match system["PowerState"].as_str() {
            Some("On" | "PoweringOff" | "Paused") => Ok(State::On),
            Some("Off" | "PoweringOn") => Ok(State::Off),
            _ => bail!("the BMC gives the power state as {}", system["PowerState"]),
        }
    }

    pub(super) async fn switch(&self, switch: Switch) -> Result<()> {
        let (system, _) = self.get(self.system_path().await?).await?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let target = action["target"].as_str().context("the BMC offers no reset action")?;
        let reset = json!({ "ResetType": reset_type(switch, action)? });
        self.send(self.request(Method::POST, target)?.json(&reset)).await.map(drop)
    }

    pub(super) async fn choose(&self, device: Device) -> Result<()> {
        let path = self.system_path().await?;
        let (system, etag) = self.get(path).await?;
        let target = match device {
            Device::Network => "Pxe",
            Device::Disk => "Hdd",
        };
        let mut boot =
            json!({ "BootSourceOverrideEnabled": "Once", "BootSourceOverrideTarget": target });
        // Harvester installs only under UEFI. A BMC without the property refuses to be sent it.
        if system["Boot"]["BootSourceOverrideMode"] == "Legacy" {
            boot["BootSourceOverrideMode"] = "UEFI".into();
        }
        let mut change = self.request(Method::PATCH, path)?.json(&json!({ "Boot": boot }));
        if let Some(etag) = etag {
            change = change.header(header::IF_MATCH, etag);
        }
        self.send(change).await.map(drop)
    }

    async fn system_path(&self) -> Result<&str> {
        if self.address.path().trim_end_matches('/').contains("/Systems/") {
            return Ok(self.address.path());
        }
        Ok(self.system_path.get_or_try_init(|| self.only_system()).await?)
    }

    async fn only_system(&self) -> Result<String> {
        let (systems, _) = self.get("/redfish/v1/Systems").await?;
        let members = systems["Members"].as_array().into_iter().flatten();
        let paths: Vec<_> = members.filter_map(|member| member["@odata.id"].as_str()).collect();
        match paths[..] {
            [only] => Ok(only.to_owned()),
            [] => bail!("the BMC lists no system"),
            _ => bail!(
                "the BMC manages several systems; add one of {} to its address",
                paths.join(", ")
            ),
        }
    }

    /// A resource and its entity tag.
    async fn get(&self, path: &str) -> Result<(Value, Option<HeaderValue>)> {
        let response = self.send(self.request(Method::GET, path)?).await?;
        let etag = response.headers().get(header::ETAG).cloned();
        let resource = serde_json::from_str(&text(response).await?);
        Ok((resource.context("the BMC's answer is not JSON")?, etag))
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let url = self.address.join(path)?;
        ensure!(url.origin() == self.address.origin(), "the BMC points to another host: {url}");
        let Login { user, password } = &self.login;
        Ok(self.web.client.request(method, url).basic_auth(user, Some(password.expose_secret())))
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.web.send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        ensure!(status != StatusCode::UNAUTHORIZED, Trouble::Login);
        let body: Value = serde_json::from_str(&text(response).await?).unwrap_or_default();
        let detail = body["error"]["@Message.ExtendedInfo"][0]["Message"].as_str();
        let reason = detail.or(body["error"]["message"].as_str()).unwrap_or("no reason given");
        let refusal = anyhow!("the BMC answered {status}: {reason}");
        Err(match status {
            StatusCode::FORBIDDEN => refusal.context(Trouble::Forbidden),
            _ => refusal,
        })
    }
}

fn reset_type(switch: Switch, action: &Value) -> Result<&'static str> {
    let allowed = action["ResetType@Redfish.AllowableValues"].as_array();
    let choices: &[&str] = match switch {
        Switch::On => &["On", "ForceOn"],
        Switch::Off => &["ForceOff"],
        // Many lack it, so it is sent only to one that lists it.
        Switch::Cycle if allowed.is_some() => &["PowerCycle", "ForceRestart"],
        Switch::Cycle | Switch::Reset => &["ForceRestart", "PowerCycle"],
    };
    let choice = choices
        .iter()
        .find(|choice| allowed.is_none_or(|allowed| allowed.contains(&json!(choice))));
    choice.copied().with_context(|| format!("the BMC does not allow {}", choices.join(" or ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reset_type_is_one_that_the_bmc_lists() {
        let listing = |types: &[&str]| json!({ "ResetType@Redfish.AllowableValues": types });
        let both = listing(&["ForceRestart", "PowerCycle"]);
        assert_eq!(reset_type(Switch::Cycle, &both).unwrap(), "PowerCycle");
        assert_eq!(reset_type(Switch::Reset, &both).unwrap(), "ForceRestart");
        assert_eq!(reset_type(Switch::Reset, &listing(&["PowerCycle"])).unwrap(), "PowerCycle");
        assert_eq!(reset_type(Switch::Cycle, &json!({})).unwrap(), "ForceRestart");
        let refusal = reset_type(Switch::On, &both).unwrap_err();
        assert_eq!(refusal.to_string(), "the BMC does not allow On or ForceOn");
    }
}
