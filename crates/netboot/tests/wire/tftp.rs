//! TFTP against curl, and against a client that has firmware's habits and loses packets.

use std::net::{SocketAddr, UdpSocket};
use std::os::unix::fs::symlink;
use std::time::Duration;

use nix::sys::socket::{setsockopt, sockopt};
use seedbed_netboot::{Config, Loader, Server};
use seedbed_testkit::{isolated, need, program};
use tempfile::TempDir;

use crate::network::{
    Host, SERVER, boot_network, curl, folder, ip, pattern, router_to_far_network, told_until,
};

fn serve(files: &[(&str, &[u8])]) -> (Server, TempDir) {
    let files = folder(files);
    (Server::start(Config { files: Some(files.path().into()), ..boot_network() }).unwrap(), files)
}

struct Client {
    socket: UdpSocket,
    transfer: SocketAddr,
}

impl Client {
    fn ask(name: &[u8], options: &str) -> Self {
        // The server's own host has two addresses, and any other has one.
        let socket =
            UdpSocket::bind("10.0.0.3:0").or_else(|_| UdpSocket::bind("0.0.0.0:0")).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let client = Self { socket, transfer: (SERVER, 69).into() };
        client
            .send(&[b"\0\x01", name, b"\0octet\0", options.replace(' ', "\0").as_bytes()].concat());
        client
    }

    fn send(&self, packet: &[u8]) {
        self.socket.send_to(packet, self.transfer).unwrap();
    }

    fn acknowledge(&self, block: u16) {
        self.send(&[[0, 4], block.to_be_bytes()].concat());
    }

    fn receive(&mut self) -> Vec<u8> {
        let mut buffer = [0; 2000];
        let length;
        (length, self.transfer) = self.socket.recv_from(&mut buffer).unwrap();
        buffer[..length].to_vec()
    }

    /// Reads as EDK2 does: it acknowledges each window, and every block that is out of turn.
    fn read(
        &mut self,
        block: usize,
        window: u16,
        mut is_lost: impl FnMut() -> bool,
    ) -> Result<Vec<u8>, u8> {
        let (mut content, mut have, mut acknowledged) = (Vec::new(), 0u16, 0);
        loop {
            let packet = self.receive();
            if is_lost() {
                continue;
            }
            match packet[..] {
                [0, 5, 0, code, ..] => return Err(code),
                [0, 3, high, low, ref data @ ..]
                    if [high, low] == have.wrapping_add(1).to_be_bytes() =>
                {
                    content.extend(data);
                    have = have.wrapping_add(1);
                    if data.len() < block {
                        self.acknowledge(have);
                        return Ok(content);
                    } else if have.wrapping_sub(acknowledged) < window {
                        continue;
                    }
                }
                _ => {}
            }
            acknowledged = have;
            if !is_lost() {
                self.acknowledge(have);
            }
        }
    }
}

pub(crate) fn fetch(name: &[u8]) -> Result<Vec<u8>, u8> {
    Client::ask(name, "").read(512, 1, || false)
}

#[test]
fn curl_reads_files_of_awkward_sizes() {
    need!(program("curl"));
    isolated(|| {
        let (_server, files) = serve(&[]);
        for size in [0, 1, 511, 512, 1024, 1468, 2936, 300_000] {
            std::fs::write(files.path().join("file"), pattern(size)).unwrap();
            for options in ["--tftp-no-options", "--tftp-blksize 1468", "--tftp-blksize 9000"] {
                let output = curl(&format!("{options} tftp://10.0.0.2/file"));
                assert!(
                    output.status.success() && output.stdout == pattern(size),
                    "{size} {options}"
                );
            }
        }
    });
}

#[test]
fn names_as_firmware_sends_them_are_served() {
    isolated(|| {
        let _serving = serve(&[("efi/loader", b"code")]);
        for name in [&b"efi/loader\xff"[..], b"/efi/loader", b"\\efi\\loader", b"./efi//loader"] {
            assert_eq!(fetch(name).unwrap(), b"code", "{}", name.escape_ascii());
        }
    });
}

#[test]
fn a_size_probe_ended_by_error_8_is_no_failure() {
    isolated(|| {
        let (server, _files) = serve(&[("snponly.efi", &pattern(5000))]);
        let mut events = server.events();
        let mut probe = Client::ask(b"snponly.efi", "tsize 0 blksize 1468 ");
        assert_eq!(probe.receive(), b"\0\x06blksize\x001468\0tsize\x005000\0");
        probe.send(b"\0\x05\0\x08User aborted the transfer\0");
        let content = Client::ask(b"snponly.efi", "blksize 1468 ").read(1468, 1, || false);
        assert_eq!(content.unwrap(), pattern(5000));
        assert_eq!(told_until(&mut events, "took"), ["10.0.0.3 took iPXE (snponly.efi)"]);
    });
}

#[test]
fn a_file_arrives_whole_when_one_packet_in_twenty_is_lost() {
    isolated(|| {
        let _serving = serve(&[("file", &pattern(40_000))]);
        for window in [1, 4, 16] {
            let mut count = 0;
            let is_lost = || {
                count += 1;
                // The first to go is the acknowledgement of the options.
                count % 20 == 1 || count == 30
            };
            let mut client = Client::ask(b"file", &format!("blksize 1000 windowsize {window} "));
            assert_eq!(client.read(1000, window, is_lost).unwrap(), pattern(40_000));
        }
    });
}

