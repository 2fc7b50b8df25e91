//! Manifests that other people wrote, read in place.

use std::fs;

use seedbed_source::Diagnostic;
use seedbed_testkit::{need, shared};

use crate::{lint, lint_files};

/// Every sample that gets an error on its own, and why Harvester would not take it either.
const REFUSED: [(&str, &[&str]); 5] = [
    // kube-apiserver: `.spec: field not declared in schema`.
    ("coulof--bgp-poc--clusternetwork.yaml", &["unknown-field"]),
    // kubectl: `no matches for kind "Setting"`.
    ("doccaz--rancher-utilities--setting-proxy.yaml", &["unserved-kind"]),
    // The installer cannot parse a placeholder in angle brackets as a host, nor as a VIP.
    ("harvester--ipxe-examples--config-join.yaml", &["invalid-server-url"]),
    ("harvester--ipxe-examples--userdata-create.yaml", &["invalid-field"]),
    // The webhook looks for a PCIDevice of the claim's name, and the controller for an owner.
    (
        "harvester--pcidevices--pcideviceclaim.yaml",
        &["unowned-device-claim", "misnamed-device-claim"],
    ),
];

#[test]
fn samples_get_only_the_errors_that_harvester_would_give() {
    let folders = [need!(shared("samples/harvester")), need!(shared("samples/install"))];
    let paths = folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap());
    let mut files: Vec<_> = paths
        .map(|entry| entry.unwrap())
        .map(|it| (it.file_name().into_string().unwrap(), fs::read_to_string(it.path()).unwrap()))
        .collect();
    files.sort();
    let errors = |found: &[Diagnostic]| -> Vec<_> {
        found.iter().filter(|found| found.is_error()).map(|found| found.rule).collect()
    };
    for (name, text) in &files {
        let expected = REFUSED.iter().find(|(file, _)| file == name).map_or(&[][..], |row| row.1);
        let report = lint(text);
        assert_eq!(errors(&report.diagnostics), expected, "{name}");
        assert_eq!(report.checked, usize::from(expected != ["unserved-kind"]), "{name}");
    }
    let together: Vec<_> = files.iter().map(|(name, text)| (&**name, &**text)).collect();
    let expected: Vec<_> = REFUSED.iter().flat_map(|row| row.1.iter().copied()).collect();
    assert_eq!(errors(&lint_files("1.8", &together).1.diagnostics), expected);
}

#[test]
fn the_known_faults_of_two_published_designs_are_found() {
    let mut blocks = Vec::new();
    for entry in fs::read_dir(need!(shared("background"))).unwrap().map(Result::unwrap) {
        if matches!(&entry.file_name().into_string().unwrap()[..3], "000" | "002") {
            let text = fs::read_to_string(entry.path()).unwrap();
            let fenced = text.split("```yaml\n").skip(1).filter_map(|it| it.split("```").next());
            blocks.extend(fenced.flat_map(manifests));
        }
    }
    let files: Vec<_> = blocks.iter().map(|block| ("block.yaml", &**block)).collect();
    let (_, report) = lint_files("1.8", &files);
    assert_eq!(report.checked, 22);
    let mut unexplained = report.diagnostics.len();
    for (rule, words, times) in [
        ("unknown-field", "ClusterNetwork has no field `spec`", 5),
        ("unknown-field", "`vlan`", 4),
        ("unknown-field", "`txQueueLen`", 4),
        ("unknown-field", "`storageClassName`", 3),
        ("partial-addon", "", 1),
        ("cluster-network-as-vm-network", "", 4),
        ("default-class-taken", "", 1),
        ("vlan-config-on-mgmt", "", 1),
        ("nic-in-two-vlan-configs", "`enp2s0`", 2),
        ("compressed-image-url", "`.xz`", 1),
        ("invalid-sha512", "", 1),
        ("invalid-display-name", "", 3),
        ("blank-image-disk", "", 2),
        ("unmigratable-claim", "", 2),
        ("unused-storage-network", "", 2),
        ("wrapped-install-config", "", 1),
        ("invalid-server-url", "port 443", 1),
        ("deprecated-running", "", 4),
        ("duplicate-object", "`storage`", 1),
        ("unresolved-reference", "PersistentVolumeClaim", 3),
    ] {
        let found =
            report.diagnostics.iter().filter(|it| it.rule == rule && it.message.contains(words));
        assert_eq!(found.count(), times, "{rule} {words}");
        unexplained -= times;
    }
    assert_eq!(unexplained, 0, "{:#?}", report.diagnostics);
}

/// What a fenced block gives to Harvester: itself, a playbook's definitions, or a filled template.
fn manifests(block: &str) -> Vec<String> {
    if block.contains("\nharvester:\n") {
        let lines = block.lines().filter(|line| !line.contains("{%"));
        let text = lines.collect::<Vec<_>>().join("\n");
        let parts =
            text.split("{{").map(|part| part.split_once("}}").map_or(part, |(_, rest)| rest));
        return vec![parts.collect::<Vec<_>>().join("value")];
    }
    if block.lines().any(|line| line.starts_with("apiVersion:")) {
        return vec![block.to_owned()];
    }
    let definitions = block.split("definition:\n").skip(1);
    definitions.filter_map(|rest| rest.split("\n\n").next()).map(str::to_owned).collect()
}
