//! The ApplicationSet controller, with its cluster, git directory and matrix generators.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::application::POLL;
use super::destination::Destination;
use super::{APPLICATIONS, Argo, PROJECTS, SETS, glob, only, source, tools};
use crate::json::Lenient;
use crate::kubernetes::{View, path_in, path_of};

const REFRESH: &str = "argocd.argoproj.io/application-set-refresh";
const MANAGER: &str = "argocd-applicationset-controller";

pub(super) async fn run(argo: &Argo, name: &str) {
    let mut last = None;
    let pass = async |view: &View| {
        let outcome = step(&argo.through(view), name, &mut last).await;
        view.again_in(last.as_ref().map_or(POLL, |(_, at)| POLL.saturating_sub(at.elapsed())));
        outcome.with_context(|| format!("set {name}"))
    };
    argo.view.cache.control(&argo.console, pass).await;
}

/// `last` is what the set was last reconciled from, and when.
async fn step(argo: &Argo, name: &str, last: &mut Option<(Value, Instant)>) -> Result<()> {
    let Some(set) = argo.latest(SETS, name).await? else { return Ok(()) };
    let path = &path_of(SETS, &set);
    let inputs = json!([set["spec"], argo.secrets("cluster").await?]);
    let is_current = last.as_ref().is_some_and(|(was, at)| *was == inputs && at.elapsed() < POLL);
    if is_current && set.annotation(REFRESH).is_empty() {
        return Ok(());
    }
    *last = Some((inputs, Instant::now()));
    let outcome = reconcile(argo, &set).await;
    let (kind, reason, message) = match &outcome {
        Ok(()) => (
            "ResourcesUpToDate",
            "ApplicationSetUpToDate",
            "All applications have been generated successfully".to_owned(),
        ),
        Err(error) => ("ErrorOccurred", "ErrorOccurred", format!("{error:#}")),
    };
    let condition = json!({"type": kind, "status": "True", "reason": reason, "message": message});
    let status = json!({"status": {"conditions": [condition]}});
    argo.api.update(&format!("{path}/status"), &set, &status).await?;
    if !set.annotation(REFRESH).is_empty() {
        let done = json!({"metadata": {"annotations": {REFRESH: null}}});
        argo.api.update(path, &set, &done).await?;
    }
    outcome
}

async fn reconcile(argo: &Argo, set: &Value) -> Result<()> {
    let spec = &set["spec"];
    only(spec, &["goTemplate", "goTemplateOptions", "generators", "syncPolicy", "template"])?;
    ensure!(spec["goTemplate"] == true, "a set without goTemplate is not played");
    ensure!(
        *spec.at("/syncPolicy/preserveResourcesOnDeletion") == true,
        "deleting what an Application made is not played"
    );
    let mut wanted = Vec::new();
    for generator in spec.items("/generators") {
        for parameters in generate(argo, generator).await? {
            wanted.push(tools::fill(&argo.machine.world, &spec["template"], &parameters).await?);
        }
    }
    // One that is not valid is passed over, and the rest are still made.
    let mut outcome = Ok(());
    for (place, application) in wanted.iter().enumerate() {
        outcome = if wanted[..place].iter().any(|other| other.name() == application.name()) {
            Err(anyhow::anyhow!(
                "ApplicationSet {} contains applications with duplicate name: {}",
                set.name(),
                application.name()
            ))
        } else {
            make(argo, set, application.clone()).await.and(outcome)
        };
    }
    for live in argo.api.list(&argo.collection(APPLICATIONS)).await? {
        if live.at("/metadata/ownerReferences/0/uid") == set.at("/metadata/uid")
            && !wanted.iter().any(|application| application.name() == live.name())
        {
            argo.api.delete(&path_of(APPLICATIONS, &live)).await?;
        }
    }
    outcome
}

