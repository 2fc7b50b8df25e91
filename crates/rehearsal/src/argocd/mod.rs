//! Argo CD's application controller (argoproj/argo-cd 3.4), for as long as its workloads are ready.
//!
//! An Application goes through [`project`], [`source`], [`destination`] and [`compare`], and then
//! perhaps [`sync`]. [`application`] strings those together and writes the status. [`set`] makes
//! Applications from ApplicationSets.

mod application;
mod compare;
mod destination;
mod health;
mod lua;
mod project;
mod set;
mod source;
mod sync;
pub(crate) mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
pub(crate) use health::is_healthy;
use serde_json::{Value, json};
use tokio::task::{AbortHandle, JoinSet};

use crate::json::Lenient;
use crate::kubernetes::workloads::{DEPLOYMENTS, STATEFUL_SETS};
use crate::kubernetes::{Api, Changes, path_in};
use crate::machine::Machine;
use crate::record::Console;

const APPLICATIONS: &str = "/apis/argoproj.io/v1alpha1/applications";
const SETS: &str = "/apis/argoproj.io/v1alpha1/applicationsets";
const PROJECTS: &str = "/apis/argoproj.io/v1alpha1/appprojects";
const SECRETS: &str = "/api/v1/secrets";

/// One installation of Argo CD.
struct Argo {
    api: Api,
    namespace: String,
    /// Where its pods would be, and so whose network they use.
    machine: Arc<Machine>,
    console: Console,
}

/// Runs for ever.
pub(crate) async fn run(api: &Api, machine: &Arc<Machine>) {
    let console = machine.world.record.console("argocd");
    let mut changes =
        api.changes(&[APPLICATIONS, SETS, PROJECTS, SECRETS, DEPLOYMENTS, STATEFUL_SETS]);
    let mut workers = Workers::default();
    loop {
        let outcome = match installed_in(api).await {
            Ok(Some(namespace)) => {
                let argo = Argo {
                    api: api.clone(),
                    namespace,
                    machine: machine.clone(),
                    console: console.clone(),
                };
                workers.match_applications(Arc::new(argo), &changes).await
            }
            Ok(None) => {
                workers = Workers::default();
                Ok(())
            }
            Err(error) => Err(error),
        };
        if let Err(error) = outcome {
            console.say_once(error);
        }
        changes.next().await;
    }
}

/// The namespace of an Argo CD whose essential workloads are ready.
async fn installed_in(api: &Api) -> Result<Option<String>> {
    let workloads = [api.list(STATEFUL_SETS).await?, api.list(DEPLOYMENTS).await?].concat();
    let ready = |component: &str| {
        let is_it = |workload: &&Value| {
            workload.label("app.kubernetes.io/name") == format!("argocd-{component}")
        };
        workloads
            .iter()
            .filter(is_it)
            .find(|workload| workload.at("/status/readyReplicas").as_u64() > Some(0))
    };
    let controller = ready("application-controller")
        .filter(|_| ready("repo-server").and(ready("redis")).is_some());
    Ok(controller.map(|controller| controller.namespace().to_owned()))
}

/// A task for each Application and each set, so that one dead cluster holds up no other.
#[derive(Default)]
struct Workers {
    tasks: JoinSet<()>,
    by_uid: BTreeMap<String, AbortHandle>,
    has_default_project: bool,
}

impl Workers {
    async fn match_applications(&mut self, argo: Arc<Argo>, changes: &Changes) -> Result<()> {
        if !self.has_default_project {
            let made = argo.api.create(&argo.collection(PROJECTS), project::default()).await;
            made.context("waiting for its CRDs")?;
            argo.console.say("Argo CD is running");
            self.has_default_project = true;
        }
        let applications = argo.api.list(&argo.collection(APPLICATIONS)).await?;
        let all = [applications, argo.api.list(&argo.collection(SETS)).await?].concat();
        let is_gone =
            |uid: &String, _: &mut _| !all.iter().any(|it| it.text("/metadata/uid") == uid);
        self.by_uid.extract_if(.., is_gone).for_each(|(_, task)| task.abort());
        for object in &all {
            self.by_uid.entry(object.text("/metadata/uid").to_owned()).or_insert_with(|| {
                let (name, signal) = (object.name().to_owned(), changes.signal.clone());
                if object["kind"] == "ApplicationSet" {
                    self.tasks.spawn(set::run(argo.clone(), name, signal))
                } else {
                    self.tasks.spawn(application::run(argo.clone(), name, signal))
                }
            });
        }
        Ok(())
    }
}

impl Argo {
    fn collection(&self, of: &str) -> String {
        path_in(of, &self.namespace, "").trim_end_matches('/').to_owned()
    }

    /// The data of each Secret that declares a `cluster`, `repository` or `repo-creds`, decoded.
    /// More of a label selector may follow the kind.
    async fn secrets(&self, kind: &str) -> Result<Vec<Value>> {
        let path = format!(
            "{}?labelSelector=argocd.argoproj.io/secret-type%3D{kind}",
            self.collection(SECRETS)
        );
        let decode = |secret: &Value| {
            let data = secret["data"].as_object().into_iter().flatten();
            data.map(|(key, value)| (key.clone(), json!(value.decoded("")))).collect()
        };
        Ok(self.api.list(&path).await?.iter().map(decode).collect())
    }

    /// The data of one of its `ConfigMap`s.
    async fn settings(&self, name: &str) -> Result<Value> {
        let map = self.api.get(&path_in("/api/v1/configmaps", &self.namespace, name)).await?;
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
