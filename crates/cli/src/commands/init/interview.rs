//! The questions of `init`, and the lab file that their answers give.

use std::net::Ipv4Addr;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};
use ipnet::Ipv4Net;
use seedbed_folder::LAB_FILE;
use seedbed_model::{GitUrl, Name};
use seedbed_source::Sources;
use serde_json::Value;

use crate::output::{self, ATTENTION};

const MOST_NODES: u8 = 16;

struct Answers {
    name: Name,
    subnet: Ipv4Net,
    gateway: Ipv4Addr,
    workstation: Ipv4Addr,
    /// The first of those that the lab may take.
    first: Ipv4Addr,
    has_dhcp: bool,
    nodes: u8,
    /// Without one there is no platform.
    remote: Option<GitUrl>,
}

/// Gives a lab file that passes `check`.
pub(super) fn conduct(folder: &Path) -> Result<String> {
    output::note("A few questions. Enter takes the answer in brackets.");
    let mut earlier = Vec::new();
    loop {
        let answers = Answers::ask(folder, &mut Round { earlier: &mut earlier, place: 0 })?;
        match answers.lab_file().and_then(checked) {
            Ok(text) => return Ok(text),
            Err(fault) => output::note(format_args!(
                "{ATTENTION}That will not work: {fault}. Once more.{ATTENTION:#}"
            )),
        }
    }
}

impl Answers {
    fn ask(folder: &Path, round: &mut Round<'_>) -> Result<Self> {
        let own = folder.file_name().and_then(|name| name.to_str()?.parse::<Name>().ok());
        let name = round.ask(
            "What is the lab called?",
            own.map_or("lab".to_owned(), |it| it.to_string()),
            parsed,
        )?;
        let subnet: Ipv4Net =
            round.ask("Which subnet are the machines on?", "192.168.1.0/24", |text| {
                let subnet: Ipv4Net = text.parse().map_err(|_| "write it as 192.168.1.0/24")?;
                (subnet.prefix_len() <= 28)
                    .then(|| subnet.trunc())
                    .ok_or_else(|| "that is too small".to_owned())
            })?;
        let host = |place| subnet.hosts().nth(place).unwrap_or(subnet.network());
        let inside = |text: &str| {
            let address = text.parse().ok().filter(|address: &Ipv4Addr| subnet.contains(address));
            address.ok_or_else(|| format!("write an address in {subnet}"))
        };
        Ok(Self {
            name,
            subnet,
            gateway: round.ask("What is your router's address there?", host(0), inside)?,
            has_dhcp: round.ask("Does it hand out addresses by DHCP?", "yes", yes_or_no)?,
            workstation: round.ask("What is this workstation's address there?", host(4), inside)?,
            first: round.ask(
                "From which address on may the lab take some that nothing else hands out?",
                host(9),
                inside,
            )?,
            nodes: round.ask("How many machines will run VMs, with Harvester?", 1, |text| {
                let count = text.parse().ok().filter(|count| (1..=MOST_NODES).contains(count));
                count.ok_or_else(|| {
                    format!("write a number from 1 to {MOST_NODES}; lab.yaml takes more")
                })
            })?,
            remote: round.ask(
                "For Talos and Argo CD on one more machine, what is an empty git remote?",
                "none",
                |text| {
                    if text.eq_ignore_ascii_case("none") {
                        Ok(None)
                    } else {
                        parsed(text).map(Some)
                    }
                },
            )?,
        })
    }

    fn lab_file(&self) -> Result<String, String> {
        let Self { name, subnet, gateway, workstation, .. } = self;
        let mut free =
            subnet.hosts().filter(|it| *it >= self.first && it != gateway && it != workstation);
        let mut take = || {
            free.next().ok_or_else(|| format!("{subnet} has too few addresses from {}", self.first))
        };
        let machine = |name: &str, number: u8, (cpu, memory, disk)| {
            format!(
                "  {name}:\n    cpu: {cpu}\n    memory: {memory}\n    disks:\n      system: {{ path: /dev/nvme0n1, size: {disk} }}\n    \
                 nics:\n      eth0: {{ mac: \"02:00:00:00:00:{number:02x}\", speed: 10G }}\n"
            )
        };
        let (mut git, mut machines, mut clusters) = (String::new(), String::new(), Vec::new());
        if let Some(remote) = &self.remote {
            git = format!("git:\n  url: {}\n\n", Value::from(remote.as_str()));
            machines += &machine("brain", 0, (8, "32Gi", "500GB"));
            clusters.push(format!(
                "platform:\n  network: lan\n  nodes:\n    platform-1: {{ machine: brain, address: {} }}\n\n",
                take()?
            ));
        }
        clusters.push(format!("harvester:\n  network: lan\n  vip: {}\n  nodes:\n", take()?));
        for number in 1..=self.nodes {
            machines += &machine(&format!("node-{number}"), number, (16, "64Gi", "1TB"));
            clusters.push(format!("    node-{number}: {{ address: {} }}\n", take()?));
        }
        let clusters = clusters.concat();
        let (name, dhcp) =
            (Value::from(name.as_str()), if self.has_dhcp { "proxy" } else { "server" });
        Ok(format!(
            "version: 1\nname: {name}\n\n{git}networks:\n  lan: {{ subnet: {subnet}, gateway: {gateway}, ntp: [pool.ntp.org] }}\n\n\
             boot:\n  network: lan\n  address: {workstation}\n  dhcp: {dhcp}\n\n\
             # These MACs, disks and sizes are made up. `seedbed discover` prints the real ones.\n\
             machines:\n{machines}\n{clusters}"
        ))
    }
}

fn checked(text: String) -> Result<String, String> {
    let mut findings = Vec::new();
    if let Some(lab) = seedbed_model::read(&mut Sources::default(), LAB_FILE, &text, &mut findings)
    {
        findings.extend(seedbed_check::check(&lab, &|_| true));
    }
    findings
        .into_iter()
        .find(seedbed_source::Diagnostic::is_error)
        .map_or(Ok(text), |error| Err(error.message))
}

/// One pass through the questions. What was typed in the one before is offered again.
struct Round<'a> {
    earlier: &'a mut Vec<Option<String>>,
    place: usize,
}

impl Round<'_> {
    /// Asks until the answer will do.
    fn ask<T>(
        &mut self,
        question: &str,
        usual: impl std::fmt::Display,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T> {
        self.place += 1;
        self.earlier.resize(self.earlier.len().max(self.place), None);
        let earlier = &mut self.earlier[self.place - 1];
        let usual =
            earlier.clone().filter(|it| read(it).is_ok()).unwrap_or_else(|| usual.to_string());
        loop {
            output::note(format_args!("{question} [{usual}]"));
            let mut line = String::new();
            ensure!(
                std::io::stdin().read_line(&mut line)? > 0,
                "the input ended; nothing was written"
            );
            let typed = Some(line.trim()).filter(|it| !it.is_empty());
            match read(typed.unwrap_or(&usual)) {
                Ok(answer) => {
                    *earlier = typed.map(str::to_owned).or(earlier.take());
                    return Ok(answer);
                }
                Err(fault) => output::note(format_args!("{ATTENTION}{fault}{ATTENTION:#}")),
            }
        }
    }
}

fn parsed<T: FromStr<Err = String>>(text: &str) -> Result<T, String> {
    text.parse()
}

fn yes_or_no(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "y" | "yes" => Ok(true),
        "n" | "no" => Ok(false),
        _ => Err("write yes or no".to_owned()),
    }
}
