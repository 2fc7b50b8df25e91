//! Machines are added to a lab file however it is written, and nothing else in it changes.

use seedbed_probe::{CannotAdd, Entry, add_machines};

use crate::{HEAD, lab, report};

const OLD: &str = r#"{ cpu: 1, memory: 1Gi, disks: { system: { path: /dev/sda, size: 1TB } }, nics: { e: { mac: "02:00:00:00:99:99" } } }"#;

fn entry() -> Entry {
    let report = report(
        "nic mac=02:00:00:aa:bb:01 pci=0000:01:00.0
         nic mac=02:00:00:aa:bb:02 pci=0000:02:00.0 speed=2500
         disk name=sda sectors=250069680
         disk name=sdb sectors=3907029168
         partition number=2 name=META
         disk name=sdc sectors=60000000 removable=1
         disk name=nvme0n1 sectors=976773168
         link path=/dev/disk/by-path/pci-0000:03:00.0-nvme-1
         pci address=0000:41:00.0 vendor=0x10de device=0x1fb9 class=0x030000 group=14",
    );
    Entry::new(report, "02:00:00:aa:bb:02".parse().expect("a MAC"), |_| false).expect("an entry")
}

#[test]
fn an_entry_chooses_a_system_disk_and_says_what_the_others_hold() {
    assert_eq!(
        entry().lines().join("\n"),
        r#"# It holds Talos on /dev/sdb.
# Graphics: 10de:1fb9 at 0000:41:00.0, in IOMMU group 14.
machine-aabb02:
  cpu: 8
  memory: 16Gi
  disks:
    system: { path: "/dev/disk/by-path/pci-0000:03:00.0-nvme-1", size: 500GB }
    disk-2: { path: /dev/sdb, size: 2TB }
    disk-3: { path: /dev/sda, size: 128GB }
  nics:
    enp1s0: { mac: "02:00:00:aa:bb:01" }
    enp2s0: { mac: "02:00:00:aa:bb:02", speed: 2.5G, boot: true }"#
    );
}

#[test]
fn every_spelling_of_a_lab_file_takes_it_as_one_insertion() {
    let in_braces = HEAD.trim_end().replace('\n', ", ");
    let files = [
        include_str!("../../../../examples/homelab/lab.yaml").to_owned(),
        include_str!("../../../../examples/minimal/lab.yaml").to_owned(),
        HEAD.to_owned(),
        format!("---\n{HEAD}allow:\n- one\n...\n# The end.\n"),
        format!("{HEAD}machines: # None yet, é.\n"),
        format!("{HEAD}machines: {{}}\n"),
        format!(
            "{HEAD}\"machines\" :\n    old: {OLD} # é\n# Level.\n    # Under.\n\n# Next.\nallow: []\n"
        ),
        format!("{HEAD}machines: {{\n  old: {OLD}, # One.\n }}\n"),
        format!("{HEAD}machines: &all\n  old: &old {OLD}\n"),
        format!("# é\n{{ {in_braces} }}\n"),
        format!("{{ {in_braces}, allow: [é], machines: {{ old: {OLD} }} }}\n"),
        format!("  {}\n", HEAD.trim_end().replace('\n', "\n  ")),
    ];
    for file in files {
        let (windows, mac) =
            (format!("\u{feff}{}", file.replace('\n', "\r\n")), file.replace('\n', "\r"));
        for before in [windows.trim_end(), &windows, &mac, file.trim_end(), &file] {
            let after = add_machines(before, &[entry()]).unwrap_or_else(|_| panic!("{before:?}"));
            let kept =
                before.bytes().zip(after.bytes()).take_while(|(old, new)| old == new).count();
            assert!(after.as_bytes().ends_with(&before.as_bytes()[kept..]), "{after:?}");
            if before.contains("\r\n") {
                assert_eq!(after.matches('\n').count(), after.matches("\r\n").count(), "{after:?}");
            }
            let (old, new) = (lab(before), lab(&after));
            assert_eq!(new.machines.len(), old.machines.len() + 1);
            assert_eq!(new.machines.named("machine-aabb02").unwrap().disks.len(), 3);
        }
    }
}

#[test]
fn a_comment_stays_with_what_it_is_about() {
    let before = format!("{HEAD}machines:\n  old: {OLD}\n  # Under.\n\n# Next.\nallow: []\n");
    let after = add_machines(&before, &[entry()]).unwrap();
    assert!(
        after.contains("  # Under.\n  # It holds")
            && after.ends_with("true }\n\n# Next.\nallow: []\n")
    );
}

#[test]
fn a_file_with_no_safe_place_is_refused() {
    for machines in [
        "machines: ~",
        "machines: [a]",
        "machines: { machine-aabb02: 1 }",
        "a: &a { b: 1 }\nmachines: *a",
        "{",
    ] {
        assert_eq!(
            add_machines(&format!("{HEAD}{machines}\n"), &[entry()]),
            Err(CannotAdd),
            "{machines}"
        );
    }
}
