//! `lab.lock` stays readable, whatever its age and size.

use seedbed_model::{Lock, System};

use crate::{HOMELAB, MINIMAL, edited, lab};

/// Never edit this file: labs hold locks like it. A new key gets a test of its own.
const VERSION_1: &str = include_str!("version-1.lock");

#[test]
fn version_1_is_read_and_written_back_unchanged() {
    let mut lock = Lock::parse(VERSION_1).unwrap();
    assert_eq!(lock.to_text(), VERSION_1);

    let lab = lab(HOMELAB);
    lock.allocate(&lab).unwrap();
    let brain = lab.machines.named("um760").unwrap();
    assert_eq!(lock.boot_address(&lab, brain), Some([10, 10, 20, 77].into()));
    assert_eq!(lock.tenant_vip(&lab.tenants[0]), Some([10, 10, 40, 77].into()));
    let toolbox = &lab.harvester.as_ref().unwrap().vms[0];
    assert_eq!(lock.vm_mac(toolbox, 0), Some([2, 0, 0, 0, 0, 0x77].into()));
    assert_eq!(lock.node_mac("platform-cp-2"), Some([2, 0, 0, 0, 0, 0x78].into()));
    assert_eq!(lock.install_on(brain).unwrap().system, System::Talos);
}

#[test]
fn no_version_loses_anything() {
    for frozen in [include_str!("version-1-under-way.lock"), include_str!("version-2.lock")] {
        let tree = |text: &str| serde_saphyr::from_str::<serde_json::Value>(text).unwrap();
        assert_eq!(tree(&Lock::parse(frozen).unwrap().to_text()), tree(frozen));
    }
}

#[test]
fn a_map_whose_last_line_was_deleted_is_empty() {
    let sections = VERSION_1.lines().filter(|line| line.ends_with(':') && !line.starts_with(' '));
    let emptied = format!("version: 1\n{}\n", sections.collect::<Vec<_>>().join("\n"));
    for text in [emptied.clone(), emptied + "  images:\n  disks:\n  cards:\ninstalling:"] {
        assert_eq!(Lock::parse(&text).unwrap(), Lock::default(), "{text}");
    }
    assert!(Lock::parse("version: 1\ninstalls:\n  um760:\n").is_err());
}

#[test]
fn a_checkout_on_windows_changes_nothing() {
    let saved = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
    assert_eq!(Lock::parse(&saved).unwrap(), Lock::parse(VERSION_1).unwrap());
}

#[test]
fn a_lock_of_5000_vms_is_read_back() {
    let vm = |n| format!("    v{n}: {{ cpu: 1, memory: 1Gi, nics: *nics }}\n");
    let vms = format!("  vms:\n{}", (0..5000).map(vm).collect::<String>());
    let head = "x-nic: &nic { network: lan }\nx-nics: &nics [*nic, *nic, *nic, *nic]\nbackup: { nfs: 'nas:/a' }\n";
    let mut lock = Lock::default();
    lock.allocate(&lab(&(head.to_owned() + &edited(MINIMAL, &[("  vms:\n", &vms)])))).unwrap();
    let text = lock.to_text();
    assert_eq!(text.matches("vm/v").count(), 20_000);
    assert!(Lock::parse(&text).unwrap() == lock);
}
