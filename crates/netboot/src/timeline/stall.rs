//! Where a boot stopped, and what most often stops one there.

use std::fmt;
use std::time::{Duration, Instant};

use super::{Stage, Timeline};

/// A boot that has stopped making progress. It displays as the rest of an event's sentence.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stall {
    /// The last stage that it reached.
    pub after: Option<Stage>,
    pub awaited: Option<Stage>,
    /// How long it has made no progress.
    pub lasted: Duration,
    /// How often it has started over in that time.
    pub restarts: u32,
    /// What the server saw go wrong, and then the usual causes, likeliest first.
    pub causes: Vec<String>,
}

impl Timeline {
    pub(super) fn stall(&self, now: Instant) -> Stall {
        let seen = self.trouble.iter().map(|trouble| format!("it {trouble}"));
        let usual = usual_causes(self.last()).iter().map(ToString::to_string);
        Stall {
            after: self.last(),
            awaited: self.awaited(),
            lasted: now - self.moved,
            restarts: self.restarts,
            causes: seen.chain(usual).collect(),
        }
    }

    /// Unknown firmware asked to boot while this machine was awaited, so it may be this machine.
    pub(crate) fn note_stranger(&mut self, mac: seedbed_model::Mac) {
        if self.last().is_none() && self.awaited().is_some() && self.trouble.is_none() {
            self.trouble = Some(format!("may be {mac}, an unknown MAC that asked to boot"));
        }
    }
}

impl Stall {
    pub(super) fn advice(&self) -> String {
        let place = self.after.map_or_else(
            || "it never asked for an address".to_owned(),
            |after| format!("it {after} and got no further"),
        );
        format!("look at its console: {place}; likely causes: {}", self.causes.join("; "))
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.lasted.as_secs();
        match self.after {
            Some(after) => write!(f, "has stalled for {seconds} s after it {after}")?,
            None => write!(f, "has not asked for an address in {seconds} s")?,
        }
        match self.restarts {
            0 => {}
            1 => f.write_str(", and started over once")?,
            times => write!(f, ", and started over {times} times")?,
        }
        write!(f, "; likely causes: {}", self.causes.join("; "))
    }
}

/// How long a sound machine may be silent after a stage.
pub(super) fn patience(after: Option<Stage>) -> Duration {
    match after {
        // A server's firmware counts its memory, and Linux waits for its disks and links.
        _ if after.is_none_or(|stage| stage >= Stage::TookInitrd) => Duration::from_mins(5),
        // iPXE resets the link, and spanning tree may then hold the port for 50 seconds.
        Some(Stage::TookIpxe) => Duration::from_mins(1),
        _ => Duration::from_secs(30),
    }
}

fn usual_causes(after: Option<Stage>) -> &'static [&'static str] {
    match after {
        None => &[
            "it is off, or network boot is not first in its boot order",
            "its boot port is not on the boot network, untagged",
            "this host's firewall drops UDP 67",
        ],
        Some(Stage::AskedForAddress) => &[
            "DHCP snooping on the switch drops the offer",
            "this host has no route back to its relay",
            "beside a proxy, the other DHCP server gives it no address",
        ],
        Some(Stage::TookAddress) => &[
            "this host's firewall drops UDP 69, UDP 4011 or the HTTP port",
            "another DHCP server told it what to boot",
            "NAT lies between it and this host",
        ],
        Some(Stage::TookIpxe) => &[
            "Secure Boot is on, and refused iPXE",
            "this build of iPXE cannot drive its NIC, and the other `loader` may",
            "spanning tree blocks its switch port when the link resets",
        ],
        Some(Stage::StartedIpxe) => {
            &["this host's firewall drops the HTTP port", "another DHCP server answered iPXE first"]
        }
        Some(Stage::TookScript) => &[
            "the script names a file that is not served",
            "the path drops full-size frames, as when MTUs differ",
        ],
        Some(Stage::TookKernel) => &[
            "the kernel is for another architecture, or Secure Boot refused it",
            "it has too little memory for the initrd",
        ],
        Some(Stage::TookInitrd) => &[
            "Linux has no driver for its NIC, or brought up another port",
            "its switch port does not carry the VLAN that Linux was given",
            "it has too little memory to unpack the initrd",
        ],
        Some(Stage::StartedLinux) => &[
            "Linux took its route from another port or another DHCP server",
            "it has too little memory for its root image",
        ],
        Some(Stage::FetchedConfig) => {
            &["the installer refused its config, its disk or its hardware"]
        }
        Some(Stage::ReportedIn) => &["what it booted has stopped"],
        Some(Stage::SentToDisk) => &["its disk holds no system, or is not in its boot order"],
    }
}
