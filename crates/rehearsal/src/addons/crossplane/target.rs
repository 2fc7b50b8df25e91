//! The cluster that a managed resource's provider config leads to, and what may be done there.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::addons::Pod;
use crate::json::Lenient;
use crate::kubernetes::{Api, Cache, SECRETS, View, path_in};
use crate::net::http::{self, Trust};
use crate::record::locked;

/// One provider's connections, by the kubeconfig that each was made from.
#[derive(Default)]
pub(super) struct Targets(Mutex<BTreeMap<String, Cache>>);

impl Targets {
    pub(super) async fn connect(&self, pod: &Pod, view: &View, managed: &Value) -> Result<View> {
        let reference = managed.at("/spec/providerConfigRef");
        ensure!(
            reference["kind"] == "ClusterProviderConfig",
            "only a ClusterProviderConfig is played"
        );
        let configs = format!("/apis/{}/clusterproviderconfigs", managed.text("/apiVersion"));
        let config = view.get(&configs, "", reference.text("/name")).await?;
        let config =
            config.with_context(|| format!("cannot get provider config {}", reference["name"]))?;
        let credentials = config.at("/spec/credentials");
        let kubeconfig = match credentials.text("/source") {
            "InjectedIdentity" => String::new(),
            "Secret" => {
                let [namespace, name, key] =
                    ["namespace", "name", "key"].map(|it| credentials["secretRef"][it].text(""));
                let secret = view.get(SECRETS, namespace, name).await?;
                let secret = secret.with_context(|| {
                    format!("cannot get credentials secret: Secret {name:?} not found")
                })?;
                secret["data"][key]
                    .as_str()
                    .with_context(|| format!("Secret {name:?} has no key {key:?}"))?
                    .to_owned()
            }
            other => bail!("credentials from {other} are not played"),
        };
        if let Some(known) = locked(&self.0).get(&kubeconfig) {
            return Ok(view.of(known));
        }
        let api = if kubeconfig.is_empty() {
            own_account(pod).await?
        } else {
            Api::from_kubeconfig(&json!(kubeconfig).decoded(""))?
        };
        Ok(view.of(locked(&self.0).entry(kubeconfig).or_insert(Cache::new(api))))
    }
}

/// Whether a managed resource's policies allow `Create`, `Update` or `Delete`.
pub(super) fn may(managed: &Value, action: &str) -> bool {
    managed.at("/spec/managementPolicies").is_null()
        || managed.texts("/spec/managementPolicies").any(|it| it == "*" || it == action)
}

/// A real token of the pod's account, so that the API server judges its rights.
async fn own_account(pod: &Pod) -> Result<Api> {
    let account = pod.workload.text("/spec/template/spec/serviceAccountName");
    let path = path_in("/api/v1/serviceaccounts", pod.workload.namespace(), account) + "/token";
    let request = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {"expirationSeconds": 7 * 86400}});
    let token = pod.api.post(&path, &request).await?.text("/status/token").to_owned();
    Ok(Api {
        http: http::client(Trust::Anyone, None)?,
        server: pod.api.server.clone(),
        token: Some(token),
    })
}
