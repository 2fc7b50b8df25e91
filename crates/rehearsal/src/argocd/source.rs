//! The repo server: from a source to the manifests of a pushed commit.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use url::Url;

use super::{Argo, glob};
use crate::internet::git::Remote;
use crate::json::{Lenient, documents};
use crate::net::services;

#[derive(Clone)]
pub(super) struct Manifests {
    pub revision: String,
    pub objects: Vec<Value>,
}

pub(super) async fn generate(argo: &Argo, source: &Value, credential: &Value) -> Result<Manifests> {
    for tool in ["chart", "helm", "kustomize", "plugin"] {
        ensure!(source[tool].is_null(), "a source with `{tool}` is not played");
    }
    let remote =
        connect(argo, source.text("/repoURL"), credential).await.context("failed to list refs")?;
    let wanted = Some(source.text("/targetRevision")).filter(|it| !it.is_empty()).unwrap_or("HEAD");
    let revision = remote
        .resolve(wanted)
        .await?
        .with_context(|| format!("unable to resolve '{wanted}' to a commit SHA"))?;
    let path = source.text("/path").trim_end_matches('/');
    let files = remote
        .files(&revision, if path == "." { "" } else { path.trim_start_matches("./") })
        .await?;
    let files = files.with_context(|| format!("{path}: app path does not exist"))?;
    for marker in ["Chart.yaml", "kustomization.yaml"] {
        ensure!(
            !files.iter().any(|(name, _)| name == marker),
            "a folder with {marker} is not played"
        );
    }
    Ok(Manifests { revision, objects: directory(&files, &source["directory"])? })
}

/// The Secret for a repository: its own, or else the longest prefix among the templates.
pub(super) async fn credential(argo: &Argo, url: &str, project: &str) -> Result<Value> {
    let url = normalize(url);
    let is_own = |it: &Value| {
        normalize(it.text("/url")) == url && ["", project].contains(&it.text("/project"))
    };
    if let Some(own) = argo.secrets("repository").await?.into_iter().find(is_own) {
        return Ok(own);
    }
    let templates = argo.secrets("repo-creds").await?.into_iter();
    let templates = templates.filter(|it| url.starts_with(&normalize(it.text("/url"))));
    Ok(templates.max_by_key(|it| it.text("/url").len()).unwrap_or_default())
}

/// The form in which Argo CD compares the addresses of repositories.
pub(super) fn normalize(url: &str) -> String {
    let url = url.trim().to_lowercase();
    let url = if url.contains("://") { url } else { url.replacen(':', "/", 1) };
    url.trim_end_matches(".git").trim_start_matches("ssh://").to_owned()
}

async fn connect<'a>(argo: &'a Argo, url: &str, credential: &Value) -> Result<&'a Remote> {
    let remote = argo
        .machine
        .world
        .remote
        .as_ref()
        .filter(|remote| normalize(&remote.url) == normalize(url));
    let remote = remote.context("repository not found")?;
    let address = Url::parse(&if url.contains("://") {
        url.to_owned()
    } else {
        format!("ssh://{}", normalize(url))
    })?;
    let host = address.host_str().unwrap_or_default();
    services::reach(host, &argo.machine.ports.dns()).await?;
    if remote.is_ssh {
        let key = credential.text("/sshPrivateKey");
        ensure!(
            !key.is_empty(),
            r#"error creating SSH agent: "SSH agent requested but SSH_AUTH_SOCK not-specified""#
        );
        let entry = address
            .port()
            .filter(|port| *port != 22)
            .map_or(host.to_owned(), |port| format!("[{host}]:{port}"));
        let known = argo.settings("argocd-ssh-known-hosts-cm").await?;
        let mut names = known
            .text("/ssh_known_hosts")
            .lines()
            .flat_map(|line| line.split(' ').take(1))
            .flat_map(|it| it.split(','));
        // A hashed entry could be for any host.
        let is_known = names.any(|name| name == entry || name.starts_with("|1|"));
        ensure!(
            is_known || credential["insecure"] == "true",
            "ssh: handshake failed: knownhosts: key is unknown"
        );
        ensure!(
            key.trim() == remote.credential.trim(),
            "ssh: handshake failed: ssh: unable to authenticate"
        );
    } else if !remote.is_public {
        let login = format!("{}:{}", credential.text("/username"), credential.text("/password"));
        ensure!(login == remote.credential, "authentication required");
    }
    ensure!(!remote.is_empty().await?, "remote repository is empty");
    Ok(remote)
}

fn directory(files: &[(String, Vec<u8>)], options: &Value) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for (name, content) in files {
        let text = String::from_utf8_lossy(content);
        let include = options.text("/include");
        if !matches!(name.rsplit('.').next(), Some("yaml" | "yml" | "json"))
            || (name.contains('/') && options["recurse"] != true)
            || glob(options.text("/exclude"), name)
            || !(include.is_empty() || glob(include, name))
            || text.contains("+argocd:skip-file-rendering")
        {
            continue;
        }
        let is_object =
            |it: &Value| !it.text("/kind").is_empty() && !it.text("/apiVersion").is_empty();
        match documents(content) {
            Ok(found) if found.iter().all(is_object) => objects.extend(found),
            // YAML that does not look like a manifest is passed over.
            _ if !["apiVersion:", "kind:", "metadata:"].iter().all(|key| text.contains(key)) => {}
            Ok(_) => bail!("Failed to unmarshal {name:?}: Object 'Kind' is missing"),
            Err(error) => bail!("Failed to unmarshal {name:?}: {error}"),
        }
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_folder_yields_only_the_manifests_asked_for() {
        let manifest = |name| {
            format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}").into_bytes()
        };
        let files = [
            ("a.yaml", manifest("a")),
            ("deep/b.yml", manifest("b")),
            ("c.txt", manifest("c")),
            ("values.yaml", b"x: 1".into()),
        ]
        .map(|(name, content)| (name.to_owned(), content));
        let names = |options| {
            directory(&files, &options).unwrap().iter().map(Lenient::name).collect::<String>()
        };
        assert_eq!(names(Value::Null), "a");
        assert_eq!(names(json!({"recurse": true})), "ab");
        assert_eq!(names(json!({"recurse": true, "exclude": "a.*"})), "b");
    }

    #[test]
    fn both_forms_of_an_ssh_address_are_one_repository() {
        assert_eq!(normalize("git@Example.com:a/b.git"), normalize("ssh://git@example.com/a/b"));
    }
}
