//! `seedbed serve` on the homelab, with no cache, no secrets and no way out.

use std::io::{BufRead, BufReader, Read};
use std::net::UdpSocket;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use seedbed_testkit::{isolated, need, program};
use serde_json::Value;

use crate::support::Lab;

const SERVER: &str = "10.10.20.5";
/// Relays, as which a test needs no namespace of its own.
const ON_BOOT_NETWORK: [u8; 4] = [10, 10, 20, 1];
const ON_MANAGEMENT: [u8; 4] = [10, 10, 10, 1];
const MS02_1: [u8; 6] = [2, 0, 0, 0, 2, 0x11];

struct Serve {
    process: Child,
    said: Receiver<String>,
}

impl Serve {
    fn start(lab: &Lab, arguments: &str) -> Self {
        let mut command = lab.seedbed_command(arguments);
        let mut process =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("it starts");
        let said = lines_of(process.stderr.take().expect("it is piped"));
        let serve = Self { process, said };
        serve.says("Serving on 10.10.20.5: DHCP (server)");
        serve
    }

    /// Goes over from standard error to standard output.
    fn read_results(&mut self) {
        self.said = lines_of(self.process.stdout.take().expect("it is piped"));
    }

    /// Reads on to the line that holds `words`.
    fn says(&self, words: &str) -> String {
        let mut before = Vec::new();
        while let Ok(line) = self.said.recv_timeout(Duration::from_mins(1)) {
            if line.contains(words) {
                return line;
            }
            before.push(line);
        }
        panic!("no `{words}` in {before:#?}");
    }

    fn stop(&mut self, lab: &Lab) {
        lab.output("sh", &["-c", &format!("kill -TERM {}", self.process.id())]);
        assert!(self.process.wait().expect("it ends").success());
    }
}

fn lines_of(stream: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = mpsc::channel();
    let read = BufReader::new(stream).lines().map_while(Result::ok);
    thread::spawn(move || read.for_each(|line| _ = sender.send(line)));
    lines
}

fn join_homelab() -> Lab {
    let (lab, ip) = (Lab::example("homelab"), program("ip").expect("isolation needs it too"));
    let add = format!("address add {SERVER}/16 dev near");
    for line in ["link add near up type veth peer name far", "link set far up", &add] {
        lab.output(&ip.to_string_lossy(), &line.split(' ').collect::<Vec<_>>());
    }
    lab
}

fn discover(relay: [u8; 4], mac: [u8; 6]) {
    send(relay, mac, &[53, 1, 1]);
}

fn request(relay: [u8; 4], mac: [u8; 6], address: [u8; 4]) {
    send(relay, mac, &[&[53, 1, 3, 50, 4][..], &address].concat());
}

/// Relays a packet of x64 UEFI firmware. The reply is the `netboot` crate's to test.
fn send(relay: [u8; 4], mac: [u8; 6], options: &[u8]) {
    let mut packet = vec![0; 236];
    packet[..3].copy_from_slice(&[1, 1, 6]);
    packet[24..34].copy_from_slice(&[&relay[..], &mac].concat());
    packet
        .extend([b"\x63\x82\x53\x63", options, b"\x3c\x09PXEClient\x5d\x02\x00\x07\xff"].concat());
    let socket = UdpSocket::bind((SERVER, 0)).expect("the address is held");
    socket.send_to(&packet, (SERVER, 67)).expect("it is sent");
}

#[test]
fn with_nothing_to_install_each_machine_keeps_its_address_and_is_sent_to_its_disk() {
    isolated(|| {
        let lab = join_homelab();
        let mut serve = Serve::start(&lab, "serve");
        discover(ON_BOOT_NETWORK, MS02_1);
        let offer =
            serve.says("ms02-1 asked for an address (x64 UEFI firmware) and was offered 10.10.20.");
        serve.says("ms02-1 has nothing to boot and was sent to its disk");
        discover(ON_MANAGEMENT, MS02_1);
        serve.says("ms02-1 asked for an address (x64 UEFI firmware) and was offered 10.10.10.11");
        discover(ON_BOOT_NETWORK, [2, 0, 0, 0, 2, 0x12]);
        serve.says("ms02-1 got no answer: it asked from its port 02:00:00:00:02:12");
        discover(ON_BOOT_NETWORK, [2, 9, 9, 9, 9, 9]);
        serve.says("02:09:09:09:09:09 got no answer: it is not a known machine");
        serve.stop(&lab);
        serve.says("ms02-1: it was sent to its disk");
        serve.says("0.0 s  asked for an address");

        let spare = "  aaa:\n    cpu: 4\n    memory: 8Gi\n    disks: { system: { path: /dev/sda, size: 1TB } }\n    \
                     nics: { eth0: { mac: '02:00:00:00:09:01' } }\n";
        lab.edit("lab.yaml", "\nmachines:\n", &format!("\nmachines:\n{spare}"));
        let mut serve = Serve::start(&lab, "serve");
        discover(ON_BOOT_NETWORK, MS02_1);
        assert_eq!(serve.says("was offered").rsplit(' ').next(), offer.rsplit(' ').next());
        serve.stop(&lab);
    });
}

#[test]
fn a_script_with_no_ipxe_to_run_it_is_served_offline_and_a_boot_loop_is_a_stall() {
    let curl = need!(program("curl"));
    isolated(|| {
        let lab = join_homelab();
        lab.edit("lab.yaml", "  ms02-1:\n    cpu:", "  ms02-1:\n    loader: ipxe\n    cpu:");
        lab.write("files/boot.ipxe", "#!ipxe\n");
        let mut serve = Serve::start(&lab, "serve --files files --format json");
        serve.says("Serving without iPXE");
        let url = format!("http://{SERVER}:8080/files/boot.ipxe");
        assert_eq!(
            lab.output(&curl.to_string_lossy(), &["--silent", "--noproxy", "*", &url]),
            "#!ipxe\n"
        );

        serve.read_results();
        for _ in 0..3 {
            discover(ON_MANAGEMENT, MS02_1);
            request(ON_MANAGEMENT, MS02_1, [10, 10, 10, 11]);
        }
        let next = |key| serde_json::from_str::<Value>(&serve.says(key)).unwrap();
        assert_eq!(next(r#""stage""#)["stage"], "asked");
        let stalled = next(r#""stall""#);
        let stall = &stalled["stall"];
        assert_eq!(
            [&stalled["machine"], &stall["after"], &stall["awaits"]],
            ["ms02-1", "address", "loader"]
        );
        assert!(stall["causes"][0].as_str().unwrap().contains("it needs ipxe.efi"), "{stall}");
        serve.stop(&lab);
    });
}
