//! What the ordering needs from Argo CD's own configuration: above all, the health checks that
//! its waves wait on.

use seedbed_model::Lab;
use serde_json::{Map, Value, json};

use crate::repository::yaml;

const WAITING: &str = include_str!("health/waiting.lua");

/// Adds to the `configs` of Argo CD's chart.
pub(crate) fn add_settings(lab: &Lab, configs: &mut Value) {
    // The default way takes a CRD's defaults and a webhook's changes for drift.
    configs["params"]["controller.diff.server.side"] = "true".into();
    // Otherwise an Application does not say which of its resources is degraded, or why.
    configs["params"]["controller.resource.health.persist"] = "true".into();
    let settings = &mut configs["cm"];
    // Kubernetes fills in the rules of such roles, which Crossplane's chart has.
    settings["resource.compareoptions"] = yaml([json!({ "ignoreAggregatedRoles": true })]).into();
    let mut wildcards = Map::new();
    for (group, kind, script) in health_checks(lab) {
        // A `*` cannot be part of a ConfigMap's key.
        if kind == "*" {
            wildcards.insert(format!("{group}/*"), json!({ "health.lua": script }));
        } else {
            settings[format!("resource.customizations.health.{group}_{kind}")] = script.into();
        }
    }
    if !wildcards.is_empty() {
        settings["resource.customizations"] = yaml([wildcards]).into();
    }
}

fn health_checks(lab: &Lab) -> Vec<(&'static str, &'static str, String)> {
    let timed = |script| format!("{WAITING}{script}");
    let mut checks =
        vec![("argoproj.io", "Application", timed(include_str!("health/application.lua")))];
    if lab.harvester.is_some() {
        // Not ClusterNetwork: it is ready only after its VlanConfig, which must come after it.
        // Not images: no disk is rendered before its image is in, and one dead address would stop every VM.
        checks.extend([
            ("harvesterhci.io", "Setting", timed(include_str!("health/setting.lua"))),
            ("harvesterhci.io", "Addon", include_str!("health/addon.lua").to_owned()),
            ("devices.harvesterhci.io", "PCIDeviceClaim", timed(include_str!("health/claim.lua"))),
            ("kubevirt.io", "VirtualMachine", timed(include_str!("health/vm.lua"))),
        ]);
    }
    if lab.uses_crossplane() {
        let all_true = |conditions: &str| {
            let script = include_str!("health/conditions.lua");
            format!("{WAITING}local wanted = {{ {conditions} }}\n{script}")
        };
        // The built-in checks call a new Function or definition healthy, and a new Provider degraded.
        let installed = all_true(r#""Installed", "Healthy""#);
        checks.extend([
            ("pkg.crossplane.io", "Provider", installed.clone()),
            ("pkg.crossplane.io", "Function", installed),
            (
                "apiextensions.crossplane.io",
                "CompositeResourceDefinition",
                all_true(r#""Established""#),
            ),
            ("*.seedbed.dev", "*", all_true(r#""Synced", "Ready""#)),
            ("operator.cluster.x-k8s.io", "*", all_true(r#""Ready""#)),
        ]);
    }
    checks
}
