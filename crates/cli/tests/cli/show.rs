//! `seedbed show` and `seedbed diagram`.

use serde_json::{Value, json};

use crate::support::Lab;

fn rows(text: &str) -> Vec<String> {
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn the_tables_and_the_diagram_say_what_the_repository_says() {
    let lab = Lab::example("homelab");
    let shown =
        ["addresses", "wiring"].map(|table| lab.seedbed(&format!("show {table}")).ok().stdout);
    let mermaid = lab.seedbed("diagram mermaid").ok().stdout;
    assert_eq!(lab.snapshot(&[]).len(), 1, "nothing is written");

    lab.seedbed("render").ok();
    let (readme, sheet) = (lab.read("README.md"), lab.read("infrastructure/switch.md"));
    assert!(readme.contains(&format!("```mermaid\n{mermaid}```\n")));
    let written = rows(&(readme + &sheet).replace(['`', '|'], ""));
    let shown = rows(&shown.concat().replace('`', ""));
    assert!(shown.contains(&"10.10.10.50 the VM toolbox toolbox.lab.internal".to_owned()));
    for row in shown {
        assert!(written.iter().any(|line| line.trim_start_matches("- ") == row), "{row}");
    }
}

#[test]
fn the_tables_come_as_json() {
    let lab = Lab::example("homelab");
    let show = |table| lab.seedbed(&format!("show {table} --format json")).ok().json();
    assert_eq!(
        show("addresses")["networks"][4],
        json!({
            "name": "vips", "vlan": 50, "subnet": "10.10.50.0/24", "routing": "announced", "gateway": null,
            "pools": [{ "user": "load balancer", "first": "10.10.50.2", "last": "10.10.50.254" }],
        })
    );
    assert_eq!(show("wiring")["ports"][0]["native"], json!({ "vlan": 20, "network": "services" }));

    let capacity = show("capacity");
    let nodes = capacity["nodes"].as_array().unwrap();
    let sum = |resource| {
        nodes.iter().filter_map(|node| node[resource]["requested"].as_u64()).sum::<u64>()
    };
    // A tenth of 60 processors; three replicas of 1240Gi, and one of 50Gi.
    assert_eq!((sum("cpu"), sum("storage")), (6000, (3 * 1240 + 50) << 30));
    assert_eq!(nodes[0]["memory"]["room"], 57_u64 << 30);
    assert!(nodes.iter().all(|node| node["dispensable"] == true));
}

#[test]
fn capacity_agrees_with_check_about_losing_a_node() {
    let lab = Lab::example("homelab");
    lab.edit("lab.yaml", "count: 3, cpu: 8, memory: 16Gi", "count: 3, cpu: 8, memory: 36Gi");
    lab.seedbed("check").ok().says("no-spare-capacity");
    let shown = rows(&lab.seedbed("show capacity").ok().stdout);
    assert_eq!(shown.iter().filter(|row| row.ends_with("%) no")).count(), 3, "{shown:#?}");
}

#[test]
fn every_machine_of_every_example_is_drawn_on_the_networks_of_its_ports() {
    for example in ["minimal", "homelab", "homelab-nas", "passthrough"] {
        let lab = Lab::example(example);
        let svg = lab.seedbed("diagram").ok().stdout;
        let document = roxmltree::Document::parse(&svg).unwrap();
        let wiring = lab.seedbed("show wiring --format json").ok().json();
        let ports = wiring["ports"].as_array().unwrap().iter();
        let ports: Vec<&Value> = ports.filter(|port| port["device"]["kind"] == "machine").collect();
        assert!(!ports.is_empty());
        for machine in ports.iter().filter_map(|port| port["device"]["machine"].as_str()) {
            let key = format!("machine/{machine}");
            let row = document.descendants().find(|node| node.attribute("data-key") == Some(&key));
            let classes = row.unwrap().children().filter_map(|node| node.attribute("class"));
            let own = ports.iter().filter(|port| port["device"]["machine"] == machine);
            assert_eq!(
                classes.filter(|class| class.starts_with("tagged")).count(),
                own.flat_map(|port| port["tagged"].as_array().unwrap()).count(),
                "{machine} of {example}"
            );
        }
    }
}

#[test]
fn no_name_is_taken_for_mermaids_own_words() {
    let lab = Lab::example("homelab");
    lab.write("lab.yaml", &lab.read("lab.yaml").replace("um760", "end").replace("vips", "a__b__"));
    let drawn = lab.seedbed("diagram mermaid --format json").ok().json();
    let text = drawn["text"].as_str().unwrap();
    assert!(text.contains("  n4{{\"a#95;#95;b#95;#95; · VLAN 50<br>10.10.50.0/24\"}}\n"), "{text}");
    assert!(text.contains("    g1m0[\"platform-cp-1<br>end · 16 CPU · 32Gi\"]\n"), "{text}");
}

#[test]
fn a_lab_with_errors_and_an_unknown_table_are_refused() {
    let lab = Lab::example("minimal");
    lab.seedbed("show cables").exits(2).says("addresses, wiring, capacity");
    lab.edit("lab.yaml", "version: 1", "version: 1\nnmae: x");
    for command in ["show wiring", "diagram"] {
        assert_eq!(lab.seedbed(command).exits(1).says("nmae").stdout, "");
    }
}
