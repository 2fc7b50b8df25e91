//! Intel AMT's remote control over WS-Management.
//!
//! It follows Intel's AMT Implementation and Reference Guide, and the requests and recorded
//! answers of Intel's `go-wsman-messages`.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use roxmltree::{Document, Node};

use super::digest::Gate;
use crate::machine::{BootOverride, Lasts, Machine};
use crate::pki;
use crate::record::locked;

pub(super) const TLS_PORT: u16 = 16993;
pub(super) const PLAIN_PORT: u16 = 16992;

const SOAP: &str = "http://www.w3.org/2003/05/soap-envelope";
const ADDRESSING: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
const WSMAN: &str = "http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd";
const ENUMERATION: &str = "http://schemas.xmlsoap.org/ws/2004/09/enumeration";
const TRANSFER: &str = "http://schemas.xmlsoap.org/ws/2004/09/transfer";
const CIM: &str = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2/";
const OPTIONS: &str = "http://intel.com/wbem/wscim/1/amt-schema/1/AMT_BootSettingData";
const OPTIONS_ID: &str = "Intel(r) AMT:BootSettingData 0";

/// A boot source cannot be chosen while one of these is set.
const EXCLUSIVE: [&str; 5] = ["BIOSPause", "BIOSSetup", "ReflashBIOS", "UseIDER", "UseSOL"];
/// Some of the properties that are given and cannot be put.
const READ_ONLY: [&str; 3] = ["BIOSLastStatus", "BootguardStatus", "OptionsCleared"];

// Return values.
const DONE: u8 = 0;
const FAILED: u8 = 2;

/// The subcode of a SOAP fault.
type Fault = &'static str;
const UNREACHABLE: Fault = "b:DestinationUnreachable";
const INVALID: Fault = "c:SchemaValidationError";

struct Amt {
    machine: Arc<Machine>,
    gate: Gate,
    enumerations: BTreeSet<String>,
    /// The boot configuration, which counts only in the role `IsNextSingleUse`.
    options: BTreeSet<&'static str>,
    source_is_pxe: bool,
    is_next: bool,
}

pub(super) fn routes(machine: Arc<Machine>, password: &str) -> Router {
    let amt = Amt {
        machine,
        gate: Gate::new(password),
        enumerations: BTreeSet::new(),
        // As a console leaves it that set up a serial session and never used it.
        options: ["UseSOL"].into(),
        source_is_pxe: false,
        is_next: false,
    };
    Router::new().route("/wsman", post(handle)).with_state(Arc::new(Mutex::new(amt)))
}

async fn handle(State(amt): State<Arc<Mutex<Amt>>>, headers: HeaderMap, xml: String) -> Response {
    let mut amt = locked(&amt);
    let given = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if given.and_then(|given| amt.gate.admit(given, "/wsman")).is_none() {
        let challenge = [(header::WWW_AUTHENTICATE, amt.gate.challenge())];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    let (status, body) = match amt.answer(&xml) {
        Ok(body) => (StatusCode::OK, body),
        Err(subcode) => {
            amt.machine.console.say_once(format_args!("AMT: refused a request: {subcode}"));
            let fault = format!(
                "<a:Fault><a:Code><a:Value>a:Sender</a:Value><a:Subcode><a:Value>{subcode}</a:Value>\
                 </a:Subcode></a:Code><a:Reason><a:Text xml:lang=\"en-US\">{subcode}</a:Text>\
                 </a:Reason><a:Detail></a:Detail></a:Fault>"
            );
            (StatusCode::BAD_REQUEST, fault)
        }
    };
    let envelope = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?><a:Envelope xmlns:a=\"{SOAP}\" \
         xmlns:b=\"{ADDRESSING}\" xmlns:c=\"{WSMAN}\"><a:Header><b:To>{ADDRESSING}/role/anonymous\
         </b:To></a:Header><a:Body>{body}</a:Body></a:Envelope>"
    );
    (status, [(header::CONTENT_TYPE, "application/soap+xml; charset=UTF-8")], envelope)
        .into_response()
}

