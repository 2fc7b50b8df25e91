//! `seedbed doctor` on a link of its own, with dnsmasq and chrony at the far end.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use seedbed_testkit::{fetched, isolated, need, program};
use serde_json::Value;

use crate::support::{Lab, Ran, run};

const LEASES: &str = "--dhcp-range=192.168.177.100,192.168.177.150 --no-ping";

/// The user's router, in a network namespace of its own.
struct Router<'a> {
    lab: &'a Lab,
    holder: Daemon,
}

struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl<'a> Router<'a> {
    fn new(lab: &'a Lab) -> Self {
        let holder = lab.command("unshare").args(["--net", "sleep", "600"]).spawn();
        let holder = Daemon(holder.expect("unshare starts"));
        let namespace = |process| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
        eventually(|| namespace(holder.0.id()) != namespace(std::process::id()));
        ip(lab, &format!("link add near type veth peer name far netns {}", holder.0.id()));
        ip(lab, "address add 192.168.177.5/24 dev near");
        ip(lab, "link set near up");
        let router = Self { lab, holder };
        router.run("ip", "link set far up");
        router
    }

    fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = self.lab.command("nsenter");
        command.arg(format!("--net=/proc/{}/ns/net", self.holder.0.id()));
        command.arg(program(name).expect("it was needed")).args(arguments.split_whitespace());
        command
    }

    fn run(&self, name: &str, arguments: &str) -> String {
        run(&mut self.command(name, arguments), "").ok().stdout
    }

    fn start(&self, command: &mut Command, port: u16) -> Daemon {
        let daemon = Daemon(command.stderr(Stdio::null()).spawn().expect("it starts"));
        eventually(|| self.run("ss", "-lun").contains(&format!(":{port} ")));
        daemon
    }

    fn dnsmasq(&self, arguments: &str) -> Daemon {
        let alone = "--no-daemon --conf-file=/dev/null --leasefile-ro --no-resolv --no-hosts";
        self.start(&mut self.command("dnsmasq", &format!("{alone} {arguments}")), 53)
    }

    /// With `-x` it leaves the host's clock alone.
    fn chrony(&self, folder: &str, directives: &[&str]) -> Daemon {
        let mut command = self.command("chronyd", "-d -x -u root -4 allow manual");
        command.arg(format!("pidfile {folder}/{}.pid", directives.len()));
        command.arg(format!("bindcmdaddress {folder}/socket")).args(directives);
        self.start(&mut command, 123)
    }
}

fn ip(lab: &Lab, arguments: &str) {
    let ip = program("ip").expect("isolation needs it too");
    lab.output(&ip.to_string_lossy(), &arguments.split(' ').collect::<Vec<_>>());
}

fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if holds() {
            return;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    panic!("it never came true");
}

/// Asserts that exactly these checks are not well, each for the reason given, and with a cure.
#[track_caller]
fn assert_ailments(lab: &Lab, expected: &[(&str, &str)]) {
    // Nothing has a route to a download, so their sizes stay unknown.
    let ask = || run(lab.seedbed_command("doctor --format json").env_remove("SEEDBED_OFFLINE"), "");
    let is_from_a_busy_host = |ran: &Ran| ran.stdout.contains("no answer within 8 s");
    let ran = std::iter::repeat_with(ask).take(5).find(|ran| !is_from_a_busy_host(ran));
    let ran = ran.expect("every check ends in time");
    let report = ran.json();
    let text = |check: &Value, key| check[key].as_str().unwrap_or_default().to_owned();
    let checks = report["checks"].as_array().expect("a list").iter();
    let ailing: BTreeMap<_, _> = checks
        .filter(|check| check["verdict"] != "ok")
        .inspect(|check| assert!(check["verdict"] == "later" || check["cure"].is_string()))
        .map(|one| (text(one, "id"), format!("{}: {}", text(one, "verdict"), text(one, "detail"))))
        .collect();
    assert_eq!(ailing.len(), expected.len(), "{ailing:#?}");
    for (id, words) in expected {
        assert!(ailing.get(*id).is_some_and(|found| found.contains(words)), "{id}: {ailing:#?}");
    }
    let failed = ailing.values().any(|found| found.starts_with("failed"));
    assert_eq!((ran.code, &report["healthy"]), (Some(failed.into()), &Value::from(!failed)));
}

