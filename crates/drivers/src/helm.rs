//! Renders charts with `helm template`.
//!
//! Nothing is installed through helm: a killed `helm install` leaves a release that refuses every
//! later try, and Argo CD would not use its records anyway.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use crate::process::Process;

/// What to render.
pub struct Template<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    pub chart: &'a Path,
    pub values: &'a Path,
    pub kubernetes: &'a str,
}

/// The chart's objects in the order to apply them, with its CRDs and hooks.
pub async fn template(helm: &Path, template: &Template<'_>) -> Result<Vec<Value>> {
    let Template { release, namespace, chart, values, kubernetes } = template;
    let arguments = ["template", release, "--include-crds", "--skip-tests", "--values=-"];
    let process = Process::new(helm, &arguments)
        .arg(format!("--namespace={namespace}"))
        .arg(format!("--kube-version={kubernetes}"))
        .arg(chart)
        // On standard input, because helm splits a path at each comma.
        .input(std::fs::read(values)?);
    crate::kubernetes::parse(&process.run().await?)
}

/// Whether helm would run this object once and then remove it.
pub fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/hook"].is_string()
}
