//! Intel AMT, by WS-Management: the calls that Intel's own console makes to switch and to boot.

use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{StatusCode, header};
use roxmltree::{Document, Node};
use tokio::sync::Mutex;
use url::Url;

use super::digest::Challenge;
use super::web::{Web, text};
use super::{Device, Login, State, Switch, Trouble};
use crate::keys;

const TLS_PORT: u16 = 16993;
const PLAIN_PORT: u16 = 16992;
const PATH: &str = "/wsman";

const ADDRESSING: &str = "http://schemas.xmlsoap.org/ws/2004/08/addressing";
const ENUMERATION: &str = "http://schemas.xmlsoap.org/ws/2004/09/enumeration";
const TRANSFER: &str = "http://schemas.xmlsoap.org/ws/2004/09/transfer";
const CIM: &str = "http://schemas.dmtf.org/wbem/wscim/1/cim-schema/2";
const BOOT_OPTIONS: &str = "http://intel.com/wbem/wscim/1/amt-schema/1/AMT_BootSettingData";

/// Boot options that would take the place of a network boot, or do harm along with it.
const DIVERSIONS: [&str; 8] = [
    "BIOSPause",
    "BIOSSetup",
    "ConfigurationDataReset",
    "PlatformErase",
    "ReflashBIOS",
    "SecureErase",
    "UseIDER",
    "UseSOL",
];
/// The other options that Intel's client writes. Firmware refuses to be sent all that it gives.
const KEPT: [&str; 14] = [
    "BootMediaIndex",
    "ElementName",
    "EnforceSecureBoot",
    "FirmwareVerbosity",
    "ForcedProgressEvents",
    "IDERBootDevice",
    "InstanceID",
    "LockKeyboard",
    "LockPowerButton",
    "LockResetButton",
    "LockSleepButton",
    "OwningEntity",
    "UseSafeMode",
    "UserPasswordBypass",
];

pub(super) struct Amt {
    pub(super) web: Web,
    url: Url,
    login: Login,
    challenge: Mutex<Option<Challenge>>,
}

/// The name and text of each element in an answer's body, in order.
struct Answer(Vec<(String, String)>);

impl Amt {
    pub(super) fn new(
        host: &str,
        port: Option<u16>,
        login: Login,
        certificate: Option<String>,
    ) -> Result<Self> {
        let port = port.unwrap_or(TLS_PORT);
        let scheme = if port == PLAIN_PORT { "http" } else { "https" };
        let url = format!("{scheme}://{host}:{port}{PATH}").parse()?;
        Ok(Self { web: Web::new(certificate)?, url, login, challenge: Mutex::default() })
    }

