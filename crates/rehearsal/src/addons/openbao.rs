//! OpenBao 2.6: its start, by a static seal and `initialize` stanzas, and `/v1/sys/health`.

mod store;

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Pod;
use crate::json::Lenient;
use crate::kubernetes::{CLAIMS, View, path_in};

const PORT: u16 = 8200;
/// On its claim, which stands for its storage: the hash of the key that the data is sealed with.
const SEALED_WITH: &str = "placeholder.invalid/sealed-with";

pub(super) async fn run(pod: Pod) -> Result<()> {
    let view = pod.cache.view();
    let name = format!("{}-0", pod.workload.name());
    let (initialized, sealed) = start(&pod, &view, &name).await?;
    pod.console.say(format_args!("initialized: {initialized}, sealed: {sealed}"));
    let (setting, usual) = match (initialized, sealed) {
        (false, _) => ("uninitcode", StatusCode::NOT_IMPLEMENTED),
        (true, true) => ("sealedcode", StatusCode::SERVICE_UNAVAILABLE),
        (true, false) => ("activecode", StatusCode::OK),
    };
    let health = async move |Query(query): Query<BTreeMap<String, String>>| {
        let code = query.get(setting).and_then(|code| code.parse().ok()).unwrap_or(usual);
        (code, Json(json!({"initialized": initialized, "sealed": sealed, "standby": sealed})))
    };
    let mut routes = Router::new().route("/v1/sys/health", get(health));
    if !sealed {
        let claim = path_in(CLAIMS, pod.workload.namespace(), &format!("data-{name}"));
        let claim = pod.api.get(&claim).await?.unwrap_or_default();
        routes = routes.merge(store::routes(&pod, claim.annotation(SEALED_WITH)));
    }
    let restarted = async {
        let path = register(&pod, &name).await?;
        // As any pod, it reads its settings again only when it is deleted.
        loop {
            let view = pod.cache.view();
            if view.surely_at(&path).await?.is_none() {
                return Ok(());
            }
            view.changed().await;
        }
    };
    tokio::select! {
        ended = pod.serve(PORT, routes) => ended,
        ended = restarted => ended,
    }
}

/// Returns whether it is initialised, and whether it is sealed.
async fn start(pod: &Pod, view: &View, name: &str) -> Result<(bool, bool)> {
    let namespace = pod.workload.namespace();
    // A volume is mounted in a folder of its name, and any but the chart's own must be asked for.
    let arguments = pod.variable("EXTRA_ARGS").await?;
    let mut config = String::new();
    for volume in pod.workload.items("/spec/template/spec/volumes") {
        let map = view.get("/api/v1/configmaps", namespace, volume.text("/configMap/name")).await?;
        for (file, text) in map.unwrap_or_default()["data"].as_object().into_iter().flatten() {
            if volume["name"] == "config"
                || arguments.contains(&format!("{}/{file}", volume.text("/name")))
            {
                config.push_str(text.text(""));
            }
        }
    }
    let claim = path_in(CLAIMS, namespace, &format!("data-{name}"));
    let stored = pod.api.get(&claim).await?;
    let Some((_, seal)) = config.split_once(r#"seal "static""#) else {
        return Ok((stored.is_some(), true));
    };
    let variable = seal.split_once("\"env://").and_then(|(_, rest)| rest.split('"').next());
    let key = decode(
        &pod.variable(variable.context("a key that is not in the environment is not played")?)
            .await?,
    );
    ensure!(key.len() == 32, "error configuring seal \"static\": key must be 32 bytes");
    let hash = hex::encode(Sha256::digest(key));
    if let Some(stored) = stored {
        return Ok((true, stored.annotation(SEALED_WITH) != hash));
    }
    if !config.contains("initialize \"") {
        return Ok((false, true));
    }
    let storage = json!({
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": {"name": format!("data-{name}"), "annotations": {SEALED_WITH: hash}},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "10Gi"}}},
    });
    pod.api.apply(&claim, &storage, "openbao", false).await?;
    Ok((true, false))
}

/// A key is raw, in hexadecimal or in base64, told apart by its length.
fn decode(key: &str) -> Vec<u8> {
    match key.len() {
        64 => hex::decode(key).unwrap_or_default(),
        44 => BASE64_STANDARD.decode(key).unwrap_or_default(),
        _ => key.into(),
    }
}

/// Makes a Pod, so that the API server's proxy leads here. Returns its path.
async fn register(pod: &Pod, name: &str) -> Result<String> {
    let namespace = pod.workload.namespace();
    let account =
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    pod.api.create(&format!("/api/v1/namespaces/{namespace}/serviceaccounts"), account).await?;
    let mut object = pod.workload.at("/spec/template").clone();
    (object["apiVersion"], object["kind"]) = ("v1".into(), "Pod".into());
    object["metadata"]["name"] = name.into();
    pod.api.create(&format!("/api/v1/namespaces/{namespace}/pods"), object).await?;
    let (path, address) = (path_in("/api/v1/pods", namespace, name), pod.address()?);
    let status =
        json!({"status": {"phase": "Running", "podIP": address, "podIPs": [{"ip": address}]}});
    pod.api.update(&format!("{path}/status"), &Value::Null, &status).await?;
    Ok(path)
}
