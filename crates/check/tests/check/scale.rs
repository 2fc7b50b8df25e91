//! A lab of 1,000 machines and 5,000 VMs, sound and full of mistakes.

use std::fmt::Write;
use std::net::Ipv4Addr;

use crate::labs::Checked;

/// With `collide`, all machines have one MAC and all hosts one address.
fn large_lab(machines: u32, collide: bool) -> Result<String, std::fmt::Error> {
    let number = |index: u32| if collide { 0 } else { index };
    let address = |index| Ipv4Addr::from(0x0a01_0100 + number(index));
    let mut text =
        "version: 1\nname: large\nnetworks: { lan: { subnet: 10.1.0.0/16 } }\n".to_owned();
    text += "boot: { network: lan, address: 10.1.0.5 }\nmachines:\n";
    for index in 0..machines {
        let (memory, mac) = (128 + index % 50, 0x0200_0000_0000 + u64::from(number(index)));
        writeln!(text, "  m{index}:\n    cpu: 32\n    memory: {memory}Gi")?;
        writeln!(text, "    disks: {{ system: {{ path: /dev/sda, size: 2TB }} }}")?;
        writeln!(text, "    nics: {{ eno1: {{ mac: '{mac:012x}' }} }}")?;
    }
    text += "harvester:\n  network: lan\n  vip: 10.1.0.10\n  podSubnet: 10.128.0.0/14\n  nodes:\n";
    for index in 0..machines {
        writeln!(text, "    m{index}: {{ address: {} }}", address(index))?;
    }
    text += "  images: { os: { url: 'https://example.com/os.img' } }\n  vms:\n";
    for index in 0..machines * 5 {
        writeln!(text, "    v{index}:\n      cpu: 2\n      memory: {}Gi", 4 + index % 13)?;
        writeln!(text, "      disks: {{ root: {{ image: os, size: {}Gi }} }}", 20 + index % 61)?;
        writeln!(text, "      nics: [{{ network: lan, address: {} }}]", address(machines + index))?;
    }
    Ok(text)
}

#[test]
fn a_sound_one_has_no_findings() {
    let checked = Checked::new(&large_lab(1000, false).unwrap());
    assert_eq!(checked.show(checked.findings.iter().take(3)), "");
}

#[test]
fn each_of_thousands_of_duplicates_is_offered_an_address_of_its_own() {
    let checked = Checked::new(&large_lab(1000, true).unwrap());
    let addresses = checked.findings.iter().filter(|found| found.rule == "duplicate-address");
    let offers: std::collections::HashSet<_> = addresses.map(|found| &found.help).collect();
    assert_eq!((offers.len(), checked.findings.len()), (5999, 5999 + 999));
}
