//! Small Helm charts with upstream's names, and the few values that decide whether it works.

use std::fs;

use anyhow::{Result, ensure};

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
        release(&format!("v{}", version.trim_start_matches('v'))).is_some(),
        "chart {name:?} version {version:?} not found"
    );
    let template = match (repository.trim_end_matches('/'), name) {
        ("https://helm.cilium.io", "cilium") => return cilium(supplies, version),
        ("https://argoproj.github.io/argo-helm", "argo-cd") => return argo_cd(supplies, version),
        ("oci://ghcr.io/tinkerbell/charts", "tinkerbell") => return tinkerbell(supplies, version),
        (_, "cert-manager") => include_str!("charts/cert-manager.yaml"),
        (_, "external-dns") => include_str!("charts/external-dns.yaml"),
        (_, "kube-prometheus-stack") => include_str!("charts/kube-prometheus-stack.yaml"),
        (_, "local-path-provisioner") => include_str!("charts/local-path-provisioner.yaml"),
        (_, "openbao") => include_str!("charts/openbao.yaml"),
        (_, "zitadel") => include_str!("charts/zitadel.yaml"),
        _ => include_str!("charts/any.yaml"),
    };
    package(supplies, name, version, vec![("templates/all.yaml".into(), template.into())])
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

fn tinkerbell(supplies: &Supplies, version: &str) -> Result<Vec<u8>> {
    let files = vec![
        ("values.yaml".into(), include_str!("charts/tinkerbell/values.yaml").into()),
        ("templates/all.yaml".into(), include_str!("charts/tinkerbell/template.yaml").into()),
    ];
    package(supplies, "tinkerbell", version, files)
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
    files.push(("templates/_helpers.tpl".into(), include_str!("charts/helpers.tpl").into()));
    let upstream = |file: &str| {
        fs::read_to_string(supplies.upstream.as_ref()?.join("charts").join(name).join(file)).ok()
    };
    // Helm would fetch the parts of a schema that are kept elsewhere.
    if let Some(schema) =
        upstream("values.schema.json").filter(|it| !it.contains(r#""$ref": "http"#))
    {
        files.push(("values.schema.json".into(), schema));
        if files.iter().all(|(path, _)| path != "values.yaml") {
            files.extend(upstream("values.yaml").map(|values| ("values.yaml".into(), values)));
        }
    }
    Ok(tar_gz(
        files.into_iter().map(|(path, text)| (format!("{name}/{path}"), Member::File(text.into()))),
    )?)
}
