//! A Redfish BMC (DMTF DSP0266): the service root, one system, its boot override and its power.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::machine::{Lasts, Machine};
use crate::record::locked;

const ROOT: &str = "/redfish/v1";
const SYSTEMS: &str = "/redfish/v1/Systems";

const RESET_TYPES: [&str; 6] =
    ["On", "ForceOn", "ForceOff", "GracefulShutdown", "GracefulRestart", "ForceRestart"];

struct Bmc {
    machine: Arc<Machine>,
    authorization: String,
    system: String,
    reset: String,
}

/// A status, an id from the Base message registry, and the message.
type Refusal = (StatusCode, &'static str, String);

/// `path` is that of the BMC's address, and may name its system. `login` is `user:password`.
pub(super) fn routes(machine: Arc<Machine>, path: &str, login: &str) -> Router {
    let authorization = format!("Basic {}", BASE64_STANDARD.encode(login));
    // Vendors all name the system differently, so a client has to follow the links.
    let id = path.trim_end_matches('/').strip_prefix("/redfish/v1/Systems/");
    let system = format!("{SYSTEMS}/{}", id.unwrap_or("System.Played.1"));
    let reset = format!("{system}/Actions/ComputerSystem.Reset");
    Router::new().fallback(handle).with_state(Arc::new(Bmc {
        machine,
        authorization,
        system,
        reset,
    }))
}

async fn handle(
    State(bmc): State<Arc<Bmc>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (status, id, message) =
        match bmc.answer(&method, uri.path().trim_end_matches('/'), &headers, &body) {
            Ok(Some(resource)) => {
                return ([("OData-Version", "4.0")], Json(resource)).into_response();
            }
            Ok(None) => return StatusCode::NO_CONTENT.into_response(),
            Err(refusal) => refusal,
        };
    bmc.machine.console.say_once(format_args!("BMC: {method} {uri}: {message}"));
    let details = [json!({"MessageId": format!("Base.1.0.{id}"), "Message": message})];
    let error = json!({"code": "Base.1.0.GeneralError", "message": message, "@Message.ExtendedInfo": details});
    let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="Redfish""#)];
    (status, challenge, Json(json!({"error": error}))).into_response()
}

impl Bmc {
    fn answer(
        &self,
        method: &Method,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Result<Option<Value>, Refusal> {
        let header =
            |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        if ![ROOT, "/redfish"].contains(&path)
            && header(header::AUTHORIZATION) != self.authorization
        {
            let message = "Incorrect username or password".into();
            return Err((StatusCode::UNAUTHORIZED, "NoValidSession", message));
        }
        let body = || {
            if !header(header::CONTENT_TYPE).starts_with("application/json") {
                let message = "The request must be application/json".into();
                return Err((StatusCode::UNSUPPORTED_MEDIA_TYPE, "GeneralError", message));
            }
            serde_json::from_slice::<Value>(body)
                .map_err(|error| (StatusCode::BAD_REQUEST, "MalformedJSON", error.to_string()))
        };
        match (method.as_str(), path) {
            ("GET", "/redfish") => Ok(Some(json!({"v1": "/redfish/v1/"}))),
            ("GET", ROOT) => Ok(Some(json!({
                "@odata.id": "/redfish/v1/",
                "@odata.type": "#ServiceRoot.v1_5_0.ServiceRoot",
                "Id": "RootService",
                "Name": "Root Service",
                "RedfishVersion": "1.5.0",
                "Systems": {"@odata.id": SYSTEMS},
            }))),
            ("GET", SYSTEMS) => Ok(Some(json!({
                "@odata.id": SYSTEMS,
                "@odata.type": "#ComputerSystemCollection.ComputerSystemCollection",
                "Name": "Computer System Collection",
                "Members@odata.count": 1,
                "Members": [{"@odata.id": self.system}],
            }))),
            ("GET", _) if path == self.system => Ok(Some(self.system())),
            ("PATCH", _) if path == self.system => self.set_boot(&body()?).map(|()| None),
            ("POST", _) if path == self.reset => self.reset(&body()?["ResetType"]).map(|()| None),
            _ if [ROOT, SYSTEMS, &self.system, &self.reset].contains(&path) => {
                Err((StatusCode::METHOD_NOT_ALLOWED, "GeneralError", "Method not allowed".into()))
            }
            _ => Err((
                StatusCode::NOT_FOUND,
                "ResourceMissingAtURI",
                format!("{path} was not found"),
            )),
        }
    }

    fn system(&self) -> Value {
        let boot = *locked(&self.machine.boot_override);
        json!({
            "@odata.id": self.system,
            "@odata.type": "#ComputerSystem.v1_10_0.ComputerSystem",
            "Id": self.system.rsplit('/').next(),
            "Name": "System",
            "PowerState": if self.machine.is_on() { "On" } else { "Off" },
            "Boot": {
                "BootSourceOverrideEnabled": match boot.lasts {
                    Lasts::Disabled => "Disabled",
                    Lasts::Once => "Once",
                    Lasts::Continuous => "Continuous",
                },
                "BootSourceOverrideTarget": if boot.network { "Pxe" } else { "Hdd" },
                "BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Pxe", "Hdd"],
                "BootSourceOverrideMode": if boot.legacy { "Legacy" } else { "UEFI" },
            },
            "Actions": {
                "#ComputerSystem.Reset": {"target": self.reset, "ResetType@Redfish.AllowableValues": RESET_TYPES},
            },
        })
    }

    fn set_boot(&self, body: &Value) -> Result<(), Refusal> {
        let mut stored = locked(&self.machine.boot_override);
        let mut boot = *stored;
        let properties =
            body["Boot"].as_object().ok_or_else(|| not_in_list("Boot", &body["Boot"]))?;
        for (property, value) in properties {
            match (property.trim_start_matches("BootSourceOverride"), value.text("")) {
                ("Target", target @ ("Pxe" | "Hdd" | "None")) => boot.network = target == "Pxe",
                ("Mode", mode @ ("UEFI" | "Legacy")) => boot.legacy = mode == "Legacy",
                ("Enabled", "Disabled") => boot.lasts = Lasts::Disabled,
                ("Enabled", "Once") => boot.lasts = Lasts::Once,
                ("Enabled", "Continuous") => boot.lasts = Lasts::Continuous,
                _ => return Err(not_in_list(property, value)),
            }
        }
        *stored = boot;
        Ok(())
    }

    fn reset(&self, kind: &Value) -> Result<(), Refusal> {
        match (kind.text(""), self.machine.is_on()) {
            ("On" | "ForceOn", true) => {}
            ("On" | "ForceOn", false) | ("ForceRestart" | "GracefulRestart", true) => {
                self.machine.restart();
            }
            ("ForceOff" | "GracefulShutdown", _) => self.machine.switch_off(),
            ("ForceRestart" | "GracefulRestart", false) => {
                let message = "The system cannot be restarted while it is off".into();
                return Err((StatusCode::CONFLICT, "ActionNotSupported", message));
            }
            _ => return Err(not_in_list("ResetType", kind)),
        }
        self.machine.console.say(format_args!("BMC: {}", kind.text("")));
        Ok(())
    }
}

fn not_in_list(property: &str, value: &Value) -> Refusal {
    let message =
        format!("The value {value} for {property} is not in the list of acceptable values");
    (StatusCode::BAD_REQUEST, "PropertyValueNotInList", message)
}
