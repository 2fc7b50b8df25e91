//! Programs of which little is played: what each needs, and what it leaves for others to find.

use anyhow::{Context, Result, ensure};
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::{Pod, condition, install_definitions};
use crate::json::Lenient;
use crate::kubernetes::{SECRETS, View};
use crate::net::services;
use crate::pki;

const DATABASES: &str = "/apis/postgresql.cnpg.io/v1/clusters";
const CLASSES: &str = "/apis/storage.k8s.io/v1/storageclasses";

/// The database operator: each database needs a storage class, and leaves a login.
pub(super) async fn postgres(pod: Pod) -> Result<()> {
    pod.each(DATABASES, async |view: &View, cluster: &Value, (): &mut ()| {
        let fits = |class: &Value| match cluster.text("/spec/storage/storageClass") {
            "" => class.annotation("storageclass.kubernetes.io/is-default-class") == "true",
            name => class.name() == name,
        };
        ensure!(
            view.list(CLASSES).await?.iter().any(|it| fits(it)),
            "its claim has no storage class"
        );
        let (namespace, name) = (cluster.namespace(), cluster.name());
        let uri = format!("postgresql://app:{}@{name}-rw.{namespace}:5432/app", pki::token());
        create_secret(&pod, namespace, &format!("{name}-app"), json!({"uri": uri})).await?;
        let ready = condition(cluster, "Ready", true, "ClusterIsReady", "Cluster is Ready");
        pod.set_status(DATABASES, cluster, json!({"conditions": [ready]})).await
    })
    .await
}

/// Zitadel's setup refuses a bad key or password, and otherwise leaves a token.
pub(super) async fn zitadel(pod: Pod) -> Result<()> {
    let length = pod.variable("ZITADEL_MASTERKEY").await?.len();
    ensure!(length == 32, "masterkey must be 32 bytes, but is {length}");
    let password = pod.variable("ZITADEL_FIRSTINSTANCE_ORG_HUMAN_PASSWORD").await?;
    let classes: [fn(&char) -> bool; 4] =
        [char::is_ascii_lowercase, char::is_ascii_uppercase, char::is_ascii_digit, |it| {
            !it.is_ascii_alphanumeric()
        }];
    ensure!(
        password.len() >= 8 && classes.iter().all(|class| password.chars().any(|it| class(&it))),
        "the first admin's password does not meet the complexity policy"
    );
    create_secret(&pod, pod.workload.namespace(), "iam-admin-pat", json!({"pat": pki::token()}))
        .await?;
    pod.serve(0, Router::new().route("/debug/ready", get(async || Json("ok")))).await
}

pub(super) async fn argocd_server(pod: Pod) -> Result<()> {
    // Otherwise it sends each plain request to HTTPS, from which the Gateway makes a plain one again.
    let (view, namespace) = (pod.cache.view(), pod.workload.namespace());
    let parameters = view.get("/api/v1/configmaps", namespace, "argocd-cmd-params-cm").await?;
    let answer = match parameters.unwrap_or_default().text("/data/server.insecure") {
        "true" => get(async || "ok\n"),
        _ => get(async || axum::response::Redirect::temporary("/healthz")),
    };
    tokio::select! {
        ended = pod.serve(0, Router::new().route("/healthz", answer)) => ended,
        () = view.changed() => Ok(()),
    }
}

pub(super) async fn grafana(pod: Pod) -> Result<()> {
    let health = get(async || Json(json!({"database": "ok"})));
    pod.serve(0, Router::new().route("/api/health", health)).await
}

/// A Job that applies the Gateway API's release. Any other use of kubectl is taken to succeed.
pub(super) async fn kubectl(pod: Pod) -> Result<()> {
    const RELEASE: &str =
        "--filename=https://github.com/kubernetes-sigs/gateway-api/releases/download/";
    if pod.workload.texts("/spec/template/spec/containers/0/args").any(|it| it.starts_with(RELEASE))
    {
        services::reach("github.com", &pod.machine.ports.dns()).await?;
        install_definitions(&pod.api, &pod.machine, "gateway-api").await?;
    }
    Ok(())
}

/// The script that registers clients with Zitadel is not run. This leaves a Secret for each of its
/// clients, in the namespace where it has been given the right to.
pub(super) async fn sign_in(pod: Pod) -> Result<()> {
    let roles = pod.api.list("/apis/rbac.authorization.k8s.io/v1/roles").await?;
    for client in pod.variable("CLIENTS").await.unwrap_or_default().split_whitespace() {
        let name = format!("{client}-oidc");
        let names_it = |rule: &Value| rule.texts("/resourceNames").any(|it| it == name);
        let role = roles.iter().find(|role| role.items("/rules").iter().any(names_it));
        let role = role.with_context(|| format!("secrets {name:?} is forbidden"))?;
        let data = json!({"clientID": client, "clientSecret": pki::token(), "ca.crt": pod.variable("LAB_CA").await?});
        create_secret(&pod, role.namespace(), &name, data).await?;
    }
    Ok(())
}

async fn create_secret(pod: &Pod, namespace: &str, name: &str, data: Value) -> Result<()> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    pod.api.create(&format!("/api/v1/namespaces/{namespace}/secrets"), secret).await
}

impl Pod {
    /// The value of a variable in its first container's environment.
    pub(super) async fn variable(&self, name: &str) -> Result<String> {
        let mut all = self.workload.items("/spec/template/spec/containers/0/env").iter();
        let variable =
            all.find(|it| it["name"] == name).with_context(|| format!("{name} is not set"))?;
        let Some(reference) = variable.pointer("/valueFrom/secretKeyRef") else {
            return Ok(variable.text("/value").to_owned());
        };
        let secret = self
            .cache
            .view()
            .get(SECRETS, self.workload.namespace(), reference.text("/name"))
            .await?;
        Ok(secret.unwrap_or_default()["data"][reference.text("/key")].decoded(""))
    }
}
