//! Istio's Gateway controller, and the proxy that it deploys for a Gateway's HTTPS listener.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::backend::{SERVICES, endpoint};
use super::{Pod, condition};
use crate::json::Lenient;
use crate::kubernetes::{Cache, SECRETS, View};
use crate::net::http::{self, Trust};
use crate::pki::Identity;

const GATEWAYS: &str = "/apis/gateway.networking.k8s.io/v1/gateways";
const ROUTES: &str = "/apis/gateway.networking.k8s.io/v1/httproutes";

pub(super) async fn run(pod: Pod) -> Result<()> {
    let control = pod.each(GATEWAYS, async |view: &View, gateway: &Value, (): &mut ()| {
        if gateway.text("/spec/gatewayClassName") == "istio" {
            deploy(&pod, view, gateway).await
        } else {
            Ok(())
        }
    });
    let proxies = pod.cache.for_each(GATEWAYS, async |first: Arc<Value>| {
        let secret = async |view: &View| {
            let gateway =
                view.get(GATEWAYS, first.namespace(), first.name()).await?.unwrap_or_default();
            let listener =
                gateway.items("/spec/listeners").iter().find(|it| it["protocol"] == "HTTPS");
            let name = listener.map_or("", |it| it.text("/tls/certificateRefs/0/name"));
            Ok(view.get(SECRETS, first.namespace(), name).await?.map(|it| it["data"].clone()))
        };
        pod.cache
            .run_with(&pod.console, secret, async |data| proxy(&pod, &first, &data).await)
            .await;
    });
    tokio::join!(control, proxies).0
}

async fn deploy(pod: &Pod, view: &View, gateway: &Value) -> Result<()> {
    let (namespace, name) = (gateway.namespace(), service_name(gateway));
    let ports = gateway
        .items("/spec/listeners")
        .iter()
        .map(|it| json!({"name": it["name"], "port": it["port"]}));
    let annotations = gateway.at("/spec/infrastructure/annotations");
    let service = json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": {"type": "LoadBalancer", "ports": ports.collect::<Vec<_>>()},
    });
    pod.ensure(view, &service).await?;
    let live = view.get(SERVICES, namespace, &name).await?.unwrap_or_default();
    let status = match live.text("/status/loadBalancer/ingress/0/ip") {
        "" => {
            let message =
                format!("address pending for hostname \"{name}.{namespace}.svc.cluster.local\"");
            json!({"conditions": [condition(gateway, "Programmed", false, "AddressNotAssigned", &message)]})
        }
        address => json!({
            "addresses": [{"type": "IPAddress", "value": address}],
            "conditions": [condition(gateway, "Programmed", true, "Programmed", "Resource programmed")],
        }),
    };
    pod.set_status(GATEWAYS, gateway, status).await
}

fn service_name(gateway: &Value) -> String {
    format!("{}-istio", gateway.name())
}

async fn proxy(pod: &Pod, gateway: &Arc<Value>, secret: &Value) -> Result<()> {
    let identity =
        Identity { certificate: secret.decoded("/tls.crt"), key: secret.decoded("/tls.key") };
    let listener = TcpListener::bind((pod.address()?, 0)).await?;
    pod.publish(gateway.namespace(), &service_name(gateway), &listener).await?;
    let answer = async |State((cache, gateway)): State<(Cache, Arc<Value>)>,
                        uri: Uri,
                        headers: HeaderMap| {
        let host = uri.host().or(headers.get(header::HOST).and_then(|it| it.to_str().ok()));
        let forwarded =
            forward(&cache.view(), &gateway, host.unwrap_or_default(), uri.path()).await;
        forwarded.unwrap_or_else(|cause| (StatusCode::SERVICE_UNAVAILABLE, cause.to_string()))
    };
    let routes = Router::new().fallback(answer).with_state((pod.cache.clone(), gateway.clone()));
    http::accept(listener, identity.server(None)?, routes).await;
    Ok(())
}

/// Passes on a GET, by the rule with the longest prefix among the routes for its host.
async fn forward(
    view: &View,
    gateway: &Value,
    host: &str,
    path: &str,
) -> Result<(StatusCode, String)> {
    let routes = view.list(ROUTES).await?;
    let is_attached = |route: &Value| {
        route.items("/spec/parentRefs").iter().any(|parent| {
            parent["name"] == gateway.name()
                && parent["namespace"].as_str().unwrap_or(route.namespace()) == gateway.namespace()
        })
    };
    let prefix = |rule: &Value| rule.text("/matches/0/path/value").to_owned();
    let chosen = routes
        .iter()
        .filter(|route| is_attached(route) && route.texts("/spec/hostnames").any(|it| it == host))
        .flat_map(|route| route.items("/spec/rules").iter().map(|rule| (route.namespace(), rule)))
        .filter(|(_, rule)| path.starts_with(&prefix(rule)))
        .max_by_key(|(_, rule)| prefix(rule).len());
    let Some((namespace, rule)) = chosen else { return Ok((StatusCode::NOT_FOUND, String::new())) };
    let (name, port) = (rule.text("/backendRefs/0/name"), rule.at("/backendRefs/0/port"));
    let service = view.get(SERVICES, namespace, name).await?;
    if !service.is_some_and(|it| it.items("/spec/ports").iter().any(|it| it["port"] == *port)) {
        return Ok((StatusCode::INTERNAL_SERVER_ERROR, String::new()));
    }
    let address = endpoint(view, namespace, name).await?;
    let answer =
        http::client(Trust::Only(""), None)?.get(format!("http://{address}{path}")).send().await;
    let answer = answer.context("upstream connect error")?;
    Ok((answer.status(), answer.text().await?))
}
