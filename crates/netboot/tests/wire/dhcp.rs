//! DHCP over a bridge: a real client, a real relay, and a boot from the lease to the script.

use std::fs;
use std::net::UdpSocket;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use dhcproto::v4::{DhcpOption, Message, MessageType};
use dhcproto::{Decodable, Encodable};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use seedbed_netboot::{BootOrder, Config, Mode, Payload, Server};
use seedbed_testkit::{isolated, need, program};
use socket2::SockRef;

use crate::network::{
    Host, SERVER, TOKEN, boot_network, command, curl, folder, ip, mac, router_to_far_network,
    subnet, token, told_until, urls, within,
};

/// What `udhcpc` makes of its lease, or nothing if it gets none.
fn lease(host: &Host) -> String {
    let script =
        b"#!/bin/sh\n[ $1 != bound ] || echo $ip/$mask $router $dns $ntpsrv $hostname.$domain\n";
    let folder = folder(&[("script", script)]);
    let script = folder.path().join("script");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let mut udhcpc = command("busybox", "udhcpc -i eth0 -f -q -n -t 3 -T 1 -s");
    let output = host.enter(|| udhcpc.arg(script).output().unwrap());
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn small_linux() -> (Payload, BootOrder) {
    let documents = [("linux".into(), b"code".into())].into();
    let order = BootOrder { kernel: "linux".into(), ..BootOrder::default() };
    (Payload { documents, ..Payload::default() }, order)
}

/// A machine's NIC, from which a test asks as firmware or as iPXE.
struct Nic {
    socket: UdpSocket,
    number: u8,
}

impl Nic {
    fn new(host: &Host, number: u8) -> Self {
        let socket = host.enter(|| UdpSocket::bind("0.0.0.0:68").unwrap());
        SockRef::from(&socket).bind_device(Some(b"eth0")).unwrap();
        socket.set_broadcast(true).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        Self { socket, number }
    }

    fn send(&self, kind: MessageType, option: DhcpOption) -> u32 {
        let mut message = Message::default();
        message.set_chaddr(&[2, 0, 0, 0, 0, self.number]);
        message.opts_mut().insert(DhcpOption::MessageType(kind));
        message.opts_mut().insert(DhcpOption::ClassIdentifier(b"PXEClient".into()));
        message.opts_mut().insert(option);
        self.socket.send_to(&message.to_vec().unwrap(), "255.255.255.255:67").unwrap();
        message.xid()
    }

    fn boot_file(&self, user_class: &str) -> Option<String> {
        let asked = self.send(MessageType::Discover, DhcpOption::UserClass(user_class.into()));
        loop {
            let mut buffer = [0; 1500];
            let (length, from) = self.socket.recv_from(&mut buffer).unwrap();
            assert_eq!(from, (SERVER, 67).into());
            let offer = Message::from_bytes(&buffer[..length]).unwrap();
            if offer.xid() == asked {
                return Some(String::from_utf8_lossy(offer.fname()?).trim_end_matches('\0').into());
            }
        }
    }
}

#[test]
fn a_real_client_gets_its_reservation_and_a_stranger_gets_nothing() {
    need!(program("busybox"));
    isolated(|| {
        let server = Server::start(boot_network()).unwrap();
        let mut events = server.events();
        let known = lease(&Host::new("boot", 1));
        assert_eq!(known, "10.0.0.11/24 10.0.0.1 10.0.0.1 10.0.0.1 node-1.lab.internal");
        assert_eq!(lease(&Host::new("boot", 9)), "");
        let told = told_until(&mut events, "02:00:00:00:00:09 got no answer: it is not a known");
        assert!(told.contains(&"node-1 took the address 10.0.0.11".into()), "{told:#?}");
    });
}

#[test]
fn nothing_is_answered_on_another_interface() {
    need!(program("busybox"));
    need!(program("curl"));
    isolated(|| {
        let files = folder(&[("file", b"text")]);
        let config = Config { files: Some(files.path().into()), ..boot_network() };
        let _server = Server::start(config).unwrap();
        ip("link add office up type bridge");
        ip("address add 10.0.9.1/24 dev office");
        let host = Host::new("office", 1);
        assert_eq!(lease(&host), "");
        host.ip("address add 10.0.9.5/24 dev eth0");
        host.ip("route add default via 10.0.9.1");
        for url in ["http://10.0.0.2:8080/files/file", "tftp://10.0.0.2/file"] {
            assert_eq!(curl(url).stdout, b"text");
            assert!(!host.enter(|| curl(&format!("-m 2 {url}"))).status.success());
        }
    });
}

#[test]
fn a_real_relay_carries_a_lease_for_its_own_subnet() {
    need!(program("busybox"));
    need!(program("dnsmasq"));
    isolated(|| {
        let mut config = boot_network();
        config.subnets.push(subnet(1));
        config.machines[0].addresses.push([10, 0, 1, 11].into());
        let _server = Server::start(config).unwrap();
        let router = router_to_far_network();
        let _relay = router.dnsmasq("--dhcp-relay=10.0.1.1,10.0.0.2");
        let lease = lease(&Host::new("far", 1));
        assert_eq!(lease, "10.0.1.11/24 10.0.1.1 10.0.1.1 10.0.1.1 node-1.lab.internal");
    });
}

#[test]
fn a_boot_order_goes_only_to_its_machine_and_only_while_it_is_offered() {
    need!(program("curl"));
    isolated(|| {
        let server = Server::start(boot_network()).unwrap();
        let host = Host::new("boot", 1);
        host.ip("address add 10.0.0.11/24 dev eth0");
        let nic = Nic::new(&host, 1);
        let (payload, order) = small_linux();
        let armed = server.arm("node-1", &token(), payload).unwrap();
        assert_eq!(nic.boot_file("iPXE"), None);

        armed.offer(&order).unwrap();
        let url = nic.boot_file("iPXE").unwrap();
        assert!(!url.contains(TOKEN), "every host hears {url}");
        let script = |url: &str| String::from_utf8(host.enter(|| curl(url)).stdout).unwrap();
        assert_eq!(script(&url), format!("#!ipxe\nkernel {}\nboot\n", urls().download("linux")));
        assert!(String::from_utf8_lossy(&curl(&url).stderr).contains("403"));
        assert_eq!(script(&format!("{url}0")), "#!ipxe\nexit 1\n");

        armed.withdraw();
        assert_eq!((nic.boot_file("iPXE"), script(&url)), (None, "#!ipxe\nexit 1\n".into()));
        assert_eq!(script(&urls().download("linux")), "code");
    });
}

#[test]
fn a_delegated_machine_is_told_nothing_to_boot() {
    isolated(|| {
        let server = Server::start(boot_network()).unwrap();
        let host = Host::new("boot", 1);
        host.ip("address add 10.0.0.11/24 dev eth0");
        let (nic, (payload, order)) = (Nic::new(&host, 1), small_linux());
        let armed = server.arm("node-1", &token(), payload).unwrap();
        armed.offer(&order).unwrap();
        assert!(nic.boot_file("iPXE").is_some());

        server.delegate("node-1");
        assert_eq!(nic.boot_file("iPXE"), None);
        let mut events = server.events();
        server.set_mode(Mode::Proxy);
        nic.send(MessageType::Discover, DhcpOption::UserClass("iPXE".into()));
        told_until(&mut events, "node-1 got no answer: another boot server tells it what to boot");
    });
}

#[test]
fn a_stranger_is_booted_once_and_only_while_strangers_are_welcome() {
    need!(program("busybox"));
    isolated(|| {
        let server = Server::start(boot_network()).unwrap();
        let mut events = server.events();
        let mut is_ignored = |nic: &Nic, why: &str| {
            nic.send(MessageType::Discover, DhcpOption::UserClass("iPXE".into()));
            told_until(&mut events, why);
        };
        let hosts = [9, 10, 41].map(|number| (Host::new("boot", number), number));
        let [first, second, port] = hosts.each_ref().map(|(host, number)| Nic::new(host, *number));
        is_ignored(&first, "02:00:00:00:00:09 got no answer: it is not a known machine");

        // This host's own address and a reservation are never lent.
        let spare = [2, 11, 99].map(|last| [10, 0, 0, last].into());
        let mut strangers = server.welcome(spare.into(), |_| small_linux());
        is_ignored(&port, "node-1 got no answer: it asked from its port 02:00:00:00:00:29");
        assert!(first.boot_file("iPXE").unwrap().contains(&format!("/script/{}/", mac(9))));
        let armed = within(30, strangers.next()).unwrap().unwrap();
        assert_eq!(armed.mac().to_string(), mac(9));
        is_ignored(&second, "no address on 10.0.0.0/24 is left to lend it");
        drop(first);
        assert!(lease(&hosts[0].0).starts_with("10.0.0.99/24"));

        drop(armed);
        is_ignored(&Nic::new(&hosts[0].0, 9), "has had its turn");
        drop(strangers);
        is_ignored(&second, "02:00:00:00:00:0a got no answer: it is not a known machine");
    });
}

#[test]
fn a_served_folder_provides_the_loader_and_the_scripts() {
    need!(program("curl"));
    isolated(|| {
        let files = folder(&[]);
        let add = |name| fs::write(files.path().join(name), name).unwrap();
        let config = Config { files: Some(files.path().into()), ..boot_network() };
        let server = Server::start(config).unwrap();
        let (mut events, nic) = (server.events(), Nic::new(&Host::new("boot", 1), 1));
        assert_eq!(nic.boot_file("firmware"), None);
        told_until(&mut events, "node-1 has nothing to boot and was sent to its disk");
        add("undionly.kpxe");
        assert_eq!(nic.boot_file("firmware").unwrap(), "undionly.kpxe");
        let script = || curl(&nic.boot_file("iPXE").unwrap()).stdout;
        assert_eq!(script(), b"#!ipxe\nexit 1\n");
        add("boot.ipxe");
        add("node-2.ipxe");
        assert_eq!(script(), b"boot.ipxe");
        add("node-1.ipxe");
        assert_eq!(script(), b"node-1.ipxe");
    });
}

#[test]
fn a_proxy_knows_a_machine_by_the_address_that_it_takes_from_another_server() {
    need!(program("curl"));
    isolated(|| {
        let files = folder(&[("undionly.kpxe", b"code")]);
        let config = Config { files: Some(files.path().into()), ..boot_network() };
        let server = Server::start(config).unwrap();
        server.set_mode(Mode::Proxy);
        let (mut events, host) = (server.events(), Host::new("boot", 2));
        Nic::new(&host, 2)
            .send(MessageType::Request, DhcpOption::RequestedIpAddress([10, 0, 0, 150].into()));
        told_until(&mut events, "node-2 took the address 10.0.0.150");
        host.ip("address add 10.0.0.150/24 dev eth0");
        host.enter(|| curl("tftp://10.0.0.2/undionly.kpxe"));
        told_until(&mut events, "node-2 took iPXE (undionly.kpxe)");
    });
}

#[test]
fn the_server_keeps_serving_after_malformed_packets() {
    isolated(|| {
        let files = folder(&[("undionly.kpxe", b"code")]);
        let config = Config { files: Some(files.path().into()), ..boot_network() };
        let server = Server::start(config).unwrap();
        let (mut events, host) = (server.events(), Host::new("boot", 1));
        host.ip("address add 10.0.0.11/24 dev eth0");
        let junk = host.enter(|| UdpSocket::bind("0.0.0.0:0").unwrap());
        let mut header = Message::default().set_chaddr(&[2, 0, 0, 0, 0, 1]).to_vec().unwrap();
        header.truncate(240);
        header.extend([53, 1, 1]);
        let starts = vec![Vec::new(), header, vec![0, 1], vec![0, 2], b"\0\x01x\0octet\0".into()];
        let packets = (prop::sample::select(starts), prop::collection::vec(any::<u8>(), 0..600));
        let mut runner = TestRunner::deterministic();
        for port in [67, 69, 4011].into_iter().cycle().take(900) {
            let (start, rest) = packets.new_tree(&mut runner).unwrap().current();
            junk.send_to(&[start, rest].concat(), (SERVER, port)).unwrap();
            // Each is told of, and waiting for that keeps the next from overflowing a socket.
            told_until(&mut events, "node-1");
        }
        assert_eq!(Nic::new(&host, 1).boot_file("firmware").unwrap(), "undionly.kpxe");
        assert_eq!(crate::tftp::fetch(b"undionly.kpxe").unwrap(), b"code");
    });
}
