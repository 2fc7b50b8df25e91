//! Gets the repository's manifests onto Harvester: through Argo CD, or directly if there is none.

use std::time::Duration;

use anyhow::{Context, Result};
use seedbed_drivers::kubernetes::{name, parse};
use seedbed_engine::{Failure, Progress, Seen};
use seedbed_plan::Cluster;
use seedbed_render::argocd::HARVESTER;
use seedbed_render::harvester::{FOLDER, NAMESPACE, Wave};
use serde_json::Value;

use super::{devices, networks};
use crate::Site;
use crate::apply::{applied, apply_all};
use crate::argocd::{self, Goal};

/// Every generated manifest has this annotation.
pub(crate) const WAVE: &str = "argocd.argoproj.io/sync-wave";

/// Ends when Harvester has every manifest.
pub(super) async fn everything(site: &Site, progress: &Progress<'_>) -> Result<(), Failure> {
    match site.lab.platform {
        Some(_) => argocd::synced(site, HARVESTER, Goal::Synced, progress).await,
        None => in_waves(site, &manifests(site)?, progress).await,
    }
}

/// Ends when Harvester has the waves up to `last`, whatever becomes of the later ones.
pub(super) async fn through(
    site: &Site,
    last: Wave,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let objects = manifests_through(site, last)?;
    if site.lab.platform.is_none() {
        return in_waves(site, &objects, progress).await;
    }
    let cluster = site.reach(Cluster::Harvester).await?;
    let arrived = async {
        while applied(&cluster, &objects, NAMESPACE).await != Seen::Holds(()) {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    };
    tokio::select! {
        synced = everything(site, progress) => synced,
        () = arrived => Ok(()),
    }
}

/// As Argo CD does, it starts no wave until the one before has taken effect.
async fn in_waves(site: &Site, objects: &[Value], progress: &Progress<'_>) -> Result<(), Failure> {
    let cluster = site.reach(Cluster::Harvester).await?;
    let mut before: &[Value] = &[];
    for objects in objects.chunk_by(|one, next| wave(one) == wave(next)) {
        let of_kind = |kind| before.iter().filter(move |object| object["kind"] == kind).map(name);
        if of_kind("Setting").any(|setting| setting == networks::STORAGE) {
            networks::await_storage(&cluster, progress).await?;
        }
        let claims: Vec<_> = of_kind("PCIDeviceClaim").collect();
        if !claims.is_empty() {
            devices::await_claims(&cluster, &claims, progress).await?;
        }
        apply_all(&cluster, objects, NAMESPACE, progress).await?;
        before = objects;
    }
    Ok(())
}

/// The folder's manifests, the user's own among them, in the order that Argo CD would take.
pub(super) fn manifests(site: &Site) -> Result<Vec<Value>> {
    let mut objects = read(site, |_| Ok(true))?;
    objects.sort_by_key(|object| (wave(object), object["kind"] != "Namespace"));
    Ok(objects)
}

/// Only those that the user wrote.
pub(crate) fn own_manifests(site: &Site) -> Result<Vec<Value>> {
    read(site, |path| Ok(!site.folder.holds_generated(path)?))
}

fn read(site: &Site, is_wanted: impl Fn(&str) -> Result<bool>) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for file in site.folder.files()? {
        let path = std::path::Path::new(&file);
        if path.starts_with(FOLDER)
            && path.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json")
            && is_wanted(&file)?
        {
            let read = || parse(&std::fs::read_to_string(site.folder.root().join(path))?);
            objects.extend(read().with_context(|| format!("cannot read {file}"))?);
        }
    }
    Ok(objects)
}

pub(super) fn manifests_through(site: &Site, last: Wave) -> Result<Vec<Value>> {
    let mut objects = manifests(site)?;
    objects.retain(|object| wave(object) <= last as i32);
    Ok(objects)
}

fn wave(object: &Value) -> i32 {
    crate::health::annotation(object, WAVE).and_then(|wave| wave.parse().ok()).unwrap_or(0)
}
