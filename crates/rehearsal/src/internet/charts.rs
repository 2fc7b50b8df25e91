//! Small Helm charts with upstream's names, and the few values that decide whether it works.

use std::fs;

use anyhow::Result;

use super::{Member, tar_gz};
use crate::kubernetes::definitions::Set;
use crate::supplies::Supplies;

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
