//! A Composition's pipeline: function-go-templating 0.12, in helm's template engine, and
//! function-auto-ready.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::package::{FUNCTIONS, program};
use crate::addons::Pod;
use crate::argocd::tools;
use crate::json::{Lenient, documents};
use crate::kubernetes::View;

const NAME: &str = "gotemplating.fn.crossplane.io/composition-resource-name";
const READY: &str = "gotemplating.fn.crossplane.io/ready";
const META: &str = "meta.gotemplating.fn.crossplane.io/v1alpha1";
const ROUNDS: usize = 5;

/// What a pipeline wants to exist.
#[derive(Clone, Default)]
pub(super) struct Desired {
    pub children: BTreeMap<String, Child>,
    pub status: Value,
    /// Set if the function has decided for the composite resource itself.
    pub is_ready: Option<bool>,
    requirements: Value,
}

#[derive(Clone)]
pub(super) struct Child {
    pub manifest: Value,
    pub is_ready: Option<bool>,
}

/// The last run of the template, after all that went into it. Each run costs a process.
pub(super) type LastRun = Option<(Value, Desired)>;

pub(super) async fn run(
    pod: &Pod,
    view: &View,
    composition: &Value,
    (composite, observed): (&Value, &BTreeMap<String, Value>),
    last: &mut LastRun,
) -> Result<Desired> {
    let mut request = json!({"observed": {"composite": {"resource": lasting(composite)}}});
    for (name, child) in observed {
        request["observed"]["resources"][name] = json!({"resource": lasting(child)});
    }
    let mut desired = Desired::default();
    for (place, step) in composition.items("/spec/pipeline").iter().enumerate() {
        let name = step.text("/functionRef/name");
        let function = view.get(FUNCTIONS, "", name).await?.filter(|it| it.is("Healthy"));
        let failed = || format!("cannot run Composition pipeline step {}", step["step"]);
        let function =
            function.with_context(|| format!("{}: Function {name:?} does not run", failed()))?;
        match (place, program(&function)) {
            (0, "function-go-templating") => {
                desired =
                    settle(pod, view, &step["input"], &request, last).await.with_context(failed)?;
            }
            (_, "function-auto-ready") => {
                for (name, child) in &mut desired.children {
                    let is_ready = observed.get(name).is_some_and(|live| live.is("Ready"));
                    child.is_ready = child.is_ready.or(is_ready.then_some(true));
                }
            }
            (_, other) => bail!("{other} is not played as step {}", place + 1),
        }
    }
    Ok(desired)
}

/// Without what changes at every write.
fn lasting(object: &Value) -> Value {
    let mut object = object.clone();
    object["metadata"]["resourceVersion"] = "1".into();
    object["metadata"]["generation"] = 1.into();
    if let Some(Value::Object(spec)) = object.get_mut("spec") {
        spec.remove("crossplane");
    }
    if let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions") {
        for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
            condition.remove("observedGeneration");
        }
    }
    object
}

/// Runs the template until it asks for nothing new. Upstream starts each time with nothing looked
/// up; this does so only the first time.
async fn settle(
    pod: &Pod,
    view: &View,
    input: &Value,
    request: &Value,
    last: &mut LastRun,
) -> Result<Desired> {
    ensure!(input["source"] == "Inline", "a template that is not Inline is not played");
    let mut requirements = last.as_ref().map(|(_, it)| it.requirements.clone()).unwrap_or_default();
    for _ in 0..=ROUNDS {
        let mut request = request.clone();
        for (key, selector) in requirements.as_object().into_iter().flatten() {
            let found =
                look_up(view, selector).await.context("fetching resources for a function")?;
            // Protobuf's JSON leaves out an empty list.
            request["requiredResources"][key] =
                if found.is_empty() { json!({}) } else { json!({"items": found}) };
        }
        let inputs = json!([input, request]);
        let desired = match last {
            Some((known, desired)) if *known == inputs => desired.clone(),
            _ => {
                let text =
                    tools::template(&pod.machine.world, input.text("/inline/template"), &request)
                        .await;
                let objects = documents(text.context("cannot execute template")?.as_bytes());
                let composite = request.at("/observed/composite/resource");
                last.insert((inputs, sort(objects.context("cannot decode manifest")?, composite)?))
                    .1
                    .clone()
            }
        };
        if desired.requirements == requirements {
            return Ok(desired);
        }
        requirements = desired.requirements;
    }
    bail!("requirements didn't stabilize after the maximum number of iterations ({ROUNDS})")
}

