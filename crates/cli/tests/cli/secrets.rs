//! `seedbed secrets`, with the real sops.

use std::os::unix::fs::PermissionsExt;

use seedbed_testkit::{fetched, need};
use serde_json::json;

use crate::support::{Lab, run};

fn missing(lab: &Lab) -> Vec<String> {
    let list = lab.seedbed("secrets list --format json").ok().json();
    let users = list["secrets"]
        .as_array()
        .expect("a list")
        .iter()
        .filter(|secret| secret["source"] == "user" && secret["present"] == false);
    users.filter_map(|secret| secret["name"].as_str().map(str::to_owned)).collect()
}

#[test]
fn a_stored_secret_opens_with_plain_sops_exactly_as_typed() {
    let sops = need!(fetched("age-keygen").and(fetched("sops")));
    let lab = Lab::example("minimal");
    assert_eq!(missing(&lab), ["gitCredential", "bmcLogin.hci"]);
    let awkward = r#"root: p@ss "w\ord": $HOME {{ x }} é "#;
    lab.set_secret("bmcLogin.hci", &format!("\u{feff}{awkward}\r\n")).ok();
    assert_eq!(missing(&lab), ["gitCredential"]);

    let clear =
        run(lab.command(sops).args(["decrypt", "--output-type=json", "secrets.sops.yaml"]), "")
            .ok()
            .json();
    assert_eq!(clear, json!({ "version": 1, "bmcLogin.hci": awkward }));
    assert!(
        lab.snapshot(&[]).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("p@ss"))
    );
    assert_eq!(lab.beside("age.key").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_spare_machines_login_is_listed_and_not_demanded() {
    need!(fetched("age-keygen").and(fetched("sops")));
    let lab = Lab::example("minimal");
    let spare = "\nmachines:\n  spare:\n    cpu: 4\n    memory: 8Gi\n    \
        disks: { system: { path: /dev/sda, size: 1TB } }\n    \
        nics: { eno1: { mac: '02:00:00:00:03:01' } }\n    power: { ipmi: 192.168.177.121 }\n";
    lab.edit("lab.yaml", "\nmachines:\n", spare);
    let listed = || {
        let list = lab.seedbed("secrets list --format json").ok().json();
        let entry = list["secrets"].as_array().unwrap().last().unwrap();
        json!([entry["name"], entry["needed"], entry["present"]])
    };
    assert_eq!(listed(), json!(["bmcLogin.spare", false, false]));
    lab.seedbed("secrets list").ok().says("optional");
    lab.set_secret("bmcLogin.spare", "admin:password").ok();
    assert_eq!(listed(), json!(["bmcLogin.spare", false, true]));
}

#[test]
fn a_bad_value_is_refused_without_being_shown() {
    let lab = Lab::example("minimal");
    for (value, cause) in
        [("", "empty"), ("hunter2", "user:password"), ("a:hunter2\nb:c\n", "2 lines")]
    {
        let refusal = lab.set_secret("gitCredential", value).exits(1).says(cause);
        assert!(!refusal.stderr.contains("hunter2"));
    }
    assert_eq!(lab.snapshot(&[]).len(), 1);
}

#[test]
fn what_machines_keep_is_made_once() {
    need!(fetched("age-keygen").and(fetched("sops")));
    let lab = Lab::example("minimal");
    lab.set_secret("talosSecrets", "junk").exits(1).says("talosctl gen secrets");
    lab.set_secret("harvesterClusterToken", "mistyped").ok();
    lab.set_secret("harvesterClusterToken", "first").ok();
    lab.write("lab.lock", "version: 1\ninstalls:\n  hci: { system: harvester, version: 1.8.2, mac: '02:00:00:00:02:01' }\n");
    let stored = lab.read("secrets.sops.yaml");
    lab.set_secret("harvesterClusterToken", "second").exits(1).says("made once");

    std::fs::remove_file(lab.beside("age.key")).unwrap();
    lab.set_secret("gitCredential", "a:b")
        .exits(1)
        .says("cannot open secrets.sops.yaml with the age key");
    assert_eq!(lab.read("secrets.sops.yaml"), stored);
    assert!(!lab.beside("age.key").exists());
}

#[test]
fn an_edit_is_checked_and_leaves_nothing_in_clear() {
    need!(fetched("age-keygen").and(fetched("sops")));
    let lab = Lab::example("minimal");
    lab.set_secret("bmcLogin.hci", "root:old").ok();
    let edit = |editor: &str| {
        run(lab.seedbed_command("secrets edit bmcLogin.hci").env("VISUAL", editor), "")
    };
    edit("sed -i s/old/newer/").ok();
    edit("sed -i s/://").exits(1).says("user:password");
    edit("false").exits(1).says("nothing was stored");
    edit("grep -qx root:newer").ok();
    assert!(
        lab.snapshot(&[]).values().all(|bytes| !String::from_utf8_lossy(bytes).contains("newer"))
    );
    let pasted =
        lab.seedbed("secrets add-recipient AGE-SECRET-KEY-1ABC").exits(1).says("public half");
    assert!(!pasted.stderr.contains("1ABC"));
}
