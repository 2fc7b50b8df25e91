//! A rehearsal's AMT, IPMI and Wake-on-LAN, with `ipmitool` and without.

use std::fs;
use std::path::PathBuf;

use seedbed_testkit::{need, program};

use super::lab_of;
use crate::support::{Lab, Ran, practice_lab, run};

const RACK: [(&str, &str); 4] = [
    ("amt", "amt 10.80.1.101"),
    ("old-amt", "amt old.example.com:16992"),
    ("ipmi", "ipmi 10.80.1.103"),
    ("asleep", "wake-on-lan"),
];
const BY_AMT: &str = "power on; power cycle; master bus reset, to PXE; power off; power on, to PXE";
const BY_IPMI: &str = "power up; power cycle; hard reset, to PXE; power down; power up, to PXE";

fn rehearse(lab: &Lab, machines: &[&str], path: Option<PathBuf>) -> Ran {
    let mut command = lab.seedbed_command("rehearse --keep");
    command.arg(lab.beside("kept")).args(["--", "sh", "-c", include_str!("rehearsed.sh"), "sh"]);
    let mut ran = run(command.args(machines).envs(path.map(|path| ("PATH", path))), "").ok();
    for machine in machines {
        ran = ran.says(&format!("{machine} is on\n"));
        ran = ran.says(&format!("error: {machine}: the BMC refused the login"));
    }
    ran
}

/// What follows `prefix` on a machine's console.
fn console(lab: &Lab, machine: &str, prefix: &str) -> String {
    let all = lab.read("../kept/.seedbed/rehearsal/consoles.log");
    let lines = all.lines().filter(|line| line.contains(&format!(" {machine}: ")));
    let said = lines.filter_map(|line| Some(line.split_once(prefix)?.1));
    let orders = said.filter(|text| !text.contains("refused") && !text.contains("failed"));
    orders.collect::<Vec<_>>().join("; ")
}

#[test]
fn played_bmcs_do_what_each_order_means() {
    need!(practice_lab().and(program("ipmitool")).and(program("curl")));
    let lab = lab_of(&RACK);
    rehearse(&lab, &["amt", "old-amt", "ipmi"], None).says("curl: 400").says("git, ipmitool\n");
    assert_eq!(console(&lab, "amt", "AMT: "), BY_AMT);
    assert_eq!(console(&lab, "old-amt", "AMT: "), BY_AMT);
    assert_eq!(console(&lab, "ipmi", "IPMI: "), BY_IPMI);
    assert_eq!(console(&lab, "asleep", "woken by "), "a magic packet");
    let lock = lab.read("../kept/lab.lock");
    let pinned = lock.split_once("bmcCertificates:\n").expect("a certificate is pinned").1;
    assert!(pinned.starts_with("  amt: ") && !pinned.contains("old-amt"), "{lock}");
}

#[test]
fn a_rehearsal_needs_no_ipmitool_and_says_that_a_real_run_does() {
    need!(practice_lab());
    let lab = lab_of(&RACK[2..]);
    let bare = lab.beside("bare");
    fs::create_dir(&bare).unwrap();
    for name in ["sh", "cat", "git", "mkfifo", "mktemp", "rm"] {
        std::os::unix::fs::symlink(need!(program(name)), bare.join(name)).unwrap();
    }
    rehearse(&lab, &["ipmi"], Some(bare)).says("ipmitool (install it before a real `up`)");
    assert_eq!(console(&lab, "ipmi", "IPMI: "), BY_IPMI);
}
