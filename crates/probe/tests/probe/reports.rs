//! Whatever arrives as a report is refused, or becomes short plain text that makes a valid entry.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use seedbed_probe::{BadReport, Entry, Report, add_machines};

use crate::{HEAD, lab, report, text};

#[test]
fn a_bad_report_says_what_is_wrong_with_it() {
    let refusal = |text: &str| Report::parse(text.as_bytes()).unwrap_err();
    assert_eq!(refusal(""), BadReport::CutShort);
    assert_eq!(
        refusal(text("disk name=sda sectors=8").trim_end_matches("end\n")),
        BadReport::CutShort
    );
    assert_eq!(refusal(&text(&"x\n".repeat(9000))), BadReport::TooLong);
    assert_eq!(
        refusal("failed\twhy=no\x1b[2J drivers").to_string(),
        "the probe failed: no?[2J drivers"
    );
    for (record, field) in [
        ("disk name=sda sectors=18446744073709551615", "sectors"),
        ("disk name=../sda sectors=8", "name"),
        ("partition number=1 name=META", "disk"),
        ("pci address=0000:00:01.0 vendor=x", "vendor"),
    ] {
        assert_eq!(refusal(&text(record)), BadReport::Field { line: 2, field });
    }
}

#[test]
fn ports_get_the_names_that_udev_gives() {
    let twins = "pci address=0000:41:00.0 vendor=1 device=1 class=2\n\
                 pci address=0000:41:00.1 vendor=1 device=1 class=2";
    for (place, name) in [
        ("pci=0000:02:00.0", "enp2s0"),
        ("pci=0000:00:1f.6", "enp0s31f6"),
        ("pci=0000:41:00.0", "enp65s0f0"),
        ("pci=0000:41:00.1 port=p1", "enp65s0f1np1"),
        ("pci=0000:41:00.1 slot=3", "ens3f1"),
        ("pci=0001:02:00.0 onboard=16777736", "enP1p2s0"),
        ("pci=0000:02:00.0 onboard=1 slot=3", "eno1"),
        ("pci=0000:00:14.0 bus=usb", "enx020000000001"),
    ] {
        assert_eq!(
            report(&format!("nic mac=02:00:00:00:00:01 {place}\n{twins}")).nics[0].name,
            name
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn text_from_the_network_stays_text(
        wild in proptest::array::uniform4("[a-c #:{}\\[\\],\"'&*!|>%@=+./\\\\\r\u{1b}\u{85}\u{2028}-]{0,12}"),
        tame in "[a#:=@+._-]{1,6}",
    ) {
        let [vendor, model, link, label] = wild;
        let sent = format!(
            "machine\tcpu=1\tmemory=1\tfirmware=bios\tvendor={vendor}\tprocessor={}\n\
             nic\tmac=02:00:00:00:00:01\tport={label}\tspeed=10\n\
             disk\tname=sda\tsectors=8\tmodel={model}\tlabel={label}\n\
             link\tpath=/dev/{link}\nlink\tpath=/dev/disk/{tame}\nend\n",
            "x".repeat(1000),
        );
        let report = Report::parse(sent.as_bytes()).unwrap();
        prop_assert_eq!(report.processor.len(), 255);
        let path = report.disks[0].path().to_owned();
        let entry = Entry::new(report, "02:00:00:00:00:01".parse().unwrap(), |_| false).unwrap();
        for file in [HEAD.to_owned(), format!("{HEAD}machines: {{}}")] {
            let changed = add_machines(&file, std::slice::from_ref(&entry)).unwrap();
            prop_assert!(changed.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
            let lab = lab(&changed);
            prop_assert_eq!(lab.machines[0].system_disk.path.as_str(), &path);
        }
    }
}