#[test]
fn a_window_arrives_whole_whether_or_not_the_link_takes_bundles() {
    isolated(|| {
        let (_serving, host) = (serve(&[("file", &pattern(1468 * 100))]), Host::new("boot", 1));
        host.ip("address add 10.0.0.11/24 dev eth0");
        for mtu in [1500, 1200] {
            ip(&format!("link set boot mtu {mtu}"));
            let mut client = host.enter(|| Client::ask(b"file", "blksize 1468 windowsize 40 "));
            assert!(client.read(1468, 40, || false).unwrap() == pattern(1468 * 100), "{mtu}");
        }
    });
}

#[test]
fn a_bundle_that_is_lost_is_sent_again_as_packets() {
    isolated(|| {
        let _serving = serve(&[("file", &pattern(10_000))]);
        let mut client = Client::ask(b"file", "windowsize 4 ");
        // Bundles now reach it uncut.
        setsockopt(&client.socket, sockopt::UdpGroSegment, &true).unwrap();
        client.receive();
        client.acknowledge(0);
        while client.receive().len() != 4 + 512 {}
    });
}

#[test]
fn a_file_crosses_a_router_with_a_lower_mtu() {
    isolated(|| {
        let _serving = serve(&[("file", &pattern(40_000))]);
        let (router, host) = (router_to_far_network(), Host::new("far", 1));
        host.ip("address add 10.0.1.11/24 dev eth0");
        host.ip("route add default via 10.0.1.1");
        // Each is lower than the last, which the server's kernel remembers.
        for (mtu, window) in [(1400, 1), (1300, 4), (1200, 16)] {
            router.ip(&format!("link set eth1 mtu {mtu}"));
            let options = format!("blksize 1468 windowsize {window} ");
            let read = host.enter(|| Client::ask(b"file", &options)).read(1468, window, || false);
            assert!(read == Ok(pattern(40_000)), "{mtu}");
        }
    });
}

#[test]
fn a_repeated_acknowledgement_doubles_nothing() {
    isolated(|| {
        let _serving = serve(&[("file", &pattern(100 * 512))]);
        let mut client = Client::ask(b"file", "");
        let mut received = 0;
        while let [0, 3, 0, block @ ..=100, ..] = client.receive()[..] {
            received += 1;
            client.acknowledge(block.into());
            client.acknowledge(block.into());
        }
        assert!((100..110).contains(&received), "{received} packets for 100 blocks");
    });
}

#[test]
fn block_numbers_wrap_round() {
    isolated(|| {
        let content = pattern(8 * 66_000);
        let _serving = serve(&[("file", &content)]);
        let read = Client::ask(b"file", "blksize 8 windowsize 50 ").read(8, 50, || false);
        assert!(read.unwrap() == content);
    });
}

#[test]
fn a_transfer_cut_short_is_told_as_such() {
    isolated(|| {
        let (server, _files) = serve(&[("file", &pattern(5000))]);
        let (mut events, mut client) = (server.events(), Client::ask(b"file", ""));
        client.receive();
        client.acknowledge(1);
        client.send(b"\0\x05\0\x03Disk full\0");
        told_until(&mut events, "stopped fetching file after 512 bytes: it sent TFTP error 3");
    });
}

#[test]
fn silent_clients_are_bounded_and_given_up_on() {
    isolated(|| {
        let (server, _files) = serve(&[("file", b"text")]);
        let mut events = server.events();
        let silent: Vec<_> = (0..129).map(|_| Client::ask(b"file", "tsize 0 ")).collect();
        told_until(&mut events, "it has 128 transfers running already");
        for _ in 0..128 {
            told_until(&mut events, "after 0 bytes: it fell silent");
        }
        assert_eq!(fetch(b"file").unwrap(), b"text");
        drop(silent);
    });
}

#[test]
fn nothing_outside_the_served_files_can_be_read_or_written() {
    need!(program("curl"));
    isolated(|| {
        let root =
            folder(&[("secret", b"x"), ("served/sub/file", b"text"), ("served/.git/config", b"x")]);
        let (served, secret) = (root.path().join("served"), root.path().join("secret"));
        symlink(&secret, served.join("out")).unwrap();
        symlink("..", served.join("up")).unwrap();
        symlink("sub/file", served.join("in")).unwrap();
        nix::unistd::mkfifo(&served.join("pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let _server = Server::start(Config { files: Some(served), ..boot_network() }).unwrap();
        let by_http = |name: &str| curl(&format!("--path-as-is http://10.0.0.2:8080/files/{name}"));

        assert_eq!((fetch(b"in").unwrap(), by_http("in").stdout), (b"text".into(), b"text".into()));
        let absolute = secret.to_str().unwrap();
        let climbing = ["../secret", "sub/../../secret", "..\\secret", "%2e%2e%2fsecret", absolute];
        for name in
            climbing.into_iter().chain(["out", "up/secret", ".git/config", "pipe", "sub", ""])
        {
            assert!(fetch(name.as_bytes()).is_err(), "{name}");
            assert!(String::from_utf8_lossy(&by_http(name).stderr).contains("404"), "{name}");
        }
        for url in ["tftp://10.0.0.2/in", "http://10.0.0.2:8080/files/in"] {
            assert!(!curl(&format!("--upload-file {absolute} {url}")).status.success());
        }
    });
}

#[test]
fn a_loader_in_the_folder_wins() {
    isolated(|| {
        let root = folder(&[("stock", b"stock"), ("served/ipxe.efi", b"own")]);
        let loaders = [Loader::Ipxe, Loader::Snponly].map(|one| (one, root.path().join("stock")));
        let files = Some(root.path().join("served"));
        let _server =
            Server::start(Config { loaders: loaders.into(), files, ..boot_network() }).unwrap();
        assert_eq!(fetch(b"ipxe.efi").unwrap(), b"own");
        assert_eq!(fetch(b"snponly.efi").unwrap(), b"stock");
        assert_eq!(fetch(b"undionly.kpxe"), Err(1));
    });
}
