//! The HTTPS API, after `src/services/api/rest/routers.py` and `python/vyos/config_mgmt.py`.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use super::config::Config;
use super::services::is_listed;
use super::{Router, bgp};
use crate::json::Lenient;
use crate::net::{Service, http};
use crate::pki::Identity;
use crate::record::locked;

const PORT: u16 = 443;
/// How long a minute of the commit-confirm timer lasts here.
const MINUTE: Duration = Duration::from_secs(5);
const SAVED: &str = "/config/config.boot";
/// The part of a commit that fails on request.
const FAILING: &str = "service dhcp-server";

pub(super) async fn listen(router: &Arc<Router>) -> Result<()> {
    let (listener, router) =
        (TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?, router.clone());
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let _ = accept(&router, stream);
        }
    });
    Ok(())
}

/// nginx's part: where it listens, for whom, and with which certificate.
fn accept(router: &Arc<Router>, stream: TcpStream) -> Result<()> {
    let (SocketAddr::V4(peer), SocketAddr::V4(own)) = (stream.peer_addr()?, stream.local_addr()?)
    else {
        return Ok(());
    };
    let network = router.network();
    let https = network.config.at("service https");
    let allows = |list, address| !https.has(list) || is_listed(https.at(list), address);
    ensure!(network.config.has("service https") && allows("listen-address", *own.ip()));
    ensure!(network.admits(*peer.ip(), *own.ip(), Service::Tcp(PORT)));
    let service = if !allows("allow-client address", *peer.ip()) {
        axum::Router::new().fallback(async || StatusCode::FORBIDDEN)
    } else if https.has("api rest") {
        axum::Router::new().route("/{endpoint}", post(answer)).with_state(router.clone())
    } else {
        axum::Router::new().fallback(async || StatusCode::SERVICE_UNAVAILABLE)
    };
    http::serve_one(stream, identity(&network.config)?.server(None)?, service);
    Ok(())
}

fn identity(config: &Config) -> Result<Identity> {
    let Some(name) = config.word("service https certificates certificate") else {
        return Identity::self_signed("debian");
    };
    let wrapped = |label: &str, path: &str| {
        let body = config.at("pki certificate").at(name).word(path).unwrap_or_default();
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    };
    let key = wrapped("PRIVATE KEY", "private key");
    Ok(Identity { certificate: wrapped("CERTIFICATE", "certificate"), key })
}

async fn answer(
    State(router): State<Arc<Router>>,
    Path(endpoint): Path<String>,
    body: Bytes,
) -> Response {
    let (request, network) =
        (serde_json::from_slice(&body).unwrap_or(Value::Null), router.network());
    let mut keys = network.config.each("service https api keys id");
    let (status, result) = if keys.any(|(_, id)| id.word("key") == Some(request.text("/key"))) {
        let result = match endpoint.as_str() {
            // The work goes on if the client hangs up.
            "config-file" => {
                tokio::spawn(config_file(router, request)).await.unwrap_or_else(|it| Err(it.into()))
            }
            "show" => show(&router, &request),
            "retrieve" if request["op"] == "showConfig" && request["configFormat"] == "raw" => {
                Ok(network.config.text())
            }
            "poweroff" if request["op"] == "poweroff" && request["path"] == json!(["now"]) => {
                router.machine.console.say("powering off");
                router.machine.switch_off();
                Ok(String::new())
            }
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        (if result.is_ok() { StatusCode::OK } else { StatusCode::BAD_REQUEST }, result)
    } else {
        (StatusCode::UNAUTHORIZED, Err(anyhow::anyhow!("Valid API key is required")))
    };
    let (success, error) = (result.is_ok(), result.as_ref().err().map(ToString::to_string));
    (status, json!({"success": success, "data": result.ok(), "error": error}).to_string())
        .into_response()
}

fn show(router: &Router, request: &Value) -> Result<String> {
    let op = request.text("/op");
    ensure!(op == "show", "'{op}' is not a valid operation");
    let path: Vec<_> = request.items("/path").iter().filter_map(Value::as_str).collect();
    let config = &router.network().config;
    match path[..] {
        ["configuration", "commands"] => Ok(config.commands()),
        ["bgp", "ipv4", "summary"] => Ok(bgp::summary(config, &locked(&router.sessions))),
        _ => bail!("Invalid command: show [{}]", path.join(" ")),
    }
}

async fn config_file(router: Arc<Router>, request: Value) -> Result<String> {
    let console = &router.machine.console;
    match request.text("/op") {
        "load" => load(&router, &request).await,
        "confirm" => {
            let Some(timer) = locked(&router.unconfirmed).take() else {
                return Ok("No confirm pending\n".into());
            };
            timer.abort();
            console.say("the commit was confirmed");
            Ok("Reload timer stopped\n".into())
        }
        "save" => {
            locked(&router.disk.saved).clone_from(&router.network().config);
            console.say("the config was saved");
            Ok(String::new())
        }
        op => bail!("'{op}' is not a valid operation"),
    }
}

async fn load(router: &Arc<Router>, request: &Value) -> Result<String> {
    let config = match request["file"].as_str() {
        Some(SAVED) => locked(&router.disk.saved).clone(),
        Some(file) => bail!("No such file '{file}'"),
        None => Config::load(
            request["string"].as_str().context("Missing required field \"file | string\"")?,
        )?,
    };
    router.check(&config)?;
    let minutes = u32::try_from(request["confirm_time"].as_u64().unwrap_or_default())?;
    if config.at("service https") == router.network().config.at("service https") {
        return commit(router, config, minutes).await;
    }
    let router = router.clone();
    tokio::spawn(async move {
        tokio::time::sleep(Duration::from_secs(1)).await;
        commit(&router, config, minutes).await
    });
    Ok("Requested HTTP API server configuration change; commit will be called in the background"
        .into())
}

/// `run_commit_confirm`: the timer comes after the commit, and only if all of that went through.
async fn commit(router: &Arc<Router>, mut config: Config, minutes: u32) -> Result<String> {
    let (machine, before) = (&router.machine, router.network().config.clone());
    let fails = config.at(FAILING) != before.at(FAILING)
        && machine.world.faults.has(&format!("commit-fails.{}", machine.hardware.name));
    if fails {
        config.set(FAILING).clone_from(before.at(FAILING));
    }
    machine.console.say("a new config is committed");
    router.commit(config).await?;
    ensure!(!fails, "[[{FAILING}]] failed\nCommit failed");
    if minutes == 0 { Ok(String::new()) } else { start_timer(router, before, minutes) }
}

fn start_timer(router: &Arc<Router>, before: Config, minutes: u32) -> Result<String> {
    let reloads =
        router.network().config.has("system config-management commit-confirm action reload");
    let mut unconfirmed = locked(&router.unconfirmed);
    ensure!(unconfirmed.is_none(), "Another confirm is pending");
    let router = router.clone();
    let timer = tokio::spawn(async move {
        tokio::time::sleep(MINUTE * minutes).await;
        locked(&router.unconfirmed).take();
        router.machine.console.say("[commit-confirm] Reverting to previous config now");
        if !reloads || router.commit(before).await.is_err() {
            router.restart.notify_one();
        }
    });
    *unconfirmed = Some(timer.abort_handle());
    let action = if reloads { "reload" } else { "reboot" };
    Ok(format!("Initialized commit-confirm; {minutes} minutes to confirm before {action}\n"))
}
