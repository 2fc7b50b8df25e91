//! The JSON Schema, judged by a real validator.

use std::process::Command;

use seedbed_testkit::{Lack, need};

use crate::support::{Lab, run};

/// Debian's own Python, which is the one that has its packages.
const PYTHON: &str = "/usr/bin/python3";
/// Prints `True` or `False` for each file.
const VALIDATE: &str = "
import json, sys, jsonschema, yaml
schema = json.load(open('new/lab.schema.json'))
jsonschema.Draft7Validator.check_schema(schema)
for path in sys.argv[1:]:
    print(jsonschema.Draft7Validator(schema).is_valid(yaml.safe_load(open(path))))
";

fn validator() -> Result<(), Lack> {
    match Command::new(PYTHON).args(["-c", "import jsonschema, yaml"]).output() {
        Ok(output) if output.status.success() => Ok(()),
        _ => Err(Lack("the packages python3-jsonschema and python3-yaml".into())),
    }
}

#[test]
fn init_points_editors_at_the_schema_beside_the_lab_file() {
    let lab = Lab::with("");
    lab.seedbed("init new").ok();
    let modeline = "# yaml-language-server: $schema=./lab.schema.json\n";
    assert!(lab.read("new/lab.yaml").starts_with(modeline));
    assert!(lab.read("new/lab.schema.json") == lab.seedbed("schema").ok().stdout);
}

#[test]
fn the_schema_and_the_reader_agree() {
    need!(validator());
    let accepted = [
        ("version: 1", "version: '1'"),
        ("vlan: 10", "vlan: '10'"),
        ("boot: true", "boot: 'yes'"),
        ("16Gi", "16 GiB"),
        ("1.12.6", "v1.12.6"),
        ("\"02:00:00:00:00:01\"", "02-00-00-00-00-0A"),
        ("\"02:00:00:00:00:01\"", "020000000001"),
        ("[ssd]", "ssd"),
        ("[ssd]", "[7200]"),
        ("wake-on-lan", "Wake-on-LAN"),
        ("openbao", "OpenBao"),
        ("name: homelab", "name: 1.10"),
        ("branch: main", "branch:"),
        ("{ replicas: 1 }", ""),
        ("  talos:", "  charts: { loki: { values: { a: 1 } } }\n  talos:"),
        ("git:", "x-git: &git { public: true }\ngit:\n  <<: *git"),
    ];
    let refused = [
        ("version: 1", "version: 2"),
        ("name: homelab", ""),
        ("memory:", "memroy:"),
        ("vlan: 10", "vlan: 4095"),
        ("cpu: 8", "cpu: many"),
        ("16Gi", "16"),
        ("1.12.6", "1.12"),
        ("10.10.20.5", "10.10.20.5/24"),
        ("02:00:00:00:00:01", "02:00:00:00:00"),
        ("boot: true", "boot: maybe"),
        ("openbao", "vault"),
        ("wake-on-lan", "{ ilo: a }"),
        ("  talos:", "  charts: { nginx: {} }\n  talos:"),
    ];
    let examples =
        ["homelab", "minimal", "passthrough"].map(|it| Lab::example(it).read("lab.yaml"));
    let edited = |(from, to): (&str, &str)| examples[0].replacen(from, to, 1);
    let good = examples.clone().into_iter().chain(accepted.map(edited)).map(|text| (text, true));
    let cases: Vec<_> = good.chain(refused.map(|edit| (edited(edit), false))).collect();

    let lab = Lab::with("");
    lab.seedbed("init new").ok();
    let mut python = lab.command(PYTHON);
    python.args(["-c", VALIDATE]);
    for (index, (text, _)) in cases.iter().enumerate() {
        lab.write(&index.to_string(), text);
        python.arg(index.to_string());
    }
    let verdicts = run(&mut python, "").ok().stdout;
    assert_eq!(verdicts.lines().count(), cases.len());
    for ((text, is_good), verdict) in cases.iter().zip(verdicts.lines()) {
        let mut sources = seedbed_source::Sources::default();
        let is_read = seedbed_model::read(&mut sources, "", text, &mut Vec::new()).is_some();
        assert_eq!((is_read, verdict == "True"), (*is_good, *is_good), "{text}");
    }
}
