//! The charts' values, and the user's say over them.

use seedbed_source::Sources;
use seedbed_testkit::need;
use serde_json::{Value, json};

use super::crossplane::{Crossplane, values};
use super::{CORE, EXTERNAL_DNS, PLATFORM, only, text, with_charts};
use crate::support::charts::Charts;
use crate::support::{Rendered, edited};

#[test]
fn every_value_exists_in_its_chart() {
    let (crossplane, charts) = (need!(Crossplane::new()), need!(Charts::new()));
    let signed = "  externalDns: { rfc2136: \"10.10.20.2:5353\", tsigKey: lab }\n";
    let lab = Rendered::built(&edited("homelab", &[(EXTERNAL_DNS, signed)]));

    let mut releases: Vec<(String, Value)> = Vec::new();
    for (chart, file) in [("cilium", "cilium"), ("argo-cd", "argocd"), ("crossplane", "crossplane")]
    {
        releases.push((chart.into(), only(&lab, &format!("infrastructure/charts/{file}.yaml"))));
    }
    for file in ["metrics", "loki", "alloy"] {
        let spec =
            &only(&lab, &format!("clusters/platform/apps/observability/{file}.yaml"))["spec"];
        releases.push((text(&spec["chart"]["name"]).into(), spec["values"].clone()));
    }
    let children =
        [CORE, PLATFORM].into_iter().flat_map(|path| crossplane.children(&only(&lab, path)));
    let children = children.filter(|(_, child)| child["kind"] == "Release");
    releases.extend(children.map(|(name, child)| (name, values(&child).clone())));
    assert_eq!(releases.len(), 17);

    let mut faults = Vec::new();
    for (chart, values) in &releases {
        let (folder, open): (&str, &[&str]) = match chart.as_str() {
            // The upstream folder holds no values for these.
            "alloy" | "local-path-provisioner" => continue,
            // The chart lists it only in a comment.
            "cilium" => (chart, &["socketLB.hostNamespaceOnly"]),
            // Grafana is a chart of its own inside this one.
            "kube-prometheus-stack" => (chart, &["grafana"]),
            // The rest are passed to the program as its own settings.
            "argo-cd" => (chart, &["configs.cm", "configs.params"]),
            "loki" => (chart, &["loki.limits_config"]),
            "zitadel" => (chart, &["zitadel.configmapConfig"]),
            // Istio's charts read `profile` before their values.
            "istiod" => ("istio-istiod", &["profile"]),
            "istio-cni" => (chart, &["profile"]),
            "ztunnel" => ("istio-ztunnel", &[]),
            _ => (chart, &[]),
        };
        faults.extend(charts.faults(folder, values, open).into_iter().map(|fault| (chart, fault)));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn overrides_reach_charts_that_are_rendered_directly() {
    let lab = Rendered::built(&with_charts(&[
        "cilium: { version: 1.19.7, values: { operator: { replicas: 2 }, cgroup: null } }",
        "alloy: { version: v2.0.0, values: { controller: { tolerations: [] } } }",
    ]));
    assert!(seedbed_render::charts::cilium(&lab.lab).archive.ends_with("/cilium-1.19.7.tgz"));
    let cilium = only(&lab, "infrastructure/charts/cilium.yaml");
    assert_eq!(cilium["operator"], json!({ "replicas": 2, "rollOutPods": true }));
    assert_eq!(cilium.get("cgroup"), Some(&Value::Null));
    let alloy = &only(&lab, "clusters/platform/apps/observability/alloy.yaml")["spec"];
    assert_eq!(alloy["chart"]["version"], "2.0.0");
    assert_eq!(alloy["values"]["controller"]["tolerations"], json!([]));
}

#[test]
fn overrides_reach_charts_that_a_composition_installs() {
    let crossplane = need!(Crossplane::new());
    let lab = Rendered::built(&with_charts(&[
        "cert-manager: { version: 1.22.0, values: { crds: { enabled: false }, replicaCount: 0 } }",
        "openbao: { values: { server: { ha: { replicas: 3 }, hostAliases: [], extraArgs: null } } }",
    ]));
    for path in [CORE, "clusters/dev/core.yaml"] {
        let release = &crossplane.children(&only(&lab, path))["cert-manager"];
        assert_eq!(release["spec"]["forProvider"]["chart"]["version"], "v1.22.0");
        assert_eq!(*values(release), json!({ "crds": { "enabled": false }, "replicaCount": 0 }));
    }
    let children = crossplane.children(&only(&lab, PLATFORM));
    let server = &values(&children["openbao"])["server"];
    assert_eq!((&server["ha"]["replicas"], &server["ha"]["enabled"]), (&json!(3), &json!(true)));
    assert_eq!(server["hostAliases"], json!([]));
    assert_eq!(server.get("extraArgs"), Some(&Value::Null));
}

#[test]
fn an_unknown_chart_gets_a_suggestion() {
    for (line, help) in [("certmanager: {}", "`cert-manager`"), ("Loki: {}", "write `loki`")] {
        let (mut sources, mut faults) = (Sources::default(), Vec::new());
        let lab = seedbed_model::read(&mut sources, "lab.yaml", &with_charts(&[line]), &mut faults);
        assert!(lab.is_none() && faults.len() == 1);
        let shown = sources.to_text(&faults[0], false);
        assert!(shown.contains(help), "{shown}");
    }
}
