//! Reads and writes kubeconfigs.

use anyhow::{Context, Result};
use kube::config::Kubeconfig;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

/// What a kubeconfig that logs in by token says.
pub struct TokenAccess {
    pub server: String,
    /// PEM, in base64.
    pub authority: Option<String>,
    pub token: SecretString,
}

impl TokenAccess {
    pub fn from_kubeconfig(kubeconfig: &SecretString) -> Result<Self> {
        let Kubeconfig { clusters, auth_infos, .. } = read_kubeconfig(kubeconfig)?;
        let cluster = clusters.into_iter().find_map(|named| named.cluster).unwrap_or_default();
        let token = auth_infos.into_iter().find_map(|named| named.auth_info?.token);
        let (server, token) =
            cluster.server.zip(token).context("the kubeconfig has no server and token")?;
        Ok(Self { server, authority: cluster.certificate_authority_data, token })
    }

    pub fn to_kubeconfig(&self) -> SecretString {
        let cluster =
            json!({ "server": self.server, "certificate-authority-data": self.authority });
        let kubeconfig = json!({
            "clusters": [{ "name": "only", "cluster": cluster }],
            "users": [{ "name": "only", "user": { "token": self.token.expose_secret() } }],
            "contexts": [{ "name": "only", "context": { "cluster": "only", "user": "only" } }],
            "current-context": "only",
        });
        kubeconfig.to_string().into()
    }
}

pub(crate) fn read_kubeconfig(text: &SecretString) -> Result<Kubeconfig> {
    // The parser's error would quote the credentials.
    Kubeconfig::from_yaml(text.expose_secret()).ok().context("the kubeconfig cannot be read")
}
