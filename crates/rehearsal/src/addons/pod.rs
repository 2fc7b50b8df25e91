//! What a played program is given, and the two shapes of controller.

use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::json::{Lenient, contains};
use crate::kubernetes::{Api, Cache, NODES, View, candidates, path_of};
use crate::machine::Machine;
use crate::record::{Console, locked};

#[derive(Clone)]
pub(crate) struct Pod {
    pub api: Api,
    pub cache: Cache,
    /// Whose network it uses.
    pub machine: Arc<Machine>,
    pub console: Console,
    /// The Deployment, Job or the like that it belongs to.
    pub workload: Arc<Value>,
}

impl Pod {
    /// The node that it is scheduled on, for a pod that shares that node's network.
    pub(crate) async fn host(&self) -> Result<Arc<Machine>> {
        let spec = self.workload.at("/spec/template/spec");
        anyhow::ensure!(spec["hostNetwork"] == true, "only `hostNetwork: true` is played");
        let nodes = self.api.list(NODES).await?;
        let node = *candidates(spec, &nodes).first().context("no node fits")?;
        let address = node.text("/status/addresses/0/address").parse()?;
        let machines = locked(&self.machine.world.machines);
        let found = machines.iter().find(|it| it.ports.addresses().contains(&address));
        found.cloned().with_context(|| format!("node {} is down", node.name()))
    }

    /// Runs `pass` now, whenever what it read changes, and soon after it fails. Never returns.
    pub(crate) async fn control(&self, pass: impl AsyncFnMut(&View) -> Result<()>) -> Result<()> {
        self.cache.control(&self.console, pass).await;
        Ok(())
    }

    /// The same for each object of a collection, with a state that lasts as long as the object.
    pub(crate) async fn each<S: Default>(
        &self,
        collection: &str,
        pass: impl AsyncFn(&View, &Value, &mut S) -> Result<()>,
    ) -> Result<()> {
        let control_one = async |first: Arc<Value>| {
            let mut state = S::default();
            let pass = async |view: &View| {
                let found = view.get(collection, first.namespace(), first.name()).await?;
                let Some(object) = found else { return Ok(()) };
                let outcome = pass(view, &object, &mut state).await;
                outcome.with_context(|| format!("{} {}", object.text("/kind"), object.name()))
            };
            self.cache.control(&self.console, pass).await;
        };
        self.cache.for_each(collection, control_one).await;
        Ok(())
    }

    /// Applies an object, unless it is there with all that it says.
    pub(crate) async fn ensure(&self, view: &View, object: &Value) -> Result<()> {
        let path = view.kind_of(object).await?.path_of(object);
        if !view.at(&path).await?.is_some_and(|live| contains(&live, object)) {
            view.cache.api.apply(&path, object, self.workload.name(), false).await?;
        }
        Ok(())
    }

    /// Merges into the status subresource, unless it says as much already.
    pub(crate) async fn set_status(
        &self,
        collection: &str,
        object: &Value,
        status: Value,
    ) -> Result<()> {
        let path = format!("{}/status", path_of(collection, object));
        self.api.update(&path, object, &json!({"status": status})).await.map(drop)
    }
}

/// An entry for an object's `status.conditions`. It keeps its time while its status stays.
pub(crate) fn condition(
    object: &Value,
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
) -> Value {
    let status = if holds { "True" } else { "False" };
    let mut former = object.items("/status/conditions").iter();
    let since = former.find(|it| it["type"] == kind && it["status"] == status);
    let now = || jiff::Timestamp::now().strftime("%FT%TZ").to_string().into();
    json!({
        "type": kind, "status": status, "reason": reason, "message": message,
        "lastTransitionTime": since.map_or_else(now, |it| it["lastTransitionTime"].clone()),
        "observedGeneration": object.at("/metadata/generation"),
    })
}
