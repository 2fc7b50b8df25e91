//! Small Helm charts with upstream's names, and the few values that decide whether it works.

use std::fs;

use anyhow::{Result, bail, ensure};

use super::{Member, release, tar_gz};
use crate::kubernetes::definitions::Set;
use crate::supplies::Supplies;

/// A chart as a Helm repository's index leads to it.
pub(crate) fn find(
    supplies: &Supplies,
    repository: &str,
    name: &str,
    version: &str,
) -> Result<Vec<u8>> {
    ensure!(
        release(&format!("v{version}")).is_some(),
        "chart {name:?} version {version:?} not found"
    );
    match (repository.trim_end_matches('/'), name) {
        ("https://helm.cilium.io", "cilium") => cilium(supplies, version),
        ("https://argoproj.github.io/argo-helm", "argo-cd") => argo_cd(supplies, version),
        _ => bail!("chart {name:?} of {repository} is not played"),
    }
}

pub(super) fn cilium(supplies: &Supplies, version: &str) -> Result<Vec<u8>> {
    let files = vec![
        ("values.yaml".into(), include_str!("charts/cilium/values.yaml").into()),
        ("templates/cilium.yaml".into(), include_str!("charts/cilium/template.yaml").into()),
    ];
    package(supplies, "cilium", version, files)
}

pub(super) fn argo_cd(supplies: &Supplies, version: &str) -> Result<Vec<u8>> {
    let mut files = vec![
        ("values.yaml".into(), include_str!("charts/argo-cd/values.yaml").into()),
        ("templates/argo-cd.yaml".into(), include_str!("charts/argo-cd/template.yaml").into()),
    ];
    let definitions = supplies.definitions.of(Set::ArgoCd).enumerate();
    files.extend(
        definitions.map(|(number, text)| (format!("definitions/{number}.yaml"), text.into())),
    );
    package(supplies, "argo-cd", version, files)
}

fn package(
    supplies: &Supplies,
    name: &str,
    version: &str,
    mut files: Vec<(String, String)>,
) -> Result<Vec<u8>> {
    files.insert(
        0,
        ("Chart.yaml".into(), format!("apiVersion: v2\nname: {name}\nversion: {version}\n")),
    );
    let schema = supplies
        .upstream
        .as_ref()
        .map(|it| it.join("charts").join(name).join("values.schema.json"));
    if let Some(schema) = schema.filter(|schema| schema.exists()) {
        files.push(("values.schema.json".into(), fs::read_to_string(schema)?));
    }
    Ok(tar_gz(
        files.into_iter().map(|(path, text)| (format!("{name}/{path}"), Member::File(text.into()))),
    )?)
}
