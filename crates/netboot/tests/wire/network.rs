//! A boot network: a bridge that holds the server's address, and hosts plugged into it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, Command, Output};
use std::thread;
use std::time::{Duration, Instant};

use nix::sched::{CloneFlags, setns, unshare};
use seedbed_netboot::{Config, Drivers, Events, Machine, Mode, Subnet, Token, Urls};
use seedbed_testkit::program;
use tempfile::TempDir;

pub(crate) const SERVER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 2);
pub(crate) const TOKEN: &str = "the-secret-token-of-node-1";

/// Makes the bridge `boot`, and settings for node-1 to node-4 at 10.0.0.11 to 10.0.0.14.
pub(crate) fn boot_network() -> Config {
    ip("link add boot up type bridge");
    // The boot address is not the interface's first, so replies have to choose their source.
    ip("address add 10.0.0.3/24 dev boot");
    ip("address add 10.0.0.2/24 dev boot");
    let machine = |number| Machine {
        name: format!("node-{number}"),
        mac: mac(number).parse().unwrap(),
        other_ports: vec![mac(number + 40).parse().unwrap()],
        addresses: vec![Ipv4Addr::new(10, 0, 0, 10 + number)],
        drivers: Drivers::default(),
    };
    Config {
        address: SERVER,
        http_port: 8080,
        mode: Mode::Server,
        subnets: vec![subnet(0)],
        machines: (1..=4).map(machine).collect(),
        loaders: BTreeMap::new(),
        files: None,
    }
}

/// Makes the bridge `far` for 10.0.1.0/24, and a router with `eth0` on `boot` and `eth1` on it.
pub(crate) fn router_to_far_network() -> Host {
    ip("link add far up type bridge");
    let router = Host::new("boot", 100);
    router.plug("eth1", "far", 101);
    router.ip("address add 10.0.0.1/24 dev eth0");
    router.ip("address add 10.0.1.1/24 dev eth1");
    router.enter(|| fs::write("/proc/sys/net/ipv4/ip_forward", "1").unwrap());
    ip("route add 10.0.1.0/24 via 10.0.0.1");
    router
}

pub(crate) fn subnet(third: u8) -> Subnet {
    let gateway = Ipv4Addr::new(10, 0, third, 1);
    Subnet {
        cidr: format!("10.0.{third}.0/24").parse().unwrap(),
        gateway: Some(gateway),
        dns: vec![gateway],
        ntp: vec![gateway],
        mtu: 1500,
        domain: Some("lab.internal".into()),
    }
}

pub(crate) fn mac(number: u8) -> String {
    format!("02:00:00:00:00:{number:02x}")
}

pub(crate) fn token() -> Token {
    Token::new(TOKEN).unwrap()
}

pub(crate) fn urls() -> Urls {
    Urls::new(SERVER, 8080, &token())
}

pub(crate) fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    folder
}

/// Bytes in which a block out of place would show.
pub(crate) fn pattern(length: usize) -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(length).collect()
}

pub(crate) fn command(name: &str, arguments: &str) -> Command {
    let mut command = Command::new(program(name).unwrap());
    command.args(arguments.split_whitespace());
    command
}

pub(crate) fn ip(arguments: &str) {
    assert!(command("ip", arguments).status().unwrap().success(), "ip {arguments}");
}

pub(crate) fn curl(arguments: &str) -> Output {
    command("curl", &format!("-q -sS --fail --noproxy * -m 30 {arguments}")).output().unwrap()
}

/// Another network namespace, whose `eth0` is plugged into a bridge.
pub(crate) struct Host(File);

impl Host {
    pub(crate) fn new(bridge: &str, number: u8) -> Self {
        let create = || {
            unshare(CloneFlags::CLONE_NEWNET).unwrap();
            Self(File::open("/proc/thread-self/ns/net").unwrap())
        };
        let host = thread::spawn(create).join().unwrap();
        host.plug("eth0", bridge, number);
        host
    }

    pub(crate) fn plug(&self, interface: &str, bridge: &str, number: u8) {
        let (port, mac, outside) = (format!("port{number}"), mac(number), std::process::id());
        self.ip(&format!(
            "link add {interface} address {mac} type veth peer {port} netns {outside}"
        ));
        ip(&format!("link set {port} master {bridge} up"));
        self.ip(&format!("link set {interface} up"));
        wait_until("the bridge forwards", || {
            let shown = command("ip", &format!("-d link show {port}")).output().unwrap().stdout;
            String::from_utf8_lossy(&shown).contains("state forwarding")
        });
    }

    pub(crate) fn ip(&self, arguments: &str) {
        self.enter(|| ip(arguments));
    }

    /// Sockets and processes that `body` makes belong to this host.
    pub(crate) fn enter<T: Send>(&self, body: impl FnOnce() -> T + Send) -> T {
        thread::scope(|scope| {
            let inside = scope.spawn(|| {
                setns(&self.0, CloneFlags::CLONE_NEWNET).unwrap();
                body()
            });
            inside.join().unwrap()
        })
    }

    pub(crate) fn dnsmasq(&self, arguments: &str) -> Running {
        let fixed = "--no-daemon --conf-file=/dev/null --port=0 --leasefile-ro --no-ping";
        let running =
            self.enter(|| Running::new(&mut command("dnsmasq", &format!("{fixed} {arguments}"))));
        let sockets = Path::new("/proc").join(running.0.id().to_string()).join("net/udp");
        wait_until("dnsmasq listens", || fs::read_to_string(&sockets).unwrap().contains(":0043 "));
        running
    }
}

/// A process that ends with its test.
pub(crate) struct Running(pub(crate) Child);

impl Running {
    pub(crate) fn new(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(20));
    }
}

/// The sentences of all events, up to the first that holds `last`.
pub(crate) fn told_until(events: &mut Events, last: &str) -> Vec<String> {
    let mut told: Vec<String> = Vec::new();
    while told.last().is_none_or(|sentence| !sentence.contains(last)) {
        let event = within(30, events.next()).unwrap_or_else(|| panic!("no {last:?} in {told:#?}"));
        assert!(!format!("{event:?}").contains(TOKEN), "{event:?}");
        told.push(event.unwrap().to_string());
    }
    told
}

pub(crate) fn within<T>(seconds: u64, future: impl Future<Output = T>) -> Option<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    runtime
        .block_on(async { tokio::time::timeout(Duration::from_secs(seconds), future).await.ok() })
}
