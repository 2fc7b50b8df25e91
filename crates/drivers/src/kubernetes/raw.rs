//! Calls that are not about one object: subresources, and the proxy to pods.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kube::client::Body;
use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::{Kubernetes, answer, name, namespace, plain};

/// A snapshot may pass through.
const SEND_WITHIN: Duration = Duration::from_mins(5);

impl Kubernetes {
    /// The JSON that a pod serves over HTTP, by way of the API server.
    pub async fn ask_pod(
        &self,
        namespace: &str,
        pod: &str,
        port: u16,
        path: &str,
    ) -> Result<Value> {
        let pods = kube::core::Request::new(format!("/api/v1/namespaces/{namespace}/pods"));
        let request = pods.get_subresource(&format!("proxy/{path}"), &format!("{pod}:{port}"))?;
        answer(self.client.request(request)).await
    }

    /// Tells KubeVirt to `start` or `restart` a VM, as `virtctl` does.
    pub async fn order_vm(&self, vm: &Value, order: &str) -> Result<()> {
        let (namespace, name) = (namespace(vm), name(vm));
        let path = format!(
            "/apis/subresources.kubevirt.io/v1/namespaces/{namespace}/virtualmachines/{name}/{order}"
        );
        let sent = self.send(Method::PUT, &path, &[], b"{}".into()).await;
        sent.map(drop).with_context(|| format!("cannot {order} VM {name}"))
    }

    /// A token for a service account, which lasts as short a time as Kubernetes allows.
    pub(crate) async fn account_token(&self, namespace: &str, name: &str) -> Result<SecretString> {
        let request = json!({
            "apiVersion": "authentication.k8s.io/v1",
            "kind": "TokenRequest",
            "spec": { "expirationSeconds": 600 },
        });
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let issued = self.send(Method::POST, &path, &[], request.to_string().into()).await?;
        let issued: Value = serde_json::from_slice(&issued).unwrap_or_default();
        Ok(issued["status"]["token"].as_str().context("no token was issued")?.into())
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&'static str, &str)],
        body: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let request = http::Request::builder().method(method).uri(path);
        let headers = [("content-type", "application/json")].iter().chain(headers);
        let request = headers.fold(request, |request, (key, value)| request.header(*key, *value));
        let request = request.body(Body::from(body))?;
        let exchange = async {
            let response = self.client.send(request).await?;
            Ok((response.status(), response.into_body().collect_bytes().await?))
        };
        let answered = tokio::time::timeout(SEND_WITHIN, exchange).await;
        let (status, bytes) =
            answered.ok().context("the API server did not answer")?.map_err(plain)?;
        ensure!(status.is_success(), "{} ({})", reason(&bytes), status.as_u16());
        Ok(bytes.into())
    }
}

/// Kubernetes's own, or that of OpenBao behind its proxy.
fn reason(refusal: &[u8]) -> String {
    let refusal: Value = serde_json::from_slice(refusal).unwrap_or_default();
    let words = refusal["message"].as_str().or(refusal["errors"][0].as_str());
    words.unwrap_or("no reason given").trim().to_owned()
}
