//! What holds for a whole repository, and for the judges themselves.

use seedbed_lint::Linter;
use seedbed_source::Sources;
use seedbed_testkit::need;
use serde_json::{Value, json};

use crate::support::api_server::ApiServer;
use crate::support::charts::Charts;
use crate::support::templates::Templates;
use crate::support::{EXAMPLES, Rendered, edited, example};

#[test]
fn every_manifest_passes_strict_server_side_apply() {
    let server = need!(ApiServer::shared());
    for name in EXAMPLES {
        let rendered = Rendered::built(&example(name));
        assert_eq!(
            rendered.repository.deferred,
            [],
            "{name} waits for a fact that no test supplies"
        );
        let objects: Vec<Value> =
            rendered.manifests().into_iter().map(|(_, object)| object).collect();
        assert!(objects.iter().any(|object| object["kind"] == "VirtualMachine"));
        let definitions =
            objects.iter().filter(|object| object["kind"] == "CompositeResourceDefinition");
        server.define(&definitions.cloned().collect::<Vec<_>>());
        if let Err(refusal) = server.judge(&objects) {
            panic!("{name}: {refusal}");
        }
    }
}

#[test]
fn the_api_server_refuses_an_unknown_field() {
    let server = need!(ApiServer::shared());
    let mut image = Rendered::fresh(&example("minimal"))
        .documents("clusters/harvester/config/images/ubuntu-22.04.yaml");
    image[0]["spec"]["storageClassName"] = "longhorn".into();
    assert!(server.judge(&image).unwrap_err().contains("storageClassName"));
}

#[test]
fn the_template_engine_gives_numbers_as_floats() {
    let ran = need!(Templates::new())
        .run("{{ kindOf .count }} {{ .name | quote }}", &json!({ "count": 3, "name": "a\"b" }));
    assert_eq!(ran.unwrap(), r#"float64 "a\"b""#);
}

#[test]
fn a_misspelt_or_mistyped_chart_value_is_noticed() {
    let charts = need!(Charts::new());
    assert_eq!(
        charts.faults("cilium", &json!({ "ipam": { "mod": "x" } }), &[]),
        ["the chart has no value ipam.mod"]
    );
    assert!(
        charts.faults("cilium", &json!({ "operator": { "replicas": "two" } }), &[])[0]
            .contains("replicas")
    );
}

#[test]
fn lint_finds_nothing() {
    for name in EXAMPLES {
        for rendered in [Rendered::fresh(&example(name)), Rendered::built(&example(name))] {
            let (mut sources, mut linter) = (Sources::default(), Linter::new(None));
            for (path, file) in rendered
                .repository
                .files
                .iter()
                .filter(|(path, _)| path.strip_suffix(".yaml").is_some())
            {
                linter.add(&mut sources, path, &file.text);
            }
            let report = linter.finish();
            let found: Vec<_> =
                report.diagnostics.iter().map(|found| sources.to_text(found, false)).collect();
            assert!(found.is_empty(), "{name}:\n{}", found.join("\n"));
            assert!(report.checked >= 3, "{name}: only {} objects were checked", report.checked);
        }
    }
}

#[test]
fn rendering_twice_gives_the_same_bytes() {
    for name in EXAMPLES {
        assert_eq!(
            Rendered::built(&example(name)).repository,
            Rendered::built(&example(name)).repository
        );
    }
}

#[test]
fn one_changed_line_gives_a_small_diff() {
    let before = Rendered::built(&example("homelab")).repository.files;
    for (edit, most_lines) in [
        (("size: 50Gi", "size: 60Gi"), 1),
        (("workers: { count: 2", "workers: { count: 3"), 2),
        (("address: 10.10.10.50", "address: 10.10.10.51"), 8),
    ] {
        let after = Rendered::built(&edited("homelab", &[edit])).repository.files;
        assert!(before.keys().eq(after.keys()));
        let files = before.values().zip(after.values());
        let changed = files.flat_map(|(old, new)| {
            new.text.lines().filter(|line| !old.text.lines().any(|kept| kept == *line))
        });
        let changed: Vec<_> = changed.collect();
        assert!(changed.len() <= most_lines, "{edit:?} changed {changed:#?}");
        assert!(before != after, "{edit:?} changed nothing");
    }
}
