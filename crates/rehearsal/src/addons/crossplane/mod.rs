//! Crossplane (crossplane/crossplane 2.3), with two functions and two providers.
//!
//! [`package`] starts them, [`definition`] makes a kind of each XRD, and [`composite`] keeps each
//! resource's children as its Composition, run by [`function`], wants them. The children are
//! mostly a [`release`] or an [`object`], on the cluster that [`target`] connects to.

mod composite;
mod definition;
mod function;
pub(super) mod object;
mod package;
pub(super) mod release;
mod target;

use anyhow::Result;
use serde_json::{Value, json};

use super::Pod;
use crate::json::Lenient;
use crate::kubernetes::{Refusal, path_of};

pub(super) async fn run(pod: Pod) -> Result<()> {
    pod.console.say("Crossplane is running");
    tokio::try_join!(package::run(&pod), definition::run(&pod)).map(drop)
}

/// Adds a finalizer, or takes it away.
async fn hold(pod: &Pod, collection: &str, object: &Value, name: &str, held: bool) -> Result<()> {
    let mut finalizers: Vec<_> = object.texts("/metadata/finalizers").collect();
    if finalizers.contains(&name) == held {
        return Ok(());
    }
    finalizers.retain(|other| *other != name);
    finalizers.extend(held.then_some(name));
    let change = json!({"metadata": {"finalizers": finalizers}});
    pod.api.update(&path_of(collection, object), &Value::Null, &change).await.map(drop)
}

/// Writes the status that a pass came to, with its `Ready` condition, or else why it failed.
async fn report(
    pod: &Pod,
    collection: &str,
    object: &Value,
    outcome: Result<(Value, Value)>,
) -> Result<()> {
    let (status, outcome) = match outcome {
        Err(conflict) if Refusal::code_of(&conflict) == Some(409) => return Err(conflict),
        Ok((mut status, ready)) => {
            if ready["status"] == "True" && !object.is("Ready") {
                pod.console.say(format_args!(
                    "{} {} is ready",
                    object.text("/kind"),
                    object.name()
                ));
            }
            let synced = super::condition(object, "Synced", true, "ReconcileSuccess", "");
            status["conditions"] = json!([synced, ready]);
            (status, Ok(()))
        }
        Err(error) => {
            let cause = format!("{error:#}");
            let synced = super::condition(object, "Synced", false, "ReconcileError", &cause);
            let others =
                object.items("/status/conditions").iter().filter(|it| it["type"] != "Synced");
            let mut status = object["status"].clone();
            status["conditions"] = [&synced].into_iter().chain(others).cloned().collect();
            (status, Err(error))
        }
    };
    if object["status"] != status {
        // With the version, so that nothing is concluded from a stale copy.
        let metadata = json!({"name": object.name(), "resourceVersion": object.at("/metadata/resourceVersion")});
        let whole = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "status": status});
        let path = format!("{}/status", path_of(collection, object));
        pod.api.apply(&path, &whole, "crossplane", false).await?;
    }
    outcome
}

/// The `Ready` condition, which is true if nothing is `lacking`.
fn readiness(object: &Value, lacking: Option<&str>) -> Value {
    let reason = if lacking.is_some() { "Creating" } else { "Available" };
    super::condition(object, "Ready", lacking.is_none(), reason, lacking.unwrap_or_default())
}

fn is_deleted(object: &Value) -> bool {
    !object.at("/metadata/deletionTimestamp").is_null()
}
