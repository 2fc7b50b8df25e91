//! iPXE: takes its own lease, fetches what that names, and interprets scripts.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::sleep;
use url::Url;

use super::dhcp::{self, Client};
use super::{Exit, Machine, Port, tftp};
use crate::internet::placeholder::Placeholder;
use crate::net::http;

/// Scripts that chain to one another deeper than this are taken to be a loop.
const DEEPEST_CHAIN: usize = 16;

pub(super) enum Outcome {
    Boot(Linux),
    /// Back to the firmware, which tries its next device.
    Exit,
    Reset(Exit),
}

#[derive(Clone)]
pub(super) struct Linux {
    pub kernel: Placeholder,
    pub initrds: Vec<Placeholder>,
    pub arguments: Vec<String>,
}

/// Runs iPXE, which the firmware loaded from `origin`.
pub(super) async fn run(
    machine: &Machine,
    port: Port,
    origin: Ipv4Addr,
    class: &'static str,
) -> Result<Outcome> {
    let mac = machine.hardware.nics[port.nic].mac_text();
    let settings = [("mac", mac.as_str()), ("platform", "efi"), ("buildarch", "x86_64")];
    let mut ipxe = Ipxe {
        machine,
        port,
        class,
        settings: settings.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
        base: Url::parse(&format!("tftp://{origin}/"))?,
        selected: None,
        initrds: Vec::new(),
        depth: 0,
    };
    // A UEFI build looks for this script beside itself before anything else.
    let first = if let Ok(script) = ipxe.fetch("autoexec.ipxe", &[]).await {
        script
    } else {
        let (server, name) = ipxe.configure().await?.context("iPXE: Nothing to boot")?;
        ipxe.base = Url::parse(&format!("tftp://{server}/"))?;
        ipxe.fetch(&name, &[]).await?
    };
    Ok(ipxe.execute(first).await.context("iPXE")?.unwrap_or(Outcome::Exit))
}

struct Ipxe<'a> {
    machine: &'a Machine,
    port: Port,
    /// Its DHCP user class.
    class: &'static str,
    settings: BTreeMap<String, String>,
    /// What relative addresses are relative to: the running script.
    base: Url,
    selected: Option<Image>,
    initrds: Vec<Image>,
    depth: usize,
}

struct Image {
    url: Url,
    content: Vec<u8>,
    arguments: Vec<String>,
}

/// Where a script goes after a command that worked.
enum Flow {
    Next,
    Goto(String),
    /// Out of this script, with a status.
    Leave(u8),
    Done(Outcome),
}

