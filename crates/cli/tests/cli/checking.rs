//! `check`'s formats, `explain`, `schema`, and the files beside the lab file.

mod manual;
mod schema;

use std::fs;

use serde_json::json;

use crate::support::{Lab, Ran, run};

/// A key with a line end, a workflow command, terminal controls, a placeholder and a link in it.
const ODD_KEY: &str = r#""100%\n::error::x\e[2J\x9b{0}[a](b)": 1"#;

fn odd_lab() -> Lab {
    let lab = Lab::example("minimal");
    lab.edit("lab.yaml", "name: minimal", &format!("name: minimal\nname: again\n{ODD_KEY}"));
    lab
}

/// `check` from the folder above the lab's, as at the root of a checkout.
fn check_from_above(lab: &Lab, format: &str) -> Ran {
    let mut command = lab.seedbed_command(&format!("check --format {format} -C"));
    run(command.arg(&lab.root).current_dir(lab.beside("")).env_remove("GITHUB_WORKSPACE"), "")
}

#[test]
fn explain_prints_a_rule_lists_all_and_suggests() {
    let lab = Lab::with("not a lab");
    lab.seedbed("explain duplicate-vlan")
        .ok()
        .says("error[duplicate-vlan]")
        .says("iot: { vlan: 40");
    lab.seedbed("explain duplicate-vlna").exits(2).says("did you mean `duplicate-vlan`?");
    lab.seedbed("explain zzz").exits(2).says("`seedbed explain` lists them");
    let one = lab.seedbed("explain duplicate-vlan --format json").ok().json();
    assert_eq!(one["rules"][0]["summary"], "Two networks have the same VLAN id.");

    let list = lab.seedbed("explain").ok().stdout;
    let names: std::collections::HashSet<_> = list.lines().map(|it| it.split(' ').next()).collect();
    assert_eq!(names.len(), seedbed_check::rules().chain(seedbed_lint::rules()).count());
}

#[test]
fn github_gets_one_escaped_command_for_each_finding() {
    let lab = odd_lab();
    let printed = check_from_above(&lab, "github").exits(1).stdout;
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(
        lines[0],
        "::error file=my lab%2C one/lab.yaml,line=4,col=1,title=duplicate-key::`name` is given twice\
         %0Ahelp: rename one of them, or join the two%0Amy lab, one/lab.yaml:3:1: first given here"
    );
    assert!(lines[1].contains("title=unknown-key::unknown key `100%25%0A::error::x␛[2J"));
    assert_eq!(lines[2..], ["2 errors, 0 warnings"]);

    let mut below = lab.seedbed_command("check --format github");
    run(below.env("GITHUB_WORKSPACE", lab.beside("")), "").says("file=my lab%2C one/lab.yaml,");
}

#[test]
fn sarif_names_rules_places_and_files_as_addresses() {
    let log = check_from_above(&odd_lab(), "sarif").exits(1).json();
    let results = &log["runs"][0]["results"];
    assert_eq!(log["runs"][0]["tool"]["driver"]["rules"][0]["id"], results[0]["ruleId"]);
    assert_eq!(
        results[0]["locations"][0]["physicalLocation"],
        json!({
            "artifactLocation": { "uri": "my%20lab%2C%20one/lab.yaml" },
            "region": { "startLine": 4, "startColumn": 1, "endLine": 4, "endColumn": 5 },
        })
    );
    assert_eq!(results[0]["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 3);
    assert!(results[1]["message"]["text"].as_str().unwrap().contains("{{0}}[a] (b)"));
}

#[test]
fn other_commands_refuse_the_formats_of_ci() {
    let lab = Lab::example("minimal");
    for arguments in ["render --format sarif", "--format github plan", "explain --format sarif"] {
        lab.seedbed(arguments).exits(2).says("only `check` and `lint`");
    }
    assert_eq!(lab.snapshot(&[]).len(), 1);
}

#[test]
fn control_characters_do_not_reach_a_terminal() {
    let lab = odd_lab();
    for arguments in ["check", "check --format json", "plan", "explain \x1b[2J\u{9b}"] {
        let ran = run(
            lab.seedbed_command(arguments).env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR"),
            "",
        );
        let said = ran.stdout + &ran.stderr;
        assert!(
            said.contains("[2J") && !said.contains("\x1b[2J") && !said.contains('\u{9b}'),
            "{said:?}"
        );
    }
}

#[test]
fn a_lab_file_in_another_encoding_is_told_so() {
    let lab = Lab::example("minimal");
    let text = lab.read("lab.yaml");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = [text.as_bytes(), b"# caf\xe9\n"].concat();
    for bytes in [utf16(&format!("\u{feff}{text}")), utf16(&text), latin1] {
        fs::write(lab.root.join("lab.yaml"), bytes).unwrap();
        lab.seedbed("check").exits(1).says("save it as UTF-8");
    }
}

#[test]
fn unrelated_and_undecodable_files_stop_nothing() {
    let lab = Lab::example("minimal");
    let clean = lab.seedbed("check").ok().stdout;
    lab.write("notes/broken.yaml", "a: [1\n");
    lab.write("compose.yml", "services: {}\nservices: {}\n");
    lab.write("clusters/platform/apps/a/a.yaml", BAD_MANIFEST);
    lab.write("clusters/harvester/wide.yaml", "");
    for path in ["wide.yaml", "clusters/harvester/wide.yaml"] {
        fs::write(lab.root.join(path), b"\xff\xfea\0").unwrap();
    }
    assert_eq!(lab.seedbed("check").ok().says("harvester/wide.yaml is not UTF-8").stdout, clean);
    lab.seedbed("render").ok();
    lab.seedbed("plan").ok();
}

#[test]
fn a_faulty_manifest_of_the_users_is_an_error_in_every_format() {
    let lab = Lab::example("minimal");
    lab.write("clusters/harvester/mine.yaml", BAD_MANIFEST);
    lab.seedbed("render").exits(1).says("--> clusters/harvester/mine.yaml:4:1");
    for command in ["check", "lint ./clusters"] {
        let printed = |format| {
            let mut seedbed = lab.seedbed_command(&format!("{command} --format {format}"));
            run(seedbed.env_remove("GITHUB_WORKSPACE"), "").exits(1)
        };
        printed("github").says("::error file=clusters/harvester/mine.yaml,line=4,col=1,");
        assert!(printed("sarif").json().to_string().contains(r#""clusters/harvester/mine.yaml""#));
    }
    lab.write("clusters/harvester/mine.yaml", "kind: [Setting\n");
    lab.seedbed("check").exits(1).says("yaml-syntax");
}

const BAD_MANIFEST: &str = "\
apiVersion: harvesterhci.io/v1beta1
kind: Setting
metadata: { name: log-level }
valeu: debug
";
