//! How YAML is written: text stays text for every reader, and stays readable.

use std::process::Command;

use seedbed_testkit::{Lack, need, program};
use serde_json::{Value, json};

use super::{everything, text};
use crate::support::{Rendered, edited, run};

const SANDBOX: &str = "clusters/harvester/vms/standalone/no.yaml";

/// Words that YAML 1.1 takes for something else, and text that a block cannot hold as it is.
fn awkward() -> Vec<String> {
    let words = "no No NO y n on off null ~ = << 52:54:00:12:34:56 1:30 190:20:30.15 0755 0o17 0x1f \
        0b11 1_000 1e3 1.10 .5 1. .inf .NaN +1 2001-12-14 2001-12-14t21:59:43.10-05:00 - --- ... ? \
        *a &a !a %a @a `a | > #a a: {a} [a] 'a' \"a\" \\ é 😀";
    let texts = [
        "",
        " ",
        " a",
        "a ",
        "a: b",
        "a #b",
        "a\tb",
        "\ta",
        "a\n",
        "a\n\n",
        "\n",
        "\n\n",
        "\na",
        " a\nb",
        "\n a",
        "a\n b\n",
        "a \nb",
        "a\n ",
        " \na",
        "a\n\tb",
        "\ta\nb",
        "a\r\nb",
        "a\n---\nb",
        "a\n# b",
        "a\u{85}b\n",
        "a\u{2028}b\nc",
        "a\u{2029}b",
        "\u{feff}a\nb",
        "a\u{1b}[0m\nb",
        "a\u{7f}",
        "a\u{a0}",
        "a\u{fffe}",
    ];
    let all = words.split(' ').chain(texts).map(str::to_owned);
    all.chain(["long ".repeat(300) + "line"]).collect()
}

/// A VM called `no`, whose cloud-config has each awkward text as a value and as a key.
fn lab() -> (Rendered, Value) {
    let quoted = |text: &String| {
        let escapes = text.chars().map(|letter| format!("\\U{:08x}", u32::from(letter)));
        format!("\"{}\"", escapes.collect::<Vec<_>>().concat())
    };
    let awkward = awkward();
    let list: Vec<_> = awkward.iter().map(quoted).collect();
    let pairs = awkward.iter().filter(|text| text.len() < 100 && *text != "<<");
    let written: Vec<_> = pairs.clone().map(|text| format!("{0}: {0}", quoted(text))).collect();
    let vm = format!(
        "    no:\n      cloudInit: {{ own: {{ list: [{}], map: {{ {} }} }} }}\n",
        list.join(", "),
        written.join(", ")
    );
    let nic = "- { network: lan, mac: \"52:54:00:12:34:56\" }";
    let lab = edited("minimal", &[("    sandbox:\n", &vm), ("- { network: lan }", nic)]);
    let map: Value = pairs.map(|text| (text.clone(), text.clone())).collect();
    (Rendered::built(&lab), json!({ "list": awkward, "map": map }))
}

/// `PyYAML`, which is what cloud-init reads with.
fn pyyaml() -> Result<impl Fn(&str) -> Value, Lack> {
    let python = program("python3")?;
    let read = move |yaml: &str| {
        let script =
            "import json, sys, yaml; print(json.dumps(list(yaml.safe_load_all(sys.stdin.buffer))))";
        run(Command::new(&python).args(["-c", script]), yaml)
    };
    read("").map_err(|_| Lack("Python's yaml module".into()))?;
    Ok(move |yaml: &str| {
        let read = read(yaml).unwrap_or_else(|refusal| panic!("{refusal}\n{yaml}"));
        serde_json::from_str(&read).expect("Python writes JSON")
    })
}

#[test]
fn text_stays_text_for_cloud_init() {
    let read = need!(pyyaml());
    let (rendered, own) = lab();
    let objects = read(rendered.text(SANDBOX));
    assert_eq!(objects, json!(rendered.documents(SANDBOX)));
    let data = &objects[2]["stringData"];
    let user_data = &read(text(&data["userdata"]))[0];
    assert_eq!(user_data["hostname"], "no");
    for (got, sent) in super::items(&user_data["own"]["list"]).iter().zip(awkward()) {
        assert_eq!(*got, sent);
    }
    assert_eq!(user_data["own"], own);
    let network_data = &read(text(&data["networkdata"]))[0];
    assert_eq!(network_data["ethernets"]["nic0"]["match"]["macaddress"], "52:54:00:12:34:56");
}

#[test]
fn no_line_is_folded_and_what_has_lines_is_a_block() {
    let (rendered, _) = lab();
    assert!(rendered.text(SANDBOX).contains(&"long ".repeat(300)));
    let rendered = Rendered::built(&everything());
    for (path, file) in rendered.repository.under("clusters/harvester") {
        let ugly =
            |line: &&str| line.ends_with(": >") || line.ends_with(": >-") || line.contains("\\n");
        assert_eq!(file.lines().find(ugly), None, "{path}");
    }
    let network = rendered.text("clusters/harvester/config/networks/mgmt.yaml");
    assert!(
        network.contains("  config: |\n    {\n      \"cniVersion\": \"0.3.1\",\n"),
        "{network}"
    );
}
