//! One composite resource: observes its children, runs its Composition and applies the result.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::{Value, json};

use super::definition::XRDS;
use super::function::{self, LastRun};
use super::{hold, is_deleted, readiness, report};
use crate::addons::Pod;
use crate::json::{Lenient, contains};
use crate::kubernetes::{View, path_of};

const COMPOSITIONS: &str = "/apis/apiextensions.crossplane.io/v1/compositions";
const NAME: &str = "crossplane.io/composition-resource-name";
const FINALIZER: &str = "composite.apiextensions.crossplane.io";

#[derive(Default)]
struct State {
    run: LastRun,
    /// Each child as it was last applied.
    applied: BTreeMap<String, Value>,
}

pub(super) async fn run(pod: &Pod, xrd: &str, collection: &str) -> Result<()> {
    pod.each(collection, async |view: &View, composite: &Value, state: &mut State| {
        if is_deleted(composite) {
            // The garbage collector's work, upstream.
            for child in observe(view, composite).await?.values() {
                delete(view, child).await?;
            }
            return hold(pod, collection, composite, FINALIZER, false).await;
        }
        hold(pod, collection, composite, FINALIZER, true).await?;
        let outcome = compose(pod, view, (xrd, collection), composite, state).await;
        report(pod, collection, composite, outcome.context("cannot compose resources")).await
    })
    .await
}

async fn compose(
    pod: &Pod,
    view: &View,
    (xrd, collection): (&str, &str),
    composite: &Value,
    state: &mut State,
) -> Result<(Value, Value)> {
    let xrd = view.get(XRDS, "", xrd).await?.unwrap_or_default();
    let chosen = composite.at("/spec/crossplane/compositionRef/name").as_str();
    let chosen = chosen.unwrap_or(xrd.text("/spec/defaultCompositionRef/name"));
    let composition = view.get(COMPOSITIONS, "", chosen).await?;
    let composition = composition.with_context(|| format!("Composition {chosen:?} not found"))?;
    ensure!(
        contains(composite, composition.at("/spec/compositeTypeRef")),
        "referenced composition is not compatible with this composite resource"
    );
    let observed = observe(view, composite).await?;
    let mut desired =
        function::run(pod, view, &composition, (composite, &observed), &mut state.run).await?;

    for (name, child) in &observed {
        if !desired.children.contains_key(name) && !is_deleted(child) {
            delete(view, child).await?;
        }
    }
    let mut references = Vec::new();
    for (name, child) in &mut desired.children {
        let manifest = &mut child.manifest;
        ensure!(!manifest.name().is_empty(), "{name}: a child without a name is not played");
        adopt(manifest, name, composite);
        references.push(json!({
            "apiVersion": manifest["apiVersion"], "kind": manifest["kind"],
            "name": manifest.name(), "namespace": manifest.namespace(),
        }));
    }
    // Before any child is made, so that none is ever lost sight of.
    let machinery = json!({"compositionRef": {"name": chosen}, "resourceRefs": references});
    if *composite.at("/spec/crossplane") != machinery {
        let version = composite.at("/metadata/resourceVersion");
        let change =
            json!({"metadata": {"resourceVersion": version}, "spec": {"crossplane": machinery}});
        pod.api.update(&path_of(collection, composite), &Value::Null, &change).await?;
    }

    let is_current = |name: &String, manifest: &Value| {
        state.applied.get(name) == Some(manifest)
            && observed.get(name).is_some_and(|live| contains(live, manifest))
    };
    let due: Vec<_> = desired
        .children
        .iter()
        .filter(|(name, child)| !is_current(name, &child.manifest))
        .collect();
    let manager =
        format!("apiextensions.crossplane.io/composed/{}", composite.text("/metadata/uid"));
    let apply = async |manifest: &Value| {
        let path = view.kind_of(manifest).await?.path_of(manifest);
        pod.api.apply(&path, manifest, &manager, false).await
    };
    let outcomes = join_all(due.iter().map(|(_, child)| apply(&child.manifest))).await;
    for ((name, child), outcome) in due.into_iter().zip(outcomes) {
        outcome.with_context(|| format!("cannot apply composed resource {name:?}"))?;
        state.applied.insert(name.clone(), child.manifest.clone());
    }

    let unready = desired.children.iter().filter(|(_, child)| child.is_ready != Some(true));
    let unready: Vec<_> = unready.map(|(name, _)| name.as_str()).collect();
    let lacking = format!("Unready resources: {}", unready.join(", "));
    let lacking = match desired.is_ready {
        Some(false) => Some("Composite resource was explicitly marked as unready by the composer"),
        None if !unready.is_empty() => Some(lacking.as_str()),
        _ => None,
    };
    Ok((desired.status, readiness(composite, lacking)))
}

/// The children that exist, by their names in the Composition.
async fn observe(view: &View, composite: &Value) -> Result<BTreeMap<String, Value>> {
    let mut observed = BTreeMap::new();
    for reference in composite.items("/spec/crossplane/resourceRefs") {
        let path = view.kind_of(reference).await?.path_of(&json!({"metadata": reference}));
        if let Some(child) = view.surely_at(&path).await? {
            observed.insert(child.annotation(NAME).to_owned(), Value::clone(&child));
        }
    }
    Ok(observed)
}

async fn delete(view: &View, child: &Value) -> Result<()> {
    view.cache.api.delete(&view.kind_of(child).await?.path_of(child)).await
}

fn adopt(child: &mut Value, name: &str, composite: &Value) {
    let root = Some(composite.label("crossplane.io/composite")).filter(|it| !it.is_empty());
    let metadata = &mut child["metadata"];
    metadata["annotations"][NAME] = name.into();
    metadata["labels"]["crossplane.io/composite"] = root.unwrap_or(composite.name()).into();
    metadata["ownerReferences"] = json!([{
        "apiVersion": composite["apiVersion"], "kind": composite["kind"], "name": composite.name(),
        "uid": composite.at("/metadata/uid"), "controller": true, "blockOwnerDeletion": true,
    }]);
}
