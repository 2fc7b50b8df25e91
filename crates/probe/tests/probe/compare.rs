//! A report against the lab file.

use seedbed_model::System::{self, Harvester, Talos, Vyos};
use seedbed_probe::{Firmware, Report, installs, mismatches};

use crate::{HEAD, lab, report};

const NIC: &str = "nic mac=02:00:00:00:00:01 pci=0000:01:00.0";
/// Two disks of 1TB.
const SDA: &str = "disk name=sda sectors=1953525168 readable=1\nlink path=/dev/disk/by-id/a";
const SDB: &str = "disk name=sdb sectors=1953525168 readable=1\nlink path=/dev/disk/by-id/b";
const ONE: &str = "system: { path: /dev/disk/by-id/a, size: 1TB }";
const TWO: &str =
    "system: { path: /dev/disk/by-id/a, size: 1TB }, data: { path: /dev/disk/by-id/b, size: 1TB }";

/// The mismatches and then the installs, in words.
fn judge(report: &Report, disks: &str, system: System) -> Vec<String> {
    let nics = r#"eth0: { mac: "02:00:00:00:00:01" }"#;
    let machine = format!("m: {{ cpu: 1, memory: 1Gi, disks: {{ {disks} }}, nics: {{ {nics} }} }}");
    let lab = lab(&format!("{HEAD}machines: {{ {machine} }}"));
    let wrong = mismatches(report, &lab.machines[0], system).into_iter();
    let found = installs(report, &lab.machines[0], system).into_iter();
    wrong
        .map(|it| format!("{}: {}", it.found, it.cure))
        .chain(found.map(|it| it.to_string()))
        .collect()
}

fn judged(records: &[&str], disks: &str, system: System) -> String {
    judge(&report(&records.join("\n")), disks, system).join("\n")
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
    let said = judge(&other, ONE, Harvester);
    assert!(
        said[0].starts_with("m has no NIC 02:00:00:00:00:01; it has 02:00:00:00:00:09 (enp1s0)")
    );
    assert!(said[1].contains("it has none") && said[2].contains("needs UEFI"), "{said:?}");
    assert_eq!(judge(&other, ONE, Talos).len(), 2);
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

    let spare = format!("{ONE}, spare: {{ path: /dev/sdz, size: 1TB }}");
    assert_eq!(judged(&[NIC, SDA, SDB], &spare, Talos), "");
}

#[test]
fn installs_are_told_by_their_labels() {
    let on_system =
        |part: &str| judged(&[NIC, SDA, &format!("partition readable=1 {part}")], ONE, Talos);
    assert_eq!(on_system("number=2 name=META"), "Talos on /dev/sda");
    assert_eq!(on_system("number=4 name=state label=COS_STATE"), "Harvester on /dev/sda");
    assert_eq!(on_system("number=3 label=persistence"), "VyOS on /dev/sda");
    assert_eq!(on_system("number=1 name=EFI label=root"), "");

    let volumes = "disk name=sdb sectors=1953525168 readable=1 label=HARV_LH_DEFAULT\n\
                   link path=/dev/disk/by-id/b";
    assert_eq!(judged(&[NIC, SDA, volumes], TWO, Harvester), "Harvester's volumes on /dev/sdb");
    assert_eq!(judged(&[NIC, SDA, volumes], TWO, Talos), "");

    let talos = "partition number=1 name=META readable=1";
    assert_eq!(judged(&[NIC, SDA, SDB, talos], ONE, Talos), "Talos on /dev/sdb");
    assert_eq!(judged(&[NIC, SDA, "disk name=sdb sectors=8 removable=1", talos], ONE, Talos), "");
}
