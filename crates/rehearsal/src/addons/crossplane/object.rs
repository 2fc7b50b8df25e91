//! provider-kubernetes 1.2: an Object applies the manifest inside it.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::target::{Targets, may};
use super::{hold, is_deleted, readiness, report};
use crate::addons::Pod;
use crate::json::{Lenient, contains};
use crate::kubernetes::View;

const OBJECTS: &str = "/apis/kubernetes.m.crossplane.io/v1alpha1/objects";
const FINALIZER: &str = "finalizer.managedresource.crossplane.io";

pub(crate) async fn run(pod: Pod) -> Result<()> {
    let targets = Targets::default();
    // The state is the manifest as it was last applied.
    pod.each(OBJECTS, async |view: &View, object: &Value, applied: &mut Value| {
        let target = targets.connect(&pod, view, object).await;
        if is_deleted(object) {
            if may(object, "Delete") {
                let (target, manifest) = (target?, manifest(object));
                let path = target.kind_of(&manifest).await?.path_of(&manifest);
                if target.surely_at(&path).await?.is_some() {
                    return target
                        .cache
                        .api
                        .delete(&format!("{path}?propagationPolicy=Background"))
                        .await;
                }
            }
            return hold(&pod, OBJECTS, object, FINALIZER, false).await;
        }
        if may(object, "Delete") {
            hold(&pod, OBJECTS, object, FINALIZER, true).await?;
        }
        let outcome = async { reconcile(&target?, object, applied).await };
        report(&pod, OBJECTS, object, outcome.await).await
    })
    .await
}

async fn reconcile(target: &View, object: &Value, applied: &mut Value) -> Result<(Value, Value)> {
    let manifest = manifest(object);
    let kind = target.kind_of(&manifest).await.context("observe failed")?;
    let path = kind.path_of(&manifest);
    let live = match target.surely_at(&path).await.context("observe failed")? {
        Some(live)
            if !may(object, "Update")
                || (*applied == manifest
                    && contains(&live, &object["spec"]["forProvider"]["manifest"])) =>
        {
            Value::clone(&live)
        }
        found => {
            ensure!(
                found.is_some() || may(object, "Create"),
                "observe failed: external resource does not exist"
            );
            let manager = format!("provider-kubernetes/{}", object.name());
            let answer = target.cache.api.apply(&path, &manifest, &manager, false).await;
            let mut live = answer.context("cannot apply object")?;
            live["metadata"].as_object_mut().map(|it| it.remove("managedFields"));
            *applied = manifest;
            live
        }
    };
    let lacking = (!is_ready(object.at("/spec/readiness"), &live)?).then_some("");
    Ok((json!({"atProvider": {"manifest": live}}), readiness(object, lacking)))
}

fn manifest(object: &Value) -> Value {
    let mut manifest = object.at("/spec/forProvider/manifest").clone();
    if let Some(Value::Object(metadata)) = manifest.get_mut("metadata") {
        metadata.entry("name").or_insert(object.name().into());
        metadata.entry("namespace").or_insert(object.namespace().into());
    }
    manifest
}

fn is_ready(readiness: &Value, live: &Value) -> Result<bool> {
    match readiness.text("/policy") {
        "" | "SuccessfulCreate" => Ok(true),
        "DeriveFromObject" => Ok(live.is("Ready")),
        "DeriveFromCelQuery" => query(readiness.text("/celQuery"), live),
        other => bail!("the readiness policy {other} is not played"),
    }
}

/// Three forms of CEL: a true condition, a field that is present, and a field equal to some text.
fn query(query: &str, live: &Value) -> Result<bool> {
    let between = |start, end| query.strip_prefix(start)?.strip_suffix(end);
    let is_plain = |text: &&str| text.chars().all(|it| it.is_ascii_alphanumeric() || it == '.');
    let field = |path: &str| path.split('.').fold(live, |value, key| &value[key]);
    let condition =
        between("object.status.conditions.exists(c, c.type == '", "' && c.status == 'True')");
    if let Some(kind) = condition.filter(is_plain) {
        Ok(live.is(kind))
    } else if let Some(path) = between("has(object.", ")").filter(is_plain) {
        Ok(!field(path).is_null())
    } else if let Some((path, text)) = between("object.", "'").and_then(|it| it.split_once(" == '"))
        && [path, text].iter().all(is_plain)
    {
        Ok(field(path) == text)
    } else {
        bail!("the CEL query {query:?} is not played")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_is_answered_or_refused_and_never_guessed() {
        let live =
            json!({"status": {"state": "A", "conditions": [{"type": "Up", "status": "True"}]}});
        let condition = |kind| {
            format!("object.status.conditions.exists(c, c.type == '{kind}' && c.status == 'True')")
        };
        for (text, answer) in [
            (condition("Up").as_str(), Some(true)),
            (condition("Ready").as_str(), Some(false)),
            ("has(object.status)", Some(true)),
            ("has(object.spec)", Some(false)),
            ("object.status.state == 'A'", Some(true)),
            ("object.status.state == 'B'", Some(false)),
            ("object.status.state == 'B' || object.status.state == 'A'", None),
        ] {
            assert_eq!(query(text, &live).ok(), answer, "{text}");
        }
    }
}
