//! The way in: the Gateway's address, the names that lead to it, and signing in behind them.

use std::net::Ipv4Addr;

use seedbed_model::{Lab, Service};
use serde_json::{Value, json};

use crate::manifest::Manifest;
use crate::repository::yaml;

pub(crate) const ARGOCD: &str = "argocd";
pub(crate) const GRAFANA: &str = "grafana";
const OPENBAO: &str = "vault";
const ZITADEL: &str = "auth";

/// The first address of the load balancer's range.
pub fn address(lab: &Lab) -> Option<Ipv4Addr> {
    Some(lab.platform.as_ref()?.load_balancer.as_ref()?.addresses()?.first())
}

/// The first label of each name that the Gateway serves.
pub fn names(lab: &Lab) -> Vec<&'static str> {
    let served = [
        (ZITADEL, Service::Zitadel),
        (OPENBAO, Service::OpenBao),
        (GRAFANA, Service::Observability),
    ];
    let running = served.into_iter().filter(|(_, service)| runs(lab, *service));
    [ARGOCD].into_iter().chain(running.map(|(name, _)| name)).collect()
}

pub fn host(lab: &Lab, name: &str) -> String {
    format!("{name}.{}", lab.domain)
}

/// The page at which the service of that name answers 200, with no login, while it works.
pub fn health_path(name: &str) -> &'static str {
    match name {
        GRAFANA => "/api/health",
        OPENBAO => "/v1/sys/health",
        ZITADEL => "/debug/ready",
        _ => "/healthz",
    }
}

/// Sends one of the lab's names to port 80 of a Service.
pub(crate) fn route(lab: &Lab, name: &str, namespace: &str, service: &str) -> Manifest {
    // The API server's defaults are written out, or Argo CD would see them as drift.
    let gateway = json!({
        "group": "gateway.networking.k8s.io", "kind": "Gateway",
        "name": "lab", "namespace": "gateway", "sectionName": "https",
    });
    Manifest::new("gateway.networking.k8s.io/v1", "HTTPRoute", name).namespace(namespace).spec(json!({
        "parentRefs": [gateway],
        "hostnames": [host(lab, name)],
        "rules": [{
            "matches": [{ "path": { "type": "PathPrefix", "value": "/" } }],
            "backendRefs": [{ "group": "", "kind": "Service", "name": service, "port": 80, "weight": 1 }],
        }],
    }))
}

/// What Argo CD's chart needs to stand behind the Gateway.
pub(crate) fn argocd_values(lab: &Lab) -> Value {
    if address(lab).is_none() {
        return json!({});
    }
    // The Gateway ends TLS, and the server would redirect its plain requests for ever.
    let mut configs = json!({ "params": { "server.insecure": true } });
    if let Some(issuer) = issuer(lab) {
        // Argo CD replaces `$secret:key` with what PlatformServices' sign-in Job has put there.
        configs["cm"]["oidc.config"] = yaml([json!({
            "name": "Zitadel",
            "issuer": issuer,
            "clientID": "$argocd-oidc:clientID",
            "clientSecret": "$argocd-oidc:clientSecret",
            "rootCA": "$argocd-oidc:ca.crt",
            "requestedScopes": ["openid", "profile", "email"],
        })])
        .into();
        configs["rbac"]["policy.csv"] =
            "g, lab-admin, role:admin\ng, lab-viewer, role:readonly\n".into();
    }
    json!({ "configs": configs })
}

/// What Grafana's chart needs to stand behind the Gateway.
pub(crate) fn grafana_values(lab: &Lab) -> Value {
    const MOUNT: &str = "/etc/oidc";
    if address(lab).is_none() {
        return json!({});
    }
    let server = json!({ "root_url": format!("https://{}", host(lab, GRAFANA)) });
    let Some(issuer) = issuer(lab) else { return json!({ "grafana.ini": { "server": server } }) };
    json!({
        "grafana.ini": {
            "server": server,
            "auth.generic_oauth": {
                "enabled": true,
                "name": "Zitadel",
                "client_id": format!("$__file{{{MOUNT}/clientID}}"),
                "client_secret": format!("$__file{{{MOUNT}/clientSecret}}"),
                "tls_client_ca": format!("{MOUNT}/ca.crt"),
                "scopes": "openid profile email",
                "auth_url": format!("{issuer}/oauth/v2/authorize"),
                "token_url": format!("{issuer}/oauth/v2/token"),
                "api_url": format!("{issuer}/oidc/v1/userinfo"),
                "use_pkce": true,
                "role_attribute_path":
                    "contains(groups[*], 'lab-admin') && 'Admin' || contains(groups[*], 'lab-viewer') && 'Viewer'",
                "role_attribute_strict": true,
            },
        },
        "extraSecretMounts":
            [{ "name": "oidc", "secretName": "grafana-oidc", "mountPath": MOUNT, "readOnly": true }],
    })
}

/// Zitadel's address, if it runs and can be reached.
fn issuer(lab: &Lab) -> Option<String> {
    let reachable = runs(lab, Service::Zitadel) && address(lab).is_some();
    reachable.then(|| format!("https://{}", host(lab, ZITADEL)))
}

fn runs(lab: &Lab, service: Service) -> bool {
    lab.platform.as_ref().is_some_and(|platform| platform.runs(service))
}
