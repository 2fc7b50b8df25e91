//! From an XRD to a CRD, and a controller for the resources of that kind.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::composite;
use crate::addons::{Pod, condition};
use crate::json::Lenient;
use crate::kubernetes::{CRDS, View};

pub(super) const XRDS: &str = "/apis/apiextensions.crossplane.io/v2/compositeresourcedefinitions";

pub(super) async fn run(pod: &Pod) -> Result<()> {
    let define = pod.each(XRDS, async |view: &View, xrd: &Value, (): &mut ()| {
        pod.ensure(view, &crd(xrd)?).await?;
        if view.get(CRDS, "", xrd.name()).await?.is_some_and(|crd| crd.is("Established")) {
            let established = condition(xrd, "Established", true, "WatchingCompositeResource", "");
            pod.set_status(XRDS, xrd, json!({"conditions": [established]})).await?;
        }
        Ok(())
    });
    let compose = pod.cache.for_each(XRDS, async |xrd: Arc<Value>| {
        let [group, version, plural] =
            ["/spec/group", "/spec/versions/0/name", "/spec/names/plural"].map(|it| xrd.text(it));
        let collection = format!("/apis/{group}/{version}/{plural}");
        // It never ends.
        let _ = composite::run(pod, xrd.name(), &collection).await;
    });
    tokio::join!(define, compose).0
}

/// As `internal/xcrd` makes it.
fn crd(xrd: &Value) -> Result<Value> {
    let spec = &xrd["spec"];
    ensure!(spec["scope"] == "Cluster", "an XRD whose scope is not Cluster is not played");
    ensure!(spec.items("/versions").len() == 1, "an XRD with several versions is not played");
    let version = spec.at("/versions/0");
    let theirs = version.pointer("/schema/openAPIV3Schema").filter(|it| it.is_object());
    let theirs = theirs.context("custom resource validation cannot be nil")?;

    let part = |name: &str| {
        let part = Some(&theirs["properties"][name]).filter(|it| it["properties"].is_object());
        part.cloned().unwrap_or(json!({"type": "object"}))
    };
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let (mut own_spec, mut status) = (part("spec"), part("status"));
    status["properties"]["conditions"] = json!({"type": "array", "items": open});
    own_spec["properties"]["crossplane"] = open;
    // The name is also a label's value.
    let longest = theirs.at("/properties/metadata/properties/name/maxLength").as_u64();
    let name = json!({"type": "string", "maxLength": longest.unwrap_or(63).min(63)});
    let schema = json!({
        "type": "object",
        "required": ["spec"],
        "x-kubernetes-validations": theirs.items("/x-kubernetes-validations"),
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object", "properties": {"name": name}},
            "spec": own_spec,
            "status": status,
        },
    });
    let columns = ["Synced", "Ready"].map(|kind| {
        let path = format!(".status.conditions[?(@.type=='{kind}')].status");
        json!({"name": kind.to_uppercase(), "type": "string", "jsonPath": path})
    });
    let mut names = spec["names"].clone();
    names["categories"] = json!(["composite"]);
    Ok(json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": xrd.name()},
        "spec": {
            "group": spec["group"],
            "scope": "Cluster",
            "names": names,
            "versions": [{
                "name": version["name"],
                "served": version["served"],
                "storage": version["referenceable"],
                "additionalPrinterColumns": ([version.items("/additionalPrinterColumns"), &columns].concat()),
                "schema": {"openAPIV3Schema": schema},
                "subresources": {"status": {}},
            }],
        },
    }))
}