#[test]
fn each_ailment_is_named_until_it_is_cured() {
    need!(fetched("age-keygen").and(fetched("sops")));
    need!(program("dnsmasq").and(program("chronyd")).and(program("nsenter")));
    isolated(|| {
        let lab = Lab::example("minimal");
        lab.edit("lab.yaml", "    power: { redfish: \"https://192.168.177.120\" }\n", "");
        lab.edit("lab.yaml", "  images:\n", "  images:\n    own: { file: own.qcow2 }\n");
        let router = Router::new(&lab);
        let occupant = std::net::TcpListener::bind("192.168.177.5:8080").unwrap();
        assert_ailments(
            &lab,
            &[
                ("host/ports", "failed: TCP port 8080 (HTTP) is in use"),
                ("dhcp", "failed: no DHCP server offers an address to brain, hci"),
                ("gateway/lan", "failed: 192.168.177.1 does not answer ping"),
                ("dns/192.168.177.1", "failed: no answer from 192.168.177.1:53"),
                ("ntp/pool.ntp.org", "failed: cannot look up pool.ntp.org"),
                ("git", "failed: git push"),
                ("secrets", "failed: the store lacks gitCredential"),
                ("image/own", "failed: cannot read own.qcow2"),
            ],
        );
        assert_eq!(lab.snapshot(&[]).len(), 1, "the doctor wrote into the folder");

        drop(occupant);
        let scratch = tempfile::tempdir().unwrap();
        std::fs::set_permissions(&scratch, std::fs::Permissions::from_mode(0o700)).unwrap();
        let folder = scratch.path().to_str().unwrap();
        lab.output("git", &["init", "--quiet", "--bare", &format!("{folder}/lab.git")]);
        lab.output("git", &["init", "--quiet"]);
        let redirect = format!("url.{folder}/.insteadOf");
        lab.output("git", &["config", &redirect, "https://git.example.com/ops/"]);
        lab.set_secret("gitCredential", "a:b").ok();
        std::fs::write(lab.root.join("own.qcow2"), b"\xfd7zXZ\0").unwrap();
        router.run("ip", "address add 192.168.177.1/24 dev far");
        router.run("ip", "link set far mtu 1400");
        let time = "--address=/pool.ntp.org/192.168.177.1";
        let daemons = [
            router.dnsmasq(&format!("{LEASES} {time} --dhcp-boot=other.efi")),
            router.chrony(folder, &[]),
        ];
        assert_ailments(
            &lab,
            &[
                ("dhcp", "failed: another boot server answers on `lan`, at 192.168.177.1"),
                (
                    "gateway/lan",
                    "failed: packets of 1400 bytes reach 192.168.177.1, and packets of 1500 do not",
                ),
                (
                    "dns/192.168.177.1",
                    "failed: 192.168.177.1 answers \"Query Refused\" for ghcr.io",
                ),
                ("ntp/pool.ntp.org", "its clock is not synchronised"),
                ("image/own", "failed: own.qcow2 is compressed with xz"),
            ],
        );

        drop(daemons);
        lab.write("own.qcow2", &format!("{:512}", "QFI"));
        router.run("ip", "link set far mtu 1500");
        // Two of the pool's three members are down.
        let pool = format!("--address=/pool.ntp.org/192.168.177.2 {time} {time}0");
        let _daemons = [
            router.dnsmasq(&format!("{LEASES} {pool} --address=/ghcr.io/198.51.100.1")),
            router.chrony(folder, &["local stratum 10"]),
        ];
        assert_ailments(&lab, &[]);
        assert_eq!(lab.output("git", &["ls-remote", &format!("{folder}/lab.git")]), "");

        router.run("chronyc", &format!("-h {folder}/socket settime +10 minutes"));
        lab.edit("lab.yaml", "dhcp: proxy", "dhcp: server");
        std::fs::remove_file(lab.beside("age.key")).unwrap();
        assert_ailments(
            &lab,
            &[
                ("dhcp", "failed: another DHCP server answers on `lan`, at 192.168.177.1"),
                ("ntp/pool.ntp.org", " s behind"),
                ("secrets", "failed: cannot open secrets.sops.yaml"),
            ],
        );
    });
}

#[test]
fn a_vlan_that_is_not_trunked_is_named() {
    need!(program("nsenter"));
    isolated(|| {
        let lab = Lab::example("minimal");
        lab.edit(
            "lab.yaml",
            "\nnetworks:\n",
            "\nnetworks:\n  vms: { vlan: 40, subnet: 10.40.0.0/24 }\n",
        );
        let router = Router::new(&lab);
        router.run("ip", "address add 192.168.177.1/24 dev far");
        ip(&lab, "route add 10.40.0.0/24 via 192.168.177.1");
        let gateway = || {
            let report = lab.seedbed("doctor --format json").json();
            let mut checks = report["checks"].as_array().unwrap().iter();
            checks.find(|check| check["id"] == "gateway/vms").unwrap().clone()
        };
        let ailing = gateway();
        assert_eq!(ailing["verdict"], "failed");
        assert!(ailing["cure"].as_str().unwrap().contains("VLAN 40 is trunked"), "{ailing}");
        router.run("ip", "address add 10.40.0.1/24 dev far");
        assert!(std::iter::repeat_with(gateway).take(5).any(|check| check["verdict"] == "ok"));
    });
}

#[test]
fn what_the_labs_own_router_provides_is_left_for_later() {
    isolated(|| {
        let lab = Lab::example("homelab");
        ip(&lab, "link add near type veth peer name far");
        let needs = lab.seedbed("plan --format json").ok().json();
        ip(
            &lab,
            &format!("address add {} dev near", needs["requirements"]["address"].as_str().unwrap()),
        );
        ip(&lab, "link set near up");
        let ran = lab
            .seedbed("doctor --format json")
            .exits(1)
            .says("sudo ip route add 10.10.30.0/24 via");
        let report = ran.says("nothing may be downloaded, and the cache lacks").json();
        let later: Vec<_> = (report["checks"].as_array().unwrap().iter())
            .filter(|check| check["verdict"] == "later")
            .filter_map(|check| check["id"].as_str()?.split('/').next())
            .collect();
        assert_eq!(
            BTreeSet::from_iter(later),
            BTreeSet::from(["bmc", "dns", "gateway", "git", "ntp"])
        );
    });
}
