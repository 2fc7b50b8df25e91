//! The platform's services.

use seedbed_model::{Chart, Lab, Lock, Platform};
use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::{Repository, charts};

const API_VERSION: &str = "platform.seedbed.dev/v1alpha1";

/// How much the pods of a namespace may do.
#[derive(Clone, Copy)]
pub(crate) enum PodSecurity {
    Baseline,
    Privileged,
}

/// An `Application` that installs a chart on the platform, with the user's values over `ours`.
pub(crate) fn application(
    lab: &Lab,
    chart: Chart,
    security: PodSecurity,
    wave: i8,
    ours: Value,
) -> Value {
    let source = charts::source(lab, chart);
    let manifest = Manifest::new(API_VERSION, "Application", &chart.to_string());
    let mut application = json!(manifest.wave(wave).protected().spec(json!({
        "cluster": crate::argocd::PLATFORM,
        "namespace": source.namespace,
        "podSecurity": match security {
            PodSecurity::Baseline => "baseline",
            PodSecurity::Privileged => "privileged",
        },
        "chart": { "repository": source.repository, "name": source.name, "version": source.version },
    })));
    application["spec"]["values"] = charts::values(lab, chart, ours);
    application
}

pub(crate) fn render(_lab: &Lab, _lock: &Lock, _platform: &Platform, _repository: &mut Repository) {
}

pub(crate) fn provided(_lab: &Lab) -> Vec<crate::provided::Secret> {
    Vec::new()
}