    pub(super) async fn state(&self) -> Result<State> {
        let services = format!("{CIM}/CIM_ServiceAvailableToElement");
        let body = format!(r#"<Enumerate xmlns="{ENUMERATION}"/>"#);
        let opened = self.call(&services, &format!("{ENUMERATION}/Enumerate"), &body).await?;
        let body = format!(
            "<Pull xmlns=\"{ENUMERATION}\"><EnumerationContext>{}</EnumerationContext>\
             <MaxElements>999</MaxElements></Pull>",
            escaped(opened.get("EnumerationContext")?)
        );
        let pulled = self.call(&services, &format!("{ENUMERATION}/Pull"), &body).await?;
        // The others are ways of sleeping and of being off.
        Ok(if pulled.get("PowerState")? == "2" { State::On } else { State::Off })
    }

    pub(super) async fn switch(&self, switch: Switch) -> Result<()> {
        let state = match switch {
            Switch::On => 2,
            Switch::Cycle => 5,
            Switch::Off => 8,
            Switch::Reset => 10,
        };
        let keys = [("CreationClassName", "CIM_ComputerSystem"), ("Name", "ManagedSystem")];
        let input = format!(
            "<h:PowerState>{state}</h:PowerState><h:ManagedElement>{}</h:ManagedElement>",
            reference("CIM_ComputerSystem", &keys)
        );
        self.invoke("CIM_PowerManagementService", "RequestPowerStateChange", &input).await
    }

    pub(super) async fn choose(&self, device: Device) -> Result<()> {
        const IS_NEXT_SINGLE_USE: u8 = 1;
        self.invoke("CIM_BootConfigSetting", "ChangeBootOrder", "").await?;
        self.clear_diversions().await?;
        // A forced source that fails has no second choice, so the firmware finds the disk itself.
        if device == Device::Disk {
            return Ok(());
        }
        let keys = [("InstanceID", "Intel(r) AMT: Boot Configuration 0")];
        let input = format!(
            "<h:BootConfigSetting>{}</h:BootConfigSetting><h:Role>{IS_NEXT_SINGLE_USE}</h:Role>",
            reference("CIM_BootConfigSetting", &keys)
        );
        self.invoke("CIM_BootService", "SetBootConfigRole", &input).await?;
        let keys = [("InstanceID", "Intel(r) AMT: Force PXE Boot")];
        let input = format!("<h:Source>{}</h:Source>", reference("CIM_BootSourceSetting", &keys));
        self.invoke("CIM_BootConfigSetting", "ChangeBootOrder", &input).await
    }

    /// Whatever another console left set would be applied to our boot.
    async fn clear_diversions(&self) -> Result<()> {
        let Answer(options) = self.call(BOOT_OPTIONS, &format!("{TRANSFER}/Get"), "").await?;
        let diverts = |name: &str| DIVERSIONS.contains(&name);
        if !options.iter().any(|(name, value)| diverts(name) && value == "true") {
            return Ok(());
        }
        let mut body = format!(r#"<h:AMT_BootSettingData xmlns:h="{BOOT_OPTIONS}">"#);
        for (name, value) in &options {
            if diverts(name) {
                write!(body, "<h:{name}>false</h:{name}>")?;
            } else if KEPT.contains(&name.as_str()) {
                write!(body, "<h:{name}>{}</h:{name}>", escaped(value))?;
            }
        }
        body.push_str("</h:AMT_BootSettingData>");
        self.call(BOOT_OPTIONS, &format!("{TRANSFER}/Put"), &body).await.map(drop)
    }

    async fn invoke(&self, class: &str, method: &str, input: &str) -> Result<()> {
        let class = format!("{CIM}/{class}");
        let body = format!(r#"<h:{method}_INPUT xmlns:h="{class}">{input}</h:{method}_INPUT>"#);
        let answer = self.call(&class, &format!("{class}/{method}"), &body).await?;
        let code = answer.get("ReturnValue")?;
        ensure!(code == "0", "AMT refused {method}, with return value {code}");
        Ok(())
    }

    async fn call(&self, resource: &str, action: &str, body: &str) -> Result<Answer> {
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?>\
             <Envelope xmlns=\"http://www.w3.org/2003/05/soap-envelope\" xmlns:a=\"{ADDRESSING}\" \
             xmlns:w=\"http://schemas.dmtf.org/wbem/wsman/1/wsman.xsd\"><Header>\
             <a:Action>{action}</a:Action><a:To>{PATH}</a:To><w:ResourceURI>{resource}</w:ResourceURI>\
             <a:MessageID>{}</a:MessageID>\
             <a:ReplyTo><a:Address>{ADDRESSING}/role/anonymous</a:Address></a:ReplyTo>\
             <w:OperationTimeout>PT60S</w:OperationTimeout></Header><Body>{body}</Body></Envelope>",
            rand::random::<u16>()
        );
        let (status, xml) = self.post(envelope).await?;
        let answer = Answer::parse(&xml).with_context(|| {
            format!("the answer ({status}) is not WS-Management, so this may not be Intel AMT")
        })?;
        if status.is_success() {
            return Ok(answer);
        }
        let fault = anyhow!("AMT answered {status}: {}", answer.get("Text")?);
        let is_denied = answer.0.iter().any(|(_, text)| text.ends_with(":AccessDenied"));
        Err(if is_denied { fault.context(Trouble::Forbidden) } else { fault })
    }

    /// A wrong password is tried once, since a BMC may lock its user out.
    async fn post(&self, envelope: String) -> Result<(StatusCode, String)> {
        let mut challenge = self.challenge.lock().await;
        for _ in 0..2 {
            let mut request = self.web.client.post(self.url.clone()).body(envelope.clone());
            request = request.header(header::CONTENT_TYPE, "application/soap+xml; charset=utf-8");
            if let Some(challenge) = &mut *challenge {
                let proof = challenge.answer(&self.login, "POST", PATH, &keys::token());
                request = request.header(header::AUTHORIZATION, proof);
            }
            let response = self.web.send(request).await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok((response.status(), text(response).await?));
            }
            let offers = response.headers().get_all(header::WWW_AUTHENTICATE).iter();
            let offers: Vec<_> = offers.filter_map(|offer| offer.to_str().ok()).collect();
            *challenge =
                Some(Challenge::parse(&offers.join(", ")).context("this is not Intel AMT")?);
        }
        bail!(Trouble::Login)
    }
}

impl Answer {
    fn parse(xml: &str) -> Option<Self> {
        let document = Document::parse(xml).ok()?;
        let body = document.descendants().find(|node| node.tag_name().name() == "Body")?;
        let elements = body.descendants().filter(Node::is_element).map(|element| {
            let text = element.text().unwrap_or_default();
            (element.tag_name().name().to_owned(), text.trim().to_owned())
        });
        Some(Self(elements.collect()))
    }

    fn get(&self, wanted: &str) -> Result<&str> {
        let found = self.0.iter().find(|(name, _)| name == wanted);
        found.map(|(_, text)| text.as_str()).with_context(|| format!("AMT gave no {wanted}"))
    }
}

/// Names one instance of a class by its keys.
fn reference(class: &str, keys: &[(&str, &str)]) -> String {
    let selector = |(name, value): &_| format!(r#"<w:Selector Name="{name}">{value}</w:Selector>"#);
    format!(
        "<a:Address>{ADDRESSING}</a:Address><a:ReferenceParameters>\
         <w:ResourceURI>{CIM}/{class}</w:ResourceURI><w:SelectorSet>{}</w:SelectorSet>\
         </a:ReferenceParameters>",
        keys.iter().map(selector).collect::<String>()
    )
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
