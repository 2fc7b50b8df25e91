//! Other people's files.

use std::fs;

use seedbed_testkit::{Lack, need, shared};

use crate::support::{assert_sound, filled, from_hardware, from_talconfig, reason, talconfig};

fn samples(folder: &str) -> Result<Vec<String>, Lack> {
    let files = fs::read_dir(shared(&format!("samples/{folder}"))?).expect("it is a folder");
    let texts: Vec<_> = files
        .map(|file| fs::read_to_string(file.expect("it is listed").path()).expect("it is text"))
        .collect();
    assert!(!texts.is_empty());
    Ok(texts)
}

/// The value of each line that has this key and is no comment.
fn values<'a>(text: &'a str, key: &str) -> Vec<&'a str> {
    let lines = text.lines().map(|line| line.trim_start_matches([' ', '-']));
    lines
        .filter_map(|line| line.strip_prefix(key))
        .map(|it| it.trim_matches([' ', '"', '\'']))
        .collect()
}

#[test]
fn every_talconfig_gives_a_sound_lab_with_all_its_nodes_installed() {
    for text in need!(samples("talconfig")) {
        let imported = from_talconfig(talconfig(&text)).unwrap();
        let lab = filled(&imported);
        assert_sound(&lab);
        let nodes = lab.physical_nodes();
        let found = |of: fn(&seedbed_model::PhysicalNode<'_>) -> String| {
            nodes.iter().map(of).collect::<Vec<_>>()
        };
        assert_eq!(found(|node| node.name.to_string()), values(&text, "hostname:"));
        assert_eq!(found(|node| node.address.to_string()), values(&text, "ipAddress:"));
        assert_eq!(
            found(|node| node.machine.boot_nic.mac.to_string()),
            values(&text, "hardwareAddr:")
        );
        assert!(nodes.iter().all(|node| imported.lock.install_on(node.machine).is_some()));
        assert!(imported.lock.bootstraps.contains_key("platform"));
        // The samples come without their patches.
        for path in values(&text, "\"@").into_iter().chain(values(&text, "patches/")) {
            assert_eq!(reason(&imported, path), "there is no such file");
        }
    }
}

#[test]
fn every_hardware_file_gives_a_sound_lab_with_all_its_machines() {
    for text in need!(samples("hardware")) {
        let imported = from_hardware(&text).unwrap();
        let lab = filled(&imported);
        assert_sound(&lab);
        let rows: Vec<_> = text.lines().skip(1).collect();
        assert_eq!(lab.machines.len(), rows.len());
        for (machine, row) in lab.machines.iter().zip(&rows) {
            assert!(
                row.starts_with(machine.name.as_str())
                    && row.contains(&machine.boot_nic.mac.to_string())
            );
        }
        let logins = if text.contains("bmc_password") { rows.len() } else { 0 };
        assert_eq!(imported.credentials.len(), logins);
        assert!(imported.lock.installs.is_empty());
    }
}

#[test]
fn a_damaged_talconfig_gives_a_lab_or_names_the_place() {
    let text = need!(samples("talconfig")).into_iter().min_by_key(String::len).unwrap();
    let lines: Vec<_> = text.lines().collect();
    for (index, line) in lines.iter().enumerate() {
        let key = line.split_inclusive(':').next().unwrap_or_default();
        for value in ["", "[]", "[[a]]", "{ a: b }", "a", "-1", "$UNSET", "${"] {
            let changed = format!("{key} {value}");
            let damaged = [&lines[..index], &[&changed], &lines[index + 1..]].concat().join("\n");
            match from_talconfig(talconfig(&damaged)) {
                Ok(imported) => assert!(!filled(&imported).machines.is_empty()),
                Err(refusal) => assert!(refusal.starts_with("talconfig.yaml, line "), "{refusal}"),
            }
        }
    }
}
