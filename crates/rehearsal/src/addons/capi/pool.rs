//! The Machines of a control plane or of a `MachineDeployment`: how many, and which are outdated.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{CLUSTER_NAME, api_version, collection, controller, create, follow, is_deleted};
use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::View;

const REVISION: &str = "machine-template-hash";

pub(super) struct Pool<'a> {
    /// Its `spec.replicas` is the count.
    pub owner: &'a Value,
    pub cluster: &'a Value,
    pub labels: Value,
    pub version: &'a str,
    /// Where the owner refers to its machine template.
    pub infrastructure: &'a str,
    /// The spec of each `TalosConfig`.
    pub config: &'a Value,
}

impl Pool<'_> {
    pub(super) fn replicas(&self) -> usize {
        let stated = self.owner.at("/spec/replicas").as_u64();
        stated.and_then(|count| count.try_into().ok()).unwrap_or(1)
    }

    pub(super) fn own(&self, machines: &[Arc<Value>]) -> Vec<Arc<Value>> {
        let is_own = |it: &&Arc<Value>| {
            it.at("/metadata/ownerReferences/0/uid") == self.owner.at("/metadata/uid")
        };
        machines.iter().filter(is_own).cloned().collect()
    }

    /// Makes the Machines that are missing, and one more while any is outdated. Returns one that
    /// should now go.
    pub(super) async fn resize(
        &self,
        pod: &Pod,
        view: &View,
        machines: &[Arc<Value>],
    ) -> Result<Option<Arc<Value>>> {
        let (own, revision) = (self.own(machines), self.revision());
        if own.iter().any(|machine| is_deleted(machine)) {
            return Ok(None);
        }
        let is_current = |machine: &Value| machine.label(REVISION) == revision;
        let surge = self.replicas() > 0 && !own.iter().all(|machine| is_current(machine));
        // Not random, so that a pass which sees an old cache makes the same Machines again.
        let names = (0..).map(|index| {
            digest(
                &json!([
                    self.owner.at("/metadata/uid"),
                    self.owner.at("/metadata/generation"),
                    index
                ]),
                5,
            )
        });
        let free =
            names.filter(|suffix| own.iter().all(|machine| !machine.name().ends_with(suffix)));
        let missing = (self.replicas() + usize::from(surge)).saturating_sub(own.len());
        for suffix in free.take(missing) {
            self.make(pod, view, &suffix).await?;
        }
        let may_shrink =
            own.len() > self.replicas() && own.iter().all(|it| it.is("Ready") || !is_current(it));
        let age =
            |it: &Arc<Value>| (is_current(it), it.text("/metadata/creationTimestamp").to_owned());
        Ok(own.into_iter().filter(|_| may_shrink).min_by_key(age))
    }

    fn revision(&self) -> String {
        digest(&json!([self.version, self.owner.at(self.infrastructure), self.config]), 10)
    }

    async fn make(&self, pod: &Pod, view: &View, suffix: &str) -> Result<()> {
        let template = follow(view, self.owner, self.infrastructure).await?;
        let template = template.context("failed to retrieve its infrastructure template")?;
        let named = |base: &str| format!("{:.58}{suffix}", format!("{base}-"));
        let name = named(self.owner.name());
        // Talos's control plane lets the template name its clone, and a MachineSet does not.
        let host = if self.owner["kind"] == "TalosControlPlane" {
            named(template.name())
        } else {
            name.clone()
        };
        let host_kind = template.text("/kind").trim_end_matches("Template");
        let reference = |kind, name: &str| json!({"apiGroup": api_version(kind).split('/').next(), "kind": kind, "name": name});
        let machine = json!({
            "clusterName": self.cluster.name(),
            "version": self.version,
            "bootstrap": {"configRef": reference("TalosConfig", &name)},
            "infrastructureRef": reference(host_kind, &host),
        });
        let mut labels = self.labels.clone();
        (labels[CLUSTER_NAME], labels[REVISION]) =
            (self.cluster.name().into(), self.revision().into());
        for (kind, name, spec) in [
            (host_kind, &host, template.at("/spec/template/spec")),
            ("TalosConfig", &name, self.config),
            ("Machine", &name, &machine),
        ] {
            let metadata = json!({
                "name": name,
                "namespace": self.owner.namespace(),
                "labels": labels,
                "ownerReferences": [controller(self.owner)],
            });
            let object = json!({"apiVersion": api_version(kind), "kind": kind, "metadata": metadata, "spec": spec});
            create(&pod.api, &collection(kind), object).await?;
        }
        Ok(())
    }
}

fn digest(value: &Value, length: usize) -> String {
    format!("{:.length$}", hex::encode(Sha256::digest(value.to_string())))
}
