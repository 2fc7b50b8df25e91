//! What an import may and may not do to the folder that it writes.

use std::fs;

use seedbed_testkit::{Lack, fetched, need};

use super::{HARDWARE, PASSWORD, kill_at};
use crate::support::Lab;

const IMPORT: &str = "import --hardware hardware.csv new";

fn with_hardware() -> Result<Lab, Lack> {
    fetched("sops").and(fetched("age-keygen"))?;
    let lab = Lab::with("# The user's own.\n");
    lab.write("hardware.csv", HARDWARE);
    Ok(lab)
}

#[test]
fn a_password_is_in_the_store_and_nowhere_else() {
    let lab = need!(with_hardware());
    let ran = lab.seedbed(IMPORT).ok().says("Stored bmcLogin.one").says("machines.one.cpu");
    let files = lab.snapshot(&["hardware.csv"]).into_values();
    let texts = files.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(texts.chain([ran.stdout, ran.stderr]).all(|text| !text.contains(&PASSWORD[10..])));
    lab.seedbed("-C new check").exits(1).says("found `<fill in>`");
}

#[test]
fn no_part_of_a_lab_is_overwritten() {
    let lab = need!(with_hardware());
    lab.seedbed(IMPORT).ok();
    lab.write("locked/lab.lock", "version: 1\n");
    let before = lab.snapshot(&[]);
    for (folder, file) in [(".", "lab.yaml"), ("new", "lab.yaml"), ("locked", "lab.lock")] {
        let ran = lab.seedbed(&format!("import --hardware hardware.csv {folder}"));
        ran.exits(1).says(&format!("{file} already exists"));
    }
    assert!(lab.snapshot(&[]) == before);
}

#[test]
fn what_a_killed_import_left_is_replaced_only_until_it_is_edited() {
    let lab = need!(with_hardware());
    let lab_file = lab.root.join("new/lab.yaml");
    kill_at(&lab, IMPORT, &lab_file);
    // As after a kill between the copying of two files.
    fs::remove_file(&lab_file).unwrap();
    kill_at(&lab, IMPORT, &lab_file);
    lab.edit("new/lab.yaml", "<fill in>", "10.71.1.5");
    let before = lab.snapshot(&[]);
    lab.seedbed(IMPORT).exits(1).says("lab.yaml already exists");
    assert!(lab.snapshot(&[]) == before);
}

#[test]
fn rules_that_would_leave_a_password_in_clear_are_refused() {
    let lab = need!(with_hardware());
    lab.seedbed(IMPORT).ok();
    let rules = lab
        .read("new/.sops.yaml")
        .replace("unencrypted_regex: ^version$", "encrypted_regex: ^data$");
    lab.write("theirs/.sops.yaml", &rules);
    lab.seedbed("import --hardware hardware.csv theirs")
        .exits(1)
        .says("would leave `bmcLogin.one` unencrypted");
    let files = lab.snapshot(&["hardware.csv"]).into_values();
    assert!(
        files.into_iter().all(|bytes| !String::from_utf8_lossy(&bytes).contains(&PASSWORD[10..]))
    );
    assert!(!lab.root.join("theirs/lab.yaml").exists());
}

#[test]
fn a_source_that_cannot_be_read_leaves_no_folder() {
    let lab = Lab::with("");
    lab.write("hardware.csv", "hostname;mac\none;02:00:00:00:71:01\n");
    lab.write("kubeconfig", "token: [hunter2");
    lab.seedbed("import new").exits(2).says("--harvester");
    lab.seedbed(IMPORT)
        .exits(1)
        .says("hardware.csv, line 1: the columns are separated by semicolons");
    lab.seedbed("import --talconfig absent.yaml new").exits(1).says("cannot read absent.yaml");
    let ran = lab.seedbed("import --harvester kubeconfig new").exits(1);
    assert!(!ran.says("the kubeconfig cannot be read").stderr.contains("hunter2"));
    assert!(!lab.root.join("new").exists());
    lab.seedbed("import --hardware hardware.csv --separator ; new").ok();
}
