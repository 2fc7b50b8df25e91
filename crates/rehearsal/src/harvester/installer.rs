//! An unattended install, in the order of dracut, `install_panels.go` and `harv-install`.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::Value;
use tokio::time::sleep;

use super::Install;
use super::config::Config;
use crate::internet::{self, placeholder::Placeholder};
use crate::json::Lenient;
use crate::machine::dhcp::{self, Client};
use crate::machine::{Addressing, CommandLine, Disk, Exit, IpArgument, Machine, Port};
use crate::net::http::{self, Trust};

/// The time that writing the system takes, before the ISO is downloaded and again after.
const WRITE_TIME: Duration = Duration::from_millis(700);
const HTTP_TIMEOUT: Duration = Duration::from_secs(15);

/// How often a download is tried, and the seconds in between.
type Retries = (u32, u64);
const ROOT_RETRIES: Retries = (4, 2);
/// The installer's five minutes, in shorter steps.
const CONFIG_RETRIES: Retries = (300, 1);
const ISO_RETRIES: Retries = (5, 2);

pub(crate) async fn install(
    machine: &Machine,
    version: &str,
    arguments: &CommandLine,
) -> Result<Exit> {
    mount_root(machine, version, arguments).await.context("dracut: entering emergency mode")?;

    let mut config = Config::from_arguments(arguments);
    ensure!(
        config.flag("/install/automatic"),
        "the installer waits at its first menu: harvester.install.automatic is not set"
    );
    if let Some(url) = config.0.at("/install/configurl").as_str() {
        let file = download(machine, url, CONFIG_RETRIES).await.context("fail to fetch config")?;
        config.fill(serde_saphyr::from_slice(&file).context("fail to load config")?);
    }
    let settings = config.check(&machine.hardware)?;

    let webhooks = Webhooks::new(machine, &config);
    webhooks.send("STARTED").await;
    if let Err(error) = write_disk(machine, version, &config).await {
        webhooks.send("FAILED").await;
        return Err(error.context("Install failed"));
    }
    machine.finish_install(Disk::Harvester(Arc::new(Install::new(version, settings)?)));
    machine.console.say(format_args!("Harvester {version} is installed"));
    webhooks.send("SUCCEEDED").await;
    Ok(if config.flag("/install/poweroff") { Exit::PowerOff } else { Exit::Reboot })
}

async fn mount_root(machine: &Machine, version: &str, arguments: &CommandLine) -> Result<()> {
    ensure!(
        arguments.get("rd.cos.disable").is_some(),
        "without rd.cos.disable it looks for an installed system"
    );
    let root = arguments.get("root").and_then(|root| root.strip_prefix("live:"));
    let root = root.context("there is no root=live: argument")?;
    let mut addressing = Addressing::default();
    let mut wanted = arguments.ip()?;
    if wanted.is_empty() {
        wanted.push(IpArgument { link: "", address: None, gateway: None, dns: Vec::new() });
    }
    for ip in wanted {
        let port = Port::untagged(nic(machine, arguments, ip.link)?);
        addressing.extend(match ip.address {
            Some(address) => {
                Addressing { addresses: vec![(port, address)], gateway: ip.gateway, dns: ip.dns }
            }
            None => dhcp::lease(machine, port, Client::System).await?.addressing,
        });
    }
    machine.ports.connect(&addressing).await?;
    let found = Placeholder::read(&download(machine, root, ROOT_RETRIES).await?);
    ensure!(
        found == Some(Placeholder::HarvesterRootfs(version.into())),
        "{root} is {found:?}, not the root of {version}"
    );
    Ok(())
}

/// The NIC that `ip=` means: by its name, a name given with `ifname=`, or its MAC.
fn nic(machine: &Machine, arguments: &CommandLine, link: &str) -> Result<usize> {
    let hardware = &machine.hardware;
    let renamed =
        arguments.all("ifname").find_map(|pair| pair.strip_prefix(link)?.strip_prefix(':'));
    let found = match link {
        "" => Some(hardware.boot_nic()),
        _ => hardware
            .nic_with_mac(renamed.unwrap_or(link))
            .or(hardware.nics.iter().position(|nic| nic.name == link)),
    };
    found.with_context(|| format!("ip= names {link}, and there is no such link"))
}

