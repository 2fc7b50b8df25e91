//! IPMI 2.0 over the LAN, through `ipmitool`.
//!
//! Commands are sent as their bytes, which mean the same in every release of `ipmitool`.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use secrecy::ExposeSecret;

use super::{Device, Login, State, Switch, Trouble};
use crate::process::Process;

// The chassis commands, from chapter 28 of the specification.
const CHASSIS: u8 = 0x00;
const GET_STATUS: u8 = 0x01;
const CONTROL: u8 = 0x02;
const SET_BOOT_OPTIONS: u8 = 0x08;
const BOOT_FLAGS: u8 = 0x05;
const VALID_ONCE_UNDER_UEFI: u8 = 0b1010_0000;

pub(super) struct Ipmi {
    host: String,
    port: u16,
    login: Login,
}

impl Ipmi {
    pub(super) fn new(host: &str, port: Option<u16>, login: Login) -> Result<Self> {
        // `ipmitool` would cut such a password short without a word.
        let password = login.password.expose_secret();
        ensure!(
            login.user.len() <= 16 && password.len() <= 20 && !password.contains('\t'),
            "IPMI takes a user of up to 16 bytes, and a password of up to 20 with no tab"
        );
        Ok(Self { host: host.to_owned(), port: port.unwrap_or(623), login })
    }

    pub(super) async fn state(&self) -> Result<State> {
        let answer = self.send_repeatable(&[GET_STATUS]).await?;
        let first = answer.split_whitespace().next().unwrap_or_default();
        let power = u8::from_str_radix(first, 16)
            .with_context(|| format!("ipmitool gave the chassis status as `{}`", answer.trim()))?;
        Ok(if power & 1 == 1 { State::On } else { State::Off })
    }

    pub(super) async fn switch(&self, switch: Switch) -> Result<()> {
        let control = match switch {
            Switch::Off => 0,
            Switch::On => 1,
            Switch::Cycle => 2,
            Switch::Reset => 3,
        };
        match switch {
            Switch::Off | Switch::On => self.send_repeatable(&[CONTROL, control]).await.map(drop),
            Switch::Cycle | Switch::Reset => self.send(&[CONTROL, control]).await.map(drop),
        }
    }

    pub(super) async fn choose(&self, device: Device) -> Result<()> {
        let selector = match device {
            Device::Network => 1 << 2,
            Device::Disk => 2 << 2,
        };
        let flags = [SET_BOOT_OPTIONS, BOOT_FLAGS, VALID_ONCE_UNDER_UEFI, selector, 0, 0, 0];
        self.send_repeatable(&flags).await.map(drop)
    }

    /// Rides out a lost datagram. `ipmitool`'s own retries leave out the login's packets, and
    /// could restart a machine twice.
    async fn send_repeatable(&self, command: &[u8]) -> Result<String> {
        match self.send(command).await {
            Err(error) if matches!(error.downcast_ref(), Some(Trouble::Silent)) => {
                self.send(command).await
            }
            answer => answer,
        }
    }

    async fn send(&self, command: &[u8]) -> Result<String> {
        let port = self.port.to_string();
        // Without `-v`, a wrong password and a dead BMC give the same message.
        let options = ["-v", "-I", "lanplus", "-L", "OPERATOR", "-N", "2", "-R", "1"];
        let target = ["-H", &self.host, "-p", &port, "-U", &self.login.user, "-f", "/dev/stdin"];
        let mut process = Process::new("ipmitool", &[options.as_slice(), &target].concat())
            .input(format!("{}\n", self.login.password.expose_secret()))
            .deadline(Duration::from_secs(30))
            .arg("raw");
        for byte in [CHASSIS].iter().chain(command) {
            process = process.arg(format!("{byte:#04x}"));
        }
        let output = process.output().await.map_err(|error| {
            match error.downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::NotFound) => Trouble::NoIpmitool.into(),
                _ => error,
            }
        })?;
        if output.success { Ok(output.stdout) } else { Err(failure(&output.stderr)) }
    }
}

/// What `ipmitool -v` meant. The phrases are from its `lanplus.c`, `lanplus_strings.c` and `ipmi_raw.c`.
fn failure(said: &str) -> anyhow::Error {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let mut lines = said.lines().map(str::trim).filter(|line| !line.is_empty());
    if let Some(line) = lines.clone().find(|line| line.starts_with("Unable to send RAW command")) {
        return match line.split_once("rsp=") {
            None => Trouble::Silent.into(),
            Some((_, code)) if code.starts_with("0xd4") => Trouble::Forbidden.into(),
            Some(_) => anyhow!("ipmitool: {line}"),
        };
    }
    if says(&["RAKP 2 HMAC is invalid", "unauthorized name"]) {
        Trouble::Login.into()
    } else if says(&["unauthorized role", "invalid role", "Privilege Level to OPERATOR failed:"]) {
        Trouble::Forbidden.into()
    } else if says(&["Get Auth Capabilities error\n", "no response from RAKP"]) {
        Trouble::Silent.into()
    } else {
        let (last, before) = (lines.next_back().unwrap_or("it failed"), lines.next_back());
        anyhow!("ipmitool: {} {last}", before.unwrap_or_default())
    }
}
