//! A report against the lab file.

use seedbed_model::System::{self, Harvester, Talos, Vyos};
use seedbed_probe::{Firmware, Leave, Report, Verdict};

use crate::{HEAD, lab, report};

const NIC: &str = "nic mac=02:00:00:00:00:01 pci=0000:01:00.0";
/// Two disks of 1TB.
const SDA: &str = "disk name=sda sectors=1953525168 readable=1\nlink path=/dev/disk/by-id/a";
const SDB: &str = "disk name=sdb sectors=1953525168 readable=1\nlink path=/dev/disk/by-id/b";
const ONE: &str = "system: { path: /dev/disk/by-id/a, size: 1TB }";
const TWO: &str =
    "system: { path: /dev/disk/by-id/a, size: 1TB }, data: { path: /dev/disk/by-id/b, size: 1TB }";

/// The verdict, in words.
fn judge(report: &Report, disks: &str, system: System, leave: Leave<'_>) -> Vec<String> {
    let nics = r#"eth0: { mac: "02:00:00:00:00:01" }"#;
    let machine = format!("m: {{ cpu: 1, memory: 1Gi, disks: {{ {disks} }}, nics: {{ {nics} }} }}");
    let lab = lab(&format!("{HEAD}machines: {{ {machine} }}"));
    match seedbed_probe::judge(report, &lab.machines[0], system, leave) {
        Verdict::Clear => Vec::new(),
        Verdict::Installed => vec!["installed".to_owned()],
        Verdict::Refused(why) => {
            why.iter().map(|it| format!("{}: {}", it.found, it.cure)).collect()
        }
    }
}

fn judged(records: &[&str], disks: &str, system: System) -> String {
    judge(&report(&records.join("\n")), disks, system, Leave::FirstInstall).join("\n")
}

#[test]
fn a_disk_is_known_by_path_or_link_and_by_rough_size() {
    for (size, fits) in [("960GB", true), ("1Ti", true), ("2TB", false), ("500GB", false)] {
        let disks = format!("system: {{ path: /dev/sda, size: {size} }}");
        assert_eq!(judged(&[NIC, SDA], &disks, Talos).is_empty(), fits, "{size}");
    }
    assert_eq!(judged(&[NIC, SDB, SDA], TWO, Harvester), "");
    assert_eq!(
        judged(&[NIC, SDB], ONE, Talos),
        "m has no disk /dev/disk/by-id/a of 1TB; it has /dev/sdb of 1TB (/dev/disk/by-id/b): \
         correct `machines.m.disks.system` in lab.yaml"
    );
}

#[test]
fn every_difference_is_named_at_once() {
    let mut other = report("nic mac=02:00:00:00:00:09 pci=0000:01:00.0");
    other.firmware = Firmware::Bios;
    let said = judge(&other, ONE, Harvester, Leave::Replace { also: None });
    assert!(
        said[0].starts_with("m has no NIC 02:00:00:00:00:01; it has 02:00:00:00:00:09 (enp1s0)")
    );
    assert!(said[1].contains("it has none") && said[2].contains("needs UEFI"), "{said:?}");
    assert_eq!(judge(&other, ONE, Talos, Leave::Resume).len(), 2);
}

#[test]
fn a_disk_that_could_be_mistaken_or_cannot_be_read_is_not_erased() {
    let by_name = "system: { path: /dev/sda, size: 1TB }";
    assert!(
        judged(&[NIC, SDA, SDB], by_name, Vyos)
            .contains("could give the name /dev/sda to /dev/sdb")
    );
    assert_eq!(judged(&[NIC, SDA, "disk name=nvme0n1 sectors=8"], by_name, Vyos), "");
    assert!(judged(&[NIC, SDA, "partition number=1"], ONE, Talos).contains("cannot be read"));
    let aliased = [NIC, SDA, "link path=/dev/disk/by-id/b"];
    assert!(judged(&aliased, TWO, Harvester).contains("are one disk"));

    let twins = judged(&[NIC, SDA, SDB, "link path=/dev/disk/by-id/a"], ONE, Talos);
    assert!(
        twins.contains("it has /dev/sda of 1TB, /dev/sdb of 1TB (/dev/disk/by-id/b)"),
        "{twins}"
    );

    let spare = format!("{ONE}, spare: {{ path: /dev/sdz, size: 1TB }}");
    assert_eq!(judged(&[NIC, SDA, SDB], &spare, Talos), "");
}

#[test]
fn an_install_is_overwritten_only_with_leave_for_that_disk() {
    const TALOS: &str = "partition readable=1 number=2 name=META";
    const HARVESTER: &str = "partition readable=1 number=4 name=state label=COS_STATE";
    const VYOS: &str = "partition readable=1 number=3 label=persistence";
    const VOLUMES: &str = "partition readable=1 number=1 label=HARV_LH_DEFAULT";
    const OTHER: &str = "partition readable=1 number=1 name=EFI label=root";
    const STICK: &str = "disk name=sdc sectors=8 removable=1\npartition number=2 name=META";
    let leaves = [
        Leave::FirstInstall,
        Leave::Resume,
        Leave::Replace { also: None },
        Leave::Replace { also: Some("/dev/disk/by-id/b") },
    ];
    // What is on each disk, what is wanted, and under each leave: Clear, Installed or Refused.
    for (first, second, system, expected) in [
        (OTHER, STICK, Vyos, "CCCC"),
        (OTHER, STICK, Talos, "RRRR"),
        (TALOS, "", Talos, "ICCC"),
        (VYOS, "", Vyos, "ICCC"),
        (HARVESTER, VOLUMES, Harvester, "ICCC"),
        (HARVESTER, "", Talos, "RRCC"),
        (TALOS, "", Harvester, "RRCC"),
        ("", VOLUMES, Harvester, "RCCC"),
        ("", VOLUMES, Talos, "CCCC"),
        ("", HARVESTER, Talos, "RRCC"),
        ("", TALOS, Talos, "RRRC"),
        ("", VYOS, Vyos, "RRRR"),
    ] {
        let report = report(&[NIC, SDA, first, SDB, second].join("\n"));
        let verdicts =
            leaves.map(|leave| match judge(&report, TWO, system, leave).concat().as_str() {
                "" => "C",
                "installed" => "I",
                _ => "R",
            });
        assert_eq!(verdicts.concat(), expected, "{first:?} {second:?} {system}");
    }
    assert!(judged(&[NIC, SDA, SDB, VOLUMES], ONE, Harvester).contains("by-id/b its `data` disk"));
    assert_eq!(
        judged(&[NIC, SDA, HARVESTER], ONE, Talos),
        "m holds Harvester on /dev/sda, and lab.yaml wants Talos on /dev/disk/by-id/a: \
         correct lab.yaml, or have `--reinstall m` install it all the same"
    );
}
