//! Files as people keep them: saved in many ways, mixed with other things, and split up.

use seedbed_lint::Linter;
use seedbed_source::Sources;

use crate::{good, lint, lint_files, rules_of};

#[test]
fn line_ends_and_byte_order_marks_change_nothing() {
    let seen = |text: &str| {
        let (sources, report) = lint_files("1.8", &[("a.yaml", text)]);
        report.diagnostics.iter().map(|found| sources.to_json(found)).collect::<Vec<_>>()
    };
    for text in seedbed_lint::rules().flat_map(|rule| [rule.bad, rule.good]) {
        assert_eq!(seen(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), seen(text));
    }
}

#[test]
fn lists_json_and_merge_keys_are_read() {
    let report = lint(
        r#"
apiVersion: v1
kind: List
items:
  - &setting {"apiVersion": "harvesterhci.io/v1beta1", "kind": "Setting", "metadata": {"name": "log-level"}}
  - {<<: *setting, metadata: {name: max-hotplug-ratio}, value: "21"}
  - {apiVersion: apps/v1, kind: Deployment}
"#,
    );
    assert_eq!(
        (rules_of(&report), report.checked, report.passed_over),
        (vec!["invalid-field"], 2, 1)
    );
}

#[test]
fn templates_and_other_yaml_are_counted_and_not_reported() {
    for text in [
        "apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nmetadata:\n  name: {{ .Values.name }}\n",
        "{{- if .Values.on }}\nkind: VirtualMachine\n{{- end }}\n",
        "scheme_version: 1\n{% if join %}\ntoken: a\n{% endif %}\n",
        "kind: Setting\nmetadata: {name: ${NAME}}\n",
        "- hosts: all\n  tasks: []\n",
        "a: 1\na: 2\n",
        "apiVersion: v1\nkind: Secret\ndata: {a: 'ENC[AES256_GCM]'}\nsops: {version: 3}\n",
        "apiVersion: network.harvesterhci.io/v1alpha1\nkind: IPPool\n",
        "apiVersion: harvesterhci.io/v1beta1\nkind: UpgradeLog\n",
        "harvester: {version: 1.8.2, nodes: {}}\n",
    ] {
        let report = lint(text);
        assert_eq!(
            (report.diagnostics, report.checked, report.passed_over),
            (vec![], 0, 1),
            "{text}"
        );
    }
}

#[test]
fn broken_yaml_is_one_error() {
    assert_eq!(rules_of(&lint("kind: Setting\n\tvalue: [\n")), ["yaml-syntax"]);
    // Braces inside text do not make a file a template.
    assert_eq!(rules_of(&lint("a: '{{ b }}'\nc: [\n")), ["yaml-syntax"]);
}

#[test]
fn another_clusters_claim_is_not_held_to_harvesters_rules() {
    let claim = good("reserved-storage-class").replace("Many", "Once");
    assert_eq!(lint(&claim.replace("harvester-longhorn", "local-path")).diagnostics, []);
}

#[test]
fn a_kustomize_patch_may_leave_out_required_fields() {
    let patch = "apiVersion: kubevirt.io/v1\nkind: VirtualMachine\nmetadata: {name: web}\nspec: {runStratgy: Halted}\n";
    let files = [
        ("./base/vm.yaml", good("deprecated-running")),
        ("./patches/halt.yaml", patch),
        ("./prod/kustomization.yaml", "patches: [{path: ../patches/halt.yaml}]\n"),
    ];
    assert_eq!(rules_of(&lint_files("1.8", &files).1), ["unknown-field"]);
}

#[test]
fn context_satisfies_references_and_conflicts_but_is_never_reported() {
    let example = good("cluster-network-as-vm-network")
        .replace("bridge: {}", "macAddress: 52:54:00:00:00:01");
    let own = example.split("---\n").nth(1).unwrap().replace("web", "mine");
    let (mut sources, mut linter) = (Sources::default(), Linter::new(None));
    linter.add(&mut sources, "own.yaml", &own);
    linter.add_context(&mut sources, "generated.yaml", &example.replace("guest", "gust"));
    let report = linter.finish();
    assert_eq!((rules_of(&report), report.checked), (vec!["duplicate-vm-mac"], 1));
    let found = &report.diagnostics[0];
    assert_eq!(sources.locate(found.span).file, "own.yaml");
    assert_eq!(sources.locate(found.related[0].0).file, "generated.yaml");
}

#[test]
fn messages_do_not_repeat_secrets() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\ndata: {key: hunter2!}\n";
    let config = good("misspelt-field").replace("a-long-random-phrase", "hunter2é");
    let report = lint(&format!("{secret}{config}"));
    assert_eq!(rules_of(&report), ["invalid-field"; 2]);
    assert!(!format!("{report:?}").contains("hunter2"));
}
