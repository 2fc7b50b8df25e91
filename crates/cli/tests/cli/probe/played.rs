//! The gate and `discover` against played machines.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use seedbed_testkit::need;
use serde_json::json;

use crate::support::{Lab, fault, practice_lab};

const LAB: &str = r#"version: 1
name: lab
networks: { lan: { subnet: 10.0.0.0/24 } }
boot: { network: lan, address: 10.0.0.2 }
machines:
  # A comment that stays.
  known: { cpu: 2, memory: 4Gi, disks: { system: { path: /dev/sda, size: 1TB } }, nics: { eth0: { mac: "02:00:00:00:00:01" } } }
"#;
const NEW: &str = r#"  machine-000002:
    cpu: 16
    memory: 64Gi
    disks:
      system: { path: /dev/disk/by-id/nvme-ONE, size: 500GB }
      disk-2: { path: /dev/disk/by-id/nvme-TWO, size: 2TB }
    nics:
      enp1s0: { mac: "02:00:00:00:00:02", speed: 2.5G, boot: true }
      enp2s0: { mac: "02:00:00:00:00:03" }
"#;

#[test]
fn discover_asks_first_and_then_adds_the_unknown_machine_only() {
    need!(practice_lab());
    Lab::with(&format!("{LAB}{NEW}")).rehearse(None, |lab| {
        lab.write("lab.yaml", LAB);
        lab.seedbed("discover").exits(1).says("pass --yes; no packet was sent");
        let nothing = lab.seedbed("discover --yes --add --timeout 0 --format json").exits(1);
        assert_eq!(nothing.json(), json!({ "machines": [], "warnings": [] }));

        let mut command = lab.seedbed_command("discover --yes --add --count 1 --timeout 120");
        let mut search = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut notes = BufReader::new(search.stderr.take().unwrap()).lines().map_while(Result::ok);
        assert!(notes.any(|line| line.starts_with("Boot the machines")));
        let mut events =
            std::fs::File::options().append(true).open(".seedbed/events.jsonl").unwrap();
        for subject in ["known", "machine-000002"] {
            let press = json!({ "event": "ask", "request": "network-boot", "subject": subject });
            writeln!(events, "{press}").unwrap();
        }
        let notes: Vec<_> = notes.collect();
        let ended = search.wait_with_output().unwrap();
        assert!(ended.status.success(), "{notes:#?}");
        let entry = format!("  # Seedbed Played machine\n{NEW}");
        assert_eq!(String::from_utf8(ended.stdout).unwrap(), format!("machines:\n{entry}"));
        assert_eq!(lab.read("lab.yaml"), format!("{LAB}{entry}"));
    });
}

#[test]
fn the_gate_names_what_differs_and_leaves_an_install_that_nothing_records() {
    const UP: &str = "up --yes --format json --until install/brain";
    need!(practice_lab());
    let lab = Lab::example("minimal");
    let port = r#"enp1s0: { mac: "02:00:00:00:01:01""#;
    let more = r#"enp2s0: { mac: "02:00:00:00:01:02" }"#;
    lab.edit("lab.yaml", port, &format!("{more}\n      {port}, boot: true"));
    lab.edit("lab.yaml", "  hci:", "    power: { redfish: \"https://192.168.177.121\" }\n  hci:");
    let report = lab.rehearse(None, |lab| {
        fault("report-lost.brain");
        let lost = lab.seedbed(UP).failure_of("install/brain");
        assert_eq!(lost, "the probe could not deliver its report");
        let [_, lasting @ ..] =
            ["report-cut.brain", "other-disk.brain", "missing-nic.brain"].map(fault);
        assert_eq!(lab.seedbed(UP).failure_of("install/brain"), "the probe's report is cut short");
        assert_eq!(
            lab.seedbed(UP).failure_of("install/brain"),
            "brain has no NIC 02:00:00:00:01:02; it has 02:00:00:00:01:01 (enp2s0); \
             and brain has no disk /dev/nvme0n1 of 500GB; it has /dev/nvme0n1 of 250GB"
        );
        assert!(!lab.read("lab.lock").contains("installing"));
        lasting.iter().try_for_each(std::fs::remove_file).unwrap();
        lab.seedbed(UP).ok();

        // A checkout from the middle of an install, and a machine that is switched off.
        let lock = lab.read("lab.lock");
        let check_out = |since: u64| {
            lab.seedbed("power off brain").ok();
            let entry = format!("{{ disk: /dev/nvme0n1, handedOver: false, since: {since} }}");
            let head = lock.split_once("\ninstalls:").unwrap().0;
            lab.write(
                "lab.lock",
                &format!("{head}\ninstalling: {{ \"02:00:00:00:01:01\": {entry} }}\n"),
            );
        };
        check_out(std::time::UNIX_EPOCH.elapsed().unwrap().as_secs());
        std::fs::remove_dir_all(".seedbed").unwrap();
        assert!(lab.seedbed(UP).failure_of("install/brain").starts_with("brain still holds Talos"));

        // The same, long ago. The journal of that try counts for no more than the lock.
        check_out(1);
        assert!(lab.read(".seedbed/journal.json").contains("/dev/nvme0n1"));
        lab.seedbed(UP).ok().says("the Talos found on its disk");
        assert_eq!(lab.read("lab.lock"), lock);
    });
    if let Some(report) = report {
        assert_eq!(report["machines"]["brain"]["installs"], 1);
    }
}
