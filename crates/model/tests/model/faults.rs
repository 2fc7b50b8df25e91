//! One run shows every fault, and shows each once.

use crate::{HOMELAB, MINIMAL, PASSTHROUGH, edited, read};

type Edit = (&'static str, &'static str);

fn messages(lab: &str, edits: &[Edit]) -> Vec<String> {
    let mut messages: Vec<_> =
        read(&edited(lab, edits)).2.into_iter().map(|it| it.message).collect();
    messages.sort();
    messages
}

#[test]
fn no_fault_hides_another() {
    let bad_router_machine = ("cpu: 8", "cpu: many");
    let pairs: &[(&str, Edit, Edit)] = &[
        (HOMELAB, ("trunk: eth1", "trunk: eth9"), ("asn: 65000", "asn: big")),
        (HOMELAB, ("nic: eth0", "nic: eth9"), ("address: dhcp", "address: auto")),
        (HOMELAB, ("nic: eth0", "nic: eth9"), bad_router_machine),
        (HOMELAB, ("nic: eth0", "nic: eth9"), ("system:", "root:")),
        (HOMELAB, ("system:", "root:"), bad_router_machine),
        (HOMELAB, ("system:", "root:"), ("250GB", "250")),
        (HOMELAB, (", boot: true", ""), bad_router_machine),
        (HOMELAB, (", boot: true", ""), ("02:00:00:00:00:01", "02:00")),
        (HOMELAB, ("00:01\" }", "00:01\", boot: true }"), bad_router_machine),
        (HOMELAB, ("{ amt:", "{ ipmi: 10.0.0.1, amt:"), ("10.10.10.111", "10.10.10.999")),
        (
            MINIMAL,
            ("    nics:\n      enp1s0: { mac: \"02:00:00:00:01:01\" }\n", ""),
            ("32Gi", "32"),
        ),
        (MINIMAL, ("machine: brain, ", ""), ("192.168.177.10", "here")),
        (HOMELAB, ("{ vm:", "{ machine: um760, vm:"), ("10.10.30.11", "here")),
        (PASSTHROUGH, ("epyc/gpu", "epyc/tpu"), ("cpu: 64", "cpu: many")),
        (PASSTHROUGH, ("epyc/gpu", "epyc/tpu"), ("1000:0097", "1000")),
    ];
    for (lab, one, other) in pairs {
        let mut each = [messages(lab, &[*one]), messages(lab, &[*other])].concat();
        each.sort();
        assert_eq!(each.len(), 2, "{each:#?}");
        assert_eq!(messages(lab, &[*one, *other]), each);
    }
}

#[test]
fn an_image_has_one_source_whatever_else_is_wrong_with_it() {
    let source = "file: images/truenas.iso";
    for (written, count, words) in [
        ("", 1, "this image has no source"),
        ("sha512: [a]", 2, "this image has no source"),
        ("file: a, url: 'http://a'", 1, "an image has a `url` or a `file`, not both"),
        ("file: a, url: b", 2, "an image has a `url` or a `file`, not both"),
    ] {
        let found = messages(PASSTHROUGH, &[(source, written)]);
        assert!(found.len() == count && found.iter().any(|it| it == words), "{found:#?}");
    }
}

#[test]
fn an_uplinks_unknown_nic_does_not_wait_for_the_rules() {
    assert_eq!(
        messages(HOMELAB, &[("[enp3s0]", "[enp4s0]"), ("name: homelab", "")]),
        ["`ms02-1` has no NIC named `enp4s0`", "`name` is missing"]
    );
}

#[test]
fn one_slip_is_one_error() {
    for edit in [
        ("nics:", "nisc:"),
        ("disks:", "disk:"),
        ("boot: true", "boot: maybe"),
        ("boot: true", "bot: true"),
        ("machine: um760", "machin: um760"),
        ("machine: um760", "machine:um760"),
        ("{ mac: \"02:00:00:00:00:02\", boot: true }", "02:00:00:00:00:02"),
        ("trunk: eth1", "trunk: eth 1"),
        ("machine: vp6630", "machine: vp6631"),
        ("machines:", "machnes:"),
    ] {
        let found = messages(HOMELAB, &[edit]);
        assert_eq!(found.len(), 1, "{edit:?}: {found:#?}");
    }
}

#[test]
fn reading_stops_after_500_errors() {
    let keys: Vec<_> = (0..2000).map(|key| format!("key{key}: 0\n")).collect();
    let found = messages(&(MINIMAL.to_owned() + &keys.concat()), &[]);
    assert!(found.len() == 501 && found.iter().any(|it| it == "too many errors to list"));
}
