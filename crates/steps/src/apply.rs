//! Applies objects from this workstation.

use std::time::Duration;

use seedbed_drivers::kubernetes::{Kubernetes, describe};
use seedbed_engine::{Failure, Progress, Seen};
use serde_json::Value;

/// Holds if applying the objects would change nothing.
pub(crate) async fn applied<'a>(
    cluster: &Kubernetes,
    objects: impl IntoIterator<Item = &'a Value>,
    namespace: &str,
) -> Seen {
    for object in objects {
        // An error may only mean that its kind does not exist yet. Applying it will tell.
        if !cluster.has(object, namespace).await.unwrap_or(false) {
            return Seen::NotYet(format!("{} is missing or differs", describe(object)));
        }
    }
    Seen::Holds(())
}

/// Applies objects in order, waiting out a kind or a webhook that is not ready yet.
pub(crate) async fn apply_all(
    cluster: &Kubernetes,
    objects: &[Value],
    namespace: &str,
    progress: &Progress<'_>,
) -> Result<(), Failure> {
    let mut rest = objects;
    let apply_rest = async || {
        while let [object, later @ ..] = rest {
            match cluster.apply(object, namespace).await {
                Ok(()) => rest = later,
                Err(error) if is_malformed(&format!("{error:#}")) => {
                    return Err(Failure {
                        cause: error,
                        next: Some("correct that manifest".to_owned()),
                    });
                }
                Err(error) => return Ok(Seen::NotYet(format!("{error:#}"))),
            }
        }
        Ok(Seen::Holds(()))
    };
    progress.poll("the API server to take its objects", Duration::from_mins(3), apply_rest).await
}

/// Whether an API server's refusal is about the manifest itself, so that no waiting will help.
pub(crate) fn is_malformed(message: &str) -> bool {
    [
        "unknown field",
        "field not declared in schema",
        "failed to create typed patch object",
        " is invalid: ",
    ]
    .iter()
    .any(|sign| message.contains(sign))
}
