//! The Secrets by which Argo CD reaches the repository and each cluster. They never go into git.

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use seedbed_drivers::kubernetes::{Collection, Kubernetes, TokenAccess};
use seedbed_engine::{Failure, Progress, Seen, Step};
use seedbed_plan::Cluster;
use seedbed_render::argocd::{CLUSTER_LABEL, NAMESPACE};
use serde_json::{Value, json};

use crate::apply::{applied, apply_all};
use crate::secrets::{Secret, login};
use crate::{Site, health};

const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";

pub(crate) struct Register<'a> {
    pub(crate) site: &'a Site,
    pub(crate) cluster: Cluster,
}

impl Register<'_> {
    async fn secrets(&self) -> Result<Vec<Value>> {
        Ok(match self.cluster {
            // The hub needs a Secret only so that generators can select it by label.
            Cluster::Platform => {
                vec![
                    self.cluster_secret("https://kubernetes.default.svc", &json!({})),
                    self.repository().await?,
                ]
            }
            Cluster::Harvester => {
                let access =
                    TokenAccess::from_kubeconfig(&self.site.kubeconfig(self.cluster).await?)?;
                let tls = json!({ "caData": access.authority });
                let config =
                    json!({ "bearerToken": access.token.expose_secret(), "tlsClientConfig": tls });
                vec![self.cluster_secret(&access.server, &config)]
            }
        })
    }

    fn cluster_secret(&self, server: &str, config: &Value) -> Value {
        let name = self.cluster.to_string();
        let labels = json!({ TYPE_LABEL: "cluster", CLUSTER_LABEL: name });
        secret(
            &name,
            &labels,
            &[("name", &name), ("server", server), ("config", &config.to_string())],
        )
    }

    async fn repository(&self) -> Result<Value> {
        let git = self.site.lab.git.as_ref().context("the lab has no `git`")?;
        let mut fields = vec![("type", "git"), ("url", git.url.as_str())];
        let credential;
        if git.url.is_ssh() && !*git.public {
            credential = self.site.secrets.get(&Secret::GitKey).await?;
            fields.push(("sshPrivateKey", credential.expose_secret()));
        } else if !*git.public {
            credential = self.site.secrets.get(&Secret::GitPassword).await?;
            let (user, token) =
                login(&credential).context("`gitCredential` does not suit a remote over HTTPS")?;
            fields.extend([("username", user), ("password", token)]);
        }
        Ok(secret("lab-repository", &json!({ TYPE_LABEL: "repository" }), &fields))
    }
}

#[async_trait(?Send)]
impl Step for Register<'_> {
    async fn observe(&self) -> Result<Seen, Failure> {
        let platform = self.site.reach(Cluster::Platform).await?;
        Ok(match self.cluster {
            Cluster::Platform => applied(&platform, &self.secrets().await?, NAMESPACE).await,
            // Any token that works will do; each workstation has a different one.
            Cluster::Harvester => registration(&platform, self.cluster).await.into(),
        })
    }

    async fn act(&self, progress: &Progress<'_>) -> Result<(), Failure> {
        apply_all(
            &self.site.reach(Cluster::Platform).await?,
            &self.secrets().await?,
            NAMESPACE,
            progress,
        )
        .await
    }

    fn advice(&self) -> String {
        "check `seedbed secrets list`, and the platform with `seedbed status`".to_owned()
    }
}

/// Succeeds if the credential that Argo CD holds for a cluster opens that cluster.
pub(crate) async fn registration(platform: &Kubernetes, cluster: Cluster) -> Result<()> {
    let secrets = platform
        .list(Collection { api_version: "v1", plural: "secrets", namespace: Some(NAMESPACE) })
        .await?;
    let secret = health::find(&secrets, &cluster.to_string())
        .context("Argo CD has no cluster Secret for it")?;
    let field = |key: &str| {
        String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok()
    };
    let read = || {
        let config: Value = serde_json::from_str(&field("config")?).ok()?;
        Some(TokenAccess {
            server: field("server")?,
            authority: config["tlsClientConfig"]["caData"].as_str().map(str::to_owned),
            token: config["bearerToken"].as_str()?.into(),
        })
    };
    let access = read().context("Argo CD's cluster Secret holds no server and token credential")?;
    let opened = Kubernetes::connect(&access.to_kubeconfig()).await;
    opened.map(drop).context("the credential in Argo CD's cluster Secret does not work")
}

/// With `data`, because server-side apply cannot compare or remove `stringData`.
fn secret(name: &str, labels: &Value, fields: &[(&str, &str)]) -> Value {
    let data: Value =
        fields.iter().map(|(key, value)| (*key, BASE64_STANDARD.encode(value))).collect();
    json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name, "labels": labels }, "data": data })
}
