//! Drives headless Chromium over its debugging pipe.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use seedbed_testkit::{Lack, program};
use serde_json::{Value, json};
use tempfile::TempDir;

const FLAGS: [&str; 9] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(super) fn chromium() -> Result<PathBuf, Lack> {
    program("chromium-headless-shell").or_else(|_| program("chromium"))
}

pub(super) struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Exceptions, and what the browser refused to load or to do.
    pub(super) complaints: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub(super) fn open(chromium: &Path, url: &str) -> Self {
        let profile = tempfile::tempdir().expect("a temporary folder");
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#])
            .arg(chromium)
            .args(FLAGS)
            .args(nix::unistd::geteuid().is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("Chromium starts");
        let replies = BufReader::new(process.stdout.take().expect("it is piped"));
        let mut browser = Self {
            process,
            replies,
            session: None,
            calls: 0,
            complaints: Vec::new(),
            _profile: profile,
        };
        let tab = browser.call("Target.createTarget", &json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", &attach)["sessionId"].take());
        browser.call("Runtime.enable", &json!({}));
        browser.call("Log.enable", &json!({}));
        browser.resize(1280);
        browser.call("Page.navigate", &json!({ "url": url }));
        browser.until("document.querySelector('[aria-current]')");
        browser
    }

    pub(super) fn call(&mut self, method: &str, parameters: &Value) -> Value {
        self.calls += 1;
        let mut request = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        let pipe = self.process.stdin.as_mut().expect("it is piped");
        pipe.write_all(format!("{request}\0").as_bytes()).expect("Chromium listens");
        loop {
            let mut reply = Vec::new();
            self.replies.read_until(0, &mut reply).expect("Chromium answers");
            assert_eq!(reply.pop(), Some(0), "Chromium has ended");
            let mut reply: Value = serde_json::from_slice(&reply).expect("it speaks JSON");
            if reply["id"] == self.calls {
                return reply["result"].take();
            }
            if reply["method"] == "Runtime.exceptionThrown"
                || reply["params"]["entry"]["level"] == "error"
            {
                self.complaints.push(reply["params"].to_string());
            }
        }
    }

    /// The value of a JavaScript expression, or null if it throws.
    pub(super) fn value(&mut self, expression: &str) -> Value {
        let parameters = json!({ "expression": expression, "returnByValue": true });
        self.call("Runtime.evaluate", &parameters)["result"]["value"].take()
    }

    #[track_caller]
    pub(super) fn until(&mut self, condition: &str) {
        let give_up = Instant::now() + Duration::from_mins(3);
        while self.value(&format!("Boolean({condition})")) != true {
            if Instant::now() > give_up {
                let page = self.value("document.body.innerText");
                panic!("never {condition}\n{:#?}\n{page}", self.complaints);
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until an element is in view and holds these words.
    #[track_caller]
    pub(super) fn shows(&mut self, selector: &str, words: &str) {
        let (selector, words) = (json!(selector), json!(words));
        self.until(&format!(
            "[...document.querySelectorAll({selector})].some(it => it.checkVisibility() && it.textContent.includes({words}))"
        ));
    }

    pub(super) fn view(&mut self, name: &str) {
        self.value(&format!("location.hash = '{name}'"));
        self.shows(&format!("[data-view={name}]"), "");
    }

    pub(super) fn resize(&mut self, width: u32) {
        let metrics =
            json!({ "width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", &metrics);
    }

    pub(super) fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "End" => (35, ""),
            "ArrowDown" => (40, ""),
            _ => panic!("no code for the key {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", &event);
        }
    }

    /// Presses Tab until this element has the focus, which must then be marked.
    #[track_caller]
    pub(super) fn tab_to(&mut self, selector: &str) {
        let has_focus = format!("document.activeElement.matches({})", json!(selector));
        let is_reached = (0..20).any(|_| {
            self.press("Tab");
            self.value(&has_focus) == true
        });
        assert!(is_reached, "Tab does not reach {selector}");
        assert_eq!(self.value("getComputedStyle(document.activeElement).outlineStyle"), "solid");
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Waiting closes its pipe, at which it ends with all of its processes.
        let _ = self.process.wait();
    }
}