impl Ipxe<'_> {
    /// Returns `None` when the image was a script that came to its end.
    async fn execute(&mut self, image: Image) -> Result<Option<Outcome>> {
        if image.content.starts_with(b"#!ipxe") {
            ensure!(self.depth < DEEPEST_CHAIN, "scripts chain to each other without end");
            let outer = std::mem::replace(&mut self.base, image.url);
            self.depth += 1;
            let outcome = Box::pin(self.script(&String::from_utf8_lossy(&image.content))).await;
            self.depth -= 1;
            self.base = outer;
            return outcome;
        }
        let identify = |image: &Image| {
            Placeholder::read(&image.content)
                .or_else(|| super::probe::programs(&image.content).map(Placeholder::Overlay))
                .with_context(|| format!("{}: Exec format error", image.url))
        };
        let kernel = identify(&image)?;
        ensure!(
            !matches!(kernel, Placeholder::Ipxe(_) | Placeholder::TinkerbellIpxe(_)),
            "iPXE was handed iPXE again, for ever"
        );
        let initrds = self.initrds.iter().map(identify).collect::<Result<_>>()?;
        Ok(Some(Outcome::Boot(Linux { kernel, initrds, arguments: image.arguments })))
    }

    async fn script(&mut self, text: &str) -> Result<Option<Outcome>> {
        let text = text.replace("\\\r\n", "").replace("\\\n", "");
        let lines: Vec<_> = text.lines().map(str::trim).collect();
        let mut place = 0;
        while let Some(line) = lines.get(place) {
            place += 1;
            match self.line(line).await? {
                Flow::Next => {}
                Flow::Goto(label) => {
                    let is_label =
                        |line: &&str| line.split(' ').next() == Some(&format!(":{label}"));
                    place = lines
                        .iter()
                        .position(is_label)
                        .with_context(|| format!("{label}: no such label"))?;
                    // A script may loop for ever, and the power must still be able to go.
                    sleep(Duration::from_millis(10)).await;
                }
                Flow::Leave(0) => break,
                Flow::Leave(status) => bail!("the script ended with status {status}"),
                Flow::Done(outcome) => return Ok(Some(outcome)),
            }
        }
        Ok(None)
    }

    /// Runs the commands of one line, joined by `||`, `&&` or `;`.
    async fn line(&mut self, line: &str) -> Result<Flow> {
        let words = line.split_whitespace().take_while(|word| !word.starts_with('#'));
        let words: Vec<_> = words.skip(usize::from(line.starts_with(':'))).chain([";"]).collect();
        let (mut status, mut is_due) = (Ok(Flow::Next), true);
        for command in words.split_inclusive(|word| ["||", "&&", ";"].contains(word)) {
            let Some((&joint, command)) = command.split_last() else { continue };
            if is_due {
                let command: Vec<_> = command.iter().map(|word| self.expand(word)).collect();
                status = self.command(&command).await;
                match &status {
                    Ok(Flow::Next) => {}
                    Ok(_) => break,
                    Err(error) => self.machine.console.say_once(error),
                }
            }
            is_due = joint == ";" || (joint == "&&") == status.is_ok();
        }
        status
    }

    async fn command(&mut self, words: &[String]) -> Result<Flow> {
        let Some((name, rest)) = words.split_first() else { return Ok(Flow::Next) };
        match (name.as_str(), rest) {
            ("echo", _) => self.machine.console.say_once(rest.join(" ")),
            ("set", [name, value @ ..]) => {
                self.settings.insert(setting(name).into(), value.join(" "));
            }
            ("isset", [value]) if !value.is_empty() => {}
            ("iseq", [left, right]) if left == right => {}
            ("isset" | "iseq" | "prompt", _) => bail!("{name}: no"),
            ("goto", [label]) => return Ok(Flow::Goto(label.clone())),
            ("sleep", [seconds]) => sleep(Duration::from_secs(seconds.parse()?)).await,
            ("dhcp" | "ifconf", _) => drop(self.configure().await?),
            ("imgfree", _) => (self.selected, self.initrds) = (None, Vec::new()),
            ("kernel" | "imgselect" | "imgload", _) => self.selected = Some(self.load(rest).await?),
            ("initrd" | "imgfetch" | "module", _) => {
                let image = self.load(rest).await?;
                self.initrds.push(image);
            }
            ("imgargs", [_, arguments @ ..]) => {
                self.selected.as_mut().context("No image selected")?.arguments = arguments.into();
            }
            ("boot" | "chain" | "imgexec", _) => {
                let image = match operands(rest) {
                    [] => self.selected.take().context("No image selected")?,
                    _ => self.load(rest).await?,
                };
                return Ok(self.execute(image).await?.map_or(Flow::Next, Flow::Done));
            }
            ("exit", []) => return Ok(Flow::Leave(0)),
            ("exit", [status]) => return Ok(Flow::Leave(status.parse()?)),
            ("sanboot", _) => return Ok(Flow::Done(Outcome::Exit)),
            ("reboot", _) => return Ok(Flow::Done(Outcome::Reset(Exit::Reboot))),
            ("poweroff", _) => return Ok(Flow::Done(Outcome::Reset(Exit::PowerOff))),
            _ => bail!("{name}: command not found, or not played"),
        }
        Ok(Flow::Next)
    }

    async fn configure(&mut self) -> Result<Option<(Ipv4Addr, String)>> {
        let lease = dhcp::lease(self.machine, self.port, Client::Ipxe(self.class)).await?;
        let address = lease.addressing.addresses.first().map(|(_, address)| *address);
        for (name, value) in [
            ("ip", address.map(|address| address.addr())),
            ("netmask", address.map(|address| address.netmask())),
            ("gateway", lease.addressing.gateway),
            ("dns", lease.addressing.dns.first().copied()),
            ("next-server", lease.boot.as_ref().map(|(server, _)| *server)),
        ] {
            self.settings.extend(value.map(|value| (name.to_owned(), value.to_string())));
        }
        Ok(lease.boot)
    }

    async fn load(&self, words: &[String]) -> Result<Image> {
        let (address, arguments) = operands(words).split_first().context("no image is named")?;
        self.fetch(address, arguments).await
    }

    async fn fetch(&self, address: &str, arguments: &[String]) -> Result<Image> {
        let url = self.base.join(address)?;
        let content = match url.scheme() {
            "tftp" => {
                let server = url.host_str().unwrap_or_default().parse()?;
                tftp::read(server, url.path().trim_start_matches('/')).await
            }
            _ => http::download(url.as_str()).await,
        };
        let content = content.with_context(|| format!("cannot load {url}"))?;
        Ok(Image { url, content, arguments: arguments.into() })
    }

    /// Replaces each `${name}`, innermost first. A setting that is unset becomes nothing.
    fn expand(&self, word: &str) -> String {
        let Some((before, rest)) = word.rsplit_once("${") else { return word.to_owned() };
        let Some((name, after)) = rest.split_once('}') else { return word.to_owned() };
        let value = self.settings.get(setting(name)).cloned().unwrap_or_default();
        let value = match name.rsplit_once(':') {
            Some((_, "hexhyp")) => value.replace(':', "-"),
            Some((_, "hexraw")) => value.replace(':', ""),
            _ => value,
        };
        self.expand(&format!("{before}{value}{after}"))
    }
}

/// `net0/mac:hexhyp` names the setting `mac`.
fn setting(name: &str) -> &str {
    let name = name.rsplit_once('/').map_or(name, |(_, name)| name);
    name.split_once(':').map_or(name, |(name, _)| name)
}

/// What follows an image command's options.
fn operands(words: &[String]) -> &[String] {
    match words {
        [option, _, rest @ ..]
            if ["--name", "-n", "--timeout", "-t"].contains(&option.as_str()) =>
        {
            operands(rest)
        }
        [option, rest @ ..] if option.starts_with('-') => operands(rest),
        _ => words,
    }
}
