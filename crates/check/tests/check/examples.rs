//! Every rule's own examples, the reference labs, and `allow`.

use std::collections::HashSet;

use seedbed_check::rules;

use crate::labs::{BASE, Checked, HOMELAB, MINIMAL, PASSTHROUGH, all, expect_one, overlay};

fn over(lab: &str, fragment: &str) -> Checked {
    Checked::of(&overlay(lab, fragment).unwrap())
}

fn rule_names(checked: &Checked) -> Vec<&str> {
    checked.findings.iter().map(|found| found.rule).collect()
}

#[test]
fn each_bad_example_gives_one_finding_whose_fix_works() {
    all(rules().map(|rule| expect_one(BASE, rule.bad, rule.name)));
}

#[test]
fn each_good_example_gives_none() {
    let base = over(BASE, "{}");
    assert_eq!(rule_names(&base), ["single-control-plane"]);
    all(rules().map(|rule| {
        let good = over(BASE, rule.good);
        let new = good.since(&base);
        if new.is_empty() { Ok(()) } else { Err(format!("{}:\n{}", rule.name, good.show(new))) }
    }));
}

#[test]
fn rules_have_distinct_names_and_start_with_one_sentence() {
    let mut names = HashSet::new();
    for rule in rules() {
        assert!(names.insert(rule.name), "{} is listed twice", rule.name);
        let (summary, rest) = rule.explanation.split_once("\n\n").unwrap();
        assert!(summary.ends_with('.') && !summary.contains(". ") && !rest.is_empty(), "{summary}");
    }
}

#[test]
fn the_reference_labs_have_only_these_warnings() {
    let expected: [(&str, &[&str]); 3] = [
        (HOMELAB, &["quorum-on-harvester", "single-replica", "single-control-plane"]),
        (MINIMAL, &["single-control-plane", "single-control-plane"]),
        (PASSTHROUGH, &["pinned-vm"]),
    ];
    for (lab, warnings) in expected {
        let checked = over(lab, "allow: null");
        assert_eq!(rule_names(&checked), warnings, "{}", checked.show(&checked.findings));
        assert!(checked.errors().is_empty());
    }
}

#[test]
fn sound_variations_give_no_new_finding() {
    let cases = [
        (MINIMAL, "harvester: null\nmachines: { hci: null }"),
        (MINIMAL, "platform: null\ngit: null\nmachines: { brain: null }"),
        (HOMELAB, "boot: { seed: { address: 10.10.30.9 } }"),
        (HOMELAB, "platform: { nodes: { platform-cp-2: { vm: { install: netboot } } } }"),
        (HOMELAB, "harvester: { storageNetwork: { range: 10.10.60.10-10.10.60.21 } }"),
        (MINIMAL, "platform: null\ngit: null\nharvester: null"),
        (HOMELAB, "networks: { vips: { vlan: null } }"),
        (
            HOMELAB,
            "machines: { vp6630: { nics: { eth0: null, wan: { mac: 02:00:00:00:00:01 } } } }\nrouter: { uplink: { nic: wan } }",
        ),
        (
            HOMELAB,
            "harvester: { vms: { toolbox: { nics: [{ network: services, address: 10.10.20.50 }] } } }",
        ),
        (
            HOMELAB,
            "networks: { cluster: { dhcp: null } }\ntenants: { media: { provider: harvester }, dev: { provider: harvester } }",
        ),
        (
            HOMELAB,
            "router: { access: { from: [10.0.0.0/8], web: true, networks: [vips] }, reach: [192.168.1.30] }",
        ),
        (
            HOMELAB,
            "platform: { loadBalancer: { peerAsn: 65000 }, patches: [{ apiVersion: v1alpha1, kind: OOMConfig }] }",
        ),
        (HOMELAB, "networks: { mgmt: { dns: [10.10.10.50, 10.10.10.1] } }"),
        (HOMELAB, "machines: { ms02-1: { power: { amt: 10.10.10.11 } } }"),
        (
            BASE,
            "machines: { hv-1: { power: { ipmi: '10.0.0.5:6230' } }, hv-2: { power: { ipmi: '10.0.0.5:6231' } } }",
        ),
        (
            BASE,
            "machines: { hv-1: { power: { redfish: 'https://10.0.0.9/1' } }, hv-2: { power: { redfish: 'https://10.0.0.9/2' } } }",
        ),
        (
            BASE,
            "networks: { san: { subnet: 10.0.60.0/24 } }\nharvester: { uplinks: { san: { nics: [eno2], networks: [san] } }, storageNetwork: { network: san } }",
        ),
        (BASE, "harvester: { images: { no: { file: a b.img }, '1.10': { file: c.img } } }"),
        (
            BASE,
            "platform: { nodes: { brain: { machine: brain, address: 10.0.0.10 }, cp-1: null } }\nallow: [single-control-plane]",
        ),
    ];
    all(cases.map(|(lab, fragment)| {
        let checked = over(lab, fragment);
        let new = checked.since(&over(lab, "{}"));
        if new.is_empty() { Ok(()) } else { Err(format!("{fragment}\n{}", checked.show(new))) }
    }));
}

