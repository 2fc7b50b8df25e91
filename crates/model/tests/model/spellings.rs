//! Files as people save them give the same lab as clean ones, or a message that names the cause.

use seedbed_model::ImageSource;

use crate::{HOMELAB, MINIMAL, PASSTHROUGH, edited, lab, read};

/// Every value of a lab, without the positions.
fn values(text: &str) -> String {
    let shown = format!("{:?}", lab(text));
    shown.split("Span {").map(|part| part.split_once('}').map_or(part, |it| it.1)).collect()
}

#[test]
fn the_comparison_sees_a_changed_value() {
    assert_ne!(values(&edited(HOMELAB, &[("16Gi", "16GB")])), values(HOMELAB));
}

#[test]
fn line_ends_and_marks_change_nothing() {
    for clean in [HOMELAB, MINIMAL, PASSTHROUGH] {
        for saved in [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace('\n', " \t\n"),
            clean.trim_end().to_owned(),
            format!("\u{feff}{clean}"),
            format!("---\n{clean}---\n"),
        ] {
            assert!(values(&saved) == values(clean), "{saved:?}");
        }
    }
}

#[test]
fn other_spellings_of_a_value_change_nothing() {
    let clean = edited(HOMELAB, &[("02:00:00:00:00:01", "02:00:00:ab:cd:ef")]);
    let mac = "\"02:00:00:ab:cd:ef\"";
    for edit in [
        (mac, "02:00:00:AB:CD:EF"),
        (mac, "02-00-00-AB-CD-EF"),
        (mac, "0200.00ab.cdef"),
        (mac, "020000abcdef"),
        ("\"02:00:00:00:00:02\"", "02:00:00:00:00:02"),
        ("\"02:00:00:00:00:02\"", "020000000002"),
        ("16Gi", "16GiB"),
        ("16Gi", "16 gib"),
        ("16Gi", "16384Mi"),
        ("250GB", "0.25T"),
        ("2.5G", "2.5 Gbps"),
        ("1.12.6", "v1.12.6"),
        ("vlan: 10", "vlan: \"10\""),
        ("cpu: 8", "cpu:\t8"),
        ("version: 1", "version: '1'"),
        ("boot: true", "boot: Yes"),
        ("wake-on-lan", "Wake-on-LAN"),
        ("[ssd]", "ssd"),
        ("lab.internal", "Lab.Internal."),
        (".200-10", ".200 - 10"),
        ("  branch: main", "  branch:"),
    ] {
        assert!(values(&edited(&clean, &[edit])) == values(&clean), "{edit:?}");
    }
}

#[test]
fn anchors_and_merge_keys_change_nothing() {
    let written = "cpu: 24\n    memory: 64Gi\n";
    let shared = format!("x-node: &node {{ cpu: 24, memory: 64Gi, power: manual }}\n{HOMELAB}");
    assert!(shared.contains(written));
    assert!(values(&shared.replace(written, "<<: *node\n")) == values(HOMELAB));
}

#[test]
fn names_and_paths_are_text_whatever_they_look_like() {
    let text = PASSTHROUGH.replace("epyc", "no").replace("truenas.iso", "True NAS 13.iso");
    let lab = lab(&text.replace("truenas", "1.10"));
    let harvester = lab.harvester.as_ref().unwrap();
    assert_eq!(harvester.nodes[0].machine.name.as_str(), "no");
    let image = harvester.vms[0].disks[1].image.as_ref().unwrap();
    assert_eq!(image.name.as_str(), "1.10");
    assert!(matches!(&image.source, ImageSource::File(path) if **path == "images/True NAS 13.iso"));
}

#[test]
fn what_is_ambiguous_or_wrong_gets_one_message_that_names_the_cause() {
    for (edit, words) in [
        (("  branch", "\tbranch"), "indent with spaces"),
        (("  branch", "  \u{a0}branch"), "no-break space"),
        (("16Gi", "16"), "add a unit"),
        (("16Gi", "1,5Gi"), "a comma is ambiguous"),
        (("1.12.6", "1.12"), "name the exact release"),
        (("10.10.20.5", "10.10.20.05"), "leading zeros"),
        (("10.10.20.5", "10.10.20.5/24"), "write `10.10.20.5`"),
        (("nic: eth0", "nic:eth0"), "add a space"),
        (("version: 1", "version: 2"), "install a newer one"),
        (("backup:", "---\nbackup:"), "second document"),
        (("  talos:", "  patches: [{ a: no }]\n  talos:"), "quote it"),
    ] {
        let (_, sources, faults) = read(&edited(HOMELAB, &[edit]));
        let shown: Vec<_> = faults.iter().map(|fault| sources.to_text(fault, false)).collect();
        assert!(matches!(&shown[..], [only] if only.contains(words)), "{}", shown.join("\n"));
    }
}
