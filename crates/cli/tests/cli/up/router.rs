//! The lab's own router, in a lab that has nothing else.

use std::net::UdpSocket;
use std::time::Duration;

use seedbed_testkit::need;
use serde_json::{Value, json};

use super::interruption::{kill, start_with_until};
use super::{UP, upstream};
use crate::support::{Lab, fault};

const LAB: &str = include_str!("router.yaml");

#[track_caller]
fn assert_installed_once(report: Option<Value>) {
    let Some(report) = report else { return };
    assert_eq!(report["machines"], json!({ "gate": { "installs": 1 } }));
}

/// The address that a name server gives for a name. Nothing if no reply comes.
fn look_up(server: &str, name: &str) -> Option<[u8; 4]> {
    let mut query = vec![0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in name.split('.') {
        query.push(label.len().try_into().expect("a label is short"));
        query.extend(label.bytes());
    }
    query.extend([0, 0, 1, 0, 1]);
    let (socket, mut reply) = (UdpSocket::bind("10.10.20.5:0").expect("a socket"), [0; 512]);
    socket.set_read_timeout(Some(Duration::from_secs(10))).expect("it has a timeout");
    socket.connect((server, 53)).and_then(|()| socket.send(&query)).ok()?;
    let length = socket.recv(&mut reply).ok()?;
    reply[..length].last_chunk().copied()
}

fn assert_keeps_its_secrets(lab: &Lab) {
    let clear = lab.output("sops", &["decrypt", "--output-type=json", "secrets.sops.yaml"]);
    let clear: Value = serde_json::from_str(&clear).expect("JSON");
    let secret = |name: &str| clear[name].as_str().expect("it is stored");
    let key = secret("routerCertificate").split("PRIVATE KEY-----\n").nth(1).expect("it has a key");
    for (path, bytes) in lab.snapshot(&["credentials"]) {
        let text = String::from_utf8_lossy(&bytes);
        let secrets = [secret("routerApiKey"), secret("routerPassword"), &key[..64]];
        assert!(!secrets.iter().any(|secret| text.contains(secret)), "{}", path.display());
    }
}

#[test]
fn installed_from_the_cache_through_kills_and_then_changed() {
    need!(seedbed_testkit::program("ip"));
    let upstream = need!(upstream());
    assert_installed_once(Lab::with(LAB).rehearse(Some(&upstream), |lab| {
        lab.seedbed("fetch").ok();
        let offline = format!("{UP} --offline");
        kill(start_with_until(lab, &offline, &["install/gate", "fetch its install script"]));
        kill(start_with_until(lab, &offline, &["install/gate", "the router to answer"]));
        kill(start_with_until(lab, &offline, &["router/config", "to answer after the change"]));
        lab.seedbed(&offline).ok();
        lab.seedbed("status").ok().says("runs the lab file's config");
        assert_eq!(lab.seedbed(UP).ok().changed(), [""; 0]);
        assert_eq!(look_up("10.10.10.1", "router.lab.internal"), Some([10, 10, 20, 1]));
        // Through the router, as a machine of the lab would go. Only the last is not for the lab.
        let servers = ["10.10.10.53", "1.1.1.1", "192.168.1.53", "192.168.1.54"];
        let answers = servers.map(|server| {
            lab.output("ip", &["route", "add", server, "via", "10.10.20.1"]);
            look_up(server, "example.com").is_some()
        });
        assert_eq!(answers, [true, true, true, false]);

        lab.edit("lab.yaml", "networks:", "domain: other.internal\nnetworks:");
        lab.seedbed("status").exits(1).says("not the lab file's");
        assert!(lab.seedbed(UP).ok().changed().contains(&"router/config".to_owned()));
        assert_eq!(look_up("10.10.20.1", "router.other.internal"), Some([10, 10, 20, 1]));

        // As if somebody had committed at its console: it no longer runs what the lock records.
        let lock = lab.read("lab.lock");
        let recorded = lock.lines().find(|line| line.contains("running:")).expect("it has a hash");
        lab.edit("lab.lock", recorded, "  running: other");
        lab.seedbed("status").exits(1).says("changed by hand");
        lab.seedbed(UP).ok();
        assert!(lab.read(".seedbed/credentials/router-replaced.txt").contains("set firewall"));
        assert_keeps_its_secrets(lab);
    }));
}

#[test]
fn adopted_and_then_saved_from_a_change_that_cuts_it_off() {
    let upstream = need!(upstream());
    let text = LAB.replace("  trunk:", "  install: manual\n  trunk:");
    assert_installed_once(Lab::with(&text).rehearse(Some(&upstream), |lab| {
        // Nothing is erased, so nobody is asked for consent.
        lab.seedbed("up --format json").ok().says("install image");
        assert!(!lab.root.join(".seedbed/credentials/router-config.boot").exists());
        let (right, lock) = (lab.read("lab.yaml"), lab.read("lab.lock"));

        let crossed =
            (right.replace(", boot: true }", " }").replace(":01\" }", ":01\", boot: true }"))
                .replace("nic: eth0", "nic: eth1")
                .replace("trunk: eth1", "trunk: eth0");
        lab.write("lab.yaml", &crossed);
        let cause = lab.seedbed(UP).failure_of("router/config");
        assert!(cause.contains("went back to the old one"), "{cause}");
        assert_eq!(lab.read("lab.lock"), lock);

        lab.write("lab.yaml", &right);
        assert_eq!(lab.seedbed(UP).ok().changed(), ["repository/render"]);

        // A change to the API's own settings is committed after its answer, and at a new address.
        lab.edit("lab.yaml", "10.10.20.0/24", "10.10.20.0/24, gateway: 10.10.20.254");
        lab.seedbed(&format!("{UP} --until router/config")).ok();
        lab.seedbed("status").ok();
        assert!(lab.read("lab.lock").contains("10.10.20.254"));
        assert_keeps_its_secrets(lab);
    }));
}

#[test]
fn a_failed_install_is_tried_again_and_a_failed_commit_is_undone() {
    let upstream = need!(upstream());
    let report = Lab::with(LAB).rehearse(Some(&upstream), |lab| {
        fault("install-fails.gate");
        let cause = lab.seedbed(UP).failure_of("install/gate");
        assert!(cause.ends_with("failed on gate: [Errno 5] Input/output error"), "{cause}");
        lab.seedbed(UP).ok();

        // The second moves the API, so VyOS commits it after its answer and reports no failure.
        let (right, recorded) = (lab.read("lab.yaml"), lab.read("lab.lock"));
        fault("commit-fails.gate");
        for (from, to) in [("10.250", "10.240"), ("20.0/24", "20.0/24, gateway: 10.10.20.2")] {
            lab.edit("lab.yaml", from, to);
            let cause = lab.seedbed(UP).failure_of("router/config");
            assert!(cause.contains("[[service dhcp-server]] failed"), "{cause}");
            assert_eq!(lab.read("lab.lock"), recorded);
            lab.write("lab.yaml", &right);
            lab.seedbed("status").ok();
        }

        lab.seedbed(&format!("{UP} --reinstall gate")).ok();
        lab.seedbed("status").ok();
    });
    let Some(report) = report else { return };
    assert_eq!(report["machines"], json!({ "gate": { "installs": 2 } }));
}

#[test]
fn the_kernel_is_found_in_an_image_that_xorriso_made() {
    need!(seedbed_testkit::program("xorriso"));
    let (lab, kernel) = (Lab::with(LAB), "kernel".repeat(1000));
    // Enough files before it that the folder takes several sectors.
    (0..60).for_each(|number| lab.write(&format!("tree/live/a-file-{number}"), "other"));
    lab.write("tree/live/vmlinuz-6.6.79-vyos", &kernel);
    std::os::unix::fs::symlink("vmlinuz-6.6.79-vyos", lab.root.join("tree/live/vmlinuz")).unwrap();
    lab.output(
        "xorriso",
        &["-as", "mkisofs", "-R", "-J", "-iso-level", "3", "-o", "a.iso", "tree"],
    );
    let read = |image: &str, start| {
        let found = seedbed_drivers::iso::read_largest(&lab.root.join(image), "live", start);
        found.map_err(|error| format!("{error:#}"))
    };
    assert_eq!(read("a.iso", "vmlinuz"), Ok(kernel.into_bytes()));
    assert!(read("a.iso", "initrd").unwrap_err().contains("no such file"));
    assert!(read("lab.yaml", "vmlinuz").unwrap_err().contains("cut short"));
}
