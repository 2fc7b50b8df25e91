//! An NGINX on a node's own network, serving what its init container fetched and a mounted Secret.

use std::collections::BTreeMap;
use std::io::Read;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::{StatusCode, Uri};
use flate2::read::GzDecoder;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Pod;
use crate::internet;
use crate::json::Lenient;
use crate::kubernetes::{Api, path_in};

/// The container's file system.
struct Files {
    api: Api,
    namespace: String,
    fetched: BTreeMap<String, Vec<u8>>,
    /// The name of the Secret that is mounted at each folder.
    secrets: Vec<(String, String)>,
}

pub(super) async fn run(pod: Pod) -> Result<()> {
    let spec = pod.workload.at("/spec/template/spec");
    // Nothing could reach any other.
    if spec["hostNetwork"] != true {
        return std::future::pending().await;
    }
    let namespace = pod.workload.namespace().to_owned();
    let settings = mounted(spec, "/configMap/name").find(|(at, _)| at == "/etc/nginx/conf.d");
    let (_, settings) = settings.context("the default site is not played")?;
    let settings = pod.api.get(&path_in("/api/v1/configmaps", &namespace, &settings)).await?;
    let settings = settings.unwrap_or_default().text("/data/default.conf").to_owned();
    let directive = |name| {
        let mut words = settings.split([' ', '\n', ';']).skip_while(|word| *word != name);
        words.nth(1).map(String::from)
    };
    let port = directive("listen").context("no `listen`")?.parse()?;
    let root = directive("root").context("no `root`")?;
    let alias = directive("location").zip(directive("alias"));

    let files = Arc::new(Files {
        fetched: fetch(&pod, spec.at("/initContainers/0")).await?,
        secrets: mounted(spec, "/secret/secretName").collect(),
        api: pod.api.clone(),
        namespace,
    });
    let serve = async move |uri: Uri| {
        let aliased = alias.and_then(|(from, to)| Some(to + uri.path().strip_prefix(&from)?));
        files.read(&aliased.unwrap_or(root + uri.path())).await.ok_or(StatusCode::NOT_FOUND)
    };
    let listener = pod.host().await?.ports.host.tcp(Ipv4Addr::UNSPECIFIED, port)?;
    Ok(axum::serve(listener, Router::new().fallback(serve)).await?)
}

/// Each folder of the container whose volume has a name at `source`, with that name.
fn mounted<'a>(spec: &'a Value, source: &'a str) -> impl Iterator<Item = (String, String)> {
    spec.items("/containers/0/volumeMounts").iter().filter_map(move |mount| {
        let volume = spec.items("/volumes").iter().find(|it| it["name"] == mount["name"])?;
        Some((mount.text("/mountPath").to_owned(), volume.at(source).as_str()?.to_owned()))
    })
}

/// No shell runs. The arguments are taken for a path, an address and a hash, file after file.
async fn fetch(pod: &Pod, container: &Value) -> Result<BTreeMap<String, Vec<u8>>> {
    let folder = container.text("/volumeMounts/0/mountPath");
    let (arguments, mut files) = (container.texts("/args").collect::<Vec<_>>(), BTreeMap::new());
    for &[path, url, hash] in arguments.as_chunks().0 {
        let content = internet::fetch(&pod.machine, url).await?;
        let matches = hash == "-" || hash == hex::encode(Sha256::digest(&content));
        ensure!(matches, "sha256sum: {path}: FAILED");
        if !path.ends_with(".tar.gz") {
            files.insert(format!("{folder}/{path}"), content);
            continue;
        }
        for member in tar::Archive::new(GzDecoder::new(content.as_slice())).entries()? {
            let (mut member, mut content) = (member?, Vec::new());
            member.read_to_end(&mut content)?;
            files.insert(format!("{folder}/{}", member.path()?.display()), content);
        }
    }
    Ok(files)
}

impl Files {
    async fn read(&self, path: &str) -> Option<Vec<u8>> {
        let (folder, key) = path.rsplit_once('/')?;
        let Some((_, secret)) = self.secrets.iter().find(|(at, _)| at == folder) else {
            return self.fetched.get(path).cloned();
        };
        let secret = self.api.get(&path_in("/api/v1/secrets", &self.namespace, secret)).await;
        Some(secret.ok()??["data"].get(key)?.decoded("").into_bytes())
    }
}