impl Amt {
    fn answer(&mut self, xml: &str) -> Result<String, Fault> {
        let document = Document::parse(xml).or(Err(INVALID))?;
        let envelope = child(document.root(), SOAP, "Envelope")?;
        let (head, body) = (child(envelope, SOAP, "Header")?, child(envelope, SOAP, "Body")?);
        for required in ["To", "MessageID", "ReplyTo"] {
            child(head, ADDRESSING, required).or(Err("b:MessageInformationHeaderRequired"))?;
        }
        let resource = text(head, WSMAN, "ResourceURI")?;
        let (family, verb) = text(head, ADDRESSING, "Action")?.rsplit_once('/').ok_or(INVALID)?;
        match (resource.strip_prefix(CIM).ok_or(resource), family, verb) {
            (Ok("CIM_ServiceAvailableToElement"), ENUMERATION, "Enumerate" | "Pull") => {
                self.enumerate(child(body, ENUMERATION, verb)?)
            }
            (Err(OPTIONS), TRANSFER, "Get") => Ok(self.options()),
            (Err(OPTIONS), TRANSFER, "Put") => {
                self.put(child(body, OPTIONS, "AMT_BootSettingData")?)
            }
            (Ok(class), _, method) if family == resource => {
                let input = child(body, resource, &format!("{method}_INPUT"))?;
                let value = self.invoke(class, method, input)?;
                Ok(format!(
                    "<g:{method}_OUTPUT xmlns:g=\"{resource}\"><g:ReturnValue>{value}</g:ReturnValue>\
                     </g:{method}_OUTPUT>"
                ))
            }
            _ => Err(UNREACHABLE),
        }
    }

    fn enumerate(&mut self, request: Node) -> Result<String, Fault> {
        if request.tag_name().name() == "Enumerate" {
            let context = pki::token();
            self.enumerations.insert(context.clone());
            return Ok(format!(
                "<g:EnumerateResponse xmlns:g=\"{ENUMERATION}\"><g:EnumerationContext>{context}\
                 </g:EnumerationContext></g:EnumerateResponse>"
            ));
        }
        let context = text(request, ENUMERATION, "EnumerationContext")?;
        self.enumerations.take(context).ok_or("g:InvalidEnumerationContext")?;
        let (state, available) = if self.machine.is_on() { (2, 10) } else { (8, 2) };
        let class = "CIM_AssociatedPowerManagementService";
        Ok(format!(
            "<g:PullResponse xmlns:g=\"{ENUMERATION}\" xmlns:h=\"{CIM}{class}\"><g:Items><h:{class}>\
             <h:AvailableRequestedPowerStates>{available}</h:AvailableRequestedPowerStates>\
             <h:PowerState>{state}</h:PowerState></h:{class}></g:Items><g:EndOfSequence/></g:PullResponse>"
        ))
    }

    fn options(&self) -> String {
        let flags = EXCLUSIVE.map(|name| (name, self.options.contains(name).to_string()));
        let fixed =
            [("BIOSLastStatus", "2"), ("InstanceID", OPTIONS_ID), ("OptionsCleared", "true")];
        let all = flags.into_iter().chain(fixed.map(|(name, value)| (name, value.to_owned())));
        let all: Vec<_> =
            all.map(|(name, value)| format!("<g:{name}>{value}</g:{name}>")).collect();
        format!(
            "<g:AMT_BootSettingData xmlns:g=\"{OPTIONS}\">{}</g:AMT_BootSettingData>",
            all.concat()
        )
    }

    fn put(&mut self, options: Node) -> Result<String, Fault> {
        let is_set = |name: &&str| text(options, OPTIONS, name) == Ok("true");
        let set: BTreeSet<_> = EXCLUSIVE.into_iter().filter(is_set).collect();
        if text(options, OPTIONS, "InstanceID")? != OPTIONS_ID
            || READ_ONLY.iter().any(|name| child(options, OPTIONS, name).is_ok())
            || (self.source_is_pxe && !set.is_empty())
        {
            return Err("d:InvalidRepresentation");
        }
        self.options = set;
        Ok(self.options())
    }

