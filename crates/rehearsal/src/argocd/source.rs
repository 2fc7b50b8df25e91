//! The repo server: from a source to the manifests of a pushed commit.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use url::Url;

use super::tools::{self, Release};
use super::{Argo, glob, only};
use crate::internet::charts;
use crate::internet::git::Remote;
use crate::json::{Lenient, documents};
use crate::net::services;

#[derive(Clone)]
pub(super) struct Manifests {
    /// A commit or, for `spec.sources`, a list with a commit or a chart's version for each.
    pub revision: Value,
    pub objects: Arc<Vec<Value>>,
}

/// The last chart that was rendered, after all that went into it.
pub(super) type ChartCache = Option<((Value, Release, Vec<Vec<u8>>), Vec<Value>)>;

/// An Application's list of sources, or else its one source.
pub(super) fn of(application: &Value) -> &Value {
    let several = application.at("/spec/sources");
    if several.is_array() { several } else { application.at("/spec/source") }
}

pub(super) fn each(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Writes `source` or `revision`, which for a list is called `sources` or `revisions`.
pub(super) fn record(parent: &mut Value, key: &str, value: &Value) {
    parent[format!("{key}{}", if value.is_array() { "s" } else { "" })] = value.clone();
}

/// Reads what [`record`] wrote.
pub(super) fn recorded<'a>(parent: &'a Value, key: &str) -> &'a Value {
    parent.get(format!("{key}s")).unwrap_or(&parent[key])
}

pub(super) async fn generate(
    argo: &Argo,
    application: &Value,
    kubernetes: &str,
    cache: &mut ChartCache,
) -> Result<Manifests> {
    let sources = each(of(application));
    let (mut revisions, mut objects) = (Vec::new(), Vec::new());
    for (source, number) in sources.iter().zip(1..) {
        let generated = if source["chart"].is_string() {
            chart(argo, application, source, kubernetes, cache).await
        } else {
            folder(argo, source, application.text("/spec/project")).await
        };
        let (revision, more) = generated.with_context(|| {
            let count = sources.len();
            format!("failed to generate manifest for source {number} of {count}: rpc error: code = Unknown")
        })?;
        revisions.push(revision);
        objects.extend(more);
    }
    let revision =
        if of(application).is_array() { revisions.into() } else { revisions.concat().into() };
    Ok(Manifests { revision, objects: objects.into() })
}

/// The repository, and the commit that a revision names in it.
pub(super) async fn checkout<'a>(
    argo: &'a Argo,
    url: &str,
    revision: &str,
    project: &str,
) -> Result<(&'a Remote, String)> {
    let credential = credential(argo, url, project).await?;
    let remote = connect(argo, url, &credential).await.context("failed to list refs")?;
    let wanted = if revision.is_empty() { "HEAD" } else { revision };
    let commit = remote.resolve(wanted).await?;
    Ok((remote, commit.with_context(|| format!("unable to resolve '{wanted}' to a commit SHA"))?))
}

async fn folder(argo: &Argo, source: &Value, project: &str) -> Result<(String, Vec<Value>)> {
    only(source, &["repoURL", "targetRevision", "path", "ref", "directory", "kustomize"])?;
    only(&source["directory"], &["recurse", "include", "exclude"])?;
    let (remote, commit) =
        checkout(argo, source.text("/repoURL"), source.text("/targetRevision"), project).await?;
    let path = source.text("/path").trim_end_matches('/');
    if path.is_empty() && source["ref"].is_string() {
        return Ok((commit, Vec::new()));
    }
    let files =
        remote.files(&commit, if path == "." { "" } else { path.trim_start_matches("./") }).await?;
    let files = files.with_context(|| format!("{path}: app path does not exist"))?;
    // A source that names no tool gets the one that its files suggest.
    let suggests =
        |marker| source["directory"].is_null() && files.iter().any(|(name, _)| name == marker);
    ensure!(!suggests("Chart.yaml"), "a folder with Chart.yaml is not played");
    let objects = if source["kustomize"].is_object() || suggests("kustomization.yaml") {
        tools::kustomize(&argo.machine.world, files, &source["kustomize"]).await?
    } else {
        directory(&files, &source["directory"])?
    };
    Ok((commit, objects))
}

async fn chart(
    argo: &Argo,
    application: &Value,
    source: &Value,
    kubernetes: &str,
    cache: &mut ChartCache,
) -> Result<(String, Vec<Value>)> {
    only(source, &["repoURL", "chart", "targetRevision", "helm"])?;
    only(&source["helm"], &["releaseName", "valueFiles", "valuesObject"])?;
    let mut values = Vec::new();
    for file in source.texts("/helm/valueFiles") {
        values.push(values_file(argo, application, file).await?);
    }
    let inline = source.at("/helm/valuesObject");
    values.extend(inline.is_object().then(|| inline.to_string().into()));
    let release = Release {
        name: source.at("/helm/releaseName").as_str().unwrap_or(application.name()).to_owned(),
        namespace: application.text("/spec/destination/namespace").to_owned(),
        kubernetes: kubernetes.to_owned(),
    };
    let (url, version) = (source.text("/repoURL"), source.text("/targetRevision"));
    // An address with no scheme is a registry's.
    let url = &if url.contains("://") { url.to_owned() } else { format!("oci://{url}") };
    let inputs = (source.clone(), release, values);
    if let Some((_, objects)) = cache.as_ref().filter(|(known, _)| *known == inputs) {
        return Ok((version.to_owned(), objects.clone()));
    }
    let world = &argo.machine.world;
    let chart = charts::find(&world.supplies, url, source.text("/chart"), version)?;
    services::reach(Url::parse(url)?.host_str().unwrap_or_default(), &argo.machine.ports.dns())
        .await?;
    let objects = tools::helm(world, chart, &inputs.1, &inputs.2).await?;
    *cache = Some((inputs, objects.clone()));
    Ok((version.to_owned(), objects))
}

/// Reads `$NAME/PATH` from the source whose `ref` is NAME.
async fn values_file(argo: &Argo, application: &Value, file: &str) -> Result<Vec<u8>> {
    let parts = file.strip_prefix('$').and_then(|it| it.split_once('/'));
    let (name, path) = parts.context("a values file inside the chart is not played")?;
    let source = each(of(application)).iter().find(|source| source["ref"] == name);
    let source = source.with_context(|| {
        format!("source referenced \"${name}\", which is not one of the available sources")
    })?;
    let (url, revision) = (source.text("/repoURL"), source.text("/targetRevision"));
    let (remote, commit) = checkout(argo, url, revision, application.text("/spec/project")).await?;
    let (folder, wanted) = path.rsplit_once('/').unwrap_or(("", path));
    let mut files = remote.files(&commit, folder).await?.into_iter().flatten();
    let found = files.find_map(|(name, content)| (name == wanted).then_some(content));
    found.with_context(|| format!("open {path}: no such file or directory"))
}

/// The Secret for a repository: its own, or else the longest prefix among the templates.
async fn credential(argo: &Argo, url: &str, project: &str) -> Result<Value> {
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
