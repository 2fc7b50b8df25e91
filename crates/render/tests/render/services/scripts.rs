//! The scripts that Jobs run.

use std::fs;
use std::process::Command;

use seedbed_testkit::{need, program};

use super::crossplane::{Crossplane, manifest};
use super::{PLATFORM, homelab, only, text};
use crate::support::run;

#[test]
fn old_snapshots_go_only_when_a_new_one_is_kept() {
    let (crossplane, sh) = (need!(Crossplane::new()), need!(program("sh")));
    let children = crossplane.children(&only(&homelab(), PLATFORM));
    let job =
        &manifest(&children["etcd-snapshot"]).expect("it is an Object")["spec"]["jobTemplate"];
    let script = text(&job["spec"]["template"]["spec"]["containers"][0]["command"][2]);

    let scratch = tempfile::tempdir().expect("a temporary folder");
    let (snapshot, folder) = (scratch.path().join("snapshot"), scratch.path().join("my export"));
    fs::create_dir(&folder).expect("the folder is new");
    let before =
        ["20200101T020000Z.snapshot", "20200102T020000Z.snapshot", "before upgrade.snapshot"];
    for name in before {
        fs::write(folder.join(name), "old").expect("the file is written");
    }
    let keep = |content: &str| {
        fs::write(&snapshot, content).expect("the file is written");
        let mut command = Command::new(&sh);
        command.args(["-c", script]).env("RETAIN", "2");
        let kept = run(command.env("SNAPSHOT", &snapshot).env("FOLDER", &folder), "").is_ok();
        let entries = fs::read_dir(&folder).expect("the folder is there");
        let mut names: Vec<_> =
            entries.map(|entry| entry.expect("it is listed").file_name()).collect();
        names.sort();
        (kept, names)
    };

    assert_eq!(keep(""), (false, before.map(Into::into).to_vec()));
    let (kept, names) = keep("new");
    assert!(
        kept && names.len() == 3 && names[0] == before[1] && names[2] == before[2],
        "{names:?}"
    );
    assert_eq!(fs::read_to_string(folder.join(&names[1])).expect("it is there"), "new");
}
