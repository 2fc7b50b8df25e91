//! What applying an object would do, as the API server itself judges.

use anyhow::Result;
use kube::api::{DynamicObject, Patch, PatchParams};
use serde_json::Value;

use super::{Kubernetes, answer, apply_parameters, name};

/// An object as it is and as it would be, without the bookkeeping that changes by itself.
pub struct Trial {
    pub live: Value,
    pub applied: Value,
}

impl Kubernetes {
    /// Whether applying an object would change nothing.
    pub async fn has(&self, object: &Value, namespace: &str) -> Result<bool> {
        Ok(self.trial(object, namespace).await?.is_some_and(|it| it.live == it.applied))
    }

    /// Nothing if the object does not exist.
    pub async fn trial(&self, object: &Value, namespace: &str) -> Result<Option<Trial>> {
        let api = self.api_of(object, namespace).await?;
        let Some(live) = answer(api.get_opt(name(object))).await? else { return Ok(None) };
        let trial = apply_parameters(self.manager).dry_run();
        let applied = answer(api.patch(name(object), &trial, &Patch::Apply(object))).await?;
        Ok(Some(Trial { live: substance(live)?, applied: substance(applied)? }))
    }

    /// The other managers that have given a field of this object another value than it asks for.
    pub async fn rivals(&self, object: &Value, namespace: &str) -> Result<Vec<String>> {
        let (api, patch) = (self.api_of(object, namespace).await?, Patch::Apply(object));
        let unforced = PatchParams::apply(self.manager).dry_run();
        answer(async {
            match api.patch(name(object), &unforced, &patch).await {
                Err(kube::Error::Api(status)) if status.code == 409 => {
                    Ok(managers(&status.message))
                }
                other => other.map(|_| Vec::new()),
            }
        })
        .await
    }
}

/// From `conflict with "kubectl-edit" using v1: .spec`, or `conflicts with` before a list.
fn managers(conflicts: &str) -> Vec<String> {
    let quoted = conflicts.split(" with \"").skip(1).filter_map(|rest| rest.split('"').next());
    quoted.map(str::to_owned).collect()
}

fn substance(mut object: DynamicObject) -> Result<Value> {
    object.metadata.managed_fields = None;
    object.metadata.resource_version = None;
    object.metadata.generation = None;
    if let Some(fields) = object.data.as_object_mut() {
        fields.remove("status");
    }
    Ok(serde_json::to_value(object)?)
}
