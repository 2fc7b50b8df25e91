//! Puts the services' secrets on the platform.
//!
//! OpenBao initialises itself with the key that it finds there, and hands nothing back. That key is
//! stored and pushed before this step runs, so there is no moment at which a kill could lose it.

use anyhow::Result;
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use seedbed_drivers::kubernetes::Collection;
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use serde_json::{Value, json};

use crate::apply::{applied, apply_all};
use crate::secrets::{Secret, ServiceSecret};
use crate::{Site, health};

pub(super) struct Deliver<'a> {
    pub(super) site: &'a Site,
}

impl Deliver<'_> {
    async fn encoded(&self, secret: ServiceSecret) -> Result<String> {
        let value = self.site.secrets.get(&Secret::Service(secret)).await?;
        Ok(BASE64_STANDARD.encode(value.expose_secret()))
    }

    /// Each Secret, after its namespace.
    async fn objects(&self) -> Result<Vec<Value>> {
        let mut objects: Vec<Value> = Vec::new();
        for secret in ServiceSecret::needed(&self.site.lab) {
            let (namespace, name, key) = secret.place();
            let metadata = json!({ "namespace": namespace, "name": name });
            if objects.last().is_none_or(|last| last["metadata"] != metadata) {
                objects.extend([
                    json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": namespace } }),
                    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata }),
                ]);
            }
            if let Some(object) = objects.last_mut() {
                object["data"][key] = self.encoded(secret).await?.into();
            }
        }
        Ok(objects)
    }
}

#[async_trait(?Send)]
impl Step for Deliver<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        Ok(applied(&self.site.reach(Cluster::Platform).await?, &self.objects().await?, "").await)
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        let platform = self.site.reach(Cluster::Platform).await?;
        for secret in ServiceSecret::needed(&self.site.lab).filter(|secret| secret.encrypts()) {
            let (namespace, name, key) = secret.place();
            let secrets =
                Collection { api_version: "v1", plural: "secrets", namespace: Some(namespace) };
            let (live, ours) = (platform.list(secrets).await?, self.encoded(secret).await?);
            let theirs = health::find(&live, name).and_then(|live| live["data"][key].as_str());
            if theirs.is_some_and(|theirs| theirs != ours) {
                let ours = Secret::Service(secret).name();
                return Err(Failure::new(
                    format!(
                        "Secret {namespace}/{name} holds another key than `{ours}`, and replacing it would lock the service out of its data"
                    ),
                    format!(
                        "restore the `{ours}` that the service began with, from git's history; if it is the Secret that is wrong, delete it"
                    ),
                ));
            }
        }
        apply_all(&platform, &self.objects().await?, "", progress).await
    }

    fn advice(&self) -> String {
        "check `seedbed secrets list`, and the platform with `seedbed status`".to_owned()
    }
}
