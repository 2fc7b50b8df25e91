//! The few Redfish calls (DMTF DSP0266) that switch a machine and choose what it boots.

mod service;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use url::Url;

use self::service::{Service, says};
use super::web::Web;
use super::{Device, Login, State, Switch};

const SYSTEMS: &str = "/redfish/v1/Systems";
/// The paths that name the BMC as a whole. Any other must be that of a system.
const ROOTS: [&str; 4] = ["", "/redfish", "/redfish/v1", SYSTEMS];
const TARGET: &str = "BootSourceOverrideTarget";
const MODE: &str = "BootSourceOverrideMode";

pub(super) struct Redfish {
    service: Service,
    system_path: OnceCell<String>,
}

/// Whether a choice was refused because the firmware is still starting, as by iLO.
pub(super) fn is_in_self_test(error: &anyhow::Error) -> bool {
    says(error, "UnableToModifyDuringSystemPOST")
}

impl Redfish {
    pub(super) fn new(mut address: Url, login: Login, certificate: Option<String>) -> Result<Self> {
        // A user in the address would be sent as a second login, with no password.
        let _ = address.set_username("");
        let service = Service { web: Web::new(certificate)?, address, login };
        Ok(Self { service, system_path: OnceCell::new() })
    }

    pub(super) fn certificate(&self) -> Option<&str> {
        self.service.web.certificate()
    }

    pub(super) async fn state(&self) -> Result<State> {
        let path = self.system_path().await?;
        let system = self.service.get(path).await?;
        match system["PowerState"].as_str() {
            // Whichever way it is changing, it has power that `off` must cut.
            Some("On" | "PoweringOn" | "PoweringOff" | "Paused") => Ok(State::On),
            Some("Off") => Ok(State::Off),
            _ => bail!("the BMC gives the power state of {path} as {}", system["PowerState"]),
        }
    }

    pub(super) async fn switch(&self, switch: Switch) -> Result<()> {
        let system = self.service.get(self.system_path().await?).await?;
        let action = &system["Actions"]["#ComputerSystem.Reset"];
        let target = action["target"].as_str().context("the BMC offers no reset action")?;
        self.service.post(target, &json!({ "ResetType": reset_type(switch, action)? })).await
    }

    pub(super) async fn choose(&self, device: Device) -> Result<()> {
        let (path, present) = self.boot_settings().await?;
        let target = match device {
            Device::Network => "Pxe",
            Device::Disk => "Hdd",
        };
        let mut change = json!({ "Boot": { "BootSourceOverrideEnabled": "Once", TARGET: target } });
        // Harvester installs only under UEFI. iLO refuses to be sent a mode, Supermicro falls back
        // to Legacy without one, and others demand one.
        let is_legacy = |resource: &Value| resource["Boot"][MODE] == "Legacy";
        if !is_legacy(&present) {
            match self.service.patch(&path, &change).await {
                Ok(()) if !is_legacy(&self.service.get(&path).await?) => return Ok(()),
                Err(error) if !says(&error, "PropertyMissing") => return Err(error),
                _ => {}
            }
        }
        change["Boot"][MODE] = "UEFI".into();
        self.service.patch(&path, &change).await
    }

    /// The resource that takes the choice: the system, or its pending settings if they list it.
    async fn boot_settings(&self) -> Result<(String, Value)> {
        let path = self.system_path().await?;
        let system = self.service.get(path).await?;
        if let Some(path) = system["@Redfish.Settings"]["SettingsObject"]["@odata.id"].as_str() {
            let pending = self.service.get(path).await?;
            if pending["Boot"].get(TARGET).is_some() {
                return Ok((path.to_owned(), pending));
            }
        }
        Ok((path.to_owned(), system))
    }

    async fn system_path(&self) -> Result<&str> {
        let given = self.service.address.path();
        if !ROOTS.contains(&given.trim_end_matches('/')) {
            return Ok(given);
        }
        Ok(self.system_path.get_or_try_init(|| self.only_system()).await?)
    }

    async fn only_system(&self) -> Result<String> {
        let systems = self.service.get(SYSTEMS).await?;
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
