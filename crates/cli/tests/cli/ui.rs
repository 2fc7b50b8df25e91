//! `seedbed ui`, over HTTP and in Chromium.

mod browser;
mod page;
mod runs;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::time::Duration;

use crate::support::Lab;

/// A command that serves the page.
struct Served {
    process: Child,
    url: String,
}

impl Served {
    fn start(lab: &Lab) -> Self {
        let mut command = lab.seedbed_command("ui --port 0");
        let mut process =
            command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("it starts");
        let url = BufReader::new(process.stdout.take().expect("it is piped")).lines().next();
        Self { process, url: url.expect("it prints a line").expect("it is text") }
    }

    fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    fn send(&self, request: &str, host: &str) -> BufReader<TcpStream> {
        let mut stream = TcpStream::connect(self.address()).expect("it listens");
        stream.set_read_timeout(Some(Duration::from_mins(1))).expect("it is a socket");
        let request = format!("{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        stream.write_all(request.as_bytes()).expect("it reads");
        BufReader::new(stream)
    }

    fn ask(&self, request: &str, host: &str) -> String {
        let mut answer = String::new();
        self.send(request, host).read_to_string(&mut answer).expect("it answers");
        answer
    }

    /// The first message of the stream, which holds all that the page is told of the files.
    fn lab(&self) -> String {
        let mut lines = self.send("GET /stream", "localhost").lines().map_while(Result::ok);
        lines.find(|line| line.starts_with("data:")).expect("a message comes")
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn it_answers_only_reads_of_its_own_files_under_loopbacks_names() {
    let lab = Lab::example("homelab");
    let served = Served::start(&lab);
    assert!(served.url.starts_with("http://127.0.0.1:"));
    for host in [served.address(), "localhost", "LOCALHOST:9000", "[::1]:9000"] {
        let answer = served.ask("GET /", host);
        assert!(answer.starts_with("HTTP/1.1 200"), "{host}: {answer}");
        assert!(answer.contains("content-security-policy: default-src 'none';"));
    }
    for host in ["", "other.example", "localhost.other.example:80", "localhost:80@other.example"] {
        for request in ["GET /", "GET /stream", "GET /missing"] {
            assert!(served.ask(request, host).starts_with("HTTP/1.1 403"), "{request} as {host}");
        }
    }
    for request in ["POST /", "PUT /stream", "DELETE /lab.yaml"] {
        assert!(served.ask(request, "localhost").starts_with("HTTP/1.1 405"), "{request}");
    }
    for request in ["GET /lab.yaml", "GET /../lab.yaml", "GET /.seedbed/events.jsonl"] {
        assert!(served.ask(request, "localhost").starts_with("HTTP/1.1 404"), "{request}");
    }
    assert!(served.lab().contains("ms02-1"));
    assert_eq!(lab.snapshot(&[]).len(), 1, "nothing is written");
}

#[test]
fn a_port_that_is_taken_is_named() {
    let lab = Lab::example("minimal");
    let served = Served::start(&lab);
    let port = served.address().trim_start_matches("127.0.0.1:");
    let refusal = format!("cannot serve the page on {}", served.address());
    lab.seedbed(&format!("ui --port {port}")).exits(1).says(&refusal);
}

#[test]
fn a_secret_beside_a_finding_is_not_sent() {
    let lab = Lab::example("homelab");
    lab.write(
        "install.yaml",
        "scheme_version: 1\ntoken: hunter2a\nos:\n  password: hunter2b\n  hostnme: one\ninstall:\n  mode: create\n",
    );
    let served = Served::start(&lab);
    let told = served.lab();
    assert!(told.contains("hostnme: one") && told.contains("password: ••••"), "{told}");
    assert!(!told.contains("hunter2"), "{told}");

    lab.edit("lab.yaml", "https://git.", "https://me:hunter2c@git.");
    lab.edit("lab.yaml", "      cpu: 2\n", "      cloudInit: hunter2d\n      cpu: two\n");
    let told = served.lab();
    assert!(told.contains("https://••••@git.") && told.contains("cpu: two"), "{told}");
    assert!(!told.contains("hunter2"), "{told}");
}

#[test]
fn a_lock_that_cannot_be_read_is_named() {
    let lab = Lab::example("homelab");
    lab.write("lab.lock", "version: 99\n");
    let told = Served::start(&lab).lab();
    assert!(told.contains(r#""design":null"#) && told.contains("lab.lock"), "{told}");
}
