//! What stops `up` and `serve` before they send anything.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use seedbed_testkit::{fetched, isolated, need, program};

use crate::support::Lab;

/// Puts this namespace on the example's subnet, with a default route that would carry anything.
pub(crate) fn join_network(lab: &Lab, address: &str) {
    std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1").ok();
    let ip = program("ip").expect("isolation needs it too");
    let add = format!("address add {address}/24 dev near");
    for command in [
        "link add near type veth peer name far",
        &add,
        "link set far up",
        "link set near up",
        "route add default via 192.168.177.1",
    ] {
        lab.output(&ip.to_string_lossy(), &command.split(' ').collect::<Vec<_>>());
    }
}

/// Frames sent on every interface of this namespace, loopback and ARP included.
pub(crate) fn frames_sent() -> u64 {
    let table = std::fs::read_to_string("/proc/self/net/dev").expect("the kernel counts frames");
    table
        .lines()
        .filter_map(|row| row.split_once(':')?.1.split_whitespace().nth(9)?.parse::<u64>().ok())
        .sum()
}

#[test]
fn a_host_without_the_boot_address_sends_no_packet() {
    isolated(|| {
        let lab = Lab::example("minimal");
        join_network(&lab, "192.168.177.50");
        for command in ["up --yes", "up --yes --reinstall hci", "serve"] {
            let mut online = lab.seedbed_command(command);
            online.env_remove("SEEDBED_OFFLINE").env("SEEDBED_PROGRAMS", lab.beside("none"));
            crate::support::run(&mut online, "").exits(1).says("does not hold the lab's boot address, 192.168.177.5 (it has 192.168.177.50/24 on near)");
        }
        lab.seedbed("doctor").exits(1).says("no interface of this host holds 192.168.177.5");
        lab.seedbed("status").exits(1).says("no built lab");
        lab.seedbed("kubeconfig platform").exits(1).says("not built yet");
        assert_eq!(frames_sent(), 0);
        assert_eq!(lab.snapshot(&[]).len(), 1);

        std::net::UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"x", "192.168.177.1:9").unwrap();
        assert!(frames_sent() > 0, "the count would have missed a packet");
    });
}

#[test]
fn somebody_elses_built_lab_is_no_licence_to_send() {
    need!(fetched("age-keygen").and(fetched("sops")));
    isolated(|| {
        let lab = Lab::example("minimal");
        join_network(&lab, "192.168.177.50");
        lab.set_secret("gitCredential", "a:b").ok();
        lab.set_secret("bmcLogin.hci", "a:b").ok();
        let installs = "  brain: { system: talos, version: 1.12.6, mac: '02:00:00:00:01:01' }\n  hci: { system: harvester, version: 1.8.2, mac: '02:00:00:00:02:01' }\n";
        lab.write("lab.lock", &format!("version: 1\ninstalls:\n{installs}"));
        std::fs::remove_file(lab.beside("age.key")).unwrap();
        lab.seedbed("up --yes").exits(1).says("does not hold the lab's boot address");
        assert_eq!(frames_sent(), 0);
    });
}

#[test]
fn missing_secrets_are_all_named_before_anything_starts() {
    isolated(|| {
        let lab = Lab::example("minimal");
        join_network(&lab, "192.168.177.5");
        lab.seedbed("up --yes")
            .exits(1)
            .says("seedbed secrets set gitCredential")
            .says("seedbed secrets set bmcLogin.hci");
        assert_eq!(frames_sent(), 0);
    });
}

#[test]
fn serve_gives_out_a_folder_offline_and_stops_cleanly() {
    let curl = need!(program("curl"));
    isolated(|| {
        let lab = Lab::example("minimal");
        join_network(&lab, "192.168.177.5");
        lab.write("files/hello.txt", "hello");
        let mut server =
            lab.seedbed_command("serve --files files").stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(server.stderr.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(first.starts_with("Serving on 192.168.177.5"), "{first}");
        for url in ["http://192.168.177.5:8080/files/hello.txt", "tftp://192.168.177.5/hello.txt"] {
            assert_eq!(
                lab.output(
                    &curl.to_string_lossy(),
                    &["--silent", "--noproxy", "*", "--max-time", "10", url]
                ),
                "hello"
            );
        }
        lab.seedbed("serve").exits(1).says("is in use");
        lab.output("sh", &["-c", &format!("kill -TERM {}", server.id())]);
        assert!(server.wait().unwrap().success());
    });
}