async fn look_up(view: &View, selector: &Value) -> Result<Vec<Value>> {
    let kind = view.kind_of(selector).await?;
    let mut found = match selector["matchName"].as_str() {
        Some(name) => {
            Vec::from_iter(view.get(&kind.collection, selector.text("/namespace"), name).await?)
        }
        None => view.list(&kind.collection).await?,
    };
    let labels = || selector["matchLabels"].as_object().into_iter().flatten();
    found.retain(|object| labels().all(|(key, value)| *value == object.label(key)));
    Ok(found.iter().map(|object| json!({"resource": lasting(object)})).collect())
}

/// Tells a template's output apart: children, the composite's own status, and requests.
fn sort(objects: Vec<Value>, composite: &Value) -> Result<Desired> {
    let mut desired = Desired::default();
    for mut object in objects {
        let kind = object.text("/kind").to_owned();
        ensure!(!kind.is_empty(), "cannot decode manifest: Object 'Kind' is missing");
        let mut take = |key| match object.pointer_mut("/metadata/annotations") {
            Some(Value::Object(annotations)) => annotations.remove(key),
            _ => None,
        };
        let (name, ready) = (take(NAME), take(READY));
        let is_ready = match ready.as_ref().map(Value::as_str) {
            None | Some(Some("Unspecified")) => None,
            Some(Some(word @ ("True" | "False"))) => Some(word == "True"),
            Some(_) => {
                bail!("invalid {READY:?} annotation value: must be True, False, or Unspecified")
            }
        };
        let is_own = object["apiVersion"] == composite["apiVersion"] && composite["kind"] == kind;
        match name {
            _ if object["apiVersion"] == META => {
                ensure!(kind == "ExtraResources", "{kind} is not played");
                for (key, selector) in object["requirements"].as_object().into_iter().flatten() {
                    ensure!(
                        desired.requirements[key].is_null(),
                        "duplicate extra resource key {key:?}"
                    );
                    desired.requirements[key] = selector.clone();
                }
            }
            None if is_own => {
                (desired.status, desired.is_ready) = (object["status"].take(), is_ready);
            }
            Some(Value::String(name)) => {
                _ = desired.children.insert(name, Child { manifest: object, is_ready });
            }
            _ => bail!("{kind:?} template is missing required {NAME:?} annotation"),
        }
    }
    Ok(desired)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_is_a_child_a_status_or_a_request_and_nothing_else() {
        let composite = json!({"apiVersion": "a/v1", "kind": "A"});
        let child = |annotations| json!({"apiVersion": "v1", "kind": "B", "metadata": {"annotations": annotations}});
        let request = json!({"apiVersion": META, "kind": "ExtraResources", "requirements": {"k": {"kind": "C"}}});
        let own = json!({"apiVersion": "a/v1", "kind": "A", "status": {"x": 1}});
        let named = child(json!({NAME: "b", READY: "False"}));
        let desired = sort(vec![named, request.clone(), own], &composite).unwrap();
        assert_eq!(desired.children["b"].manifest, child(json!({})));
        assert_eq!(desired.children["b"].is_ready, Some(false));
        assert_eq!(
            (desired.status, desired.requirements),
            (json!({"x": 1}), json!({"k": {"kind": "C"}}))
        );

        for refused in [
            vec![child(json!({}))],
            vec![child(json!({NAME: "b", READY: true}))],
            vec![request.clone(), request],
        ] {
            assert!(sort(refused, &composite).is_err());
        }
    }
}