    fn invoke(&mut self, class: &str, method: &str, input: Node) -> Result<u8, Fault> {
        let namespace = format!("{CIM}{class}");
        let parameter = |name| child(input, &namespace, name);
        match (class, method) {
            ("CIM_PowerManagementService", "RequestPowerStateChange") => {
                let system = key(parameter("ManagedElement")?, "CIM_ComputerSystem", "Name")?;
                let state = text(input, &namespace, "PowerState")?;
                if system == "ManagedSystem" { Ok(self.switch(state)) } else { Err(UNREACHABLE) }
            }
            ("CIM_BootService", "SetBootConfigRole") => {
                let id =
                    key(parameter("BootConfigSetting")?, "CIM_BootConfigSetting", "InstanceID")?;
                self.is_next = match (id, text(input, &namespace, "Role")?) {
                    ("Intel(r) AMT: Boot Configuration 0", role @ ("1" | "32768")) => role == "1",
                    _ => return Ok(FAILED),
                };
                Ok(DONE)
            }
            ("CIM_BootConfigSetting", "ChangeBootOrder") => {
                let source = parameter("Source").ok();
                let source = source.map(|it| key(it, "CIM_BootSourceSetting", "InstanceID"));
                self.source_is_pxe = match source.transpose()? {
                    Some(_) if !self.options.is_empty() => return Ok(FAILED),
                    Some("Intel(r) AMT: Force PXE Boot") => true,
                    Some("Intel(r) AMT: Force Hard-drive Boot") | None => false,
                    Some(_) => return Ok(FAILED),
                };
                Ok(DONE)
            }
            _ => Err("b:ActionNotSupported"),
        }
    }

    /// The boot configuration reaches the firmware only with a start that is made here.
    fn switch(&mut self, state: &str) -> u8 {
        let machine = &self.machine;
        let what = match (state, machine.is_on()) {
            ("8", true) => {
                machine.console.say("AMT: power off");
                machine.switch_off();
                return DONE;
            }
            ("2", true) => return DONE,
            ("2", false) => "power on",
            ("5", true) => "power cycle",
            ("10", true) => "master bus reset",
            _ => return FAILED,
        };
        let network = std::mem::take(&mut self.is_next) && std::mem::take(&mut self.source_is_pxe);
        machine.console.say(format_args!("AMT: {what}{}", if network { ", to PXE" } else { "" }));
        *locked(&machine.boot_override) =
            BootOverride { network, lasts: Lasts::Once, legacy: false };
        machine.restart();
        DONE
    }
}

fn child<'a, 'x>(parent: Node<'a, 'x>, namespace: &str, name: &str) -> Result<Node<'a, 'x>, Fault> {
    parent.children().find(|node| node.has_tag_name((namespace, name))).ok_or(INVALID)
}

fn text<'a>(parent: Node<'a, '_>, namespace: &str, name: &str) -> Result<&'a str, Fault> {
    child(parent, namespace, name)?.text().ok_or(INVALID)
}

/// One key of the instance of `class` that an endpoint reference names.
fn key<'a>(reference: Node<'a, '_>, class: &str, name: &str) -> Result<&'a str, Fault> {
    child(reference, ADDRESSING, "Address")?;
    let parameters = child(reference, ADDRESSING, "ReferenceParameters")?;
    if text(parameters, WSMAN, "ResourceURI")?.strip_prefix(CIM) != Some(class) {
        return Err(UNREACHABLE);
    }
    let mut selectors = child(parameters, WSMAN, "SelectorSet")?.children();
    let selector = selectors.find(|selector| selector.attribute("Name") == Some(name));
    selector.and_then(|selector| selector.text()).ok_or("c:InvalidSelectors")
}
