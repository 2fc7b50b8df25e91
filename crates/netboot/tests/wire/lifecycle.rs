//! Starting, stopping and arming.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, UdpSocket};
use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use seedbed_netboot::{BootOrder, Config, Mode, Payload, Server, Token, host_addresses};
use seedbed_testkit::isolated;

use crate::network::{Running, SERVER, TOKEN, boot_network, command, token, wait_until};

/// Set for a second copy of a test, which plays the server's process.
const CHILD: &str = "SEEDBED_TEST_CHILD";

fn as_child(mut command: Command) -> Command {
    command.args(["--exact", thread::current().name().unwrap()]).env(CHILD, "1");
    command
}

fn bare_config() -> Config {
    Config {
        address: SERVER,
        http_port: 8080,
        mode: Mode::Server,
        subnets: Vec::new(),
        machines: Vec::new(),
        loaders: [].into(),
        files: None,
    }
}

fn refusal(config: Config) -> String {
    Server::start(config).err().unwrap().to_string()
}

/// A connection that the server has taken and answered on.
fn open_connection() -> TcpStream {
    let mut stream = TcpStream::connect((SERVER, 8080)).unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    assert!(stream.read(&mut [0; 1000]).unwrap() > 0);
    stream
}

#[test]
fn the_host_must_hold_exactly_the_boot_address() {
    isolated(|| {
        let config = Config { address: Ipv4Addr::new(10, 0, 0, 9), ..boot_network() };
        let held = host_addresses().unwrap();
        let held: Vec<_> =
            held.iter().map(|one| format!("{} {}", one.interface, one.address)).collect();
        assert_eq!(held, ["lo 127.0.0.1/8", "boot 10.0.0.3/24", "boot 10.0.0.2/24"]);
        assert_eq!(refusal(config), "no interface of this host holds the boot address 10.0.0.9");
    });
}

#[test]
fn settings_that_would_give_wrong_answers_are_refused() {
    isolated(|| {
        let good = boot_network();
        let refusal_after = |change: fn(&mut Config)| {
            let mut config = good.clone();
            change(&mut config);
            refusal(config)
        };
        assert!(
            refusal_after(|c| c.machines[1].mac = c.machines[0].mac).contains("both have the MAC")
        );
        assert!(
            refusal_after(|c| c.machines[1].addresses[0] = c.machines[0].addresses[0])
                .contains("both given")
        );
        assert!(refusal_after(|c| c.machines[0].addresses.push(SERVER)).contains("own address"));
        assert!(refusal_after(|c| c.machines[0].name = "../x".into()).contains("../x"));
        assert!(refusal_after(|c| c.files = Some("/no/such".into())).contains("/no/such"));
    });
}

#[test]
fn a_port_in_use_is_named() {
    isolated(|| {
        let config = boot_network();
        for port in [67, 69, 4011] {
            let _rival = UdpSocket::bind(("0.0.0.0", port)).unwrap();
            let said = refusal(config.clone());
            assert!(said.starts_with(&format!("UDP port {port} ")) && said.contains("is in use"));
        }
        let _rival = TcpListener::bind("0.0.0.0:8080").unwrap();
        assert!(refusal(config).starts_with("TCP port 8080 (HTTP) is in use"));
    });
}

#[test]
fn a_lack_of_privileges_is_named_with_its_cure() {
    if env::var_os(CHILD).is_some() {
        let said = refusal(bare_config());
        return assert!(
            said.contains("port 67") && said.contains("cap_net_bind_service"),
            "{said}"
        );
    }
    isolated(|| {
        boot_network();
        let mut unprivileged = command("setpriv", "--bounding-set=-all --inh-caps=-all");
        unprivileged.arg(env::current_exe().unwrap());
        let said = as_child(unprivileged).output().unwrap().stdout;
        let said = String::from_utf8_lossy(&said);
        assert!(said.contains("1 passed"), "{said}");
    });
}

#[test]
fn dropping_the_server_closes_its_connections_and_frees_its_ports() {
    isolated(|| {
        let config = boot_network();
        for _ in 0..20 {
            let server = Server::start(config.clone()).unwrap();
            assert!(refusal(config.clone()).contains("is in use"));
            let mut stream = open_connection();
            drop(server);
            stream.set_read_timeout(Some(Duration::from_secs(5))).unwrap();
            assert_eq!(stream.read(&mut [0]).unwrap(), 0);
        }
    });
}

#[test]
fn a_killed_server_can_be_started_again_at_once() {
    if env::var_os(CHILD).is_some() {
        let _server = Server::start(bare_config()).unwrap();
        return thread::sleep(Duration::from_mins(1));
    }
    isolated(|| {
        let config = boot_network();
        let child = Running::new(&mut as_child(Command::new(env::current_exe().unwrap())));
        wait_until("the server listens", || TcpStream::connect((SERVER, 8080)).is_ok());
        let _lingering = open_connection();
        drop(child);
        let _server = Server::start(config).unwrap();
        open_connection();
    });
}

#[test]
fn arming_refuses_what_could_not_be_served() {
    isolated(|| {
        let server = Server::start(boot_network()).unwrap();
        let refusal = |machine, token: &Token, payload| {
            let said = server.arm(machine, token, payload).err().unwrap().to_string();
            assert!(!said.contains(TOKEN), "{said}");
            said
        };
        let file = |name: &str, path: &str| Payload {
            files: [(name.into(), path.into())].into(),
            ..Payload::default()
        };
        assert!(
            refusal("node-9", &token(), Payload::default()).contains("no machine named node-9")
        );
        assert!(refusal("node-1", &token(), file("a b", "/")).contains("\"a b\" cannot be served"));
        assert!(refusal("node-1", &token(), file(TOKEN, "/")).contains("cannot be served"));
        assert_eq!(
            refusal("node-1", &token(), file("kernel", "/no/such")),
            "cannot serve /no/such"
        );

        let armed = server.arm("node-1", &token(), Payload::default()).unwrap();
        let other = Token::new("another-secret-token").unwrap();
        assert_eq!(refusal("node-1", &other, Payload::default()), "node-1 is already armed");
        assert!(refusal("node-2", &token(), Payload::default()).contains("in use for node-1"));
        let order = BootOrder { kernel: "kernel".into(), ..BootOrder::default() };
        assert!(armed.offer(&order).unwrap_err().to_string().contains("not among"));
        drop(armed);
        drop(server.arm("node-1", &token(), Payload::default()).unwrap());
        assert!(Token::new("short").is_err() && Token::new("long/enough/but/not/plain").is_err());
    });
}
