//! The timeline of a run.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use seedbed_folder::Folder;
use seedbed_testkit::{need, program};
use serde_json::{Value, json};

use super::Served;
use super::browser::{Browser, chromium};
use super::page::MARKUP;
use crate::support::{Lab, practice_lab};

const ROUTER: &str = include_str!("../up/router.yaml");

#[test]
fn the_log_is_followed_through_trouble_and_into_the_next_run() {
    let chromium = need!(chromium());
    let lab = Lab::with(ROUTER);
    let state = Folder::at(&lab.root).unwrap().state();
    let write =
        |text: &str| state.append("events.jsonl").unwrap().write_all(text.as_bytes()).unwrap();
    let log = |kind: &str, mut event: Value| {
        event["event"] = kind.into();
        event["step"] = "install/gate".into();
        event["time"] = json!(jiff::Timestamp::now());
        write(&format!("{event}\n"));
    };
    let holder =
        |pid| format!("`seedbed up`, pid {pid}, run by me on here since 2020-01-01T00:00:00Z");
    state.write("lock", &holder(std::process::id())).unwrap();
    log("started", json!({ "title": MARKUP }));
    log("ask", json!({ "subject": MARKUP, "message": MARKUP }));
    log("of-a-later-release", json!({}));
    write("{\"event\": \"cut sh\n");

    let served = Served::start(&lab);
    let mut browser = Browser::open(&chromium, &served.url);
    browser.shows("#steps .running", MARKUP);
    browser.shows("#now", MARKUP);
    browser.shows("#steps .pending", "");
    browser.shows("#asks", MARKUP);

    for stage in ["asked", "kernel", "asked"] {
        log("reached", json!({ "subject": MARKUP, "stage": stage, "message": MARKUP }));
    }
    log("stalled", json!({ "subject": MARKUP, "message": "it took no address" }));
    browser.shows("#boots .warning", "it took no address");
    assert_eq!(
        browser.value("[boots.querySelectorAll('.stages').length, asks.children.length]"),
        json!([2, 0])
    );
    browser.resize(320);
    assert_eq!(browser.value("document.documentElement.scrollWidth <= 320"), true);
    assert_eq!(
        browser.value("document.querySelectorAll('main img, main b, main script').length"),
        0
    );

    // No process has this id.
    state.write("lock", &holder(0x7fff_ffff)).unwrap();
    browser.shows("#run-title", "Interrupted");

    log("started", json!({ "title": "again" }));
    log("failed", json!({ "cause": "the disk differs", "next": "mend the lab file" }));
    log("done", json!({}));
    browser.shows("#run-title", "Stopped");
    browser.shows("#failures", "the disk differs\nNext: mend the lab file");
    assert_eq!(browser.value("boots.children.length"), 0);

    state.remove("events.jsonl").unwrap();
    log("started", json!({ "title": "in a new log" }));
    browser.shows("#steps", "in a new log");

    // That the page is no longer served says nothing of the run.
    state.write("lock", &holder(std::process::id())).unwrap();
    browser.shows("#run-title", "Running");
    assert_eq!(browser.complaints, [""; 0]);
    drop(served);
    browser.shows("#run-title", "when this page last heard");
}

/// The browser watches `rehearse --ui` from outside, and curl `up --ui` from inside.
#[test]
fn a_rehearsal_is_watched_to_its_last_event() {
    let chromium = need!(chromium());
    need!(practice_lab());
    need!(program("curl"));
    let script = "read -r go
        curl -sN --retry 9 --retry-connrefused --retry-delay 1 http://127.0.0.1:7000/stream >heard &
        seedbed up --yes --ui=7000 && wait $! && grep -q '\"event\":\"done\"' heard";
    let lab = Lab::with(ROUTER);
    let mut command = lab.seedbed_command("rehearse --ui=0 -- sh -c");
    command.arg(script).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut served = Served { process: command.spawn().unwrap(), url: String::new() };
    let mut said =
        BufReader::new(served.process.stderr.take().unwrap()).lines().map_while(Result::ok);
    served.url =
        said.find_map(|line| Some(line.strip_prefix("The page is at ")?.to_owned())).unwrap();

    let mut browser = Browser::open(&chromium, &served.url);
    browser.view("run");
    browser.shows("#label", "Rehearsal");
    browser.shows("#run-title", "Nothing has run");
    drop(served.process.stdin.take());
    browser.shows("#steps .running", "install/gate");

    let said: Vec<_> = said.collect();
    assert!(served.process.wait().unwrap().success(), "{said:#?}");
    browser.shows("#connection", "stopped serving");
    browser.shows("#run-title", "Done");
    browser.shows("#boots .stages", "kernel");
}
