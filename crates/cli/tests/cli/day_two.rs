//! A lab after its bootstrap: changed, upgraded, broken, restored and switched off.
//!
//! A bootstrap is most of a test's time, so some of these go on from the labs that `up`'s tests build.

mod guests;
pub(crate) mod harvester;
pub(crate) mod openbao;
mod platform;
mod router;
pub(crate) mod tenants;

use serde_json::Value;

use crate::support::{Lab, eventually, fault};
use crate::up::interruption::{kill, start_with_until};

/// Each change that `plan` finds, on a line: its kind, its subject, and all its words.
#[track_caller]
fn plan(lab: &Lab, orders: &str) -> String {
    let plan = lab.seedbed(&format!("plan --format json {orders}")).ok().json();
    let line = |change: &Value| {
        let text = |key: &str| change[key].as_str().unwrap_or_default().to_owned();
        let marks = ["restarts", "erases"]
            .map(|key| change[key].as_str().map(|it| format!("; {key} {it}")));
        let marks: String = marks.into_iter().flatten().collect();
        format!("{} {}: {}{marks}", text("kind"), text("subject"), text("what"))
    };
    plan["changes"].as_array().expect("a list").iter().map(line).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_plans(lab: &Lab, orders: &str, lines: &[&str]) {
    let found = plan(lab, orders);
    for line in lines {
        assert!(found.contains(line), "no `{line}` in:\n{found}");
    }
}

/// Shows that `up` refuses an edit before any step, and takes the edit back.
#[track_caller]
fn assert_refused(lab: &Lab, from: &str, to: &str, words: &str) {
    let before = lab.read("lab.yaml");
    lab.edit("lab.yaml", from, to);
    let refused =
        lab.seedbed("up --yes --format json").exits(1).says(words).says("nothing was touched");
    assert_eq!(refused.stdout, "");
    lab.write("lab.yaml", &before);
}

/// Runs a command up to an event with these words, and kills it there.
#[track_caller]
fn interrupt(lab: &Lab, command: &str, words: &[&str]) {
    kill(start_with_until(lab, &format!("{command} --format json"), words));
}

/// Returns once the practice lab has carried out a fault.
fn cause(name: &str) {
    let file = fault(name);
    eventually(|| !file.exists());
}

fn kubectl(lab: &Lab, cluster: &str, line: &str) -> String {
    lab.kubectl(cluster, &line.split(' ').collect::<Vec<_>>())
}

fn listens(address: &str) -> bool {
    let address = address.parse().expect("an address and a port");
    std::net::TcpStream::connect_timeout(&address, std::time::Duration::from_secs(1)).is_ok()
}
