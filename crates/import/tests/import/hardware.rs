//! A hardware.csv, clean and as people save it.

use std::fmt::Write;

use secrecy::ExposeSecret;
use seedbed_import::{Hardware, Inputs, Protocol};

use crate::support::{filled, from_hardware, hardware, open_keys, reason, run};

const CLEAN: &str = "\
hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk,vlan_id
007,10.1.0.7,root,hunter2,02:00:00:00:0a:01,10.1.8.7,255.255.252.0,10.1.8.1,1.1.1.1|8.8.8.8,type=cp,/dev/sda,
no,,,,02:00:00:00:0a:02,10.1.20.8,255.255.255.0,10.1.20.1,1.1.1.1,,/dev/nvme0n1,20
";

#[test]
fn rows_become_machines_and_networks() {
    let hardware = Hardware { protocol: Some(Protocol::Redfish), ..hardware(CLEAN) };
    let imported = run(Inputs { hardware: Some(hardware), ..Inputs::default() }).unwrap();
    let lab = filled(&imported);
    assert_eq!(lab.name.as_str(), "my-lab");
    assert_eq!(lab.boot.network.subnet.to_string(), "10.1.8.0/22");
    assert_eq!(lab.boot.network.dns.len(), 2);
    assert_eq!(lab.networks.named("vlan-20").unwrap().vlan.unwrap().id(), 20);
    assert_eq!(lab.machines.named("007").unwrap().power.to_string(), "redfish");
    assert_eq!(lab.machines.named("no").unwrap().system_disk.path.as_str(), "/dev/nvme0n1");
    assert_eq!(imported.credentials[0].1.expose_secret(), "root:hunter2");
    assert!(!imported.lab.contains("hunter2"));
    assert!(reason(&imported, "labels type=cp of 007").contains("role"));
    assert!(reason(&imported, "address 10.1.20.8 of no").contains("only the node"));
}

#[test]
fn the_protocol_of_a_bmc_is_not_guessed() {
    assert!(open_keys(&from_hardware(CLEAN).unwrap()).contains(&"machines.007.power"));
}

#[test]
fn a_spreadsheets_file_gives_the_same_lab() {
    let quoted = CLEAN
        .lines()
        .fold(String::new(), |text, line| text + "\"" + &line.replace(',', "\",\"") + "\"\n");
    let saved = [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!(",,,\n{CLEAN},,,,,,,,,,,\n\n"),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace("hostname", " Hostname").replace("ip_address", "IP Address"),
        CLEAN.replace("02:00:00:00:0a:01", "02-00-00-00-0A-01 "),
        quoted,
    ];
    let clean = from_hardware(CLEAN).unwrap();
    for text in saved {
        let imported = from_hardware(&text).unwrap();
        assert_eq!(imported.lab, clean.lab, "{text:?}");
        assert_eq!(imported.credentials[0].1.expose_secret(), "root:hunter2");
    }
    let text = CLEAN.replace(',', ";");
    let hardware = Some(Hardware { separator: b';', ..hardware(&text) });
    assert_eq!(run(Inputs { hardware, ..Inputs::default() }).unwrap().lab, clean.lab);
}

#[test]
fn what_the_lab_cannot_say_is_listed() {
    let text = CLEAN
        .replace("vlan_id", "rack")
        .replace("10.1.20.8,255.255.255.0", "10.1.9.8,255.255.252.0");
    let imported = from_hardware(&text).unwrap();
    assert!(reason(&imported, "column `rack`").contains("no key"));
    assert!(reason(&imported, "gateway `10.1.20.1` of no").contains("earlier row"));
}

#[test]
fn a_faulty_file_is_refused_with_its_line_and_never_its_password() {
    let many = (0..1001).fold("hostname,mac\n".to_owned(), |mut text, number| {
        writeln!(text, "m{number},{number:012}").unwrap();
        text
    });
    let cases = [
        (String::new(), "hardware.csv is empty"),
        (CLEAN.lines().next().unwrap().to_owned(), "line 1: no machine follows"),
        (CLEAN.split_once('\n').unwrap().1.to_owned(), "line 1: this must be the header"),
        (format!("Our rack\n{CLEAN}"), "remove any title above the header"),
        (format!("sep=,\n{CLEAN}"), "remove this `sep=` line"),
        (CLEAN.replace(',', ";"), "add `--separator ';'`"),
        (CLEAN.replace(',', "\t"), "add `--separator tab`"),
        (CLEAN.replace("labels", "mac"), "the column `mac` twice"),
        (
            CLEAN.replace('\n', "\r\n\r\n").replace("02:00:00:00:0a:02", "2.00E+10"),
            "line 5: `mac` is `2.00E+10`",
        ),
        (CLEAN.replace("0a:02", "0a:01"), "line 3: `mac` is that of an earlier row, 007"),
        (CLEAN.replace("252.0", "0.255"), "which is not a mask"),
        (
            CLEAN.replace("1.1.1.1|", "1.1.1.1,").replace("sda,", "sda,8"),
            "more cells than the header",
        ),
        (CLEAN.replace("type=cp", "\"type=cp"), "is a quote left open?"),
        (CLEAN.replace("hunter2", " hunter2"), "starts or ends with a space"),
        (CLEAN.replace("hunter2", "1.23457E+11"), "a spreadsheet has rounded"),
        (CLEAN.replace("10.1.0.7", ""), "`bmc_ip` is empty"),
        (many, "more than 1000 machines"),
    ];
    for (text, words) in cases {
        let refusal = from_hardware(&text).unwrap_err();
        assert!(refusal.contains(words) && !refusal.contains("hunter2"), "{words}: {refusal}");
    }
}
