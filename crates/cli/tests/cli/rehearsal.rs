//! `seedbed rehearse` itself: it ends green, and leaves nothing behind however it ends.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getuid};
use seedbed_drivers::Program;
use seedbed_testkit::{fetched, need};
use serde_json::{Value, json};

use crate::support::{Lab, practice_lab, run};

/// Gives a command a temporary folder of its own, by which its processes can also be found.
fn marked<'a>(lab: &Lab, command: &'a mut Command) -> &'a mut Command {
    fs::create_dir(lab.beside("tmp")).expect("the folder is new");
    command.env("TMPDIR", lab.beside("tmp")).env("MARK", &lab.root)
}

/// The namespaces of every process that has the mark, or that shares a namespace with one that has.
fn processes(lab: &Lab, namespaces: &[std::path::PathBuf]) -> Vec<std::path::PathBuf> {
    let mark = format!("MARK={}", lab.root.display());
    let all = fs::read_dir("/proc").expect("/proc is mounted").flatten().map(|entry| entry.path());
    all.filter_map(|process| {
        let namespace = fs::read_link(process.join("ns/pid")).ok()?;
        let has_mark =
            String::from_utf8_lossy(&fs::read(process.join("environ")).ok()?).contains(&mark);
        (has_mark || namespaces.contains(&namespace)).then_some(namespace)
    })
    .collect()
}

#[test]
fn the_minimal_lab_ends_green_without_root_or_upstream() {
    need!(practice_lab());
    let lab = Lab::example("minimal");
    let before = lab.snapshot(&[]);
    // An ordinary user may be unable to reach the build folder or root's cache.
    fs::set_permissions(lab.beside(""), fs::Permissions::from_mode(0o777)).unwrap();
    fs::copy(env!("CARGO_BIN_EXE_seedbed"), lab.beside("seedbed")).unwrap();
    let mut command = lab.command(lab.beside("seedbed"));
    for program in Program::ALL {
        let (source, copy) = (need!(fetched(program.name())), lab.beside(program.name()));
        fs::hard_link(&source, &copy).or_else(|_| fs::copy(&source, &copy).map(drop)).unwrap();
        command.env(program.setting(), copy);
    }
    if getuid().is_root() {
        command
            .uid(65534)
            .gid(65534)
            .env("HOME", lab.beside("home"))
            .env("PATH", "/usr/local/bin:/usr/bin:/bin");
    }
    marked(&lab, &mut command).args(["rehearse", "--report"]).arg(lab.beside("report.json"));
    fs::set_permissions(lab.beside("tmp"), fs::Permissions::from_mode(0o777)).unwrap();

    run(&mut command, "")
        .ok()
        .says("1 running, 0 halted")
        .says("Real:")
        .says("Played:")
        .says("not a test on hardware");
    let report: Value =
        serde_json::from_slice(&fs::read(lab.beside("report.json")).unwrap()).unwrap();
    assert_eq!(report["machines"], json!({ "brain": { "installs": 1 }, "hci": { "installs": 1 } }));
    assert_eq!(report["clusters"]["platform"]["bootstraps"], 1);
    assert_eq!(lab.snapshot(&[]), before);
    assert_eq!(fs::read_dir(lab.beside("tmp")).unwrap().count(), 0);
    assert!(processes(&lab, &[]).is_empty());
}

#[test]
fn ctrl_c_leaves_nothing_behind() {
    need!(practice_lab());
    let lab = Lab::example("minimal");
    let before = lab.snapshot(&[]);
    let mut command = lab.seedbed_command("rehearse --format json");
    let mut child = marked(&lab, &mut command)
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    let mut events = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(
        events.any(|event| event.contains(r#""step":"platform/kubeconfig""#)),
        "etcd never started"
    );

    let mut namespaces = processes(&lab, &[]);
    namespaces.retain(|namespace| *namespace != fs::read_link("/proc/self/ns/pid").unwrap());
    assert!(!namespaces.is_empty(), "the search would have missed a survivor");
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGINT).unwrap();
    assert!(!child.wait().unwrap().success());

    let gone = (0..50).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        processes(&lab, &namespaces).is_empty()
    });
    assert!(gone);
    assert_eq!(lab.snapshot(&[]), before);
    assert_eq!(fs::read_dir(lab.beside("tmp")).unwrap().count(), 0);
}

#[test]
fn a_command_gives_its_own_output_and_status() {
    need!(practice_lab());
    let lab = Lab::example("minimal");
    let mut command = lab.seedbed_command("rehearse --keep");
    command.arg(lab.beside("kept")).args(["--", "sh", "-c", "echo made > note; echo said; exit 7"]);
    assert_eq!(run(&mut command, "").exits(7).stdout, "said\n");
    assert_eq!(fs::read_to_string(lab.beside("kept/note")).unwrap(), "made\n");
    assert!(!lab.root.join("note").exists());
}
