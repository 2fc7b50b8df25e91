//! Gathers all that `seedbed` shows to others, and searches it for every secret.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::secret_strings;
use crate::support::{Lab, Ran, run};

/// Found through `PATH`, which holds nothing else, so that no other program can be run unseen.
const ON_PATH: [&str; 2] = ["git", "ipmitool"];
/// Found through a setting each.
const PINNED: [&str; 3] = ["talosctl", "sops", "helm"];
/// Notes its arguments, and becomes the program that it is named after.
const RECORDER: &str = r#"#!/bin/sh
printf '%s\n' "${0##*/} $*" >>"${0%/*}/arguments"
PATH=$WITNESSED_PATH exec "${0##*/}" "$@"
"#;

pub(super) struct Witness<'a> {
    lab: &'a Lab,
    recorders: PathBuf,
    /// Each text, after where it was seen.
    seen: Vec<(String, String)>,
}

impl<'a> Witness<'a> {
    pub(super) fn new(lab: &'a Lab) -> Self {
        let recorders = lab.beside("recorders");
        fs::create_dir(&recorders).expect("it is made");
        let path = env::var("PATH").expect("PATH is set");
        for program in ON_PATH.iter().chain(&PINNED) {
            let file = recorders.join(program);
            fs::write(
                &file,
                RECORDER.replace("$WITNESSED_PATH", &format!("'{}'", path.replace('\'', r"'\''"))),
            )
            .expect("it is written");
            fs::set_permissions(file, fs::Permissions::from_mode(0o700)).expect("it is there");
        }
        Self { lab, recorders, seen: Vec::new() }
    }

    pub(super) fn seedbed(&mut self, arguments: &str) -> Ran {
        let mut command = self.lab.seedbed_command(arguments);
        let settings = PINNED
            .map(|name| (format!("SEEDBED_{}", name.to_uppercase()), self.recorders.join(name)));
        let ran = run(command.env("PATH", &self.recorders).envs(settings), "");
        self.seen.push((
            format!("the output of `{arguments}`"),
            format!("{}{}", ran.stdout, ran.stderr),
        ));
        ran
    }

    /// Every file of `.seedbed/` but the credentials.
    pub(super) fn read_logs(&mut self) {
        for (path, bytes) in self.lab.snapshot(&[".git", "credentials"]) {
            if path.starts_with(self.lab.root.join(".seedbed")) {
                self.seen
                    .push((path.display().to_string(), String::from_utf8_lossy(&bytes).into()));
            }
        }
    }

    pub(super) fn assert_no_leak(mut self, tenants: &[&str]) {
        let lab = self.lab;
        self.read_logs();
        let arguments =
            fs::read_to_string(self.recorders.join("arguments")).expect("a program has run");
        for program in PINNED.iter().chain(&["git"]) {
            assert!(arguments.lines().any(|line| line.starts_with(program)), "{program} never ran");
        }
        self.seen.push(("a program's arguments".to_owned(), arguments));
        self.seen.push((
            "git's history".to_owned(),
            lab.output("git", &["log", "--patch", "--text", "--all"]),
        ));
        for cluster in ["platform", "harvester"] {
            let events =
                lab.kubectl(cluster, &["get", "events", "--all-namespaces", "--output=json"]);
            self.seen.push((format!("the events of {cluster}"), events));
        }
        assert!(
            self.seen
                .iter()
                .any(|(place, text)| place.ends_with("events.jsonl") && text.contains("install/"))
        );

        let stored = secret_strings(lab);
        let issued = issued_strings(lab, tenants);
        assert!(
            stored.len() > 25 && issued.len() == tenants.len() + 2,
            "{} {}",
            stored.len(),
            issued.len()
        );
        for secret in stored.iter().chain(&issued) {
            // As a Secret's data would hold it. The last letters depend on what follows.
            let encoded = BASE64_STANDARD.encode(&secret.as_bytes()[..secret.len() / 3 * 3]);
            for (place, text) in &self.seen {
                assert!(
                    !text.contains(secret) && !text.contains(&encoded),
                    "{place} holds {secret}"
                );
            }
        }
    }
}

/// What is secret but not in the store: the age key, Cluster API's token, and tenants' admin keys.
fn issued_strings(lab: &Lab, tenants: &[&str]) -> Vec<String> {
    let age = fs::read_to_string(env::var("SOPS_AGE_KEY_FILE").expect("the rehearsal sets it"))
        .expect("there is a key");
    let age = age.lines().filter(|line| line.starts_with("AGE-SECRET-KEY")).map(str::to_owned);
    let token = ["get", "secret/cluster-api-token", "--template={{.data.token | base64decode}}"];
    let keys = tenants.iter().map(|tenant| {
        let kubeconfig: Value =
            lab.seedbed(&format!("kubeconfig {tenant} --format json")).ok().json();
        kubeconfig["users"][0]["user"]["client-key-data"].as_str().expect("it has a key").to_owned()
    });
    age.chain([lab.kubectl("harvester", &token)]).chain(keys).collect()
}