async fn make(argo: &Argo, set: &Value, mut application: Value) -> Result<()> {
    let project = application.text("/spec/project");
    let found = argo.api.get(&path_in(PROJECTS, &argo.namespace, project)).await?;
    found.with_context(|| {
        format!("application references project {project} which does not exist")
    })?;
    let destination = Destination::find(argo, application.at("/spec/destination")).await;
    destination.context("application destination spec is invalid")?;
    let path = path_in(APPLICATIONS, &argo.namespace, application.name());
    (application["apiVersion"], application["kind"]) =
        (set["apiVersion"].clone(), "Application".into());
    application["metadata"]["ownerReferences"] = json!([{
        "apiVersion": set["apiVersion"], "kind": set["kind"], "name": set.name(),
        "uid": set.at("/metadata/uid"), "controller": true,
    }]);
    argo.api.apply(&path, &application, MANAGER, false).await.map(drop)
}

async fn generate(argo: &Argo, generator: &Value) -> Result<Vec<Value>> {
    if generator["matrix"].is_null() {
        return simple(argo, generator).await;
    }
    let [first, second] = generator.items("/matrix/generators") else {
        bail!("found more or less than two generators, Matrix support only two");
    };
    let mut all = Vec::new();
    for outer in simple(argo, first).await? {
        let second = tools::fill(&argo.machine.world, second, &outer).await?;
        for inner in simple(argo, &second).await? {
            let both = [&inner, &outer].into_iter().filter_map(Value::as_object);
            all.push(both.flat_map(Clone::clone).collect());
        }
    }
    Ok(all)
}

async fn simple(argo: &Argo, generator: &Value) -> Result<Vec<Value>> {
    only(generator, &["clusters", "git"])?;
    if generator["git"].is_null() {
        clusters(argo, &generator["clusters"]).await
    } else {
        directories(argo, &generator["git"]).await
    }
}

async fn clusters(argo: &Argo, generator: &Value) -> Result<Vec<Value>> {
    only(generator, &["selector"])?;
    only(&generator["selector"], &["matchLabels"])?;
    let labels = generator.at("/selector/matchLabels").as_object();
    let labels = labels.context("a cluster generator without matchLabels is not played")?.iter();
    let selector: Vec<_> =
        labels.map(|(key, value)| format!("{key}%3D{}", value.text(""))).collect();
    let secrets = argo.secrets(&format!("cluster,{}", selector.join(","))).await?;
    let parameters = |it: &Value| json!({"name": it["name"], "nameNormalized": sanitize(it.text("/name")), "server": it["server"]});
    Ok(secrets.iter().map(parameters).collect())
}

async fn directories(argo: &Argo, generator: &Value) -> Result<Vec<Value>> {
    only(generator, &["repoURL", "revision", "directories"])?;
    let (remote, commit) =
        source::checkout(argo, generator.text("/repoURL"), generator.text("/revision"), "").await?;
    let files = remote.files(&commit, "").await?.unwrap_or_default();
    let folders =
        files.iter().flat_map(|(name, _)| name.match_indices('/').map(|(end, _)| &name[..end]));
    let is_listed = |folder: &str, excluded: bool| {
        generator.items("/directories").iter().any(|it| {
            // As Go's `path.Match`, in which `*` stops at a slash.
            let pattern = it.text("/path");
            (it["exclude"] == true) == excluded
                && pattern.matches('/').count() == folder.matches('/').count()
                && glob(pattern, folder)
        })
    };
    let found = folders.filter(|it| is_listed(it, false) && !is_listed(it, true));
    let parameters = |folder: &str| {
        let segments: Vec<_> = folder.split('/').collect();
        let base = segments.last().copied().unwrap_or_default();
        json!({"path": {"path": folder, "basename": base, "basenameNormalized": sanitize(base), "segments": segments}})
    };
    Ok(found.collect::<std::collections::BTreeSet<_>>().into_iter().map(parameters).collect())
}

fn sanitize(name: &str) -> String {
    let name =
        name.to_lowercase().replace(|it: char| !it.is_ascii_alphanumeric() && it != '.', "-");
    name.trim_matches(['-', '.']).to_owned()
}
