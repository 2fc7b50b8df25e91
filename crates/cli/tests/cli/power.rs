//! `seedbed power`, against real BMC simulators, a rehearsal's stand-ins, and silence.

mod ipmi_sim;
mod rehearsed;
mod sushy;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, UdpSocket};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use seedbed_testkit::{Lack, fetched, isolated, need, program};
use serde_json::{Value, json};

use crate::guards::{frames_sent, join_network};
use crate::support::Lab;

const BOOT_ADDRESS: &str = "10.80.1.5";

/// A lab whose machines are all Harvester nodes, each with a name and a way of being powered.
fn lab_of(machines: &[(&str, &str)]) -> Lab {
    let (mut hardware, mut nodes) = (serde_json::Map::new(), serde_json::Map::new());
    for (place, (name, power)) in machines.iter().enumerate() {
        let power = power.split_once(' ').map_or(json!(power), |(how, at)| json!({ how: at }));
        let machine = json!({
            "cpu": 16,
            "memory": "64Gi",
            "disks": { "system": { "path": "/dev/sda", "size": "1TB" } },
            "nics": { "eno1": { "mac": format!("02:00:00:00:80:{place:02}"), "speed": "10G" } },
            "power": power,
        });
        hardware.insert((*name).to_owned(), machine);
        nodes.insert((*name).to_owned(), json!({ "address": format!("10.80.1.{}", 11 + place) }));
    }
    let lab = json!({
        "version": 1,
        "name": "rack",
        "networks": { "lan": { "subnet": "10.80.1.0/24" } },
        "boot": { "network": "lan", "address": BOOT_ADDRESS },
        "machines": hardware,
        "harvester": { "network": "lan", "vip": "10.80.1.10", "nodes": nodes },
    });
    Lab::with(&format!("{lab:#}"))
}

/// Makes this namespace the lab's workstation, and the home of a BMC at 10.80.1.100.
fn hold_addresses(lab: &Lab) {
    let ip = program("ip").expect("isolation needs it too");
    for address in [BOOT_ADDRESS, "10.80.1.100"] {
        lab.output(&ip.to_string_lossy(), &["address", "add", address, "dev", "lo"]);
    }
}

fn secret_store() -> Result<(), Lack> {
    fetched("age-keygen").and(fetched("sops")).map(drop)
}

/// Whether it is on, and whether the command had to act.
#[track_caller]
fn power(lab: &Lab, arguments: &str) -> (Value, Value) {
    let report = lab.seedbed(&format!("power {arguments} --format json")).ok().json();
    (report["power"].clone(), report["changed"].clone())
}

fn is(state: &str, changed: bool) -> (Value, Value) {
    (state.into(), changed.into())
}

#[track_caller]
fn assert_fails(lab: &Lab, arguments: &str, cause: &str, cure: &str) {
    let report = lab.seedbed(&format!("power {arguments} --format json")).exits(1).json();
    let has = |field: &str, words| report[field].as_str().is_some_and(|text| text.contains(words));
    assert!(has("cause", cause) && has("next", cure), "{report:#}");
}

/// A program that runs until this is dropped.
struct Simulator(Child);

impl Simulator {
    /// Returns once the program has the port, which the kernel lists in `/proc/net/TABLE`.
    fn start(command: &mut Command, table: &str, port: u16) -> Self {
        let mut simulator = Self(command.stdout(Stdio::null()).spawn().expect("it starts"));
        let (began, bound) = (Instant::now(), format!(":{port:04X} 00000000:0000"));
        let sockets = || std::fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default();
        while !sockets().contains(&bound) {
            let has_ended = !matches!(simulator.0.try_wait(), Ok(None));
            assert!(!has_ended && began.elapsed() < Duration::from_mins(2), "it never listened");
            std::thread::sleep(Duration::from_millis(50));
        }
        simulator
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_bmc_that_never_answers_is_given_up_with_a_cure() {
    need!(secret_store().and(program("ipmitool")));
    isolated(|| {
        let machines = [
            ("redfish", "redfish https://10.80.1.100", "power and a link"),
            ("closed", "redfish https://10.80.1.100:444", "power and a link"),
            ("ipmi", "ipmi 10.80.1.100", "IPMI over LAN"),
            ("amt", "amt 10.80.1.100:16992", "MEBx"),
        ];
        let lab = lab_of(&machines.map(|(name, power, _)| (name, power)));
        hold_addresses(&lab);
        let _deaf = (
            [443, 16992].map(|port| TcpListener::bind(("10.80.1.100", port)).unwrap()),
            UdpSocket::bind("10.80.1.100:623").unwrap(),
        );
        for (name, ..) in machines {
            lab.set_secret(&format!("bmcLogin.{name}"), "admin:password").ok();
        }
        std::thread::scope(|scope| {
            for (name, _, cure) in machines {
                let (lab, order) = (&lab, format!("netboot {name}"));
                scope.spawn(move || assert_fails(lab, &order, "the BMC does not answer", cure));
            }
        });
    });
}

#[test]
fn a_run_tries_a_wrong_login_once() {
    need!(secret_store());
    isolated(|| {
        let lab = lab_of(&[("one", "redfish http://10.80.1.100")]);
        hold_addresses(&lab);
        lab.set_secret("bmcLogin.one", "admin:wrong").ok();
        let bmc = TcpListener::bind("10.80.1.100:80").unwrap();
        let (tried, logins) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            for mut stream in bmc.incoming().flatten().take(10) {
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                tried.send(()).unwrap();
                stream.write_all(b"HTTP/1.1 401 Unauthorized\r\n\r\n").unwrap();
            }
        });
        let ran = lab.seedbed("up --yes --until install/one --waive dhcp --format json");
        assert!(ran.failure_of("doctor").contains("bmc/one: the BMC refused the login"));
        assert_eq!(logins.try_iter().count(), 1);
    });
}

#[test]
fn only_the_labs_own_host_sends_anything() {
    isolated(|| {
        let lab = lab_of(&[
            ("a", "redfish https://192.168.177.101"),
            ("b", "ipmi 192.168.177.102"),
            ("c", "amt 192.168.177.103"),
            ("d", "wake-on-lan"),
            ("e", "manual"),
        ]);
        join_network(&lab, "192.168.177.50");
        for order in ["status a", "off b", "cycle c", "on d", "netboot d"] {
            lab.seedbed(&format!("power {order}")).exits(1).says("so no packet was sent");
        }
        assert_eq!(power(&lab, "status d"), is("unknown", false));
        lab.seedbed("power off d").ok().says("Switch d off at its power button");
        lab.seedbed("power netboot e").ok().says("on eno1 (02:00:00:00:80:04)");
        lab.seedbed("power on f").exits(2).says("no machine is named `f`");
        assert_eq!(frames_sent(), 0);
        assert_eq!(lab.snapshot(&[]).len(), 1);
    });
}
