//! A private network for the boot server's benchmarks: servers on this side of a veth pair, and
//! their load on the other.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use crate::shell;

/// The boot address of [`labs::sound`](super::labs::sound).
pub(super) const SERVER: &str = "10.1.0.5";

/// Lays the network out, with `addresses` on the far side. `/run` becomes private too.
pub(super) fn lay_out(addresses: impl Iterator<Item = Ipv4Addr>) -> Result<(), String> {
    let interfaces = shell::output(&mut command("ip -oneline address"))?;
    if std::process::id() != 1 || !interfaces.is_empty() {
        return Err("this task runs only in the namespaces that `bench` makes for it".into());
    }
    let fixed = [
        "mount -t tmpfs none /run",
        "ip netns add load",
        "ip link add near up type veth peer name far netns load",
        &format!("ip address add {SERVER}/16 dev near"),
        "ip -n load link set far up",
        "ip -n load address add 10.1.0.6/16 dev far",
    ]
    .map(str::to_owned);
    let held = addresses.map(|address| format!("ip -n load address add {address}/16 dev far"));
    fixed.into_iter().chain(held).try_for_each(|line| shell::run(&mut command(&line)))
}

/// A command line that is split at spaces.
pub(super) fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null());
    command
}

/// The same, on the far side.
pub(super) fn client(line: &str) -> Command {
    command(&format!("nsenter --net=/run/netns/load {line}"))
}

/// A server, until it is dropped.
pub(super) struct Serving(Child);

impl Serving {
    /// Starts `server` in `folder`, with its output in a file there, and waits for it to hold `port`.
    pub(super) fn start(mut server: Command, folder: &Path, port: u16) -> Result<Self, String> {
        let log = folder.join("server.log");
        let child = File::create(&log)
            .and_then(|file| {
                server.stdout(file.try_clone()?).stderr(file).current_dir(folder).spawn()
            })
            .map_err(|error| format!("{server:?} did not start: {error}"))?;
        let (mut serving, start) = (Self(child), Instant::now());
        let listing = format!("ss --no-header --listening --tcp --udp sport = :{port}");
        while shell::output(&mut command(&listing))?.is_empty() {
            if start.elapsed() > Duration::from_mins(1) || !matches!(serving.0.try_wait(), Ok(None))
            {
                let said = fs::read_to_string(log).unwrap_or_default();
                return Err(format!("{server:?} never held port {port}:\n{said:.2000}"));
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(serving)
    }

    /// Its peak resident set so far.
    pub(super) fn megabytes(&self) -> Result<f64, String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()));
        Ok(number_after("VmHWM:", &status.unwrap_or_default())? * 1024.0 / 1e6)
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        // Not SIGKILL, which would leave its own children holding the port.
        let _ = command(&format!("kill {}", self.0.id())).status();
        let _ = self.0.wait();
    }
}

/// The word after `label` in a program's output.
pub(super) fn word_after<'a>(label: &str, text: &'a str) -> Result<&'a str, String> {
    let word = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    word.ok_or_else(|| format!("no `{label}` in:\n{text:.2000}"))
}

pub(super) fn number_after(label: &str, text: &str) -> Result<f64, String> {
    word_after(label, text)?.parse().map_err(|error| format!("after `{label}`: {error}"))
}
