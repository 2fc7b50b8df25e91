//! An armed machine's files, documents and reports, fetched with curl.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::FileExt;

use seedbed_netboot::{Armed, Payload, Server, Token};
use seedbed_testkit::{isolated, need, program};
use tempfile::TempDir;

use crate::network::{
    SERVER, TOKEN, boot_network, curl, folder, pattern, token, told_until, urls, within,
};

const KERNEL: usize = 5_000_000;
const ISO: u64 = 6 << 30;

fn arm() -> (Server, Armed, TempDir) {
    let files = folder(&[("kernel", &pattern(KERNEL))]);
    // Sparse, so it takes no room.
    File::create(files.path().join("iso")).unwrap().write_all_at(b"end", ISO - 3).unwrap();
    let payload = Payload {
        files: ["kernel", "iso"].map(|name| (name.into(), files.path().join(name))).into(),
        documents: [("config".into(), b"password: x".into())].into(),
        reports: ["done".into()].into(),
    };
    let server = Server::start(boot_network()).unwrap();
    let armed = server.arm("node-1", &token(), payload).unwrap();
    (server, armed, files)
}

fn next(armed: &Armed) -> String {
    within(30, armed.next_event()).unwrap().to_string()
}

fn text(arguments: &str) -> String {
    let output = curl(arguments);
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into()
}

fn send(request: &str) -> TcpStream {
    let mut stream = TcpStream::connect((SERVER, 8080)).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    stream
}

#[test]
fn a_download_is_told_from_start_to_last_byte_and_a_head_is_not() {
    need!(program("curl"));
    isolated(|| {
        let (_server, armed, _files) = arm();
        assert!(
            text(&format!("--head {}", urls().download("iso"))).contains("Length: 6442450944\r")
        );
        // Both come over one connection.
        let both =
            curl(&format!("{} {}?x=1", urls().download("kernel"), urls().download("config")));
        assert!(both.stdout == [pattern(KERNEL), b"password: x".into()].concat());
        assert_eq!(
            [next(&armed), next(&armed), next(&armed), next(&armed)],
            [
                "node-1 is fetching kernel (5000000 bytes)",
                "node-1 took kernel",
                "node-1 is fetching config (11 bytes)",
                "node-1 took config"
            ]
        );
    });
}

#[test]
fn ranges_reach_past_four_gigabytes() {
    need!(program("curl"));
    isolated(|| {
        let (server, _armed, _files) = arm();
        let (mut events, iso) = (server.events(), urls().download("iso"));
        let part = curl(&format!("--range 1000-1999 {}", urls().download("kernel")));
        assert_eq!(part.stdout, pattern(2000)[1000..]);
        told_until(&mut events, "node-1 took 1000 bytes of kernel");
        let tail = text(&format!("--include --range {}- {iso}", ISO - 3));
        assert!(tail.starts_with("HTTP/1.1 206") && tail.ends_with("\r\n\r\nend"), "{tail}");
        assert!(tail.contains("Content-Range: bytes 6442450941-6442450943/6442450944"), "{tail}");
        told_until(&mut events, "node-1 took iso");
        assert!(text(&format!("--range {ISO}- {iso}")).contains("416"));
        assert_eq!(text(&format!("--range 0-7 {}", urls().download("config"))), "password");
    });
}

#[test]
fn a_download_ends_when_the_client_leaves_or_the_machine_is_disarmed() {
    need!(program("curl"));
    isolated(|| {
        let (server, armed, _files) = arm();
        let mut events = server.events();
        let request = format!("GET /armed/{TOKEN}/iso HTTP/1.1\r\n\r\n");
        send(&request).read_exact(&mut [0; 1000]).unwrap();
        let told = told_until(&mut events, "node-1 stopped fetching iso");
        assert!(told[1].ends_with("it hung up"), "{told:?}");

        let mut stream = send(&request);
        stream.read_exact(&mut [0; 1000]).unwrap();
        drop(armed);
        assert!(io::copy(&mut stream, &mut io::sink()).unwrap() < ISO / 100);
        told_until(&mut events, "it is no longer armed");
        assert!(text(&urls().download("config")).contains("404"));
        told_until(&mut events, "the token in its URL is that of no armed machine");
    });
}

