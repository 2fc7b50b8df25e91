//! CRDs: upstream's where they can be had, or else ones that accept any field.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use seedbed_drivers::{Checksum, Downloads, Settings};
use serde_json::json;
use tokio::time::timeout;

const TABLE: &str = include_str!("definitions.tsv");
/// A rehearsal works without them, so it does not wait long.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Definitions(Vec<(Row, Option<String>)>);

/// The CRDs that one system installs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Set {
    ArgoCd,
    Harvester,
}

struct Row {
    folder: &'static str,
    set: &'static str,
    /// That of the CRD.
    name: String,
    file: &'static str,
    permissive: String,
    /// The path on GitHub and the hash, where upstream has the CRD as a file of its own.
    source: Option<(&'static str, &'static str)>,
}

impl Definitions {
    /// Reads `crds/SET/FILE` under a folder.
    pub(crate) fn read(upstream: &Path) -> Result<Self> {
        let read = |row: Row| {
            if row.file == "-" {
                return Ok((row, None));
            }
            let path = upstream.join("crds").join(row.folder).join(row.file);
            let text = fs::read_to_string(&path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            Ok((row, Some(text)))
        };
        rows().map(read).collect::<Result<_>>().map(Self)
    }

    /// Keeps what it gets beside the fetched programs, which rehearsals share.
    pub(crate) async fn download(settings: &Settings) -> Self {
        let downloads =
            Downloads::new(&Settings { cache: settings.programs.join("crds"), ..settings.clone() });
        let download = async |(path, hash): (&str, &str)| {
            let url = format!("https://raw.githubusercontent.com/{path}");
            let hash = Checksum::Sha256(hash.to_owned());
            let found = if settings.offline {
                downloads.cached(&url, Some(&hash)).await.ok()??
            } else {
                timeout(PATIENCE, downloads.fetch(&url, Some(&hash), &|_| {})).await.ok()?.ok()?
            };
            fs::read_to_string(found.path).ok()
        };
        let fill = async |row: Row| match row.source {
            Some(source) => (row, download(source).await),
            None => (row, None),
        };
        Self(join_all(rows().map(fill)).await)
    }

    /// Each CRD of a set, as YAML.
    pub(crate) fn of(&self, set: Set) -> impl Iterator<Item = &str> {
        self.named(if set == Set::ArgoCd { "argocd" } else { "harvester" })
    }

    /// The same, by the set's name in the table.
    pub(crate) fn named<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a str> {
        let rows = self.0.iter().filter(move |(row, _)| row.set == set);
        rows.map(|(row, upstream)| upstream.as_deref().unwrap_or(&row.permissive))
    }

    pub(crate) fn describe(&self) -> String {
        let files = || self.0.iter().filter(|(row, _)| row.file != "-");
        match (files().filter(|(_, upstream)| upstream.is_some()).count(), files().count()) {
            (0, _) => "permissive ones, which accept any field".into(),
            (real, all) if real == all => "upstream's".into(),
            (real, all) => format!("{real} of {all} are upstream's; the rest accept any field"),
        }
    }
}

/// The names of a set's CRDs.
pub(crate) fn names(set: &str) -> impl Iterator<Item = &'static str> {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| rows().collect());
    ROWS.iter().filter(move |row| row.set == set).map(|row| row.name.as_str())
}

fn rows() -> impl Iterator<Item = Row> {
    TABLE.lines().filter_map(|line| {
        let fields: Vec<_> = line.split('\t').collect();
        let (&[folder, kind, plural, group, version, scope, status, file], source) = fields.split_first_chunk()?;
        let (folder, set) = folder.split_once('/').unwrap_or((folder, folder));
        let name = format!("{plural}.{group}");
        let permissive = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, a placeholder"}},
            "spec": {
                "group": group,
                "scope": scope,
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                    "subresources": if status == "yes" { json!({"status": {}}) } else { json!({}) },
                }],
            },
        });
        let source = source.first_chunk().map(|&[path, hash]| (path, hash));
        Some(Row { folder, set, name, file, permissive: serde_saphyr::to_string(&permissive).ok()?, source })
    })
}

#[cfg(test)]
mod tests {
    use seedbed_testkit::{need, shared};
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn only_a_download_with_the_pinned_hash_is_used() {
        let genuine = fs::read(need!(shared("upstream/crds/argocd/appproject-crd.yaml"))).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let definitions = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let settings = Settings {
                programs: folder.path().into(),
                mirror: format!("http://{}", listener.local_addr().unwrap()).parse().ok(),
                offline: false,
                ..Settings::from_environment().unwrap()
            };
            // The same file at every address.
            tokio::spawn(
                axum::serve(listener, axum::Router::new().fallback(async || genuine)).into_future(),
            );
            Definitions::download(&settings).await
        });
        let real = definitions.0.iter().filter(|(_, upstream)| upstream.is_some());
        assert_eq!(real.map(|(row, _)| row.file).collect::<Vec<_>>(), ["appproject-crd.yaml"]);
    }

    #[test]
    fn each_pinned_hash_is_that_of_upstreams_file() {
        let definitions = Definitions::read(&need!(shared("upstream"))).unwrap();
        assert_eq!(definitions.0.len(), TABLE.lines().count() - 1);
        for (row, text) in definitions.0 {
            if let Some((_, hash)) = row.source {
                assert_eq!(hex::encode(Sha256::digest(text.unwrap())), hash, "{}", row.file);
            }
        }
    }
}
