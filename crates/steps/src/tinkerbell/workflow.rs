//! Arms one machine in the platform's Tinkerbell, and follows the Workflow that results.
//!
//! The key in the cluster is the only record of a try, so a try outlives `up` and `.seedbed/`.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use seedbed_drivers::keys;
use seedbed_drivers::kubernetes::{Collection, Kubernetes};
use seedbed_engine::{Advise, Failure, Progress, Seen};
use seedbed_model::Mac;
use seedbed_plan::Cluster;
use seedbed_render::metal::{self, ARMED, Key, NAMESPACE};
use serde_json::{Value, json};

use super::{ADVICE, DEADLINE, HARDWARE, interfaces, would_boot};
use crate::install::BOOT_DEADLINE;
use crate::{Site, health};

const SECRETS: Collection<'_> = Collection { api_version: "v1", plural: "secrets", ..HARDWARE };
const WORKFLOWS: Collection<'_> = Collection { plural: "workflows", ..HARDWARE };
const COMPOSITES: Collection<'_> =
    Collection { api_version: metal::API_VERSION, plural: "workflows", namespace: None };
/// The `global_timeout` of the Workflow's template.
const RUN_DEADLINE: std::time::Duration = std::time::Duration::from_hours(1);

/// One machine's place in Tinkerbell.
pub(super) struct Workflow<'a> {
    site: &'a Site,
    cluster: Kubernetes,
    machine: &'a str,
}

impl<'a> Workflow<'a> {
    pub(super) async fn of(site: &'a Site, machine: &'a str) -> Result<Self> {
        Ok(Self { site, cluster: site.reach(Cluster::Platform).await?, machine })
    }

    /// The key that arms the machine now.
    pub(super) async fn key(&self) -> Result<Option<Key>> {
        let secrets = self.cluster.list(SECRETS).await?;
        let data = health::find(&secrets, ARMED).and_then(|secret| secret["data"].as_object());
        Ok(data.and_then(|data| Key::among(self.machine, data.keys())))
    }

    /// Whether no machine has taken the key up yet, and it would hand one another config than this.
    pub(super) async fn is_outdated(&self, key: &Key, config: &SecretString) -> Result<bool> {
        let (secrets, workflows) =
            tokio::try_join!(self.cluster.list(SECRETS), self.cluster.list(WORKFLOWS))?;
        let is_waiting = matches!(stage(&workflows, key, &STATES[..3]), Seen::NotYet(_));
        let wanted = BASE64_STANDARD.encode(config.expose_secret());
        let differs = |secret: &Value| secret["data"][key.expose()] != wanted;
        Ok(is_waiting && health::find(&secrets, ARMED).is_some_and(differs))
    }

    pub(super) fn new_key(&self) -> Key {
        Key::new(self.machine, &keys::token())
    }

    /// From here on, the machine's next network boot erases its disk.
    pub(super) async fn arm(
        &self,
        (key, mac): (&Key, Mac),
        config: &SecretString,
        progress: &Progress<'_>,
    ) -> Result<(), Failure> {
        let known = |hardware: &[Value]| {
            let is_known = interfaces(hardware, mac).next().is_some();
            Ok(Seen::unless((!is_known).then(|| format!("no Hardware has {mac}"))))
        };
        health::watch(
            progress,
            "Tinkerbell to know it",
            DEADLINE,
            (&self.cluster, HARDWARE),
            known,
        )
        .await
        .advise(ADVICE)?;
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": ARMED } });
        self.cluster.apply(&secret, NAMESPACE).await?;
        Ok(self.set(key, BASE64_STANDARD.encode(config.expose_secret()).into()).await?)
    }

    pub(super) async fn disarm(&self) -> Result<()> {
        while let Some(key) = self.key().await? {
            self.set(&key, Value::Null).await?;
        }
        Ok(())
    }

    async fn set(&self, key: &Key, value: Value) -> Result<()> {
        let change = json!({ "data": { key.expose(): value } });
        self.cluster.merge(SECRETS, ARMED, &change).await.context("cannot change Secret armed")?;
        // Crossplane does not watch what a Composition looks up, and would notice a minute later.
        let now = keys::token();
        let _ = self.cluster.annotate(COMPOSITES, self.machine, "seedbed.dev/refresh", &now).await;
        Ok(())
    }

    /// Sees the key's Workflow through. `start` is called if no machine has taken it up yet.
    pub(super) async fn run(
        &self,
        (key, mac): (&Key, Mac),
        start: impl AsyncFnOnce() -> Result<(), Failure>,
        progress: &Progress<'_>,
    ) -> Result<Result<(), Stopped>, Failure> {
        let reached = async |awaits, deadline, earlier: &[&str]| {
            let judge = |workflows: &[Value]| Ok(stage(workflows, key, earlier));
            health::watch(progress, awaits, deadline, (&self.cluster, WORKFLOWS), judge).await
        };
        let taken_up = async {
            let first = reached("Tinkerbell's workflow", DEADLINE, &STATES[..2]).await.advise(format!(
                "see `kubectl describe workflows.infrastructure.seedbed.dev {}`; the next run makes a new key",
                self.machine
            ))?;
            if first["status"]["state"] == "PENDING" {
                let address = self.site.tinkerbell_address().context(ADVICE)?;
                would_boot(self.site, (address, mac), progress).await?;
                start().await?;
                reached("HookOS to start the workflow", BOOT_DEADLINE, &STATES[..3]).await?;
            }
            Ok::<_, Failure>(())
        };
        if let Err(failure) = taken_up.await {
            // PENDING has no timeout, so it would erase the machine whenever that next netboots.
            let still_armed = || format!("{failure}, and {} is still armed", self.machine);
            self.disarm().await.with_context(still_armed)?;
            return Err(failure);
        }
        let last = reached("the workflow to end", RUN_DEADLINE, &STATES).await?;
        Ok(match last["status"]["state"].as_str().unwrap_or_default() {
            "SUCCESS" => Ok(()),
            state => Err(Stopped(format!("ended in {state}{}", action(&last)))),
        })
    }

    /// Withdraws a key that can never run again, so that the next run makes a new one.
    pub(super) async fn give_up(&self, Stopped(how): Stopped) -> Failure {
        if let Err(error) = self.disarm().await {
            return error.into();
        }
        let machine = self.machine;
        Failure::new(
            format!("Tinkerbell's workflow for {machine} {how}"),
            format!(
                "the console of {machine} says why, as does `kubectl -n {NAMESPACE} logs deployment/tinkerbell`; the next run tries again"
            ),
        )
    }
}

/// How a Workflow ended that did not succeed.
pub(super) struct Stopped(String);

/// In their order, up to the end.
const STATES: [&str; 5] = ["", "PREPARING", "PENDING", "RUNNING", "POST"];

/// The key's Workflow, once it is in none of the `earlier` states.
fn stage(workflows: &[Value], key: &Key, earlier: &[&str]) -> Seen<Value> {
    let Some(workflow) = health::find(workflows, &key.workflow()) else {
        return Seen::NotYet("Crossplane has not made it".to_owned());
    };
    match workflow["status"]["state"].as_str().unwrap_or_default() {
        "" => Seen::NotYet(format!(
            "it is new{}",
            health::message(workflow, "TemplateRenderedSuccess")
        )),
        state if earlier.contains(&state) => {
            Seen::NotYet(format!("it is {state}{}", action(workflow)))
        }
        _ => Seen::Holds(workflow.clone()),
    }
}

fn action(workflow: &Value) -> String {
    let name = workflow["status"]["currentState"]["actionName"].as_str();
    name.map(|name| format!(", at the action \"{name}\"")).unwrap_or_default()
}