#[test]
fn one_token_opens_one_payload_and_is_never_told() {
    need!(program("curl"));
    isolated(|| {
        let (server, _armed, _files) = arm();
        let other = Token::new("the-token-of-node-2").unwrap();
        let _other = server.arm("node-2", &other, Payload::default()).unwrap();
        let mut events = server.events();
        for path in [
            "armed/the-token-of-node-2/config".to_owned(),
            format!("armed/{TOKEN}0/config"),
            format!("armed/{TOKEN}/{TOKEN}"),
            format!("armed/{TOKEN}"),
            format!("report/{TOKEN}/{TOKEN}"),
            format!("files/{TOKEN}"),
            format!("{TOKEN}/%1b[2J"),
        ] {
            assert!(
                text(&format!("--globoff http://10.0.0.2:8080/{path}")).contains("404"),
                "{path}"
            );
            assert!(!told_until(&mut events, "was refused").concat().contains('\x1b'));
        }
    });
}

#[test]
fn a_report_takes_any_method_and_a_bounded_body() {
    need!(program("curl"));
    isolated(|| {
        let (_server, armed, files) = arm();
        let (url, large) = (urls().report("done"), files.path().join("kernel"));
        assert_eq!(armed.report("done"), None);
        for (how, body) in [
            ("", ""),
            ("--data a", "a"),
            ("--request PUT --header Transfer-Encoding:chunked --data bb", "bb"),
            ("--header Expect:100-continue --expect100-timeout 60 --data c", "c"),
        ] {
            assert!(curl(&format!("{how} {url}")).status.success(), "{how}");
            assert_eq!(next(&armed), "node-1 reported in: done");
            assert_eq!(armed.report("done").unwrap(), body.as_bytes());
        }
        for how in ["", "--header Transfer-Encoding:chunked"] {
            let said = text(&format!("{how} --data-binary @{} {url}", large.display()));
            assert!(said.contains("413"), "{said}");
            assert_eq!(next(&armed), "node-1 was refused: its report is over 1 MiB");
        }
    });
}

#[test]
fn a_malformed_request_is_refused() {
    isolated(|| {
        let _armed = arm();
        let report = format!("POST /report/{TOKEN}/done HTTP/1.1\r\n");
        for request in [
            "\x16\x03\x01 hello\r\n\r\n".to_owned(),
            format!("GET /{} HTTP/1.1\r\n\r\n", "a".repeat(20_000)),
            format!("{report}Content-Length: -1\r\n\r\n"),
            format!("{report}Transfer-Encoding: chunked\r\n\r\nzz\r\n"),
        ] {
            let answer = io::read_to_string(send(&request)).unwrap();
            assert!(answer.starts_with("HTTP/1.1 400"), "{answer}");
        }
    });
}

#[test]
fn unread_events_are_bounded_yet_none_that_is_news_is_lost() {
    isolated(|| {
        let (server, armed, _files) = arm();
        let mut events = server.events();
        let mut stream = send("");
        let mut get = |path: &str, end: &[u8]| {
            stream.write_all(format!("GET {path} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
            let (mut answer, mut buffer) = (Vec::new(), [0; 1000]);
            while !answer.ends_with(end) {
                let length = stream.read(&mut buffer).unwrap();
                assert!(length > 0);
                answer.extend(&buffer[..length]);
            }
        };
        for _ in 0..5000 {
            get(&format!("/armed/{TOKEN}/config"), b"password: x");
        }
        get(&format!("/report/{TOKEN}/done"), b"\r\n\r\n");
        let told = told_until(&mut events, "reported in");
        assert!(told[0].starts_with("the boot server left out"), "{}", told[0]);
        let unread: Vec<_> = std::iter::from_fn(|| armed.try_next_event()).collect();
        assert_eq!(unread.len(), 4097);
        assert_eq!(unread[4096].to_string(), "node-1 reported in: done");
    });
}
