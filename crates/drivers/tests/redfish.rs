//! The ways in which vendors' Redfish departs from the emulator's, each as a scripted dialogue.

mod canned;

use anyhow::Result;
use seedbed_drivers::bmc::{Bmc, Device, Login, State, Switch};
use serde_json::{Value, json};

const SYSTEM: &str = "/redfish/v1/Systems/1";
const GET: &str = "GET /redfish/v1/Systems/1";
const PXE: &str = "PATCH /redfish/v1/Systems/1 Once Pxe";

fn answer(status: u16, headers: &str, body: &Value) -> String {
    format!("HTTP/1.1 {status} -\r\n{headers}Connection: close\r\n\r\n{body}")
}

fn done() -> String {
    answer(200, "", &json!({}))
}

fn refusal(status: u16, id: &str) -> String {
    let message = "See @Message.ExtendedInfo for more information.";
    let error = json!({ "message": message, "@Message.ExtendedInfo": [{ "MessageId": id }] });
    answer(status, "", &json!({ "error": error }))
}

fn system(power: &str, mode: &str) -> String {
    let system = json!({
        "PowerState": power,
        "Boot": { "BootSourceOverrideTarget": "None", "BootSourceOverrideMode": mode },
        "Actions": { "#ComputerSystem.Reset": { "target": "/reset" } },
    });
    answer(200, "", &system)
}

/// Has a BMC at `path` give `answers` in turn. Returns each request's method, path, tag and values.
async fn dialogue<T>(
    path: &str,
    answers: &[String],
    ask: impl AsyncFnOnce(&Bmc) -> Result<T>,
) -> (Result<T, String>, Vec<String>) {
    let (address, requests) = canned::serve(answers.to_vec());
    let login = Login { user: "admin".into(), password: "password".into() };
    let url = format!("http://{address}{path}").parse().expect("an address");
    let result = ask(&Bmc::redfish(url, login, None).expect("a client")).await;
    let in_short = |request: String| {
        let tag = request.lines().find_map(|line| line.strip_prefix("If-Match: "));
        let body = request.rsplit('\n').next().and_then(|body| serde_json::from_str(body).ok());
        let body: Value = body.unwrap_or_default();
        let boot = ["Enabled", "Target", "Mode"]
            .map(|name| &body["Boot"][format!("BootSourceOverride{name}")]);
        let values = boot.into_iter().chain([&body["ResetType"]]).filter_map(Value::as_str);
        request.split(' ').take(2).chain(values).chain(tag).collect::<Vec<_>>().join(" ")
    };
    (result.map_err(|error| format!("{error:#}")), requests.try_iter().map(in_short).collect())
}

/// The changes that it takes to boot a running machine from the network, using every answer.
async fn netboot(answers: &[String]) -> Vec<String> {
    let boot = async |bmc: &Bmc| bmc.boot(Device::Network, State::On).await;
    let (result, mut requests) = dialogue(SYSTEM, answers, boot).await;
    assert_eq!((result, requests.len()), (Ok(()), answers.len()), "{requests:#?}");
    requests.retain(|request| !request.starts_with("GET"));
    requests
}

#[tokio::test]
async fn the_boot_mode_is_sent_only_to_a_bmc_that_needs_it() {
    let (uefi, legacy) = (|| system("On", "UEFI"), || system("On", "Legacy"));
    let (with_mode, reset) = (format!("{PXE} UEFI"), "POST /reset ForceRestart");
    let keeps_it = [uefi(), uefi(), done(), uefi(), uefi(), done()];
    assert_eq!(netboot(&keeps_it).await, [PXE, reset]);
    let forgets_it = [uefi(), uefi(), done(), legacy(), legacy(), done(), uefi(), done()];
    assert_eq!(netboot(&forgets_it).await, [PXE, &with_mode, reset]);
    let missing = refusal(400, "Base.1.12.PropertyMissing");
    let demands_it = [uefi(), uefi(), missing, uefi(), done(), uefi(), done()];
    assert_eq!(netboot(&demands_it).await, [PXE, &with_mode, reset]);
}

#[tokio::test]
async fn the_choice_goes_to_the_settings_resource_under_any_tag_that_is_taken() {
    let settings = json!({ "@Redfish.Settings": { "SettingsObject": { "@odata.id": "/SD" } } });
    let boot = json!({ "Boot": { "BootSourceOverrideTarget": "None" } });
    let pending = || answer(200, "ETag: W/\"7\"\r\n", &boot);
    let stale = || refusal(412, "Base.1.12.PreconditionFailed");
    let choice = [answer(200, "", &settings), pending(), pending(), stale(), stale(), done()];
    let changes =
        netboot(&[&choice[..], &[pending(), system("On", "UEFI"), done()]].concat()).await;
    let tags = [" W/\"7\"", " \"7\"", ""];
    assert_eq!(changes[..3], tags.map(|tag| format!("PATCH /SD Once Pxe{tag}")));
}

#[tokio::test]
async fn a_machine_in_its_self_test_is_switched_off_to_take_the_choice() {
    let (on, off) = (|| system("On", "UEFI"), || system("Off", "UEFI"));
    let testing = refusal(400, "iLO.2.18.UnableToModifyDuringSystemPOST");
    let not_yet = refusal(400, "iLO.2.18.InvalidOperationForSystemState");
    let switching_off = [on(), on(), testing, on(), done(), system("PoweringOff", "UEFI"), off()];
    let starting = [off(), off(), done(), off(), off(), not_yet, done()];
    assert_eq!(
        netboot(&[switching_off, starting].concat()).await,
        [PXE, "POST /reset ForceOff", PXE, "POST /reset On", "POST /reset On"]
    );
}

#[tokio::test]
async fn an_order_that_is_redirected_stays_an_order_and_stays_on_the_bmc() {
    let moved = |place: &str| answer(301, &format!("Location: {place}\r\n"), &json!({}));
    let off = async |bmc: &Bmc| bmc.switch(Switch::Off).await;
    let answers = [system("On", "UEFI"), moved("/reset/"), refusal(400, "iLO.2.18.Reason")];
    let (result, requests) = dialogue(SYSTEM, &answers, off).await;
    assert_eq!(requests, [GET, "POST /reset ForceOff", "POST /reset/ ForceOff"]);
    assert_eq!(result.unwrap_err(), "the BMC answered 400 Bad Request: iLO.2.18.Reason");

    let (stranger, overheard) = canned::serve(vec![done()]);
    let (result, _) = dialogue(SYSTEM, &[moved(&format!("http://{stranger}/"))], off).await;
    assert!(result.unwrap_err().contains("points elsewhere") && overheard.try_recv().is_err());
}

#[tokio::test]
async fn a_path_is_never_dropped_in_favour_of_some_other_system() {
    let state = async |bmc: &Bmc| bmc.state().await;
    let only = answer(200, "", &json!({ "Members": [{ "@odata.id": SYSTEM }] }));
    let (result, requests) = dialogue("/node2", std::slice::from_ref(&only), state).await;
    assert!(result.is_err() && requests == ["GET /node2"], "{requests:?}");
    for root in ["", "/redfish/v1/", "/redfish/v1/Systems"] {
        let answers = [only.clone(), system("PoweringOn", "UEFI")];
        let (result, requests) = dialogue(root, &answers, state).await;
        assert!(result == Ok(State::On) && requests == ["GET /redfish/v1/Systems", GET]);
    }
}
