//! Why a composite resource is not ready. Argo CD knows only that it is not.

use anyhow::Result;
use futures::future::try_join_all;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, condition, describe, name};
use serde_json::Value;

use crate::apply::is_malformed;

pub(crate) const RELEASES: Collection<'_> =
    Collection { api_version: "helm.m.crossplane.io/v1beta1", plural: "releases", namespace: None };
pub(crate) const OBJECTS: Collection<'_> = Collection {
    api_version: "kubernetes.m.crossplane.io/v1alpha1",
    plural: "objects",
    namespace: None,
};
pub(super) const XRDS: Collection<'_> = Collection {
    api_version: "apiextensions.crossplane.io/v2",
    plural: "compositeresourcedefinitions",
    namespace: None,
};
pub(crate) const DESCRIBE: &str =
    "kubectl describe -A releases.helm.m.crossplane.io,objects.kubernetes.m.crossplane.io";

/// Every composite resource, and every Release and Object.
pub(crate) struct Composed(pub(super) Vec<Value>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) seen: String,
    /// Whether only a change to the manifests can mend it.
    pub(crate) is_lasting: bool,
}

impl Composed {
    pub(crate) async fn read(platform: &Kubernetes) -> Result<Self> {
        let definitions = platform.list(XRDS).await?;
        let composites = definitions.iter().map(async |definition| {
            let text =
                |pointer| definition.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            let api_version = &format!("{}/{}", text("/spec/group"), text("/spec/versions/0/name"));
            platform
                .list(Collection {
                    api_version,
                    plural: text("/spec/names/plural"),
                    namespace: None,
                })
                .await
        });
        let managed = [RELEASES, OBJECTS].map(|collection| platform.list(collection));
        let (composites, managed) =
            tokio::try_join!(try_join_all(composites), try_join_all(managed))?;
        Ok(Self(composites.into_iter().chain(managed).flatten().collect()))
    }

    /// What holds up one of an Application's resources. One that is out of sync is about to change.
    pub(crate) fn fault_in(&self, application: &Value) -> Option<Fault> {
        let resources = application["status"]["resources"].as_array().into_iter().flatten();
        let synced = resources.filter(|resource| resource["status"] == "Synced");
        let found = synced.filter_map(|resource| {
            let version =
                format!("{}/{}", resource["group"].as_str()?, resource["version"].as_str()?);
            self.0.iter().find(|it| {
                it["apiVersion"] == version
                    && it["kind"] == resource["kind"]
                    && resource["name"] == name(it)
            })
        });
        worst(found.filter_map(|composite| self.fault(composite)))
    }

    /// What has failed in one composite resource or below it, as against what is only not ready.
    pub(crate) fn failure_of(&self, kind: &str, wanted: &str) -> Option<Fault> {
        let composite = self.0.iter().find(|it| it["kind"] == kind && name(it) == wanted)?;
        self.fault(composite).filter(|fault| fault.seen.contains(" failed: "))
    }

    /// Follows unready children down to the one with the most to say.
    pub(super) fn fault(&self, object: &Value) -> Option<Fault> {
        let passing = |seen: &str| {
            Some(Fault { seen: format!("{} {seen}", describe(object)), is_lasting: false })
        };
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        let Some(synced) = conditions.find(|it| it["type"] == "Synced") else {
            return passing("has not been looked at yet");
        };
        let looked_at = synced["observedGeneration"].as_u64();
        if looked_at.is_some() && looked_at < object["metadata"]["generation"].as_u64() {
            return passing("has just changed");
        }
        if synced["status"] != "True" {
            let message = synced["message"].as_str().unwrap_or_default();
            let message = message.split_whitespace().collect::<Vec<_>>().join(" ");
            let seen = format!("{} failed: {message}", describe(object));
            return Some(Fault { seen, is_lasting: is_lasting(&message) });
        }
        if condition(object, "Ready").is_some() {
            return None;
        }
        let is_child = |other: &&Value| {
            other["metadata"]["ownerReferences"][0]["uid"] == object["metadata"]["uid"]
        };
        let children = self.0.iter().filter(is_child).filter_map(|child| self.fault(child));
        let waits = object["status"]["waitingFor"].as_str().filter(|it| !it.is_empty());
        let telling =
            worst(children).filter(|fault| waits.is_none() || fault.seen.contains(" failed: "));
        telling.or_else(|| {
            passing(&waits.map_or("is not ready".to_owned(), |it| format!("waits for {it}")))
        })
    }
}

pub(crate) fn has_composites(application: &Value) -> bool {
    let mut resources = application["status"]["resources"].as_array().into_iter().flatten();
    resources.any(|it| it["group"].as_str().is_some_and(|group| group.ends_with(".seedbed.dev")))
}

fn worst(faults: impl Iterator<Item = Fault>) -> Option<Fault> {
    faults.min_by_key(|fault| (!fault.is_lasting, !fault.seen.contains(" failed: ")))
}

fn is_lasting(message: &str) -> bool {
    let signs = [
        "values don't meet the specifications",
        "execution error at",
        "cannot execute template",
        "error calling fail: ",
    ];
    is_malformed(message) || signs.iter().any(|sign| message.contains(sign))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fault(resource_status: &str, generation: u64, message: &str) -> Option<(String, bool)> {
        let conditions = |synced, message| json!([{ "type": "Synced", "status": synced, "message": message, "observedGeneration": 1 }]);
        let composed = Composed(vec![
            json!({
                "apiVersion": "g/v1", "kind": "Core", "metadata": { "name": "a", "uid": "1", "generation": generation },
                "status": { "conditions": conditions("True", ""), "waitingFor": "chart" },
            }),
            json!({
                "kind": "Release", "metadata": { "name": "b", "uid": "2", "ownerReferences": [{ "uid": "1" }] },
                "status": { "conditions": conditions(if message.is_empty() { "True" } else { "False" }, message) },
            }),
        ]);
        let resource = json!({ "group": "g", "version": "v1", "kind": "Core", "name": "a", "status": resource_status });
        let fault = composed.fault_in(&json!({ "status": { "resources": [resource] } }));
        fault.map(|fault| (fault.seen, fault.is_lasting))
    }

    #[test]
    fn only_a_refusal_of_the_present_manifest_is_lasting() {
        let refusal = "values don't meet the specifications";
        assert_eq!(
            fault("Synced", 1, refusal),
            Some((format!("Release b failed: {refusal}"), true))
        );
        assert_eq!(
            fault("Synced", 1, "timeout"),
            Some(("Release b failed: timeout".into(), false))
        );
        assert_eq!(fault("Synced", 1, ""), Some(("Core a waits for chart".into(), false)));
        assert_eq!(fault("Synced", 2, refusal), Some(("Core a has just changed".into(), false)));
        assert_eq!(fault("OutOfSync", 1, refusal), None);
    }
}