#[test]
fn files_as_people_save_them_give_the_same_findings() {
    let clean = Checked::new(HOMELAB);
    let saved = format!("\u{feff}{}", HOMELAB.replace('\n', "\r\n").replace("64Gi", "64GiB"));
    let saved = Checked::new(&saved);
    let json = |it: &Checked| it.findings.iter().map(|f| it.sources.to_json(f)).collect::<Vec<_>>();
    assert_eq!(json(&saved), json(&clean));
}

#[test]
fn a_finding_shows_both_lines_what_would_happen_and_a_fix() {
    let text = "\
version: 1
name: lab
networks:
  lan: { subnet: 10.0.0.0/24 }
boot: { network: lan, address: 10.0.0.1 }
";
    let checked = Checked::new(text);
    let expected = "\
error[duplicate-address]: this workstation has the address of the gateway of `lan`
 --> lab.yaml:5:32
  |
4 |   lan: { subnet: 10.0.0.0/24 }
  |                  ----------- the gateway defaults to 10.0.0.1
5 | boot: { network: lan, address: 10.0.0.1 }
  |                                ^^^^^^^^
  |
  = note: both would answer at 10.0.0.1
  = help: use `10.0.0.2`, which is free";
    assert_eq!(checked.show(&checked.findings), expected);
}

#[test]
fn allow_drops_warnings_and_never_errors() {
    let allowed = over(HOMELAB, "allow: [single-replica, quorum-on-harvester, from-another-crate]");
    assert_eq!(rule_names(&allowed), ["single-control-plane"]);

    let error = over(BASE, "allow: [duplicate-address]\nharvester: { vip: 10.0.0.5 }");
    assert_eq!(rule_names(&error), ["single-control-plane", "duplicate-address", "allowed-error"]);

    let slip = over(BASE, "allow: [single-controlplan]");
    assert_eq!(rule_names(&slip), ["single-control-plane", "unknown-name"]);
    assert_eq!(slip.findings[1].help, "did you mean `single-control-plane`?");
}

#[test]
fn the_fixes_of_one_run_can_all_be_taken_together() {
    let fragment = "
harvester:
  vip: 10.0.0.10
  nodes: { hv-1: { address: 10.0.0.10 }, hv-2: { address: 10.0.0.10 }, hv-3: { address: 10.0.9.11 } }
networks:
  a: { vlan: 20, subnet: 10.0.20.0/24 }
  b: { vlan: 20, subnet: 10.0.20.0/24 }";
    let checked = over(BASE, fragment);
    assert_eq!(checked.errors().len(), 8, "{}", checked.show(checked.errors()));
    let mended = checked.mended(&checked.errors()).unwrap();
    assert_eq!(mended.show(mended.errors()), "");
}