async fn write_disk(machine: &Machine, version: &str, config: &Config) -> Result<()> {
    let iso = config.0.text("/install/isourl");
    if iso.starts_with("https://") {
        internet::fetch(machine, iso).await.context("Checking ISO URL")?;
    } else {
        let check =
            http::client(Trust::Only(""), None)?.head(iso).timeout(HTTP_TIMEOUT).send().await;
        check.and_then(reqwest::Response::error_for_status).context("Checking ISO URL")?;
    }
    machine.console.say(format_args!("erasing {}", config.0.text("/install/device")));
    machine.erase(Disk::Unfinished)?;
    machine.partition(config.0.text("/install/device"), crate::machine::Layout::Harvester)?;
    sleep(WRITE_TIME).await;
    let (faults, name) = (&machine.world.faults, &machine.hardware.name);
    faults.hold(&format!("iso-slow.{name}")).await;
    let found =
        Placeholder::read(&download(machine, iso, ISO_RETRIES).await.context("Downloading ISO")?);
    ensure!(
        found == Some(Placeholder::HarvesterIso(version.into())),
        "{iso} is {found:?}, not the ISO of {version}"
    );
    sleep(WRITE_TIME).await;
    faults.hold(&format!("install-slow.{name}")).await;
    ensure!(!faults.once(&format!("install-fails.{name}")), "Input/output error");
    Ok(())
}

async fn download(machine: &Machine, url: &str, (tries, pause): Retries) -> Result<Vec<u8>> {
    for _ in 1..tries {
        match internet::fetch(machine, url).await {
            Ok(content) => return Ok(content),
            Err(error) => machine.console.say_once(error.context("will retry")),
        }
        sleep(Duration::from_secs(pause)).await;
    }
    internet::fetch(machine, url).await
}

struct Webhooks<'a> {
    machine: &'a Machine,
    hooks: &'a [Value],
    hostname: &'a str,
}

impl<'a> Webhooks<'a> {
    /// One bad webhook silences them all, and the install goes on.
    fn new(machine: &'a Machine, config: &'a Config) -> Self {
        let mut hooks = config.0.items("/install/webhooks");
        let is_valid = |hook: &Value| {
            ["STARTED", "SUCCEEDED", "FAILED"].contains(&hook.text("/event"))
                && ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
                    .contains(&hook.text("/method").to_uppercase().as_str())
        };
        if !hooks.iter().all(is_valid) {
            machine.console.say("Invalid webhook: unknown install event or HTTP method");
            hooks = &[];
        }
        Self { machine, hooks, hostname: config.0.text("/os/hostname") }
    }

    /// Only a timeout is tried again. Any other failure loses this event's remaining webhooks.
    async fn send(&self, event: &str) {
        for hook in self.hooks.iter().filter(|hook| hook["event"] == event) {
            let mut sent = self.call(hook).await;
            for _ in 0..3 {
                if sent.as_ref().is_err_and(|error| {
                    error.downcast_ref().is_some_and(reqwest::Error::is_timeout)
                }) {
                    sent = self.call(hook).await;
                }
            }
            if let Err(error) = sent {
                return self
                    .machine
                    .console
                    .say(error.context(format!("fail to handle webhook {event}")));
            }
        }
    }

    async fn call(&self, hook: &Value) -> Result<()> {
        let render = |key| {
            hook.text(key)
                .replace("{{.Hostname}}", self.hostname)
                .replace("{{ .Hostname }}", self.hostname)
        };
        let method = Method::from_bytes(hook.text("/method").to_uppercase().as_bytes())?;
        let trust = if hook["insecure"] == true { Trust::Anyone } else { Trust::Only("") };
        let mut request =
            http::client(trust, None)?.request(method, render("/url")).body(render("/payload"));
        for (name, values) in hook["headers"].as_object().into_iter().flatten() {
            request = values.texts("").fold(request, |request, value| request.header(name, value));
        }
        if hook["basicauth"].is_object() {
            request = request
                .basic_auth(hook.text("/basicauth/user"), Some(hook.text("/basicauth/password")));
        }
        request.timeout(HTTP_TIMEOUT).send().await?.error_for_status()?;
        Ok(())
    }
}
