//! The gate and `discover` against played machines.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use seedbed_testkit::need;
use serde_json::json;

use crate::support::{Lab, practice_lab};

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
