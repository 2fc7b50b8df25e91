//! `up` is safe to kill, and two never run at once.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use seedbed_testkit::need;

use super::{UP, assert_built_once};
use crate::support::{Lab, practice_lab};

/// The event that follows a member's removal from etcd, whatever it saw: etcd may carry out the
/// removal and still let the call time out.
pub(crate) const ETCD_WAS_TOLD: &str = r#"to leave etcd and switch off","seen":""#;

/// Starts `up`, and returns once it has sent an event that holds all of `words`.
pub(crate) fn start_until(lab: &Lab, words: &[&str]) -> Child {
    start_with_until(lab, UP, words)
}

/// Starts `up` in a process group of its own, and gives its events as they come.
pub(crate) fn start(lab: &Lab, arguments: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut command = lab.seedbed_command(arguments);
    let mut child = command.stdout(Stdio::piped()).process_group(0).spawn().expect("up starts");
    let output = BufReader::new(child.stdout.take().expect("its output is piped"));
    (child, output.lines().map_while(Result::ok))
}

pub(crate) fn start_with_until(lab: &Lab, arguments: &str, words: &[&str]) -> Child {
    let (child, mut events) = start(lab, arguments);
    read_until(&mut events, words);
    child
}

/// Reads on to the next event that holds all of `words`.
#[track_caller]
pub(crate) fn read_until(events: &mut impl Iterator<Item = String>, words: &[&str]) {
    let mut earlier = Vec::new();
    let found = events.any(|event| {
        earlier.push(event.clone());
        words.iter().all(|word| event.contains(word))
    });
    assert!(found, "up ended before {words:?}:\n{}", earlier.join("\n"));
}

pub(crate) fn kill(mut child: Child) {
    killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL).expect("it is still running");
    child.wait().expect("it ends");
}

#[test]
fn killed_while_talos_and_the_platform_come_up() {
    need!(practice_lab());
    assert_built_once(Lab::example("minimal").rehearse(None, |lab| {
        kill(start_until(lab, &["waiting", r#""secrets""#]));
        kill(start_until(lab, &["install/brain", "maintenance mode"]));
        let secrets = lab.read("secrets.sops.yaml");
        kill(start_until(lab, &["install/brain", "it took its config"]));
        kill(start_until(lab, &["platform/etcd", "accept the bootstrap"]));
        kill(start_until(lab, &["platform/kubeconfig", "waiting"]));
        kill(start_until(lab, &["platform/argocd", "take its objects"]));
        kill(start_until(lab, &["repository/update", "acting"]));
        lab.seedbed(UP).ok();
        lab.seedbed("status").ok();
        assert_eq!(lab.read("secrets.sops.yaml"), secrets);
    }));
}

#[test]
fn killed_on_both_sides_of_harvesters_point_of_no_return() {
    need!(practice_lab());
    assert_built_once(Lab::example("minimal").rehearse(None, |lab| {
        // The disk is erased by now, and the installer still needs us.
        kill(start_until(lab, &["install/hci", "fetch its ISO"]));
        // Now it does not, and its report of success will reach nobody.
        kill(start_until(lab, &["install/hci", "installer to finish"]));
        std::thread::sleep(std::time::Duration::from_secs(2));

        let running = start_until(lab, &["harvester/kubeconfig"]);
        let holder = format!("held by `seedbed up`, pid {}", running.id());
        lab.seedbed(UP).exits(1).says(&holder);
        lab.seedbed("render").exits(1).says(&holder);
        kill(running);

        lab.seedbed(UP).ok();
        lab.seedbed("status").ok();
    }));
}
