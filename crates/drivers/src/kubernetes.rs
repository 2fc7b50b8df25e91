//! Server-side apply and watches, on objects held as JSON.

mod kubeconfig;
mod raw;
mod trial;

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use futures::{Stream, StreamExt};
use kube::api::{Api, ApiResource, DynamicObject, ListParams, Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::GroupVersion;
use kube::discovery::{Scope, pinned_kind};
use kube::runtime::watcher::{self, Event};
use kube::{Client, ResourceExt};
pub use kubeconfig::TokenAccess;
pub(crate) use kubeconfig::read_kubeconfig;
use secrecy::SecretString;
use serde_json::{Value, json};
pub use trial::Trial;

const FIELD_MANAGER: &str = "seedbed";
/// For everything but watches, which are silent for as long as nothing changes.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

/// One cluster's API.
#[derive(Clone)]
pub struct Kubernetes {
    client: Client,
    manager: &'static str,
}

/// Where objects of one kind are listed.
#[derive(Clone, Copy, Debug)]
pub struct Collection<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
}

/// The objects in a stream of YAML documents, read as `kubectl` reads them.
pub fn parse(yaml: &str) -> Result<Vec<Value>> {
    let mut options = serde_saphyr::Options::default();
    // A chart's CRDs are megabytes, and its Secrets must not be quoted in an error.
    options.budget = None;
    options.with_snippet = false;
    options.legacy_octal_numbers = true;
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(yaml, options)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// `Kind name`, for messages.
pub fn describe(object: &Value) -> String {
    format!("{} {}", object["kind"].as_str().unwrap_or("object"), name(object))
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The entry of `status.conditions` with this type, if its status is `True`.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let conditions = object["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == kind && condition["status"] == "True")
}

pub fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap_or_default()
}

impl<'a> Collection<'a> {
    /// The part of it that holds an object.
    pub fn around(self, object: &'a Value) -> Self {
        Self { namespace: object["metadata"]["namespace"].as_str(), ..self }
    }
}

impl Kubernetes {
    /// Connects, and proves that the credentials are accepted.
    pub async fn connect(kubeconfig: &SecretString) -> Result<Self> {
        Self::open(kubeconfig).await?.proved().await
    }

    /// The same through one node's own API server, whatever address the kubeconfig names.
    pub async fn connect_at(kubeconfig: &SecretString, node: Ipv4Addr) -> Result<Self> {
        let mut config = read_kubeconfig(kubeconfig)?;
        for cluster in config.clusters.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.server = Some(format!("https://{node}:6443"));
        }
        Self::with(config).await?.proved().await
    }

    async fn proved(self) -> Result<Self> {
        // The API server makes this namespace itself, a moment after it starts to answer.
        let namespaces = Collection { api_version: "v1", plural: "namespaces", namespace: None };
        answer(self.api(namespaces).get("kube-system")).await?;
        Ok(self)
    }

    /// Sends nothing yet. It is for an account that may read less than an administrator.
    pub async fn open(kubeconfig: &SecretString) -> Result<Self> {
        Self::with(read_kubeconfig(kubeconfig)?).await
    }

    async fn with(kubeconfig: Kubeconfig) -> Result<Self> {
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        config.connect_timeout = Some(Duration::from_secs(3));
        // A lab is on the local network, whatever proxy the workstation uses for the internet.
        config.proxy_url = None;
        Ok(Self { client: Client::try_from(config)?, manager: FIELD_MANAGER })
    }

    /// Applies in the name of whoever takes the objects over. A field stays for as long as any
    /// manager owns it, so under our own name they could never remove one.
    #[must_use]
    pub fn on_behalf_of(self, manager: &'static str) -> Self {
        Self { manager, ..self }
    }

    /// Applies an object, refusing unknown fields. `namespace` is for one that names none.
    pub async fn apply(&self, object: &Value, namespace: &str) -> Result<()> {
        let applied = async {
            let api = self.api_of(object, namespace).await?;
            answer(api.patch(name(object), &apply_parameters(self.manager), &Patch::Apply(object)))
                .await
        };
        applied.await.map(drop).with_context(|| format!("cannot apply {}", describe(object)))
    }

    pub async fn annotate(
        &self,
        collection: Collection<'_>,
        name: &str,
        key: &str,
        value: &str,
    ) -> Result<()> {
        self.merge(collection, name, &json!({ "metadata": { "annotations": { key: value } } }))
            .await
    }

    /// Changes only the fields that `change` names. A null removes one.
    pub async fn merge(
        &self,
        collection: Collection<'_>,
        name: &str,
        change: &Value,
    ) -> Result<()> {
        let (api, patch) = (self.api(collection), Patch::Merge(change));
        let signed = PatchParams { field_manager: Some(self.manager.into()), ..Default::default() };
        answer(api.patch(name, &signed, &patch)).await.map(drop)
    }

    /// Asks for an object to go, if it is there.
    pub async fn delete(&self, collection: Collection<'_>, name: &str) -> Result<()> {
        let (api, plainly) = (self.api(collection), kube::api::DeleteParams::default());
        answer(async { or_absent(api.delete(name, &plainly).await) }).await.map(drop)
    }

    /// Asks for a pod to go, within its disruption budget.
    pub async fn evict(&self, pod: &Value) -> Result<()> {
        let pods =
            Api::<k8s_openapi::api::core::v1::Pod>::namespaced(self.client.clone(), namespace(pod));
        let plainly = kube::api::EvictParams::default();
        answer(async { or_absent(pods.evict(name(pod), &plainly).await) }).await.map(drop)
    }

    /// A kind that the cluster does not serve has no objects.
    pub async fn list_if_served(&self, collection: Collection<'_>) -> Result<Vec<Value>> {
        let (api, all) = (self.api(collection), ListParams::default());
        let list = answer(async { or_absent(api.list(&all).await) }).await?;
        list.into_iter().flatten().map(|object| Ok(serde_json::to_value(object)?)).collect()
    }

    /// Merges a change into an object, unless that has changed since it was `seen`.
    pub async fn amend(
        &self,
        collection: Collection<'_>,
        seen: &Value,
        mut change: Value,
    ) -> Result<()> {
        change["metadata"]["resourceVersion"] = seen["metadata"]["resourceVersion"].clone();
        let (api, patch) = (self.api(collection), Patch::Merge(change));
        answer(api.patch(name(seen), &PatchParams::default(), &patch)).await.map(drop)
    }

    /// Deletes an object only if it is still exactly as it was read.
    pub async fn delete_unchanged(&self, collection: Collection<'_>, seen: &Value) -> Result<()> {
        let field = |key: &str| seen["metadata"][key].as_str().map(str::to_owned);
        let same = kube::api::Preconditions {
            uid: field("uid"),
            resource_version: field("resourceVersion"),
        };
        let only_if = kube::api::DeleteParams::default().preconditions(same);
        answer(self.api(collection).delete(name(seen), &only_if)).await.map(drop)
    }

    pub async fn list(&self, collection: Collection<'_>) -> Result<Vec<Value>> {
        let list = answer(self.api(collection).list(&ListParams::default())).await?;
        list.into_iter().map(|object| Ok(serde_json::to_value(object)?)).collect()
    }

    /// The whole collection, now and after each change. It rides out errors, which it passes on.
    pub fn watch(
        &self,
        collection: Collection<'_>,
    ) -> impl Stream<Item = Result<Vec<Value>>> + use<> {
        let mut objects = BTreeMap::new();
        let key = |object: &DynamicObject| (object.namespace(), object.name_any());
        // A server that loses its VIP or its power closes nothing. Only asking again shows that.
        let events = watcher::watcher(self.api(collection), watcher::Config::default().timeout(10));
        let snapshots = events.map(move |event| {
            let settled = !matches!(event, Ok(Event::Init | Event::InitApply(_)));
            match event.map_err(watch_error)? {
                Event::Init => objects.clear(),
                Event::InitApply(object) | Event::Apply(object) => {
                    objects.insert(key(&object), serde_json::to_value(object)?);
                }
                Event::Delete(object) => _ = objects.remove(&key(&object)),
                Event::InitDone => {}
            }
            Ok(settled.then(|| objects.values().cloned().collect()))
        });
        snapshots.filter_map(async |snapshot: Result<_>| {
            if snapshot.is_err() {
                // The watcher tries again as soon as it is polled.
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            snapshot.transpose()
        })
    }

    fn api(
        &self,
        Collection { api_version, plural, namespace }: Collection<'_>,
    ) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource {
            group: group.to_owned(),
            version: version.to_owned(),
            api_version: api_version.to_owned(),
            kind: String::new(),
            plural: plural.to_owned(),
        };
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        }
    }

    async fn api_of(&self, object: &Value, namespace: &str) -> Result<Api<DynamicObject>> {
        let (api_version, kind) = object["apiVersion"]
            .as_str()
            .zip(object["kind"].as_str())
            .context("it has no apiVersion and kind")?;
        let kind = api_version.parse::<GroupVersion>()?.with_kind(kind);
        let (resource, capabilities) = answer(pinned_kind(&self.client, &kind)).await?;
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(namespace);
        let namespace = (capabilities.scope == Scope::Namespaced).then_some(namespace);
        Ok(self.api(Collection { api_version, plural: &resource.plural, namespace }))
    }
}

fn apply_parameters(manager: &str) -> PatchParams {
    PatchParams::apply(manager).force().validation_strict()
}

async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let answered = tokio::time::timeout(ANSWER_WITHIN, request).await;
    answered.ok().context("the API server did not answer")?.map_err(plain)
}

fn or_absent<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        other => other.map(Some),
    }
}

fn watch_error(error: watcher::Error) -> anyhow::Error {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => plain(error),
        other => other.into(),
    }
}

/// The client's own errors repeat themselves and dump their structs.
fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{} ({})", status.message.trim(), status.code),
        other => anyhow!("{}", anyhow::Error::from(other).root_cause()),
    }
}
