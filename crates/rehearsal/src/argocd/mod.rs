//! Argo CD's application controller (argoproj/argo-cd 3.4), for as long as its workloads are ready.
//!
//! An Application goes through [`project`], [`source`], [`destination`] and [`compare`], and then
//! perhaps [`sync`]. [`application`] strings those together and writes the status. [`set`] makes
//! Applications from ApplicationSets.

mod application;
mod compare;
mod deletion;
mod destination;
mod health;
mod lua;
mod project;
mod set;
mod source;
mod sync;
pub(crate) mod tools;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
pub(crate) use health::is_healthy;
use serde_json::{Value, json};

use crate::json::Lenient;
use crate::kubernetes::workloads::{DEPLOYMENTS, STATEFUL_SETS};
use crate::kubernetes::{Api, Cache, SECRETS, View, path_in};
use crate::machine::Machine;
use crate::record::Console;

const APPLICATIONS: &str = "/apis/argoproj.io/v1alpha1/applications";
const SETS: &str = "/apis/argoproj.io/v1alpha1/applicationsets";
const PROJECTS: &str = "/apis/argoproj.io/v1alpha1/appprojects";

/// One installation of Argo CD, as one pass of a controller sees it.
struct Argo {
    api: Api,
    view: View,
    namespace: String,
    /// Where its pods would be, and so whose network they use.
    machine: Arc<Machine>,
    console: Console,
}

/// Runs for ever.
pub(crate) async fn run(api: &Api, machine: &Arc<Machine>) {
    let (cache, console) = (Cache::new(api.clone()), machine.world.record.console("argocd"));
    let control = async |namespace| {
        let (api, machine, console) = (api.clone(), machine.clone(), console.clone());
        let argo = Argo { api, view: cache.view(), namespace, machine, console };
        let made = argo.api.create(&argo.collection(PROJECTS), project::default()).await;
        made.context("waiting for its CRDs")?;
        argo.console.say("Argo CD is running");
        // A loop for each, so that one dead cluster holds up no other.
        let (applications, sets) = (argo.collection(APPLICATIONS), argo.collection(SETS));
        tokio::join!(
            cache.for_each(&applications, async |it| application::run(&argo, it.name()).await),
            cache.for_each(&sets, async |it| set::run(&argo, it.name()).await),
        );
        Ok(())
    };
    cache.run_with(&console, installed_in, control).await;
}

/// The namespace of an Argo CD whose essential workloads are ready.
async fn installed_in(view: &View) -> Result<Option<String>> {
    let workloads = [view.list(STATEFUL_SETS).await?, view.list(DEPLOYMENTS).await?].concat();
    let ready = |component: &str| {
        workloads.iter().find(|workload| {
            workload.label("app.kubernetes.io/name") == format!("argocd-{component}")
                && workload.at("/status/readyReplicas").as_u64() > Some(0)
        })
    };
    let controller = ready("application-controller")
        .filter(|_| ready("repo-server").and(ready("redis")).is_some());
    Ok(controller.map(|controller| controller.namespace().to_owned()))
}

impl Argo {
    /// The same, but reading through another view.
    fn through(&self, view: &View) -> Self {
        Self {
            api: self.api.clone(),
            view: view.of(&view.cache),
            namespace: self.namespace.clone(),
            machine: self.machine.clone(),
            console: self.console.clone(),
        }
    }

    fn collection(&self, of: &str) -> String {
        path_in(of, &self.namespace, "").trim_end_matches('/').to_owned()
    }

    /// One of its own objects, as the server has it now.
    async fn latest(&self, of: &str, name: &str) -> Result<Option<Value>> {
        self.view.get(&self.collection(of), &self.namespace, name).await?;
        self.api.get(&path_in(of, &self.namespace, name)).await
    }

    /// The data of each Secret that declares a `cluster`, `repository` or `repo-creds`, decoded.
    /// More of a label selector may follow the kind.
    async fn secrets(&self, kind: &str) -> Result<Vec<Value>> {
        let path = format!(
            "{}?labelSelector=argocd.argoproj.io/secret-type%3D{kind}",
            self.collection(SECRETS)
        );
        let decode = |secret: &Arc<Value>| {
            let data = secret["data"].as_object().into_iter().flatten();
            data.map(|(key, value)| (key.clone(), json!(value.decoded("")))).collect()
        };
        Ok(self.view.list(&path).await?.iter().map(decode).collect())
    }

    /// The data of one of its `ConfigMap`s.
    async fn settings(&self, name: &str) -> Result<Value> {
        let map = self.view.get("/api/v1/configmaps", &self.namespace, name).await?;
        Ok(map.unwrap_or_default()["data"].clone())
    }
}

/// Refuses any field that is not among those that are played.
fn only(object: &Value, played: &[&str]) -> Result<()> {
    let mut keys = object.as_object().into_iter().flat_map(|fields| fields.keys());
    match keys.find(|key| !played.contains(&key.as_str())) {
        Some(key) => bail!("`{key}` is not played"),
        None => Ok(()),
    }
}

/// Matches with `*`, `?` and one level of `{a,b}`.
fn glob(pattern: &str, text: &str) -> bool {
    if let Some((choices, rest)) = pattern.strip_prefix('{').and_then(|it| it.split_once('}')) {
        return choices.split(',').any(|choice| glob(&format!("{choice}{rest}"), text));
    }
    let (mut wanted, mut found) = (pattern.chars(), text.chars());
    match (wanted.next(), found.next()) {
        (Some('*'), next) => {
            glob(wanted.as_str(), text) || (next.is_some() && glob(pattern, found.as_str()))
        }
        (Some(letter), Some(next)) => {
            (letter == '?' || letter == next) && glob(wanted.as_str(), found.as_str())
        }
        (letter, next) => letter == next,
    }
}

#[cfg(test)]
mod tests {
    use super::glob;

    #[test]
    fn globs() {
        assert!(glob("*", "") && glob("*.yaml", "a/b.yaml") && glob("{a,b/*}.y?ml", "b/c.yaml"));
        assert!(!glob("", "a") && !glob("*.yaml", "a.json") && !glob("{a,b}", "c"));
    }
}
